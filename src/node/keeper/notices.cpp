#include "node/keeper/notices.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/text.hpp"

namespace gputare {
namespace {

std::string notice_prefix(unsigned uid) { return fmt::format("ended-{}-", uid); }

}  // namespace

// The folder is everybody's, so the file is always a new one.
void leave_notice(const Path& state_dir, unsigned uid, const std::string& gpu, const std::string& text) {
  const Path path = state_dir / (notice_prefix(uid) + gpu);
  ::unlink(path.c_str());
  const UniqueFd file{::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
  if (file && (!write_all(file.get(), text) || ::fchown(file.get(), uid, static_cast<gid_t>(-1)) != 0))
    ::unlink(path.c_str());
}

std::vector<LockNotice> take_notices(const Path& state_dir, unsigned uid) {
  std::vector<LockNotice> notices;
  const auto prefix = notice_prefix(uid);
  for (const auto& name : list_folder(state_dir).value_or(std::vector<std::string>{})) {
    const Path path = state_dir / name;
    struct stat status{};
    if (!name.starts_with(prefix) || ::lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_uid != uid)
      continue;
    if (const auto text = read_attribute(path); text && !text->empty()) {
      notices.push_back({name.substr(prefix.size()), printable(*text)});
      ::unlink(path.c_str());
    }
  }
  return notices;
}

}  // namespace gputare
