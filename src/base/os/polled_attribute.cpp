#include "base/os/polled_attribute.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace gputare {
namespace {

/// Only descriptors below this number are kept open. The rest are left for everything else that the process
/// opens.
int kept_descriptors_end() {
  static const int end = static_cast<int>(std::min(::sysconf(_SC_OPEN_MAX) / 2, 512L));
  return end;
}

SystemResult<std::string> read_from_start(const UniqueFd& file) {
  std::array<char, 4096> page;
  const auto count = TEMP_FAILURE_RETRY(::pread(file.get(), page.data(), page.size(), 0));
  if (count < 0) return last_error();
  return std::string{page.data(), static_cast<std::size_t>(count)};
}

bool lies_in_sysfs(const UniqueFd& file) {
  struct statfs system{};
  return ::fstatfs(file.get(), &system) == 0 && system.f_type == SYSFS_MAGIC;
}

}  // namespace

bool PolledAttribute::is_still_there(Time now) {
  if (is_in_sysfs_ || now - checked_ < trust_) return true;
  checked_ = now;
  struct stat status{};
  return ::fstat(kept_.get(), &status) == 0 && status.st_nlink > 0;
}

SystemResult<std::string> PolledAttribute::read(Time now) {
  if (kept_ && is_still_there(now)) {
    auto text = read_from_start(kept_);
    // An empty read and ENODEV may both mean that the file was removed. The device may be back under the same
    // name.
    if (text ? !text->empty() : text.error().code != ENODEV) return text;
  }
  checked_ = now;
  kept_.reset();
  UniqueFd file{::open(file_.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!file) return last_error();
  auto text = read_from_start(file);
  if (file.get() < kept_descriptors_end()) {
    is_in_sysfs_ = lies_in_sysfs(file);
    kept_ = std::move(file);
  }
  return text;
}

void make_room_for_polled_attributes() {
  const UniqueFd last{::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, kept_descriptors_end())};
}

}  // namespace gputare
