#include "base/os/scratch_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

namespace gputare {

UniqueFd create_scratch_file(const Path& file) {
  while (true) {
    // Over NFS, an exclusive lock needs a descriptor that can write.
    UniqueFd fd{::open(file.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
    // Until it is locked, another run may take it for an abandoned one.
    if (!fd || ::flock(fd.get(), LOCK_EX) != 0 || file_exists(file)) return fd;
  }
}

void remove_abandoned_scratch_files(std::string_view prefix) {
  const Path folder = temporary_folder();
  for (const std::string& name : list_folder(folder).value_or(std::vector<std::string>{})) {
    if (!name.starts_with(prefix)) continue;
    const Path file = folder / name;
    const UniqueFd fd{::open(file.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
    if (fd && ::flock(fd.get(), LOCK_SH | LOCK_NB) == 0) ::unlink(file.c_str());
  }
}

SystemResult<UniqueFd> open_nameless_file() {
  std::string name = temporary_folder() / "gputare-events-XXXXXX";
  UniqueFd file{::mkostemp(name.data(), O_CLOEXEC)};
  if (!file) return last_error();
  ::unlink(name.c_str());
  return file;
}

}  // namespace gputare
