#include <array>
#include <utility>

#include "node/driver/nvidia/profilers.hpp"
#include "record/model/telemetry_fields.hpp"

namespace gputare::nvidia {
namespace {

/// The driver refreshes its counters every 100 ms, and two samples must lie further apart (nvml.h).
constexpr Seconds shortest_gpm_window = 110ms;

/// GPM's metric ids, in the order of DCGM's fields.
constexpr std::array gpm_ids{nvml::gpm_engine,  nvml::gpm_sm,      nvml::gpm_occupancy, nvml::gpm_tensor,
                             nvml::gpm_dram,    nvml::gpm_fp64,    nvml::gpm_fp32,      nvml::gpm_fp16,
                             nvml::gpm_pcie_tx, nvml::gpm_pcie_rx, nvml::gpm_nvlink_tx, nvml::gpm_nvlink_rx};

Reading<double> gpm_value(int field, const nvml::GpmMetric& metric) {
  if (metric.nvmlReturn != nvml::success) return why_missing(metric.nvmlReturn);
  const bool is_ratio = !is_link_field(field);
  return counter_value(is_ratio ? metric.value / 100 : mebibytes(metric.value).value, is_ratio);
}

class Gpm final : public Profiler {
 public:
  Gpm(const Gpu& gpu, std::vector<int> fields) : gpu_(gpu), fields_(std::move(fields)) {}
  Gpm(const Gpm&) = delete;
  Gpm& operator=(const Gpm&) = delete;
  ~Gpm() override {
    for (const nvml::GpmSample sample : {older_, newer_})
      if (sample != nullptr) gpu_.api().gpm_free(sample);
  }

  /// A GPU may claim support and still give no sample, so this takes one.
  tl::expected<void, NoProfiler> start() {
    for (nvml::GpmSample* const sample : {&older_, &newer_})
      if (const auto code = gpu_.api().gpm_allocate(sample); code != nvml::success)
        return refusal(gpu_.api().gpm_allocate.name(), code);
    if (const auto code = take_sample(); code != nvml::success)
      return refusal(gpu_.api().gpm_sample.name(), code);
    return {};
  }

  [[nodiscard]] std::string_view source() const override { return "gpm"; }

  std::vector<Reading<double>> read() override {
    if (BootClock::now() - sampled_at_ < shortest_gpm_window) return all(Missing::not_read);
    if (const auto code = take_sample(); code != nvml::success) return all(why_missing(code));

    const auto request = std::make_unique<nvml::GpmRequest>();
    request->version = nvml::gpm_request_version;
    request->numMetrics = static_cast<unsigned>(fields_.size());
    request->sample1 = older_;
    request->sample2 = newer_;
    for (std::size_t at = 0; at < fields_.size(); ++at)
      request->metrics.at(at).metricId =
          gpm_ids.at(static_cast<std::size_t>(fields_[at] - first_profiling_field));
    if (const auto code = gpu_.api().gpm_metrics(request.get()); code != nvml::success)
      return all(why_missing(code));

    auto values = all(Missing::failed);
    for (std::size_t at = 0; at < fields_.size(); ++at)
      values[at] = gpm_value(fields_[at], request->metrics.at(at));
    return values;
  }

 private:
  static tl::unexpected<NoProfiler> refusal(std::string_view call, nvml::Return code) {
    const Missing why = why_missing(code);
    const auto failure = describe_failure(call, code);
    if (why == Missing::in_use)
      return no_profiler(why, "another profiler holds the counters: " + failure,
                         "end Nsight, CUPTI or DCGM on this GPU");
    return no_profiler(why, "the driver gives no profiling sample: " + failure,
                       why == Missing::no_permission ? "run as root" : "");
  }

  [[nodiscard]] std::vector<Reading<double>> all(Missing why) const {
    std::vector<Reading<double>> values(fields_.size(), why);
    return values;
  }

  nvml::Return take_sample() {
    const auto code = gpu_.api().gpm_sample(gpu_.handle(), older_);
    if (code != nvml::success) return code;
    std::swap(older_, newer_);
    sampled_at_ = BootClock::now();
    return code;
  }

  const Gpu& gpu_;
  std::vector<int> fields_;
  nvml::GpmSample older_ = nullptr;
  nvml::GpmSample newer_ = nullptr;
  Time sampled_at_;
};

}  // namespace

bool has_gpm(Gpu& gpu) {
  const auto support = gpu.fill(gpu.api().gpm_support, {.version = nvml::gpm_support_version});
  return support && support->isSupportedDevice != 0;
}

OpenedProfiler open_gpm(const Gpu& gpu, std::vector<int> fields) {
  auto gpm = std::make_unique<Gpm>(gpu, std::move(fields));
  if (const auto started = gpm->start(); !started) return tl::make_unexpected(started.error());
  return gpm;
}

}  // namespace gputare::nvidia
