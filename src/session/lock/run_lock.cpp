#include "session/lock/run_lock.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/os/user.hpp"
#include "base/text.hpp"
#include "node/keeper/epilog.hpp"
#include "node/keeper/site_limits.hpp"
#include "node/keeper/survey.hpp"
#include "output/console.hpp"
#include "output/locks.hpp"
#include "session/lock/keeping.hpp"
#include "session/queue/reservation.hpp"

namespace gputare {

Result<> RunLock::ask(Request::Body request) {
  auto listener = std::exchange(supervisor_.on_event, nullptr);
  supervisor_.on_event = [&](const Event& event, const GpuState* sampled) {
    if (const auto* const locked = std::get_if<Locked>(&event.body)) locked_ = *locked;
    if (const auto* const released = std::get_if<Released>(&event.body)) keepers_word_ = *released;
    if (listener) listener(event, sampled);
  };
  auto answer = ask_keeper(supervisor_, options_, std::move(request));
  supervisor_.on_event = std::move(listener);
  return answer;
}

Result<Locked> RunLock::lock(const std::vector<std::string>& gpus, Until until) {
  gpus_ = gpus;
  Lock request{.gpus = gpus,
               .settings = options_.settings,
               .run_id = run_id_,
               .until = until,
               .job_id = own_job_id(),
               .duration = until == Until::run_ends ? std::nullopt : options_.lock_duration,
               .forced = options_.force};
  // Root's standing locks are the site's own.
  const auto limits =
      invoking_uid() == 0 ? HoldLimits{} : limits_in_force(options_.socket, options_.daemon.holds);
  const auto locked = apply_limits(request, limits).and_then([&] { return ask(request); });
  refused_ = !locked;
  if (!locked) return fail(locked.error());
  seen_in_journal_ = locked_.route != Route::daemon || !journalled(true).empty();
  tell_of_rounding(supervisor_.node().hello(), locked_.locks);
  if (until == Until::run_ends && locked_.route != Route::daemon &&
      (own_job_id() ? !has_epilog(options_.state_dir) : !supervisor_.node().hello().sees_host_pids))
    warn({"if this whole job or container is killed, gputare is not left to restore the settings",
          "gputare daemon or gputare slurm epilog would; without them, " + mend({gpus.front()}) +
              (gpus.size() > 1 ? ", and so on for each GPU" : "")});
  return locked_;
}

Result<> RunLock::make_again(const std::vector<std::string>& gpus, const GpuSettings& settings) {
  return ask(Lock{.gpus = gpus, .settings = settings, .run_id = run_id_, .job_id = own_job_id()})
      .and_then([&]() -> Result<> {
        const auto names = label_uuids(supervisor_.node().hello(), gpus);
        if (locked_.route)
          return ask(Release{}).and_then([&]() -> Result<> {
            return fail(fmt::format("your lock on {} has just ended", names), "run again");
          });
        if (locked_.locks.empty())
          warn({fmt::format(
                    "no route lets you make your lock on {} again, so the run is only judged against it",
                    names),
                "see gputare doctor"});
        return {};
      });
}

Result<Locked> RunLock::still_held(const std::vector<std::string>& gpus) const {
  if (gpus == gpus_ && (!seen_in_journal_ || journalled(true).size() >= gpus_.size())) return locked_;
  return fail(
      fmt::format("the lock on {} has ended between two runs", label_uuids(supervisor_.node().hello(), gpus)),
      "its keeper or the daemon was ended, or somebody ran gputare restore; start again");
}

std::vector<std::string> RunLock::journalled(bool only_held) const {
  std::vector<std::string> gpus;
  for (const auto& lock : survey_locks(options_.state_dir))
    if (lock.run_id == run_id_ && (!lock.abandoned || !only_held)) gpus.push_back(lock.gpu);
  return gpus;
}

Result<> RunLock::release() {
  if (!released_) released_ = release_now();
  return *released_;
}

Result<> RunLock::release_now() {
  // Whatever became of the request, only the keeper's own event says that the settings are back.
  std::ignore = ask(Release{});
  const auto error = keepers_word_ ? keepers_word_->error : error_of(clean_up_after_loss());
  if (!error) return {};
  auto left = journalled(false);
  if (left.empty()) left = gpus_;  // Somebody has removed the journal.
  return fail(
      fmt::format("{} may still be locked: {}", label_uuids(supervisor_.node().hello(), left), error->what),
      "once the driver answers, " + mend(left));
}

Result<> RunLock::clean_up_after_loss() {
  if (refused_ && !supervisor_.agent_loss() && journalled(false).empty()) return {};
  // Without its agent, a keeper that lives restores by itself.
  supervisor_.dismiss_agent();
  const Time deadline = after(BootClock::now(), time_to_restore(options_));
  while (!journalled(true).empty()) {
    if (BootClock::now() >= deadline) return fail("the keeper is stopped, or stuck in the driver");
    supervisor_.poll(after(BootClock::now(), 10ms));
  }
  const auto abandoned = journalled(false);
  if (abandoned.empty()) return {};
  return supervisor_.replace_agent().and_then(
      [&] { return ask_keeper(supervisor_, options_, Recover{abandoned}); });
}

std::string RunLock::mend(const std::vector<std::string>& gpus) const {
  std::vector<std::string> by_hand;
  for (const auto& lock : locked_.locks)
    if (std::ranges::count(gpus, lock.gpu) > 0) by_hand.push_back(lock.mend);
  return fmt::format("run {}{}{}", locked_.route == Route::own ? "as root: " : "", restore_command(options_),
                     by_hand.empty() ? "" : " (or: " + join(by_hand, "; ") + ")");
}

}  // namespace gputare
