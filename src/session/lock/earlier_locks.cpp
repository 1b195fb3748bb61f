#include "session/lock/earlier_locks.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <map>
#include <set>

#include "base/os/user.hpp"
#include "base/quantity_text.hpp"
#include "output/locks.hpp"

namespace gputare {
namespace {

/// What a target has set at boot is gone after one restore, so a user hears of it once in each boot.
bool is_first_since_boot(const Path& state_dir, const std::string& gpu) {
  const Path mark = state_dir / fmt::format("reset-{}-{}", invoking_uid(), gpu);
  const Seconds booted = unix_now() - BootClock::now().time_since_epoch();
  struct stat status{};
  if (::lstat(mark.c_str(), &status) == 0 && std::chrono::seconds{status.st_mtime} >= booted) return false;
  ::unlink(mark.c_str());
  const UniqueFd made{::open(mark.c_str(), O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644)};
  return true;
}

std::string remark_on(const Path& state_dir, const AppliedLock& lock) {
  if (lock.earlier_clock)
    return fmt::format("the idle clock showed a lock at {} from outside gputare, which the restore puts back",
                       to_text(*lock.earlier_clock));
  if (lock.earlier_lock == EarlierLock::none) return {};
  if (!is_first_since_boot(state_dir, lock.gpu) && lock.earlier_lock == EarlierLock::unseen) return {};
  return "a clock lock from outside gputare, if there was one, may have been erased";
}

}  // namespace

std::vector<Error> remarks_on_earlier_locks(const Path& state_dir, const Hello& hello,
                                            const std::vector<AppliedLock>& locks) {
  // A sweep locks many times.
  static std::set<std::string> told;
  std::map<std::string, std::vector<std::string>> gpus_by_remark;
  for (const auto& lock : locks)
    if (const auto remark = remark_on(state_dir, lock);
        !remark.empty() && told.insert(lock.gpu + remark).second)
      gpus_by_remark[remark].push_back(lock.gpu);
  std::vector<Error> remarks;
  remarks.reserve(gpus_by_remark.size());
  for (const auto& [remark, gpus] : gpus_by_remark)
    remarks.push_back({fmt::format("{}: {}", label_uuids(hello, gpus), remark),
                       "if this site locks clocks at boot, name them in the config's [baseline]"});
  return remarks;
}

}  // namespace gputare
