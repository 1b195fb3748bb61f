#include "commands/validate/trace.hpp"

#include <algorithm>

#include "base/quantity_text.hpp"
#include "commands/validate/fields.hpp"

namespace gputare::validate {
namespace {

/// This is more memory than a worker's own context leaves off the process list.
constexpr Bytes sign_of_a_hidden_process = mebibytes(256);

template <class T>
Reading<double> as_number(const Reading<T>& reading) {
  return reading ? Reading<double>{reading->value} : reading.error();
}

}  // namespace

void GpuTrace::add(const ProcessesListed& listed) {
  processes_ = listed.processes;
  if (scene_.run.command) return;
  earlier_pids_.clear();
  for (const GpuProcess& process : processes_) earlier_pids_.push_back(process.driver_pid);
}

void GpuTrace::add(Time at, const Sample& sample) {
  if (sample.memory_clock) memory_clock = sample.memory_clock;
  if (!scene_.run.command && sample.unlisted_memory) earlier_unlisted_ = sample.unlisted_memory;
  if (sample.process_count) note_visit(at, foreign_process(sample));

  const auto value = value_in(sample);
  if (value.is(Missing::not_read) || (!observations_.empty() && at < observations_.back().at)) return;
  observations_.push_back({at, value, sample.energy});
  if (value) lowest_ = std::min(*value, lowest_.value_or(*value));
}

void GpuTrace::forget_observations() {
  observations_.clear();
  lowest_.reset();
}

Reading<double> GpuTrace::value_in(const Sample& sample) const {
  switch (scene_.field) {
    case Field::busy: return sample.busy.is(Missing::asleep) ? Reading<double>{0} : as_number(sample.busy);
    case Field::memory: return as_number(sample.memory_used);
    case Field::power: return as_number(sample.power);
    case Field::clock: return as_number(sample.clock);
    case Field::processes: break;
    default: return profiling_field(*number_of(scene_.field)).get(sample);
  }
  if (!sample.process_count) return sample.process_count.error();
  const GpuProcess* const own = own_worker();
  return own == nullptr ? 0 : std::max(1.0, own->memory.value_or(Bytes{0}).value);
}

const std::string* GpuTrace::gpu_of_worker(const GpuProcess& process) const {
  if (process.lookup == Lookup::other_namespace) return nullptr;
  const auto found = scene_.workers.find(process.facts ? process.facts->id.pid : process.driver_pid);
  return found == scene_.workers.end() ? nullptr : &found->second;
}

// In a container the driver's PIDs, or those of the host's /proc, are not the ones that our workers know.
bool GpuTrace::may_be_ours(const GpuProcess& process) const {
  if (!process.facts)
    return std::ranges::count(earlier_pids_, process.driver_pid) == 0 && process.lookup != Lookup::hidden;
  return owner_of(process, {}, &scene_.run, false) == Owner::ours;
}

const GpuProcess* GpuTrace::own_worker() const {
  const GpuProcess* presumed = nullptr;
  for (const GpuProcess& process : processes_) {
    const std::string* const gpu = gpu_of_worker(process);
    if (gpu != nullptr && *gpu == info.uuid) return &process;
    if (gpu == nullptr && presumed == nullptr && may_be_ours(process)) presumed = &process;
  }
  return presumed;
}

std::optional<std::string> GpuTrace::listed_in_its_place() const {
  if (own_worker() != nullptr) return std::nullopt;
  for (const GpuProcess& process : processes_)
    if (const std::string* const gpu = gpu_of_worker(process)) return *gpu;
  return std::nullopt;
}

std::optional<std::string> GpuTrace::foreign_process(const Sample& sample) const {
  // The far end of an NVLink load has a context here too.
  int nameless_places = scene_.field >= Field::nvlink_tx ? 2 : 1;
  for (const GpuProcess& process : processes_) {
    if (gpu_of_worker(process) != nullptr) continue;
    if (may_be_ours(process) && (process.facts || nameless_places-- > 0)) continue;
    const Owner owner = owner_of(process, scene_.policy, nullptr, has_desktop());
    if (owner != Owner::ignored && owner != Owner::desktop) return describe(process);
  }
  // Unlisted memory is no sign of a foreign process while memory itself is on trial, since that would excuse
  // the very fault that is looked for.
  if (scene_.lists_are_complete || unit_of(scene_.field) == Unit::bytes || !sample.unlisted_memory ||
      !earlier_unlisted_)
    return std::nullopt;
  const Bytes grown = *sample.unlisted_memory - *earlier_unlisted_;
  if (grown < sign_of_a_hidden_process) return std::nullopt;
  return "a process outside this container, which holds " + to_text(grown) + ",";
}

void GpuTrace::note_visit(Time at, std::optional<std::string> who) {
  const bool goes_on = !visits_.empty() && !visits_.back().last;
  if (who && !goes_on) visits_.push_back({std::move(*who), at});
  if (!who && goes_on) visits_.back().last = at;
}

std::optional<std::string> GpuTrace::foreign_process_between(Time from, Time to) const {
  for (const Visit& visit : visits_)
    if (visit.first <= to && visit.last.value_or(to) >= from) return visit.who;
  return std::nullopt;
}

std::span<const Observation> GpuTrace::between(Time from, Time to) const {
  const auto first = std::ranges::upper_bound(observations_, from, {}, &Observation::at);
  return {first, std::ranges::upper_bound(first, observations_.end(), to, {}, &Observation::at)};
}

}  // namespace gputare::validate
