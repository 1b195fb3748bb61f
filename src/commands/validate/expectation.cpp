#include "commands/validate/expectation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "base/stats/statistics.hpp"
#include "commands/validate/plan.hpp"
#include "record/model/validation.hpp"

namespace gputare::validate {
namespace {

struct PipeShare {
  /// The work that the kernels counted, over the pipe's peak. Where that is not known, their share of the
  /// time.
  double counted;
  /// The least that a healthy counter shows for it.
  double floor;
};

/// The FLOP in one cycle of one SM. Where products of one capability differ this is the highest value, which
/// asks least of the counter.
struct PipePeaks {
  int capability;
  double tensor;
  double fp64;
  double fp32;
  double fp16;
};

constexpr auto pipe_peaks = std::to_array<PipePeaks>({{70, 1024, 64, 128, 256},
                                                      {75, 1024, 4, 128, 256},
                                                      {80, 2048, 64, 128, 512},
                                                      {86, 1024, 4, 256, 256},
                                                      {89, 1024, 4, 256, 256},
                                                      {90, 4096, 128, 256, 512},
                                                      {100, 8192, 128, 256, 256},
                                                      {120, 1024, 4, 256, 256}});

/// A pipe cannot do work while it is idle, so its counter falls short of the work only by measuring error.
constexpr double least_share_of_counted = 0.7;

std::optional<double> peak_of(Field field, int capability) {
  const auto* const peaks = std::ranges::find(pipe_peaks, capability, &PipePeaks::capability);
  if (peaks == pipe_peaks.end()) return std::nullopt;
  if (field == Field::tensor_active) return peaks->tensor;
  if (field == Field::fp64_active) return peaks->fp64;
  return field == Field::fp32_active ? peaks->fp32 : peaks->fp16;
}

/// What dcgmproftester accepts under a full load.
double upstream_floor(Field field, int capability) {
  const bool is_data_centre_chip = capability == 90 || capability == 100;
  if (field == Field::tensor_active && (capability == 75 || capability == 86)) return 0.2;
  if (field == Field::fp64_active || field == Field::fp16_active || is_data_centre_chip) return 0.5;
  return capability >= 86 ? 0.36 : 0.45;
}

/// Two pipes share FP16 work, and since capability 8.6 FP32 work, and the counter may watch only one.
bool is_split(Field field, int capability) {
  return field == Field::fp16_active || (field == Field::fp32_active && capability >= 86);
}

/// The clock, by the kernel's own count of cycles and the GPU's own timer.
std::optional<Megahertz> true_clock(const LoadApplied& load) {
  if (!load.cycles || !(load.cycles->value > 0) || !(load.cycles_time > 0s)) return std::nullopt;
  return Megahertz{load.cycles->value / load.cycles_time->count() / 1e6};
}

/// What the tensor, FP64, FP32 or FP16 counter should show.
PipeShare pipe_share(Field field, const LoadApplied& load, const LoadOpened& worker) {
  const int capability = worker.compute_capability.value_or(0);
  const double floor = upstream_floor(field, capability);
  const auto peak = peak_of(field, capability);
  const auto clock = true_clock(load);
  if (!peak || !clock || !load.flop || worker.sm_count <= 0)
    return {load.busy.value, floor * load.busy.value};

  const double cycles = clock->value * 1e6 * Seconds{load.end - load.start}.count();
  const double counted = std::min(1.0, load.flop->value / (*peak * worker.sm_count * cycles));
  // dcgmproftester's kernels are taken to reach nine tenths of the peak.
  return {counted, is_split(field, capability) ? std::min(floor, floor * counted / 0.9)
                                               : least_share_of_counted * counted};
}

constexpr Seconds energy_step = 110ms;
/// A process list comes twice a second, and a slow driver's samples once, so a window may hold none.
constexpr Seconds oldest_usable_observation = 4s;
/// The memory that the first kernel's code and stacks may add.
constexpr Bytes runtime_growth = mebibytes(256);
/// How many tolerances a screen's redrawing may add to a reading.
constexpr double desktop_noise = 5;
/// At the power limit the clock dips between two reads, and the driver reports the one that it asked for.
constexpr double clock_overstatement = 1.05;
constexpr double least_power_rise = 1.05;
/// dcgmproftester's factors for packet headers, and for ECC that is stored beside the data.
constexpr double pcie_headers_since_hopper = 1.08;
constexpr double pcie_headers = 1.123;
constexpr double inline_ecc = 9.0 / 8;

/// Below this level the tolerance is a share of this level, since a share of zero would allow nothing. Ratios
/// need a high floor, as they are means over windows that cut through the load's 50 ms cycle.
double tolerance_floor(Unit unit) {
  switch (unit) {
    case Unit::ratio: return 0.5;
    case Unit::bytes: return mebibytes(1280).value;
    case Unit::rate: return 2e9;
    case Unit::watts: return 50;
    case Unit::megahertz: return 300;
    case Unit::count: break;
  }
  return 0;
}

/// The value that the load should give, and how far a healthy sensor is known to stray, before the tolerance.
struct Expectation {
  double value;
  double low = value;
  double high = value;
};

double rate_of(const LoadApplied& load) {
  return load.moved.value_or(Bytes{0}).value / Seconds{load.end - load.start}.count();
}

std::optional<Expectation> expect_dram(const LoadApplied& load, const GpuTrace& gpu) {
  const LoadOpened& worker = *gpu.worker;
  const auto clock = gpu.memory_clock ? std::optional{*gpu.memory_clock} : worker.memory_clock;
  const double peak = 2 * clock.value_or(Megahertz{0}).value * 1e6 * worker.memory_bus_bits.value_or(0) / 8;
  if (!(peak > 0)) return std::nullopt;
  const int capability = worker.compute_capability.value_or(0);
  const bool may_have_inline_ecc = capability == 75 || (capability >= 83 && capability <= 89);
  const double share = rate_of(load) / peak;
  return Expectation{share, share, may_have_inline_ecc ? share * inline_ecc : share};
}

std::optional<Expectation> expect_power(std::span<const Observation> seen) {
  if (seen.size() < 2 || !seen.front().energy || !seen.back().energy) return std::nullopt;
  const Seconds span = seen.back().at - seen.front().at;
  if (span < 4 * energy_step) return std::nullopt;
  const double watts = (*seen.back().energy - *seen.front().energy).value / span.count();
  return Expectation{watts, watts * (1 - energy_step / span), watts * (1 + energy_step / span)};
}

std::optional<Expectation> expect_of_load(Field field, const LoadApplied& load, const GpuTrace& gpu) {
  if (load.kind == LoadKind::idle || load.level == Ratio{0})
    return field == Field::clock || field == Field::processes
               ? std::nullopt
               : std::optional{Expectation{0, 0, field == Field::memory ? runtime_growth.value : 0}};
  switch (field) {
    case Field::busy:
    case Field::engine_active: return Expectation{load.busy.value};
    case Field::sm_active: return Expectation{load.busy.value * load.sm_share.value};
    case Field::sm_occupancy: return Expectation{load.busy.value * load.occupancy.value};
    case Field::memory:
    case Field::processes:
      return Expectation{load.held.value, load.held.value, (load.held + runtime_growth).value};
    case Field::clock: {
      const auto clock = true_clock(load);
      if (!clock) return std::nullopt;
      return Expectation{clock->value, clock->value, clock->value * clock_overstatement};
    }
    case Field::dram_active: return expect_dram(load, gpu);
    case Field::pcie_tx:
    case Field::pcie_rx: {
      const double headers = gpu.worker->compute_capability >= 90 ? pcie_headers_since_hopper : pcie_headers;
      return Expectation{rate_of(load) * headers, rate_of(load)};
    }
    case Field::nvlink_tx:
    case Field::nvlink_rx: return Expectation{rate_of(load)};
    default: break;
  }
  const PipeShare pipe = pipe_share(field, load, *gpu.worker);
  // The floor is raised so that it comes out unchanged after the default tolerance is taken off.
  return Expectation{pipe.counted, pipe.floor / (1 - Trial{}.tolerance.value), 1};
}

double width_at(const Trial& trial, Unit unit, double level) {
  return trial.absolute_tolerance.value_or(trial.tolerance.value * std::max(level, tolerance_floor(unit)));
}

void widen(Measurement& point, const Expectation& expectation, const Trial& trial, const GpuTrace& gpu) {
  const double noise =
      gpu.has_desktop() ? desktop_noise * trial.tolerance.value * tolerance_floor(point.unit) : 0;
  point.expected = expectation.value;
  point.least = std::max(0.0, expectation.low - width_at(trial, point.unit, expectation.low));
  point.most = expectation.high + std::max(width_at(trial, point.unit, expectation.high), noise);
}

/// Power and energy may agree and still be another GPU's, and some GPUs have no energy counter. But power
/// always rises under load.
void demand_a_rise(Measurement& point, const GpuTrace& gpu, bool has_counter) {
  if (has_counter && !point.least) return;
  const double least = std::max(1.0, point.level > Ratio{0} ? gpu.lowest() * least_power_rise : 0);
  point.least = std::max(point.least.value_or(0), least);
}

/// The mean, unless there is no value or the latest read failed.
Reading<double> mean_of(std::span<const Observation> seen) {
  if (seen.empty()) return Missing::not_read;
  if (!seen.back().value) return seen.back().value;
  Mean mean;
  for (const Observation& one : seen)
    if (one.value) mean.add(*one.value, 1);
  return *mean.value();
}

std::span<const Observation> observations_for(Field field, const LoadApplied& load, const GpuTrace& gpu,
                                              Time since) {
  const auto inside = gpu.between(after(load.end, -reading_window(field, load.end - load.start)), load.end);
  const auto recent = gpu.between(std::max(since, after(load.end, -oldest_usable_observation)), load.end);
  if (field == Field::power)
    return !inside.empty() && inside.back().at - inside.front().at >= 4 * energy_step ? inside : recent;
  const bool wants_the_latest = inside.empty() || unit_of(field) == Unit::bytes;
  return wants_the_latest && !recent.empty() ? recent.last(1) : inside;
}

std::optional<std::string> why_not_loaded(Field field, const LoadOpened& worker) {
  const auto number = number_of(field);
  if (worker.part && (number || field == Field::busy))
    return fmt::format("the load reaches only a part of the GPU ({})", *worker.part);
  if (!number) return std::nullopt;
  const auto found = std::ranges::find(worker.unsupported, load_for_field(*number), &UnsupportedLoad::kind);
  return found == worker.unsupported.end() ? std::nullopt : std::optional{found->reason};
}

}  // namespace

bool can_apply(const GpuTrace& gpu, LoadKind kind) {
  return gpu.worker && std::ranges::count(gpu.worker->unsupported, kind, &UnsupportedLoad::kind) == 0;
}

std::optional<Error> why_untried(const Trial& trial, const GpuTrace& gpu) {
  const bool is_amd = gpu.info.vendor == Vendor::amd;
  if (trial.reads && is_amd && number_of(trial.field))
    return Error{"only NVIDIA's drivers offer these counters"};
  if (trial.reads && is_amd && gpu.info.shares_host_memory && unit_of(trial.field) == Unit::bytes)
    return Error{"this GPU's memory is the host's"};
  if (!trial.loads) return std::nullopt;
  if (!gpu.worker || gpu.worker->error) return Error{"the load did not start"};
  auto reason = why_not_loaded(trial.field, *gpu.worker);
  if (!reason || (!trial.reads && gpu.worker->part)) return std::nullopt;
  return Error{std::move(*reason)};
}

double baseline(const Trial& trial, const GpuTrace& gpu) {
  return trial.loads && unit_of(trial.field) == Unit::bytes ? gpu.lowest() : 0;
}

double least_change(Unit unit, double level) { return 0.15 * std::max(level, tolerance_floor(unit)); }

Measurement read_stretch(const Trial& trial, const StepOrdered& step, const LoadApplied& load,
                         const GpuTrace& gpu, Time since) {
  Measurement point{.role = step.role, .level = step.level, .unit = unit_of(trial.field)};
  const auto seen = observations_for(trial.field, load, gpu, since);
  if (trial.reads) point.measured = mean_of(seen);

  if (trial.field == Field::processes && point.measured && *point.measured <= 1) {
    point.unit = Unit::count;
    if (step.level > Ratio{0}) point.expected = point.least = point.most = 1;
    return point;
  }
  if (point.measured) *point.measured -= baseline(trial, gpu);
  if (trial.least && (step.role == StepRole::main || step.role == StepRole::alone)) {
    point.least = trial.least;
    point.most = trial.most;
    point.expected = (*trial.least + trial.most.value_or(*trial.least)) / 2;
    return point;
  }
  if (trial.field == Field::power) {
    if (const auto expectation = expect_power(seen)) widen(point, *expectation, trial, gpu);
    const bool has_counter = seen.empty() || !seen.back().energy.is(Missing::not_supported);
    if (has_counter && point.measured && !seen.back().energy) point.measured = seen.back().energy.error();
    demand_a_rise(point, gpu, has_counter);
  } else if (const auto expectation = trial.loads ? expect_of_load(trial.field, load, gpu) : std::nullopt) {
    widen(point, *expectation, trial, gpu);
  }
  return point;
}

}  // namespace gputare::validate
