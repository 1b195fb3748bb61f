// NVML: repairs of the memory, the PCIe link and the VBIOS.
#include "sim/nvml/health.hpp"

namespace gputare::sim::nvml {
namespace {

Status answer_link(const Call& call, unsigned* out, unsigned PcieLink::* figure) {
  return answer_value(call, out,
                      [&](const Call& each) { return pcie_link(each.node, each.device.gpu).*figure; });
}

}  // namespace

extern "C" {

Status nvmlDeviceGetRemappedRows(const Device* device, unsigned* corrected, unsigned* uncorrected,
                                 unsigned* pending, unsigned* failed) {
  const Call call = enter(__func__, device);
  const auto give = [&](unsigned* out, auto figure) {
    return answer_value(call, out, [&](const Call& each) {
      return each.mig_instances() == 0 ? repair_figure(each, EventKind::remap, figure) : std::nullopt;
    });
  };
  give(uncorrected, &Repairs::uncorrected);
  give(pending, &Repairs::pending);
  give(failed, &Repairs::failed);
  return give(corrected, &Repairs::corrected);
}

Status nvmlDeviceGetRetiredPagesPendingStatus(const Device* device, unsigned* out) {
  return answer_value(enter(__func__, device), out, [](const Call& call) {
    return repair_figure(call, EventKind::retired_pages, &Repairs::pending);
  });
}

Status nvmlDeviceGetVbiosVersion(const Device* device, char* out, unsigned capacity) {
  return answer_text(enter(__func__, device), out, capacity,
                     [](const Call& call) { return vbios_version(call.node, call.device.gpu); });
}

Status nvmlDeviceGetCurrPcieLinkGeneration(const Device* device, unsigned* out) {
  return answer_link(enter(__func__, device), out, &PcieLink::generation);
}

Status nvmlDeviceGetMaxPcieLinkGeneration(const Device* device, unsigned* out) {
  return answer_link(enter(__func__, device), out, &PcieLink::top_generation);
}

Status nvmlDeviceGetCurrPcieLinkWidth(const Device* device, unsigned* out) {
  return answer_link(enter(__func__, device), out, &PcieLink::width);
}

Status nvmlDeviceGetMaxPcieLinkWidth(const Device* device, unsigned* out) {
  return answer_link(enter(__func__, device), out, &PcieLink::top_width);
}

Status nvmlDeviceGetPcieReplayCounter(const Device* device, unsigned* out) {
  return answer_link(enter(__func__, device), out, &PcieLink::replays);
}

}  // extern "C"
}  // namespace gputare::sim::nvml
