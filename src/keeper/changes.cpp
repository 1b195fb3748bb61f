#include "keeper/changes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/quantity_text.hpp"
#include "driver/guarded.hpp"

namespace gputare {
namespace {

Error already_locked(const JournalFile& file) {
  if (!file.held || !file.entry) return {"an earlier run left it locked", "put it back with gputare restore"};
  return {fmt::format("another gputare run (pid {}) holds it at {}", file.entry->owner_pid,
                      to_text(file.entry->settings)),
          "wait for that run to end, or choose another GPU with --gpus"};
}

void add_failure(Result<>& outcome, const Error& error) {
  outcome = outcome ? fail(error) : fail(outcome.error().what + "; " + error.what, outcome.error().next_step);
}

}  // namespace

Result<OpenGpu> Changes::find(const std::string& uuid) const {
  for (const auto& gpu : node_.gpus)
    if (gpu.info.uuid == uuid) return gpu.info.error ? Result<OpenGpu>{fail(*gpu.info.error)} : gpu;
  for (const auto& driver : node_.drivers)
    if (driver.installed && driver.error) return fail(*driver.error);
  return fail("the driver does not list it", "see gputare status");
}

Result<SettingsPlan> Changes::plan(const OpenGpu& gpu, const GpuSettings& wanted) const {
  for (const auto& file : list_journal(setup_.state_dir))
    if (file.gpu == gpu.info.uuid) return fail(already_locked(file));
  auto plan = Guarded{[device = gpu.device, wanted] {
                return device->plan_settings(wanted, false, Setter::driver)
                    .map_error([](const ChangeFailure& failure) { return failure.error; });
              }}.wait(setup_.driver_timeout);
  return plan ? *plan : fail(plan.error());
}

Result<Locked> Changes::lock(const Lock& request) {
  const auto refuse = [&](const std::string& gpu, const Error& cause) {
    return failed_to(fmt::format("lock {} at {}", gpu, to_text(request.settings)), cause);
  };
  std::vector<std::pair<OpenGpu, SettingsPlan>> plans;
  for (const auto& uuid : request.gpus) {
    const auto gpu = find(uuid);
    if (!gpu) return refuse(uuid, gpu.error());
    const auto planned = plan(*gpu, request.settings);
    if (!planned) return refuse(label(gpu->info), planned.error());
    plans.emplace_back(*gpu, *planned);
  }
  Locked locked{.route = Route::own};
  for (const auto& [gpu, plan] : plans) {
    if (const auto applied = apply(gpu, plan, request.run_id); !applied)
      return refuse(label(gpu.info), applied.error());
    locked.locks.push_back(
        {gpu.info.uuid, request.settings, plan.settings, plan.changed_settings, plan.mend});
  }
  return locked;
}

Result<> Changes::apply(const OpenGpu& gpu, const SettingsPlan& plan, const std::string& run_id) {
  auto entry = HeldEntry::write(setup_.state_dir, {.gpu = gpu.info.uuid,
                                                   .run_id = run_id,
                                                   .owner_pid = setup_.lead_pid,
                                                   .unix_time = unix_now(),
                                                   .settings = plan.settings,
                                                   .undo = plan.undo});
  if (!entry) return fail(entry.error());
  const auto locked = Guarded{[device = gpu.device, plan] {
                        return device->apply_settings(plan, Setter::driver);
                      }}.wait(setup_.driver_timeout);
  if (locked && !*locked && !locked->error().changed) {
    // The undo would be refused too, or would remove somebody else's lock.
    if (auto removed = entry->remove(); !removed) return removed;
    return fail(locked->error().error);
  }
  changes_.push_back({gpu, plan.undo, std::move(*entry), error_of(locked)});
  if (!locked) return fail(locked.error());
  return *locked ? Result<>{} : fail(locked->error().error);
}

Result<> Changes::recover(const std::vector<std::string>& gpus) {
  Result<> outcome;
  std::vector<Change> abandoned;
  for (const auto& file : list_journal(setup_.state_dir)) {
    if (file.held || std::ranges::count(gpus, file.gpu) == 0) continue;
    const auto gpu = find(file.gpu);
    auto entry = gpu.and_then([&](const OpenGpu& /*found*/) { return HeldEntry::take_over(file); });
    if (!entry) {
      add_failure(
          outcome,
          failed_to("restore the clock of " + (gpu ? label(gpu->info) : file.gpu), entry.error()).value());
    } else if (*entry) {
      // Another user's values could steer root, so theirs means a reset, as a corrupt entry does.
      const bool trusted = file.entry && file.uid == ::geteuid();
      abandoned.push_back({*gpu, trusted ? file.entry->undo : SettingsUndo{}, std::move(**entry)});
    }
  }
  if (const auto restored = restore(std::move(abandoned)); !restored) add_failure(outcome, restored.error());
  return outcome;
}

Result<> Changes::restore() {
  if (const auto done = restore(std::exchange(changes_, {})); !done) add_failure(restored_, done.error());
  return restored_;
}

Result<> Changes::restore(std::vector<Change> changes) const {
  std::vector<Guarded<Result<>>> undoing;
  undoing.reserve(changes.size());
  for (const auto& change : changes) {
    undoing.emplace_back([device = change.gpu.device, undo = change.undo, hung = change.hung] {
      return hung ? fail(*hung)
                  : device->restore_settings({.undo = undo}, Setter::driver)
                        .map_error([](const ChangeFailure& failure) { return failure.error; });
    });
  }
  Result<> outcome;
  for (std::size_t at = 0; at < changes.size(); ++at) {
    const auto done = undoing[at]
                          .wait(setup_.driver_timeout)
                          .and_then([](const Result<>& restored) { return restored; })
                          .and_then([&] { return changes[at].entry.remove(); });
    if (!done)
      add_failure(outcome,
                  failed_to("restore the clock of " + label(changes[at].gpu.info), done.error()).value());
  }
  return outcome;
}

}  // namespace gputare
