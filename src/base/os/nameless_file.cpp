#include "base/os/nameless_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

namespace gputare {

SystemResult<UniqueFd> open_nameless_file() {
  std::string name = temporary_folder() / "gputare-events-XXXXXX";
  UniqueFd file{::mkostemp(name.data(), O_CLOEXEC)};
  if (!file) return last_error();
  ::unlink(name.c_str());
  return file;
}

}  // namespace gputare
