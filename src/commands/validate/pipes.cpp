#include "commands/validate/pipes.hpp"

#include <algorithm>
#include <array>

namespace gputare::validate {
namespace {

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

}  // namespace

std::optional<Megahertz> true_clock(const LoadApplied& load) {
  if (!load.cycles || !(load.cycles->value > 0) || !(load.cycles_time > 0s)) return std::nullopt;
  return Megahertz{load.cycles->value / load.cycles_time->count() / 1e6};
}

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

}  // namespace gputare::validate
