#include "base/os/state_folder.hpp"

#include <sys/stat.h>

namespace gputare {

void make_shared_folder(const Path& folder) {
  // A chmod after the mkdir would leave a moment in which another user is locked out.
  const mode_t mask = ::umask(022);
  std::error_code shows_later;
  std::filesystem::create_directories((folder / "").parent_path().parent_path(), shows_later);
  ::umask(0);
  ::mkdir(folder.c_str(), 01777);
  ::umask(mask);
}

}  // namespace gputare
