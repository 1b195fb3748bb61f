#include "session/lock/adoption.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/os/user.hpp"
#include "output/locks.hpp"
#include "session/lock/run_lock.hpp"

namespace gputare {
namespace {

bool provides(const SeenLock& lock, const GpuSettings& wanted) {
  const auto has = [&](auto member) {
    const auto& value = wanted.*member;
    return !value || value == lock.requested.*member || value == lock.settings.*member;
  };
  return has(&GpuSettings::clock) && has(&GpuSettings::named_clock) && has(&GpuSettings::memory_clock) &&
         has(&GpuSettings::power_limit) && has(&GpuSettings::vboost);
}

}  // namespace

Result<std::vector<AppliedLock>> adopt_locks(const Reservation& reservation, const Hello& hello,
                                             const std::vector<std::string>& gpus,
                                             const GpuSettings& wanted) {
  std::vector<AppliedLock> adopted;
  for (const auto& gpu : gpus) {
    const auto refuse = [&](const Error& cause) {
      return failed_to(fmt::format("lock {} at {}", label_uuids(hello, {gpu}), to_text(wanted)), cause);
    };
    const auto lock = std::ranges::find_if(reservation.locks(), [&](const SeenLock& seen) {
      return seen.gpu == gpu && reservation.can_adopt(seen);
    });
    if (lock == reservation.locks().end()) {
      if (!wanted.any() || !reservation.queue().is_lent(gpu)) continue;
      return refuse(
          {"the gputare run around this one is measuring on it", "give the settings to that run instead"});
    }
    if (!provides(*lock, wanted))
      return refuse({"it is " + describe(*lock),
                     lock->until == Until::run_ends
                         ? "leave the settings out to run under that lock"
                         : "leave the settings out to run under that lock, or end it with gputare restore"});
    adopted.push_back({.gpu = gpu,
                       .requested = lock->requested,
                       .settings = lock->settings,
                       .changed_settings = lock->changed_settings,
                       .adopted = true});
  }
  return adopted;
}

Result<> renew_own_locks(Supervisor& supervisor, const Options& options, const Reservation& reservation,
                         const std::vector<std::string>& gpus) {
  std::map<std::string, Lock> requests_by_lock;
  for (const SeenLock& lock : reservation.locks()) {
    // An enclosing run is measuring under its lock, and root's lock for a job is not the user's to make.
    // A rootless container's root is not that root.
    const bool is_users = lock.uid == invoking_uid() &&
                          (lock.until == Until::restore || lock.uid != 0 || in_host_user_namespace());
    if (!is_own_standing_lock(lock) || !is_users || std::ranges::count(gpus, lock.gpu) == 0 ||
        reservation.queue().is_lent(lock.gpu))
      continue;
    Lock& request = requests_by_lock[lock.run_id];
    request.gpus.push_back(lock.gpu);
    request.settings = lock.requested;
    request.run_id = reservation.lease().ticket().run_id;
    request.job_id = own_job_id();
  }
  for (const auto& [id, request] : requests_by_lock)
    if (auto renewed = renew_standing_lock(supervisor, options, request); !renewed) return renewed;
  return {};
}

SettingsRead as_setting(const SeenLock& lock) {
  const auto value = fmt::format("{}, {} by {}", to_text(lock.settings), lock.abandoned ? "left" : "held",
                                 lock.until == Until::run_ends ? "another gputare run" : "gputare lock");
  return {lock.gpu, {{"clock-lock", value, "none"}}};
}

}  // namespace gputare
