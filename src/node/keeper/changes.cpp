#include "node/keeper/changes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <thread>

#include "base/quantity_text.hpp"
#include "node/driver/changing.hpp"
#include "node/driver/guarded.hpp"
#include "node/keeper/survey.hpp"

namespace gputare {
namespace {

bool is_same_owner(const JournalFile& file, const Lock& request) {
  return file.stands && file.asker() == request.uid &&
         (file.entry->until == Until::restore || file.entry->job_id == request.job_id);
}

Error already_locked(const JournalFile& file, const Lock& request, bool for_a_guest) {
  if (file.being_undone)
    return {"another process is changing or restoring it, and is stuck", "see gputare status"};
  if (is_abandoned(file)) return {"an earlier run left it locked", "put it back with gputare restore"};
  const auto settings = to_text(file.entry ? file.entry->settings : GpuSettings{});
  if (is_same_owner(file, request))
    return {fmt::format("you have locked it at {}, {}", settings,
                        file.entry->duration ? "for " + to_text(*file.entry->duration) : "with no end"),
            "end that lock first, with gputare restore"};
  return {fmt::format("{} holds it at {}", for_a_guest ? "somebody else" : describe_owner(file), settings),
          fmt::format("wait for {}, or choose another GPU with --gpus",
                      file.stands ? "its owner's gputare restore, or root's" : "that run to end")};
}

/// Another user's abandoned entry is not in the way, since this keeper may be unable to remove it, and it may
/// be forged.
bool is_in_the_way(const JournalFile& file) {
  return file.being_undone || file.uid == ::geteuid() || !is_abandoned(file);
}

bool is_about_to_settle(const JournalFile& file) {
  return file.being_undone || (file.held && file.entry && file.entry->until != Until::run_ends);
}

/// Returns the entry's lock if the request only repeats it. Whether a run adopts a lock is for the supervisor
/// to decide. This check protects other users' locks, so the daemon must make it for itself.
std::optional<AppliedLock> as_repeated(const JournalFile& file, const Lock& request) {
  if (!is_same_owner(file, request) || file.being_undone || is_abandoned(file)) return std::nullopt;
  const JournalEntry& entry = *file.entry;
  if (entry.requested != request.settings && entry.settings != request.settings) return std::nullopt;
  if (request.until != Until::run_ends && entry.duration != request.duration) return std::nullopt;
  return AppliedLock{file.gpu, request.settings, entry.settings, entry.changed_settings, {}, true};
}

/// Returns the part of the baseline that the undo will set. NVIDIA's locked clocks cannot be read, so they
/// cannot be saved.
GpuSettings way_back(const GpuInfo& gpu, const GpuSettings& wanted, const GpuSettings& baseline) {
  GpuSettings settings;
  if (gpu.vendor != Vendor::nvidia) return settings;
  if (wanted.locks_clock()) settings = {.clock = baseline.clock, .named_clock = baseline.named_clock};
  if (wanted.memory_clock) settings.memory_clock = baseline.memory_clock;
  return settings;
}

ChangeResult<> check_baseline(Device& device, const GpuSettings& baseline, Setter setter) {
  const auto planned = baseline.any() ? device.plan_settings(baseline, false, setter) : SettingsPlan{};
  if (planned) return {};
  ChangeFailure failure = planned.error();
  if (!failure.denied)
    failure.error = {
        fmt::format("it could not go back to the baseline of {}: {}", to_text(baseline), failure.error.what),
        "correct [baseline] in the config file, and restart the daemon if there is one"};
  return tl::make_unexpected(failure);
}

Result<ChangeResult<>> make_plan(const OpenGpu& gpu, const SettingsPlan& plan, Setter setter,
                                 const std::optional<HeldEntry>& entry, Seconds limit) {
  auto token = entry ? entry->begin_change(after(BootClock::now(), limit)) : UniqueFd{};
  if (!token) return fail(token.error());
  return Guarded{[device = gpu.device, plan, setter, token = std::move(*token)]() mutable {
           const ChangeUnderWay under_way{std::move(token)};
           return device->apply_settings(plan, setter);
         }}
      .wait(limit);
}

ChangeResult<> check_both_dies(const KeptNode& node, const GpuInfo& gpu, const Lock& request) {
  const auto twin = node.twin_of(gpu);
  if (!twin || !request.settings.power_limit || std::ranges::count(request.gpus, *twin) > 0) return {};
  return final_failure(
      {fmt::format("its power limit is also that of {}, the board's other die", node.name(*twin)),
       "name both dies in --gpus, the first one first"});
}

/// Returns the entry that is in the way on this GPU, and that entry's lock if the request only repeats it.
std::pair<const JournalFile*, std::optional<AppliedLock>> find_obstacle(
    const std::vector<JournalFile>& journal, const std::string& gpu, const Lock& request) {
  const JournalFile* obstacle = nullptr;
  for (const auto& file : journal) {
    if (file.gpu != gpu || !is_in_the_way(file)) continue;
    if (auto repeated = file.held ? std::nullopt : as_repeated(file, request))
      return {&file, std::move(repeated)};
    obstacle = &file;
  }
  return {obstacle, std::nullopt};
}

std::string new_lock_id() {
  return fmt::format("{}-{}", BootClock::now().time_since_epoch().count(), ::getpid());
}

}  // namespace

struct Changes::Attempt {
  const Lock& request;
  Route route;
  const PermissionCheck& permits;
  bool outlives_job;
  Locked locked;
  /// The GPU that a failure is about.
  std::string gpu;
  /// The attempt met another keeper at work, so it is worth repeating.
  bool contended = false;
  Time began = BootClock::now();

