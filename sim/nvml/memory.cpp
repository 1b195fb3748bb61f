// NVML: device memory and its errors.
#include "sim/nvml/call.hpp"

namespace gputare::sim::nvml {
namespace {

constexpr std::uint64_t empty_instance_bytes = 15 * mebibyte;

std::uint64_t instance_bytes_used(const Call& call) {
  std::uint64_t used = empty_instance_bytes;
  for (const Client& client : call.node.clients) {
    if (client.gpus.has(call.device.gpu) && client.mig_instance == call.device.mig_instance) {
      used += client.memory_bytes + client.managed_bytes;
    }
  }
  return used;
}

Status read_memory(const Call& call, MemoryV2& memory) {
  const Spec& spec = call.spec();
  if (spec.memory_bytes == 0) return not_supported;
  if (call.parent_is_closed()) return no_permission;
  if (call.is_instance()) {
    memory.total = (spec.memory_bytes - spec.driver_bytes) / call.mig_instances();
    memory.reserved = 0;
    memory.used = instance_bytes_used(call);
  } else {
    memory.total = spec.memory_bytes;
    memory.reserved = spec.driver_bytes;
    memory.used = sensed_memory(call.node, call.device.gpu) + call.mig_instances() * empty_instance_bytes;
  }
  if (!shows_nan(call.node, call.device.gpu, Sensor::memory))
    memory.used = std::min(memory.used, memory.total - memory.reserved);
  memory.free = memory.total - memory.reserved - memory.used;
  return success;
}

}  // namespace

extern "C" {

Status nvmlDeviceGetMemoryInfo(const Device* device, Memory* out) {
  const Call call = enter_any(__func__, device);
  return answer(call, out, [&] {
    MemoryV2 memory{};
    const Status status = read_memory(call, memory);
    *out = {.total = memory.total, .free = memory.free, .used = memory.used + memory.reserved};
    return status;
  });
}

Status nvmlDeviceGetMemoryInfo_v2(const Device* device, MemoryV2* out) {
  const Call call = enter_any(__func__, device);
  return answer(call, out, [&] {
    return out->version == version_of<MemoryV2>(2) ? read_memory(call, *out) : version_mismatch;
  });
}

Status nvmlDeviceGetEccMode(const Device* device, unsigned* current, unsigned* pending) {
  const Call call = enter(__func__, device);
  const auto mode = [](const Call& each) { return only_if(each.spec().data_centre, 1U); };
  answer_value(call, pending, mode);
  return answer_value(call, current, mode);
}

Status nvmlDeviceGetTotalEccErrors(const Device* device, unsigned uncorrected, unsigned /*lifetime*/,
                                   std::uint64_t* out) {
  return answer_value(enter(__func__, device), out, [&](const Call& call) {
    return only_if(call.spec().data_centre,
                   uncorrected != 0 ? call.gpu().uncorrected_errors : call.gpu().corrected_errors);
  });
}

}  // extern "C"
}  // namespace gputare::sim::nvml
