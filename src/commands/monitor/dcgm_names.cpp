#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.hpp"
#include "commands/monitor/page.hpp"
#include "commands/monitor/readings.hpp"

namespace gputare::monitor {
namespace {

constexpr double per_mebibyte = 1 / mebibytes(1).value;

Reading<double> free_memory(const GpuState& gpu) {
  if (!gpu.info.memory_total || !gpu.readings.memory_used) return Missing::failed;
  const auto& reserved = gpu.health.memory_reserved;
  const bool has_a_reserve = gpu.info.vendor == Vendor::nvidia && !gpu.info.memory_includes_reserve;
  if (has_a_reserve && !reserved) return reserved.error();
  const Bytes taken = *gpu.readings.memory_used + (has_a_reserve ? *reserved : Bytes{0});
  return std::max(0.0, (*gpu.info.memory_total - taken).value);
}

Reading<double> last_xid(const GpuState& gpu) {
  if (gpu.xids.empty() && !reports_xids(gpu.info)) return Missing::not_supported;
  const auto last = std::ranges::max_element(gpu.xids, {}, [](const auto& xid) { return xid.second.last; });
  return last == gpu.xids.end() ? 0.0 : static_cast<double>(last->first);
}

struct DcgmMetric {
  GpuMetric metric;
  /// Whether DCGM has an integer field for this metric, so that the value is rounded.
  bool whole = true;
  Page::Type type = Page::Type::gauge;
};

using S = Sample;
using G = GpuHealth;
constexpr auto counted = Page::Type::counter;

// clang-format off
constexpr std::array dcgm_metrics{
    DcgmMetric{{"DEV_SM_CLOCK", "Clock of the compute units, in MHz", of_sample<&S::clock>}},
    DcgmMetric{{"DEV_MEM_CLOCK", "Clock of the memory, in MHz", of_sample<&S::memory_clock>}},
    DcgmMetric{{"DEV_MEMORY_TEMP", "Temperature of the memory, in Celsius", of_health<&G::memory_temperature>}},
    DcgmMetric{{"DEV_GPU_TEMP", "Temperature of the chip, in Celsius", of_sample<&S::temperature>}},
    DcgmMetric{{"DEV_POWER_USAGE", "Power drawn, in W", of_sample<&S::power>}, false},
    DcgmMetric{{"DEV_TOTAL_ENERGY_CONSUMPTION", "Energy used, in mJ", of_sample<&S::energy>, 1000}, true, counted},
    DcgmMetric{{"DEV_PCIE_REPLAY_COUNTER", "PCIe packets that were sent again", of_health<&G::pcie_replays>}, true, counted},
    DcgmMetric{{"DEV_GPU_UTIL", "Time with any kernel running, in percent", of_sample<&S::busy>, 100}},
    DcgmMetric{{"DEV_MEM_COPY_UTIL", "Time with memory traffic, in percent", of_sample<&S::memory_busy>, 100}},
    DcgmMetric{{"DEV_ENC_UTIL", "Time with the video encoder at work, in percent", of_health<&G::encoder_busy>, 100}},
    DcgmMetric{{"DEV_DEC_UTIL", "Time with the video decoder at work, in percent", of_health<&G::decoder_busy>, 100}},
    DcgmMetric{{"DEV_XID_ERRORS", "Number of the last Xid since the monitor started, or 0", last_xid}},
    DcgmMetric{{"DEV_FB_FREE", "Device memory that is free, in MiB", free_memory, per_mebibyte}},
    DcgmMetric{{"DEV_FB_USED", "Device memory in use, in MiB", of_sample<&S::memory_used>, per_mebibyte}},
    DcgmMetric{{"DEV_FB_RESERVED", "Device memory that the driver keeps, in MiB", of_health<&G::memory_reserved>, per_mebibyte}},
    DcgmMetric{{"DEV_UNCORRECTABLE_REMAPPED_ROWS", "Rows remapped after uncorrected errors", of_health<&G::rows_remapped_uncorrectable>}, true, counted},
    DcgmMetric{{"DEV_CORRECTABLE_REMAPPED_ROWS", "Rows remapped after corrected errors", of_health<&G::rows_remapped_correctable>}, true, counted},
    DcgmMetric{{"DEV_ROW_REMAP_FAILURE", "1 if a row could not be remapped", of_health<&G::remap_failed>}},
    DcgmMetric{{"PROF_GR_ENGINE_ACTIVE", "Share of time with the graphics or compute engine at work", of_sample<&S::engine_active>}, false},
    DcgmMetric{{"PROF_SM_ACTIVE", "Share of the SMs with a warp on them", of_sample<&S::sm_active>}, false},
    DcgmMetric{{"PROF_SM_OCCUPANCY", "Warps on the SMs, over all that they can hold", of_sample<&S::sm_occupancy>}, false},
    DcgmMetric{{"PROF_PIPE_TENSOR_ACTIVE", "Share of cycles with the tensor pipes at work", of_sample<&S::tensor_active>}, false},
    DcgmMetric{{"PROF_DRAM_ACTIVE", "Share of the memory bandwidth in use", of_sample<&S::dram_active>}, false},
    DcgmMetric{{"PROF_PIPE_FP64_ACTIVE", "Share of cycles with the FP64 pipe at work", of_sample<&S::fp64_active>}, false},
    DcgmMetric{{"PROF_PIPE_FP32_ACTIVE", "Share of cycles with the FP32 pipe at work", of_sample<&S::fp32_active>}, false},
    DcgmMetric{{"PROF_PIPE_FP16_ACTIVE", "Share of cycles with the FP16 pipe at work", of_sample<&S::fp16_active>}, false},
    DcgmMetric{{"PROF_PCIE_TX_BYTES", "Bytes a second sent over PCIe", of_sample<&S::pcie_tx>}},
    DcgmMetric{{"PROF_PCIE_RX_BYTES", "Bytes a second received over PCIe", of_sample<&S::pcie_rx>}},
    DcgmMetric{{"PROF_NVLINK_TX_BYTES", "Bytes a second sent over NVLink", of_sample<&S::nvlink_tx>}},
    DcgmMetric{{"PROF_NVLINK_RX_BYTES", "Bytes a second received over NVLink", of_sample<&S::nvlink_rx>}},
};
// clang-format on

// dcgm-exporter repeats every series for each job, so a sum counts a shared GPU twice. Here a label lists
// its distinct values instead.
void add_joined(Labels& labels, const std::vector<ProcessGroup>& groups) {
  if (groups.empty()) return;
  for (std::size_t at = 0; at < groups.front().attributes.size(); ++at) {
    std::vector<std::string> values;
    for (const ProcessGroup& group : groups)
      if (const auto& value = group.attributes[at].second;
          !value.empty() && std::ranges::count(values, value) == 0)
        values.push_back(value);
    const auto name = groups.front().attributes[at].first;
    if (name == "job_id") labels.add("hpc_job", join(values, ","));
    labels.add(name, join(values, ","));
  }
}

std::string as_nvml_writes(const PciAddress& address) {
  return fmt::format("{:08X}:{:02X}:{:02X}.{:X}", address.domain, address.bus, address.device,
                     address.function);
}

Labels dcgm_labels(const GpuPageData& gpu, const std::string& host) {
  const GpuInfo& info = gpu.state->info;
  const std::string device = info.vendor == Vendor::nvidia ? "nvidia" : "renderD";
  Labels labels;
  labels.add("gpu", std::to_string(info.index))
      .add("UUID", info.uuid)
      .add("pci_bus_id", info.pci_address ? as_nvml_writes(*info.pci_address) : "")
      .add("device", info.minor ? device + std::to_string(*info.minor) : "")
      .add("modelName", info.name)
      .add("Hostname", host)  // dcgm-exporter's releases differ in the spelling.
      .add("hostname", host)
      .add("DCGM_FI_DRIVER_VERSION", gpu.driver_version.value_or(""));
  add_joined(labels, gpu.jobs);
  add_joined(labels, gpu.containers);
  return labels;
}

}  // namespace

void add_dcgm_metrics(Page& page, const PageData& data) {
  std::vector<std::pair<const GpuPageData*, Labels>> gpus;
  gpus.reserve(data.gpus.size());
  for (const auto& gpu : data.gpus)
    gpus.emplace_back(&gpu, dcgm_labels(gpu, data.hello.host_name.value_or("")));
  for (const auto& [metric, whole, type] : dcgm_metrics) {
    page.begin(fmt::format("DCGM_FI_{}", metric.name), type, metric.help);
    for (const auto& [gpu, labels] : gpus) {
      // The last Xid is often why a GPU is down, and sites' alerts go by it.
      const bool tells_why = metric.read == last_xid && !gpu->state->xids.empty();
      if (!gpu->is_up() && !tells_why) continue;
      auto value = scaled(metric.read(*gpu->state), metric.factor);
      if (value && whole) value = std::round(*value);
      page.add(labels, value);
    }
  }
}

}  // namespace gputare::monitor
