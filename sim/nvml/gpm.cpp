// NVML: the profiling counters of Hopper and newer.
#include <cmath>
#include <span>

#include "sim/model/sensing.hpp"
#include "sim/nvml/call.hpp"

namespace gputare::sim::nvml {

struct GpmSample {
  unsigned gpu = 0;
  std::optional<CounterSample> counters;
};

namespace {

/// The driver refreshes its counters this often, and two samples of one refresh divide zero by zero.
constexpr double gpm_refresh_seconds = 0.1;

/// In the order of `Engine`.
constexpr auto gpm_ids = std::to_array<unsigned>({1, 2, 3, 5, 10, 11, 12, 13, 20, 21, 61, 60});

bool has_gpm(const Call& call) {
  return call.spec().architecture >= Architecture::hopper && call.spec().data_centre;
}

void fill_metric(GpmMetric& metric, const CounterSample& older, const CounterSample& newer) {
  const auto* const known = std::ranges::find(gpm_ids, metric.id);
  metric = {.id = metric.id, .status = known == gpm_ids.end() ? not_supported : success};
  if (metric.status != success) return;
  const auto engine = static_cast<Engine>(known - gpm_ids.begin());
  const double mean =
      newer.seconds - older.seconds > gpm_refresh_seconds ? newer.mean_since(older, engine) : std::nan("");
  metric.value = engine < Engine::pcie_tx ? 100 * mean : mean / mebibyte;
}

}  // namespace

extern "C" {

Status nvmlGpmQueryDeviceSupport(const Device* device, GpmSupport* out) {
  const Call call = enter(__func__, device);
  return answer(call, out, [&] {
    if (out->version != 1) return version_mismatch;
    out->supported = has_gpm(call) ? 1 : 0;
    return success;
  });
}

Status nvmlGpmSampleAlloc(GpmSample** out) {
  return answer(enter(__func__), out, [&] { *out = new GpmSample; });
}

Status nvmlGpmSampleFree(GpmSample* sample) {
  return answer(enter(__func__), sample, [&] { delete sample; });
}

Status nvmlGpmSampleGet(const Device* device, GpmSample* sample) {
  const Call call = enter(__func__, device);
  return answer(call, sample, [&] {
    if (!has_gpm(call)) return not_supported;
    if (call.node.condition(EventKind::profiler, call.device.gpu) != nullptr) return in_use;
    *sample = {call.device.gpu, CounterSample::of(call.node, call.device.gpu)};
    return success;
  });
}

Status nvmlGpmMetricsGet(GpmRequest* request) {
  return answer(enter(__func__), request, [&] {
    if (request->version != 1) return version_mismatch;
    const GpmSample* const older = request->older;
    const GpmSample* const newer = request->newer;
    if (older == nullptr || newer == nullptr || !older->counters || !newer->counters ||
        older->gpu != newer->gpu || request->count > request->metrics.size())
      return invalid_argument;
    for (GpmMetric& metric : std::span{request->metrics}.first(request->count))
      fill_metric(metric, *older->counters, *newer->counters);
    return success;
  });
}

}  // extern "C"
}  // namespace gputare::sim::nvml
