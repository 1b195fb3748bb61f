#include "node/agent/gpu_reader.hpp"

#include <algorithm>
#include <cmath>

#include "node/driver/driver_call.hpp"

namespace gputare {
namespace {

// A change that lasts a second must not fit between two reads, even where one comes late.
constexpr Seconds settings_interval = 700ms;
// A new context takes more than this, so the list is read early to catch a process that will not stay.
constexpr Bytes sign_of_a_new_process = mebibytes(32);
constexpr Bytes most_drift_during_list = mebibytes(128);
constexpr Seconds stale_after = 800ms;

Reading<Bytes> unlisted_memory(const Reading<Bytes>& before, const std::vector<GpuProcess>& processes,
                               const Reading<Bytes>& after) {
  if (!before) return before;
  if (!after) return after;
  if (std::abs((*after - *before).value) > most_drift_during_list.value) return Missing::not_read;
  Bytes unlisted = *after;
  for (const auto& process : processes) {
    if (!process.memory) return Missing::not_supported;
    unlisted = unlisted - *process.memory;
  }
  return unlisted;
}

}  // namespace

void GpuReader::restart(Cadence cadence) {
  full_look_ = true;
  awaits_departures_ = cadence.awaits_departures;
  lookout_ = cadence.is_unwatched ? std::optional{Lookout{}} : std::nullopt;
  slack_ = std::min(cadence.interval, cadence.list_interval) / 2;
  sample_pace_.restart(cadence.interval, cadence.start);
  list_pace_.restart(cadence.list_interval, cadence.start);
  settings_pace_.restart(settings_interval, cadence.start);
  reported_processes_.reset();
  reported_settings_.reset();
}

void GpuReader::profile(const Profile& wanted) {
  auto opened = counters_.restart(*gpu_.device, wanted);
  if (!opened) return;
  opened->gpu = gpu_.info.uuid;
  outbox_.post(BootClock::now(), std::move(*opened));
}

void GpuReader::examine() {
  GpuHealth health = gpu_.device->health();
  outbox_.post(BootClock::now(), HealthRead{gpu_.info.uuid, std::move(health)});
}

// A long --interval must not hide an intruder, so the list keeps its own pace.
Time GpuReader::next_tick() const {
  return lookout_ ? sample_pace_.due() : std::min(sample_pace_.due(), after(list_pace_.due(), slack_));
}

void GpuReader::tick() {
  if (lookout_) return glance();
  const Time start = BootClock::now();
  Sample sample = gpu_.device->sample();
  // What was read ahead of a call that hung tells nothing of the time after it. A driver that is always so
  // slow is not asked twice.
  if (BootClock::now() - start > stale_after && driver_time_ <= stale_after) sample = gpu_.device->sample();
  counters_.add_to(sample, slack_, full_look_);
  const Time time = BootClock::now();
  sample_pace_.done(start, time);
  driver_time_ = time - start;

  if (list_is_due(sample, time)) read_processes(sample, time);
  if (after(time, slack_) >= settings_pace_.due()) read_settings(time);
  if (std::exchange(full_look_, false)) {
    const ErrorCounts errors = gpu_.device->error_counts();
    sample.uncorrected_errors = errors.uncorrected;
    sample.corrected_errors = errors.corrected;
  }
  sample.driver_time = driver_time_;
  outbox_.post(time, Sampled{gpu_.info.uuid, sample});
}

bool GpuReader::list_is_due(const Sample& sample, Time now) {
  if (sample.memory_used && memory_at_last_list_ && *sample.memory_used < *memory_at_last_list_)
    memory_fell_at_ = now;
  if (after(now, slack_) >= list_pace_.due()) return true;
  if (awaits_departures_ && someone_may_be_leaving(sample, now)) return list_pace_.rested(now);
  const bool memory_grew = sample.memory_used && memory_at_last_list_ &&
                           *sample.memory_used - *memory_at_last_list_ >= sign_of_a_new_process;
  return memory_grew && list_pace_.rested(now) && early_lists_.take(now);
}

// The gate must open soon after a drain. But while it waits for a benchmark that is in full swing, it
// must not keep taking the driver's lock from it.
bool GpuReader::someone_may_be_leaving(const Sample& sample, Time now) const {
  if (!reported_processes_ || reported_processes_->processes.empty()) return false;
  const bool memory_would_not_tell = !sample.memory_used || *sample.memory_used < gibibytes(1);
  const bool lists_are_cheap = gpu_.info.vendor == Vendor::amd;
  return lists_are_cheap || memory_would_not_tell || now - memory_fell_at_ < 1s;
}

void GpuReader::read_processes(Sample& sample, Time time) {
  auto processes = gpu_.device->processes();
  memory_at_last_list_ = gpu_.device->memory_used();
  auto faults = gpu_.device->take_faults();
  const Time end = BootClock::now();
  list_pace_.done(time, end);
  driver_time_ += end - time;

  for (auto& fault : faults) {
    fault.gpu = gpu_.info.uuid;
    outbox_.post(time, std::move(fault));
  }
  if (!processes) {
    sample.process_count = processes.error();
    return;
  }
  sample.process_count = Count{static_cast<double>(processes->size())};
  sample.unlisted_memory = unlisted_memory(sample.memory_used, *processes, memory_at_last_list_);

  ProcessesListed listed = trace(std::move(*processes), sample.unlisted_memory, time);
  // No full look is taken while CMD runs, so it can afford to wait.
  containers_.add_names(listed, full_look_);
  if (listed != reported_processes_ && outbox_.post(time, listed)) reported_processes_ = std::move(listed);
}

ProcessesListed GpuReader::trace(std::vector<GpuProcess> processes, const Reading<Bytes>& unlisted,
                                 Time time) {
  // A process that is stuck in the driver can hold the lock that its files in /proc need.
  const DriverCall call{"reading a GPU process in /proc"};
  ProcessesListed listed{gpu_.info.uuid, std::move(processes)};
  resolver_.resolve(listed.processes);
  std::vector<int> holders;
  if (holders_) {
    const bool untraced =
        std::ranges::count(listed.processes, Lookup::other_namespace, &GpuProcess::lookup) > 0;
    // In this order, a process that is found to have a queue was alive while the holders were looked for.
    if (untraced) holders = holders_->look(time);
    gpu_.device->look_closer(listed);
    if (untraced) holders_->count(time, listed);
  }
  managed_.add_to(listed, unlisted, std::move(holders), *gpu_.device);
  containers_.inspect(listed, time);
  return listed;
}

void GpuReader::glance() {
  const Time start = BootClock::now();
  const Reading<Bytes> used = gpu_.device->memory_used();
  const Time time = BootClock::now();
  sample_pace_.done(start, time);
  if (!list_pace_.rested(time) || !lookout_->list_is_due(used, time)) return;

  auto processes = gpu_.device->processes();
  list_pace_.done(time, BootClock::now());
  if (!processes) return;
  ProcessesListed listed = trace(std::move(*processes), Missing::not_read, time);
  containers_.add_names(listed, false);
  listed = only_identities(std::move(listed), gpu_.info.vendor);
  const bool is_news =
      differ_in_more_than_sizes(reported_processes_.value_or(ProcessesListed{listed.gpu}), listed);
  if (is_news && outbox_.post(time, UnwatchedListed{listed})) reported_processes_ = std::move(listed);
}

void GpuReader::read_settings(Time time) {
  const Time start = BootClock::now();
  auto settings = gpu_.device->settings();
  const Time end = BootClock::now();
  settings_pace_.done(start, end);
  driver_time_ += end - start;
  if (settings != reported_settings_ && outbox_.post(time, SettingsRead{gpu_.info.uuid, settings}))
    reported_settings_ = std::move(settings);
}

}  // namespace gputare
