#include "os/user.hpp"

#include <pwd.h>
#include <unistd.h>

#include <vector>

#include "base/text.hpp"
#include "os/files.hpp"

namespace gputare {

std::string user_name(unsigned uid) {
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> buffer(16384);
  ::getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_name : std::to_string(uid);
}

unsigned invoking_uid() {
  if (::geteuid() != 0) return ::geteuid();
  return parse_integer<unsigned>(environment_variable("SUDO_UID").value_or("")).value_or(0);
}

}  // namespace gputare
