#include "session/lock/remarks.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/os/user.hpp"
#include "base/quantity_text.hpp"
#include "node/keeper/recovery.hpp"
#include "output/console.hpp"
#include "output/locks.hpp"

namespace gputare {
namespace {

/// A lock that the site has set at boot is gone after one restore, so a user is told only once in each boot.
bool is_first_since_boot(const Path& state_dir, const std::string& gpu) {
  const Path mark = state_dir / fmt::format("reset-{}-{}", invoking_uid(), gpu);
  const Seconds booted = unix_now() - BootClock::now().time_since_epoch();
  struct stat status{};
  if (::lstat(mark.c_str(), &status) == 0 && std::chrono::seconds{status.st_mtime} >= booted) return false;
  ::unlink(mark.c_str());
  const UniqueFd made{::open(mark.c_str(), O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644)};
  return true;
}

std::string remark_on(const Path& state_dir, const Hello& hello, const AppliedLock& lock) {
  if (lock.earlier_clock)
    return fmt::format("the idle clock showed a lock at {} from outside gputare, which the restore puts back",
                       to_text(*lock.earlier_clock));
  if (lock.earlier_lock == EarlierLock::none) return {};
  // Each new container would seem to be the first, and could do nothing about it. The daemon logs it instead.
  if (lock.earlier_lock == EarlierLock::unseen && std::ranges::any_of(hello.gpus, &GpuInfo::listed_by_daemon))
    return {};
  if (!is_first_since_boot(state_dir, lock.gpu) && lock.earlier_lock == EarlierLock::unseen) return {};
  return "a clock lock from outside gputare, if there was one, may have been erased";
}

using GpusByRemark = std::map<std::string, std::vector<std::string>>;

/// Words each remark once, as "GPUs 0-3: REMARK".
std::vector<Error> label_remarks(const Hello& hello, const GpusByRemark& remarks,
                                 const char* next_step = "") {
  std::vector<Error> labelled;
  labelled.reserve(remarks.size());
  for (const auto& [remark, gpus] : remarks)
    labelled.push_back({fmt::format("{}: {}", label_uuids(hello, gpus), remark), next_step});
  return labelled;
}

}  // namespace

std::vector<Error> remarks_on_earlier_locks(const Path& state_dir, const Hello& hello,
                                            const std::vector<AppliedLock>& locks) {
  // A sweep locks many times, and each remark is worth making only once.
  static std::set<std::string> made;
  GpusByRemark remarks;
  for (const auto& lock : locks)
    if (const auto remark = remark_on(state_dir, hello, lock);
        !remark.empty() && made.insert(lock.gpu + remark).second)
      remarks[remark].push_back(lock.gpu);
  return label_remarks(hello, remarks,
                       "if this site locks clocks at boot, name them in the config's [baseline]");
}

std::vector<Error> take_ended_locks(const Options& options, const Hello& hello) {
  GpusByRemark remarks;
  for (const auto& [gpu, text] : take_notices(options.state_dir, invoking_uid()))
    remarks[text].push_back(gpu);
  return label_remarks(hello, remarks, "if you still need it, make it again with gputare lock");
}

void report_rounding(const Hello& hello, const std::vector<AppliedLock>& locks) {
  GpusByRemark remarks;
  for (const auto& lock : locks) {
    const auto compare = [&](const auto& asked, const auto& made, std::string_view what) {
      if (asked && made && asked != made)
        remarks[fmt::format("{} is the supported {} nearest to {}", to_text(*made), what, to_text(*asked))]
            .push_back(lock.gpu);
    };
    compare(lock.requested.clock, lock.settings.clock, "clock");
    compare(lock.requested.memory_clock, lock.settings.memory_clock, "memory clock");
    compare(lock.requested.power_limit, lock.settings.power_limit, "power limit");
  }
  for (const Error& remark : label_remarks(hello, remarks))
    print_message(fmt::format("gputare: {}\n", remark.what));
}

}  // namespace gputare
