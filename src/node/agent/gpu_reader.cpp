#include "node/agent/gpu_reader.hpp"

#include <algorithm>
#include <cmath>
#include <thread>

#include "node/driver/driver_call.hpp"
#include "node/process/procfs.hpp"

namespace gputare {
namespace {

/// This step is well under the unlisted memory that the judge tolerates, and well over the 2 MiB that each
/// CUDA context maps for itself.
constexpr Bytes managed_step = mebibytes(32);
/// More memory than this on an empty GPU belongs to an earlier process, and may yet be freed.
constexpr Bytes most_own_use = mebibytes(320);

// A change that lasts a second must not fit between two reads, even where one comes late.
constexpr Seconds settings_interval = 700ms;
// A new context takes more than this, so the list is read early to catch a process that will not stay.
constexpr Bytes sign_of_a_new_process = mebibytes(32);
constexpr Bytes most_drift_during_list = mebibytes(128);
constexpr Seconds stale_after = 800ms;
/// Marks that come faster than this share their readings.
constexpr Seconds least_time_between_looks = 20ms;
/// A suite's own allocations would use up the early lists, and a visitor within one case would go unseen. So
/// for this long after a mark, only their cost limits them.
constexpr Seconds unrationed_after_a_look = 5s;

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

std::optional<ProfilingOpened> ProfileReader::restart(Device& device, const Profile& wanted) {
  profiler_ = nullptr;
  fields_ = wanted.fields;
  if (fields_.empty()) return std::nullopt;
  profiler_ = device.open_profiler(fields_, wanted.interval);
  pace_.restart(wanted.interval);
  if (!profiler_) return ProfilingOpened{.error = profiler_.error().cause};
  pace_.done(BootClock::now(), BootClock::now());
  return ProfilingOpened{.source = std::string{(*profiler_)->source()}};
}

void ProfileReader::add_to(Sample& sample, Seconds slack, bool full_snapshot) {
  const Time start = BootClock::now();
  if (fields_.empty() || (!full_snapshot && after(start, slack) < pace_.due())) return;
  const auto values =
      profiler_ ? (*profiler_)->read() : std::vector<Reading<double>>(fields_.size(), profiler_.error().why);
  pace_.done(start, BootClock::now());
  for (std::size_t at = 0; at < fields_.size(); ++at) profiling_field(fields_[at]).set(sample, values.at(at));
}

void ManagedMemoryEstimate::add_to(ProcessesListed& listed, const Reading<Bytes>& unlisted,
                                   std::vector<int> holders, Device& device) {
  for (const GpuProcess& process : listed.processes)
    if (process.facts) holders.push_back(process.facts->id.pid);
  std::map<int, Bytes> present;
  for (const int pid : holders) present[pid] = mapped_.contains(pid) ? mapped_[pid] : Bytes{0};
  if (present != mapped_) {
    mapped_ = std::move(present);
    managed_.reset();
    unlisted_at_last_maps_.reset();
  }

  if (unlisted && listed.processes.empty()) own_use_ = std::min(*unlisted, own_use_.value_or(*unlisted));
  const Bytes worth_reporting = managed_.value_or(Bytes{0}) + managed_step;
  // An empty AMD GPU uses some memory, which must not cause a call of `add_container_details` at every list.
  const Bytes usual = vendor_ == Vendor::amd ? own_use_.value_or(Bytes{0}) : Bytes{0};
  if (unlisted && *unlisted - std::min(usual, most_own_use) > worth_reporting) {
    const Bytes most = most_managed(listed, *unlisted, device);
    if (most > worth_reporting) managed_ = std::min(most, *unlisted);
  }
  listed.managed_memory = managed_;
}

Bytes ManagedMemoryEstimate::most_managed(const ProcessesListed& listed, Bytes unlisted, Device& device) {
  if (vendor_ == Vendor::amd) {
    // A copy is passed, since the rest of what `add_container_details` adds is wanted only in a container.
    ProcessesListed closer = listed;
    if (!closer.managed_memory) device.add_container_details(closer);
    return closer.managed_memory.value_or(Bytes{0});
  }
  // Reading a process's maps holds up its own mmap calls, so it is done only when there is news to explain.
  if (unlisted_at_last_maps_ && std::abs((unlisted - *unlisted_at_last_maps_).value) <= managed_step.value)
    return Bytes{0};
  unlisted_at_last_maps_ = unlisted;
  Bytes most{0};
  for (auto& [pid, mapped] : mapped_) {
    mapped = std::max(mapped, mapped_managed_memory(procfs_, pid));
    most += mapped;
  }
  return most;
}

void GpuReader::restart(Cadence cadence) {
  full_snapshot_ = true;
  wanted_look_.reset();
  looked_at_ = {};
  early_lists_ = {};
  awaits_departures_ = cadence.awaits_departures;
  list_trigger_ = cadence.is_unwatched ? std::optional{ListTrigger{}} : std::nullopt;
  slack_ = std::min(cadence.interval, cadence.list_interval) / 2;
  sample_pace_.restart(cadence.interval, cadence.start);
  list_pace_.restart(cadence.list_interval, cadence.start);
  settings_pace_.restart(settings_interval, cadence.start);
  reported_processes_.reset();
  reported_settings_.reset();
}

void GpuReader::look(LookNow wanted) {
  if (!list_trigger_) wanted_look_ = LookNow{wanted.is_awaited || (wanted_look_ && wanted_look_->is_awaited)};
}

Time GpuReader::next_look() const {
  if (!wanted_look_) return Time::max();
  return std::max({after(looked_at_, std::max(least_time_between_looks, sample_pace_.least_period())),
                   list_pace_.rested_at()});
}

void GpuReader::profile(const Profile& wanted) {
  auto opened = counters_.restart(*gpu_.device, wanted);
  if (!opened) return;
  opened->gpu = gpu_.info.uuid;
  outbox_.post(BootClock::now(), std::move(*opened));
}

void GpuReader::query_health() {
  GpuHealth health = gpu_.device->health();
  outbox_.post(BootClock::now(), HealthRead{gpu_.info.uuid, std::move(health)});
}

// A long --interval must not hide a foreign process, so the process list keeps its own pace.
Time GpuReader::next_tick() const {
  return list_trigger_ ? sample_pace_.due()
                       : std::min({sample_pace_.due(), after(list_pace_.due(), slack_), next_look()});
}

void GpuReader::tick() {
  if (list_trigger_) return tick_unwatched();
  const Time start = BootClock::now();
  const auto look = start >= next_look() ? std::exchange(wanted_look_, std::nullopt) : std::nullopt;
  if (look) looked_at_ = start;
  Sample sample = gpu_.device->sample();
  // Values that were read before a call that hung are out of date, so the sample is taken again. A driver
  // that is always this slow is not asked twice.
  if (BootClock::now() - start > stale_after && driver_time_ <= stale_after) sample = gpu_.device->sample();
  counters_.add_to(sample, slack_, full_snapshot_);
  const Time time = BootClock::now();
  // A mark tends to fall where the GPU rests for an instant, so the regular samples keep their own pace.
  if (!look || start >= sample_pace_.due()) sample_pace_.done(start, time);
  driver_time_ = time - start;

  if (look || list_is_due(sample, time)) read_processes(sample, time);
  if (after(time, slack_) >= settings_pace_.due() || (look && settings_pace_.rested(time)))
    read_settings(time);
  if (std::exchange(full_snapshot_, false)) {
    const ErrorCounts errors = gpu_.device->error_counts();
    sample.uncorrected_errors = errors.uncorrected;
    sample.corrected_errors = errors.corrected;
  }
  sample.driver_time = driver_time_;
  outbox_.post(time, Sampled{gpu_.info.uuid, sample});
  if (look && look->is_awaited) outbox_.send_all_of(gpu_.info.uuid);
}

bool GpuReader::list_is_due(const Sample& sample, Time now) {
  if (sample.memory_used && memory_at_last_list_ && *sample.memory_used < *memory_at_last_list_)
    memory_fell_at_ = now;
  if (after(now, slack_) >= list_pace_.due()) return true;
  if (awaits_departures_ && someone_may_be_leaving(sample, now)) return list_pace_.rested(now);
  // One process may have gone, and another come in its place.
  if (sample.memory_used)
    least_since_last_list_ =
        std::min(*sample.memory_used, least_since_last_list_.value_or(*sample.memory_used));
  const bool memory_grew =
      sample.memory_used && *sample.memory_used - *least_since_last_list_ >= sign_of_a_new_process;
  return memory_grew && list_pace_.rested(now) &&
         (now - looked_at_ < unrationed_after_a_look || early_lists_.take(now));
}

// The gate must open soon after a GPU drains. But while the gate waits for another benchmark that is in full
// swing, the agent must not keep taking the driver's lock from that benchmark.
bool GpuReader::someone_may_be_leaving(const Sample& sample, Time now) const {
  if (!reported_processes_ || reported_processes_->processes.empty()) return false;
  const bool memory_would_not_tell = !sample.memory_used || *sample.memory_used < gibibytes(1);
  const bool lists_are_cheap = gpu_.info.vendor == Vendor::amd;
  return lists_are_cheap || memory_would_not_tell || now - memory_fell_at_ < 1s;
}

void GpuReader::read_processes(Sample& sample, Time time) {
  auto list = list_processes();
  memory_at_last_list_ = gpu_.device->memory_used();
  least_since_last_list_ = memory_at_last_list_;
  auto faults = gpu_.device->take_faults();
  const Time end = BootClock::now();
  list_pace_.done(time, end);
  driver_time_ += end - time;

  for (auto& fault : faults) {
    fault.gpu = gpu_.info.uuid;
    outbox_.post(time, std::move(fault));
  }
  if (!list) {
    sample.process_count = list.error();
    return;
  }
  sample.process_count = Count{static_cast<double>(list->processes.size())};
  sample.unlisted_memory = unlisted_memory(sample.memory_used, list->processes, memory_at_last_list_);

  ProcessesListed listed = trace(std::move(*list), sample.unlisted_memory, time);
  // No full snapshot is taken while CMD runs, so a full snapshot can afford to wait for the names.
  containers_.add_names(listed, full_snapshot_);
  if (listed != reported_processes_ && outbox_.post(time, listed)) reported_processes_ = std::move(listed);
}

Reading<ProcessesListed> GpuReader::list_processes() {
  if (host_) {
    auto told = host_->list();
    if (told && !told->count) return told->count.error();
    if (told)
      return ProcessesListed{.gpu = gpu_.info.uuid,
                             .processes = std::move(told->processes),
                             .managed_memory = told->managed_memory};
    lost_daemon_ = told.error();
    host_.reset();
  }
  auto processes = gpu_.device->processes();
  if (!processes) return processes.error();
  return ProcessesListed{
      .gpu = gpu_.info.uuid, .processes = std::move(*processes), .lost_daemon = lost_daemon_};
}

ProcessesListed GpuReader::trace(ProcessesListed listed, const Reading<Bytes>& unlisted, Time time) {
  // A process that is stuck in the driver can hold the lock that its files in /proc need.
  const DriverCall call{"reading a GPU process in /proc"};
  resolver_.resolve(listed.processes);
  std::vector<int> holders;
  if (holders_ && !host_) {
    const bool untraced =
        std::ranges::count(listed.processes, Lookup::other_namespace, &GpuProcess::lookup) > 0;
    // In this order, a process that is found to have a queue was alive during the search for processes with
    // the device open.
    if (untraced) holders = holders_->look(time);
    gpu_.device->add_container_details(listed);
    if (untraced) holders_->count(time, listed);
  }
  managed_.add_to(listed, unlisted, std::move(holders), *gpu_.device);
  containers_.inspect(listed, time);
  return listed;
}

void GpuReader::tick_unwatched() {
  const Time start = BootClock::now();
  const Reading<Bytes> used = gpu_.device->memory_used();
  const Time time = BootClock::now();
  sample_pace_.done(start, time);
  if (!list_pace_.rested(time) || !list_trigger_->list_is_due(used, time)) return;

  auto list = list_processes();
  list_pace_.done(time, BootClock::now());
  if (!list) return;
  ProcessesListed listed = trace(std::move(*list), Missing::not_read, time);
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
  if (settings != reported_settings_) {
    const auto since = reported_settings_ ? std::optional<Seconds>{time - settings_read_at_} : std::nullopt;
    if (!outbox_.post(time, SettingsRead{gpu_.info.uuid, settings, since})) return;
    reported_settings_ = std::move(settings);
  }
  settings_read_at_ = time;
}

void Sampler::watch(Orders orders) {
  {
    const std::lock_guard lock{mutex_};
    new_orders_ = std::move(orders);
    watching_ = true;
  }
  wake();
}

void Sampler::look(LookNow wanted) {
  {
    const std::lock_guard lock{mutex_};
    if (!watching_) return;
    new_look_ = LookNow{wanted.is_awaited || (new_look_ && new_look_->is_awaited)};
  }
  wake();
}

void Sampler::profile(Profile wanted, std::function<void()> on_done) {
  {
    const std::lock_guard lock{mutex_};
    new_profile_.emplace(std::move(wanted), std::move(on_done));
  }
  wake();
}

void Sampler::query_health(std::function<void()> on_done) {
  {
    const std::lock_guard lock{mutex_};
    if (!health_callbacks_) health_callbacks_.emplace();
    if (on_done) health_callbacks_->push_back(std::move(on_done));
  }
  wake();
}

void Sampler::wake() {
  changed_.ring();
  if (!std::exchange(has_thread_, true)) std::thread{[this] { serve(); }}.detach();
}

void Sampler::pause() {
  const std::lock_guard lock{mutex_};
  watching_ = false;
}

std::unique_lock<std::mutex> Sampler::await_work() {
  while (true) {
    std::unique_lock lock{mutex_};
    if (const auto look = std::exchange(new_look_, std::nullopt)) reader_.look(*look);
    const Seconds until_tick = reader_.next_tick() - BootClock::now();
    if (new_profile_ || health_callbacks_ || (watching_ && (new_orders_ || until_tick <= 0s))) return lock;
    const bool ticks = watching_;
    lock.unlock();
    ticks ? changed_.wait_for(until_tick) : changed_.wait();
  }
}

void Sampler::serve() {
  slot_.attach_this_thread();
  while (true) {
    auto lock = await_work();
    if (const auto profile = std::exchange(new_profile_, std::nullopt)) {
      lock.unlock();
      reader_.profile(profile->first);
      profile->second();
      continue;
    }
    // A watch's first snapshot goes first, so that a health query that hangs does not hold it up.
    if (health_callbacks_ && (!new_orders_ || !watching_)) {
      const auto callbacks = *std::exchange(health_callbacks_, std::nullopt);
      lock.unlock();
      reader_.query_health();
      for (const auto& on_done : callbacks) on_done();
      continue;
    }
    const auto orders = std::exchange(new_orders_, std::nullopt);
    lock.unlock();

    if (orders) reader_.restart(orders->cadence);
    reader_.tick();
    if (orders && orders->on_first_snapshot) orders->on_first_snapshot();
  }
}

}  // namespace gputare
