// NVML: finding devices and MIG instances, and who they are.
#include <cstdio>
#include <string>

#include "sim/model/identity.hpp"
#include "sim/nvml/call.hpp"
#include "sim/nvml/session.hpp"

namespace gputare::sim::nvml {
namespace {

std::string uuid_of(const Node& node, const Device& device) {
  return device.mig_instance == no_instance ? nvml_uuid(node, device.gpu)
                                            : mig_uuid(device.gpu, device.mig_instance);
}

/// Opens the first device that is `wanted`, with that device's faults.
template <class Predicate>
Status open_device(const char* function, const Device** out, Status if_none, Predicate wanted) {
  const std::optional<Node> node = session_is_open() ? place()->shared.read() : std::nullopt;
  for (unsigned gpu = 0; node && gpu < node->gpu_count(); ++gpu) {
    for (unsigned slot = 0; slot <= node->mig_instances(gpu); ++slot) {
      const Device* device = handle_of(gpu, slot == 0 ? no_instance : slot - 1);
      if (!wanted(*node, *device)) continue;
      return answer(enter(function, device, Scope::gpu_or_instance), out, [&] { *out = device; });
    }
  }
  return answer(enter(function), out, [&] { return if_none; });
}

struct BusId {
  unsigned domain = 0;
  unsigned bus = 0;
};

/// From `domain:bus:device[.function]` or `bus:device.function`.
BusId parse_bus_id(const std::string& text) {
  char* rest = nullptr;
  const auto first = static_cast<unsigned>(std::strtoul(text.c_str(), &rest, 16));
  if (std::ranges::count(text, ':') != 2) return {.bus = first};
  return {.domain = first, .bus = static_cast<unsigned>(std::strtoul(rest + 1, nullptr, 16))};
}

}  // namespace

extern "C" {

Status nvmlDeviceGetHandleByIndex_v2(unsigned index, const Device** out) {
  return open_device(__func__, out, invalid_argument,
                     [&](const Node&, const Device& device) { return device.gpu == index; });
}

Status nvmlDeviceGetHandleByUUID(const char* text, const Device** out) {
  if (text == nullptr) return invalid_argument;
  return open_device(__func__, out, not_found,
                     [&](const Node& node, const Device& device) { return uuid_of(node, device) == text; });
}

Status nvmlDeviceGetHandleByPciBusId_v2(const char* text, const Device** out) {
  if (text == nullptr) return invalid_argument;
  const BusId id = parse_bus_id(text);
  return open_device(__func__, out, not_found, [&](const Node& node, const Device& device) {
    return id.domain == node.gpus[device.gpu].spec().pci_domain && id.bus == pci_bus(device.gpu);
  });
}

Status nvmlDeviceGetIndex(const Device* device, unsigned* out) {
  return answer_value(enter(__func__, device), out, [](const Call& call) { return call.device.gpu; });
}

Status nvmlDeviceGetUUID(const Device* device, char* out, unsigned capacity) {
  return answer_text(enter_any(__func__, device), out, capacity,
                     [](const Call& call) { return uuid_of(call.node, call.device); });
}

Status nvmlDeviceGetName(const Device* device, char* out, unsigned capacity) {
  return answer_text(enter_any(__func__, device), out, capacity, [](const Call& call) {
    return std::string(call.spec().name) + (call.is_instance() ? " MIG" : "");
  });
}

Status nvmlDeviceGetPciInfo_v3(const Device* device, PciInfo* out) {
  return answer_value(enter(__func__, device), out, [](const Call& call) {
    constexpr unsigned nvidia_vendor_id = 0x10de;
    PciInfo info{};
    info.domain = call.spec().pci_domain;
    info.bus = pci_bus(call.device.gpu);
    info.device_id = call.spec().pci_device_id << 16U | nvidia_vendor_id;
    std::snprintf(info.legacy_bus_id.data(), info.legacy_bus_id.size(), "%04X:%02X:00.0",
                  info.domain & 0xffffU, info.bus & 0xffU);
    std::snprintf(info.bus_id.data(), info.bus_id.size(), "%08X:%02X:00.0", info.domain, info.bus);
    return info;
  });
}

Status nvmlDeviceGetMinorNumber(const Device* device, unsigned* out) {
  return answer_value(enter(__func__, device), out,
                      [](const Call& call) { return device_minor(call.node, call.device.gpu); });
}

Status nvmlDeviceGetNumaNodeId(const Device* device, unsigned* out) {
  return answer_value(enter(__func__, device), out,
                      [](const Call& call) { return only_if(call.spec().numa_node, 2 + call.device.gpu); });
}

Status nvmlDeviceGetArchitecture(const Device* device, Architecture* out) {
  return answer_value(enter(__func__, device), out,
                      [](const Call& call) { return call.spec().architecture; });
}

Status nvmlDeviceGetCudaComputeCapability(const Device* device, unsigned* major, unsigned* minor) {
  const Call call = enter(__func__, device);
  answer(call, minor, [&] { *minor = call.spec().target % 10; });
  return answer(call, major, [&] { *major = call.spec().target / 10; });
}

Status nvmlDeviceGetVirtualizationMode(const Device* device, unsigned* out) {
  return answer_value(enter(__func__, device), out, [](const Call&) { return 0U; });
}

Status nvmlDeviceGetDisplayActive(const Device* device, unsigned* out) {
  return answer_value(enter(__func__, device), out, [](const Call& call) {
    return call.node.condition(EventKind::display, call.device.gpu) != nullptr ? 1U : 0U;
  });
}

Status nvmlDeviceGetMigMode(const Device* device, unsigned* current, unsigned* pending) {
  const Call call = enter(__func__, device);
  const auto mode = [](const Call& each) {
    return only_if(each.spec().mig, each.mig_instances() > 0 ? 1U : 0U);
  };
  answer_value(call, pending, mode);
  return answer_value(call, current, mode);
}

Status nvmlDeviceGetMaxMigDeviceCount(const Device* device, unsigned* out) {
  return answer_value(enter(__func__, device), out,
                      [](const Call& call) { return call.spec().mig ? max_mig_instances : 0; });
}

Status nvmlDeviceGetMigDeviceHandleByIndex(const Device* device, unsigned index, const Device** out) {
  const Call call = enter(__func__, device);
  return answer(call, out, [&] {
    if (!call.spec().mig) return not_supported;
    if (index >= max_mig_instances) return invalid_argument;
    if (index >= call.mig_instances()) return not_found;
    *out = handle_of(call.device.gpu, index);
    return success;
  });
}

Status nvmlDeviceGetDeviceHandleFromMigDeviceHandle(const Device* device, const Device** out) {
  return answer_value(enter_any(__func__, device), out, [](const Call& call) {
    return only_if(call.is_instance(), handle_of(call.device.gpu));
  });
}

Status nvmlDeviceIsMigDeviceHandle(const Device* device, unsigned* out) {
  return answer_value(enter_any(__func__, device), out,
                      [](const Call& call) { return call.is_instance() ? 1U : 0U; });
}

Status nvmlDeviceGetGpuInstanceId(const Device* device, unsigned* out) {
  return answer_value(enter_any(__func__, device), out, [](const Call& call) {
    return only_if(call.is_instance(), gpu_instance_id(call.device.mig_instance));
  });
}

Status nvmlDeviceGetComputeInstanceId(const Device* device, unsigned* out) {
  return answer_value(enter_any(__func__, device), out,
                      [](const Call& call) { return only_if(call.is_instance(), 0U); });
}

}  // extern "C"
}  // namespace gputare::sim::nvml
