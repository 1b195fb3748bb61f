#include "run/clock_lock.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "keeper/journal.hpp"
#include "run/console.hpp"

namespace gputare {
namespace {

// The keeper gives up on a call after --driver-timeout by itself. These limits are for a keeper that is
// stuck.
Seconds time_to_restore(const Options& options) { return options.driver_timeout + 2s; }
Seconds time_to_open_and_change(const Options& options) { return options.driver_timeout * 4 + 2s; }

std::string label_gpus(const NodeState& node, const std::vector<std::string>& uuids) {
  std::vector<int> indexes;
  for (const auto& gpu : node.hello().gpus)
    if (std::ranges::count(uuids, gpu.uuid) > 0) indexes.push_back(gpu.index);
  return indexes.size() == uuids.size() ? label_indexes(indexes) : join(uuids, ", ");
}

void tell_of_rounding(const NodeState& node, const std::vector<AppliedLock>& locks, Megahertz asked) {
  std::map<Megahertz, std::vector<std::string>> gpus_by_clock;
  for (const auto& lock : locks)
    if (lock.settings.clock != asked) gpus_by_clock[*lock.settings.clock].push_back(lock.gpu);
  for (const auto& [clock, gpus] : gpus_by_clock)
    tell(fmt::format("gputare: locked {} at {}, the supported clock nearest to {}\n", label_gpus(node, gpus),
                     to_text(clock), to_text(asked)));
}

}  // namespace

Result<std::vector<std::string>> recover_leftovers(Lead& lead, const Options& options,
                                                   const std::vector<std::string>& gpus) {
  std::vector<std::string> abandoned;
  for (const auto& file : list_journal(options.state_dir))
    if (!file.held && std::ranges::count(gpus, file.gpu) > 0) abandoned.push_back(file.gpu);
  if (abandoned.empty()) return abandoned;
  const auto recovered =
      lead.ask(Recover{abandoned}, time_to_open_and_change(options), Lead::Interruptible::no);
  if (!recovered)
    return fail("an earlier run left a clock locked: " + recovered.error().what, recovered.error().next_step);
  tell(fmt::format("gputare: restored the clock of {}, which an earlier run left locked\n",
                   label_gpus(lead.node(), abandoned)));
  return abandoned;
}

std::vector<SettingsRead> others_locks(const Options& options, const std::vector<std::string>& gpus) {
  std::vector<SettingsRead> locks;
  for (const auto& file : list_journal(options.state_dir)) {
    if (std::ranges::count(gpus, file.gpu) == 0) continue;
    const auto value =
        fmt::format("{}, {} by another gputare run", file.entry ? to_text(file.entry->settings) : "set",
                    file.held ? "held" : "left");
    locks.push_back({file.gpu, {{"clock-lock", value, "none"}}});
  }
  return locks;
}

Result<> ClockLock::lock(const std::vector<std::string>& gpus, Megahertz clock) {
  gpus_ = gpus;
  auto locked = lead_.ask(Lock{gpus, {.clock = clock}, run_id_}, time_to_open_and_change(options_),
                          Lead::Interruptible::no);
  if (!locked) return locked;
  tell_of_rounding(lead_.node(), locks_, clock);
  if (!lead_.node().hello().sees_host_pids || environment_variable("SLURM_JOB_ID"))
    warn({"if this whole job or container is killed, nothing is left to restore the clock",
          "in that case, " + mend({gpus.front()}) + (gpus.size() > 1 ? ", and so on for each GPU" : "")});
  return {};
}

std::vector<std::string> ClockLock::journalled(bool only_held) const {
  std::vector<std::string> gpus;
  for (const auto& file : list_journal(options_.state_dir))
    if (file.entry && file.entry->run_id == run_id_ && (file.held || !only_held)) gpus.push_back(file.gpu);
  return gpus;
}

Result<> ClockLock::release() {
  // Whatever became of the request, only the keeper's own event says that the clocks are back.
  std::ignore = lead_.ask(Release{}, time_to_restore(options_), Lead::Interruptible::no);
  const auto error = keepers_word_ ? keepers_word_->error : error_of(clean_up_after_loss());
  if (!error) return {};
  auto left = journalled(false);
  if (left.empty()) left = gpus_;  // Somebody has removed the journal.
  return fail(
      fmt::format("the clock of {} may still be locked: {}", label_gpus(lead_.node(), left), error->what),
      "once the driver answers, " + mend(left));
}

Result<> ClockLock::clean_up_after_loss() {
  // Without its agent, a keeper that lives restores by itself.
  lead_.dismiss_agent();
  const Time deadline = after(BootClock::now(), time_to_restore(options_));
  while (!journalled(true).empty()) {
    if (BootClock::now() >= deadline) return fail("the keeper is stopped, or stuck in the driver");
    lead_.pump(after(BootClock::now(), 10ms));
  }
  const auto abandoned = journalled(false);
  return abandoned.empty() ? Result<>{}
                           : lead_.ask_new_keeper(Recover{abandoned}, time_to_open_and_change(options_));
}

std::string ClockLock::mend(const std::vector<std::string>& gpus) const {
  std::vector<std::string> by_hand;
  for (const auto& lock : locks_)
    if (std::ranges::count(gpus, lock.gpu) > 0) by_hand.push_back(lock.mend);
  std::vector<std::string> restore{"gputare", "restore"};
  if (options_.state_dir != Options{}.state_dir)
    restore.insert(restore.end(), {"--state-dir", options_.state_dir});
  return fmt::format("run as root: {}{}", shell_words(restore),
                     by_hand.empty() ? "" : " (or: " + join(by_hand, "; ") + ")");
}

}  // namespace gputare