  [[nodiscard]] Setter setter() const { return route == Route::sudo ? Setter::sudo : Setter::driver; }
  [[nodiscard]] bool standing() const { return request.until != Until::run_ends; }

  [[nodiscard]] JournalEntry entry(const SettingsPlan& plan, const std::string& lock_id) const {
    JournalEntry entry{.gpu = gpu,
                       .run_id = request.run_id,
                       .owner_pid = request.owner_pid,
                       .uid = request.uid,
                       .job_id = request.job_id,
                       .route = route,
                       .until = request.until,
                       .lock_id = lock_id,
                       .unix_time = unix_now(),
                       .duration = standing() ? request.duration : std::nullopt,
                       .longest_idle = request.longest_idle,
                       .outlives_job = outlives_job,
                       .requested = request.settings,
                       .settings = plan.settings,
                       .changed_settings = plan.changed_settings,
                       .undo = plan.undo};
    if (entry.duration) entry.expires = began.time_since_epoch() + *entry.duration;
    return entry;
  }
};

ChangeResult<Locked> Changes::lock(const Lock& request, Route route, const PermissionCheck& permits,
                                   bool outlives_job) {
  if (request.job_id ? !is_plain_id(*request.job_id) : request.until == Until::job_ends)
    return final_failure({"the job's id is not one that Slurm gives", "check SLURM_JOB_ID"});
  const Time deadline = after(BootClock::now(), node_.setup().driver_timeout);
  while (true) {
    lock_id_ = new_lock_id();
    Attempt attempt{request, route, permits, outlives_job};
    auto done = try_to_lock(attempt);
    if (done) return attempt.locked;
    ChangeFailure& failure = done.error();
    failure.changed = !restore();
    if (!attempt.contended || failure.changed || BootClock::now() >= deadline) {
      const auto action = fmt::format("lock {} at {}", node_.name(attempt.gpu), to_text(request.settings));
      if (!failure.denied) failure.error = failed_to(action, failure.error).value();
      return tl::make_unexpected(std::move(failure));
    }
    // The pause varies, so that two keepers that gave way to each other do not retry together.
    std::this_thread::sleep_for(10ms + (BootClock::now().time_since_epoch() * 7919) % 20ms);
  }
}

ChangeResult<> Changes::try_to_lock(Attempt& attempt) {
  const Lock& request = attempt.request;
  const auto journal = list_journal(node_.setup().state_dir);
  std::vector<OpenGpu> free;
  std::vector<std::pair<OpenGpu, const JournalFile*>> standing;
  for (std::set<std::string> seen; const auto& uuid : request.gpus) {
    if (!seen.insert(uuid).second) continue;
    attempt.gpu = uuid;
    const auto gpu = node_.find(uuid);
    if (!gpu) return final_failure(gpu.error());
    if (auto whole = check_both_dies(node_, gpu->info, request); !whole) return whole;
    auto [obstacle, repeated] = find_obstacle(journal, uuid, request);
    if (repeated) {
      attempt.locked.locks.push_back(std::move(*repeated));
      standing.emplace_back(*gpu, obstacle);
    } else if (obstacle != nullptr) {
      attempt.contended = is_about_to_settle(*obstacle);
      return final_failure(already_locked(*obstacle, request, for_a_guest_));
    } else {
      free.push_back(*gpu);
    }
  }
  for (const auto& [gpu, file] : standing)
    if (auto made = make_again(attempt, gpu, *file); !made) return made;
  return free.empty() ? ChangeResult<>{} : set(attempt, free);
}

// A reset of the GPU, or anybody's nvidia-smi, ends a lock but leaves its entry. The settings are made again,
// and the entry keeps its expiry and the values to go back to.
ChangeResult<> Changes::make_again(Attempt& attempt, const OpenGpu& gpu, const JournalFile& file) const {
  attempt.gpu = gpu.info.uuid;
  // A user can remove an entry of their own, and then nothing would undo what the daemon had set.
  if (attempt.route == Route::daemon && file.uid != 0)
    return deny("it did not make your lock on " + label(gpu.info),
                "end that lock first, with gputare restore");
  const auto plans = plan(attempt, {gpu}, false);
  if (!plans) return tl::make_unexpected(plans.error());
  const Seconds limit = node_.setup().driver_timeout;
  const bool in_reach = ::geteuid() == 0 || file.uid == ::geteuid();
  const auto entry =
      in_reach ? HeldEntry::take_over(file, after(BootClock::now(), limit)) : std::optional<HeldEntry>{};
  if (!entry) return final_failure(entry.error());
  attempt.contended = in_reach && !*entry;
  if (attempt.contended) return final_failure({"its lock has just ended", "see gputare status"});
  const auto done = make_plan(gpu, plans->front(), attempt.setter(), *entry, limit);
  return done ? *done : final_failure(done.error());
}

ChangeResult<> Changes::set(Attempt& attempt, const std::vector<OpenGpu>& gpus) {
  const auto plans = plan(attempt, gpus, true);
  if (!plans) return tl::make_unexpected(plans.error());
  attempt.began = BootClock::now();
  for (std::size_t at = 0; at < gpus.size(); ++at) {
    const SettingsPlan& planned = (*plans)[at];
    attempt.gpu = gpus[at].info.uuid;
    if (auto applied = apply(attempt, gpus[at], planned); !applied) return applied;
    attempt.locked.locks.push_back({attempt.gpu, attempt.request.settings, planned.settings,
                                    planned.changed_settings, planned.mend, false, planned.earlier_lock,
                                    planned.undo.locked_clock});
  }
  attempt.locked.route = attempt.route;
  if (!attempt.standing()) return {};
  if (const auto stands = changes_.back().entry.finish_lock(); !stands) return final_failure(stands.error());
  changes_.clear();
  return {};
}

ChangeResult<std::vector<SettingsPlan>> Changes::plan(Attempt& attempt, const std::vector<OpenGpu>& gpus,
                                                      bool is_new) const {
  const GpuSettings& wanted = attempt.request.settings;
  const auto journal = list_journal(node_.setup().state_dir);
  std::vector<Guarded<ChangeResult<SettingsPlan>>> planning;
  planning.reserve(gpus.size());
  for (const auto& gpu : gpus) {
    const GpuSettings back = way_back(gpu.info, wanted, node_.setup().baseline);
    const bool resets =
        (wanted.locks_clock() && !back.locks_clock()) || (wanted.memory_clock && !back.memory_clock);
    // A lock that a dead run has left is not the site's, and must not be kept.
    const bool looks = resets && std::ranges::count(journal, gpu.info.uuid, &JournalFile::gpu) == 0;
    planning.emplace_back([device = gpu.device, wanted, back, looks, standing = attempt.standing() || !is_new,
                           setter = attempt.setter()] {
      return device->plan_settings(wanted, standing, setter).and_then([&](SettingsPlan planned) {
        if (looks) device->look_for_earlier_lock(planned, setter);
        return check_baseline(*device, back, setter).map([&] { return planned; });
      });
    });
  }
  // Every thread is waited for, since the next route uses the same devices.
  std::vector<ChangeResult<SettingsPlan>> results;
  results.reserve(gpus.size());
  for (auto& work : planning) {
    auto result = work.wait(node_.setup().driver_timeout);
    results.push_back(result ? std::move(*result) : final_failure(result.error()));
  }
  std::vector<SettingsPlan> plans;
  for (std::size_t at = 0; at < gpus.size(); ++at) {
    attempt.gpu = gpus[at].info.uuid;
    const auto allowed = results[at].and_then([&](const SettingsPlan& planned) {
      return attempt.permits ? attempt.permits(gpus[at], planned.settings, planned.undo) : ChangeResult<>{};
    });
    if (!allowed) return tl::make_unexpected(allowed.error());
    plans.push_back(*results[at]);
  }
  return plans;
}

ChangeResult<> Changes::apply(Attempt& attempt, const OpenGpu& gpu, const SettingsPlan& plan) {
  const Open& setup = node_.setup();
  auto written = HeldEntry::write(setup.state_dir, attempt.entry(plan, lock_id_));
  // In a container with no place for a journal, the user needs to hear why the daemon did not serve them.
  if (!written && attempt.route != Route::daemon)
    return deny(written.error().what, written.error().next_step);
  if (!written) return final_failure(written.error());
  // Each user writes in a separate folder, so each keeper checks for other users' entries after writing its
  // own.
  auto& entry = *written;
  attempt.contended = !entry || std::ranges::any_of(list_journal(setup.state_dir), [&](const auto& file) {
    return file.gpu == attempt.gpu && file.path != entry->path() && is_in_the_way(file);
  });
  Result<ChangeResult<>> done =
      ChangeResult<>{final_failure({"another keeper's entry is in the way", "see gputare status"})};
  if (!attempt.contended) done = make_plan(gpu, plan, attempt.setter(), entry, setup.driver_timeout);

  if (done && !*done && !done->error().changed) {
    // Nothing has changed, and an undo would be refused too, or would remove somebody else's lock.
    const auto removed = entry ? entry->remove() : Result<>{};
    return removed ? *done : final_failure(removed.error());
  }
  changes_.push_back({gpu,
                      std::move(*entry),
                      {plan.settings, plan.undo, setup.baseline},
                      {attempt.setter()},
                      error_of(done)});
  return done ? *done : final_failure(done.error());
}

Result<> Changes::restore() {
  if (const auto done = node_.put_back(std::exchange(changes_, {})); !done)
    add_failure(restored_, done.error());
  return restored_;
}

}  // namespace gputare
