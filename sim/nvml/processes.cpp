// NVML: who uses a device, as each generation of drivers tells it.
#include <chrono>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include "sim/model/pids.hpp"
#include "sim/nvml/call.hpp"
#include "sim/nvml/session.hpp"

namespace gputare::sim::nvml {
namespace {

constexpr std::uint64_t not_available = ~std::uint64_t{0};
/// The median measured on an RTX 4090.
constexpr std::chrono::microseconds list_cost{4500};

int second_thread_of(int pid) {
  std::error_code gone;
  for (std::filesystem::directory_iterator task("/proc/" + std::to_string(pid) + "/task", gone), end;
       !gone && task != end; task.increment(gone)) {
    const int thread = std::stoi(task->path().filename());
    if (thread != pid) return thread;
  }
  return pid;
}

/// The id under which the caller is shown a client, if it is shown at all.
std::optional<unsigned> listed_id(const Call& call, const Client& client) {
  const bool here = listed_memory(call.node, call.device.gpu, client) &&
                    (!call.is_instance() || client.mig_instance == call.device.mig_instance);
  if (!here || client.hidden || client.monitor) return std::nullopt;
  const PidStyle style = call.node.driver.pids;
  if (style == PidStyle::sandbox) return 1;
  const std::optional<int> pid =
      style == PidStyle::host ? client.pid : visible_pid(place()->folder, call.node, client);
  if (!pid) return std::nullopt;
  return static_cast<unsigned>(style == PidStyle::thread && client.from_second_thread ? second_thread_of(*pid)
                                                                                      : *pid);
}

std::uint64_t listed_bytes(const Node& node, unsigned gpu, const Client& client) {
  if (node.driver.no_process_memory) return not_available;
  if (node.driver.no_memory_in_containers && own_pid_namespace() != node.pid_namespace) return 0;
  return listed_memory(node, gpu, client).value_or(0);
}

void convert(const ProcessV2& from, ProcessV1& to) { to = {from.pid, from.bytes}; }
void convert(const ProcessV2& from, ProcessV2& to) { to = from; }
void convert(const ProcessV2& from, ProcessWide& to) { to = {from, 0}; }

bool is_listed_as(ClientType type, const Client& client) {
  return client.type == type || (client.type == ClientType::both && type != ClientType::mps);
}

template <class Record>
Status list(const Call& call, ClientType type, unsigned* count, Record* out) {
  return answer(call, count, [&] {
    if (call.parent_is_closed()) return no_permission;
    if (call.node.driver.call_costs) std::this_thread::sleep_for(list_cost);
    const bool mig = call.mig_instances() > 0;
    std::vector<Record> records;
    std::uint64_t bytes = 0;
    for (const Client& client : call.node.clients) {
      const auto id = listed_id(call, client);
      if (!id || !is_listed_as(type, client)) continue;
      // A sandbox is one process to the driver, with one entry for all that it holds.
      const bool adds_up = call.node.driver.pids == PidStyle::sandbox && bytes != not_available;
      if (call.node.driver.pids == PidStyle::sandbox) records.clear();
      bytes = (adds_up ? bytes : 0) + listed_bytes(call.node, call.device.gpu, client);
      convert({*id, bytes, mig ? gpu_instance_id(client.mig_instance) : no_instance, mig ? 0 : no_instance},
              records.emplace_back());
    }
    return copy_list(records, count, out);
  });
}

Status list_v3(const Call& call, ClientType type, unsigned* count, void* out) {
  if (call.node.driver.wide_records) return list(call, type, count, static_cast<ProcessWide*>(out));
  return list(call, type, count, static_cast<ProcessV2*>(out));
}

/// For the two functions whose mere presence tells callers the width of a record.
Status exported_but_unsupported(const Call& call) {
  return call.status == success ? not_supported : call.status;
}

}  // namespace

extern "C" {

Status nvmlDeviceGetComputeRunningProcesses(const Device* device, unsigned* count, ProcessV1* out) {
  return list(enter_any(__func__, device), ClientType::compute, count, out);
}
Status nvmlDeviceGetComputeRunningProcesses_v2(const Device* device, unsigned* count, ProcessV2* out) {
  return list(enter_any(__func__, device), ClientType::compute, count, out);
}
Status nvmlDeviceGetComputeRunningProcesses_v3(const Device* device, unsigned* count, void* out) {
  return list_v3(enter_any(__func__, device), ClientType::compute, count, out);
}

Status nvmlDeviceGetGraphicsRunningProcesses(const Device* device, unsigned* count, ProcessV1* out) {
  return list(enter_any(__func__, device), ClientType::graphics, count, out);
}
Status nvmlDeviceGetGraphicsRunningProcesses_v2(const Device* device, unsigned* count, ProcessV2* out) {
  return list(enter_any(__func__, device), ClientType::graphics, count, out);
}
Status nvmlDeviceGetGraphicsRunningProcesses_v3(const Device* device, unsigned* count, void* out) {
  return list_v3(enter_any(__func__, device), ClientType::graphics, count, out);
}

Status nvmlDeviceGetMPSComputeRunningProcesses(const Device* device, unsigned* count, ProcessV1* out) {
  return list(enter_any(__func__, device), ClientType::mps, count, out);
}
Status nvmlDeviceGetMPSComputeRunningProcesses_v2(const Device* device, unsigned* count, ProcessV2* out) {
  return list(enter_any(__func__, device), ClientType::mps, count, out);
}
Status nvmlDeviceGetMPSComputeRunningProcesses_v3(const Device* device, unsigned* count, void* out) {
  return list_v3(enter_any(__func__, device), ClientType::mps, count, out);
}

Status nvmlDeviceGetConfComputeMemSizeInfo(const Device* device, void* /*out*/) {
  return exported_but_unsupported(enter(__func__, device));
}
Status nvmlDeviceGetRunningProcessDetailList(const Device* device, void* /*out*/) {
  return exported_but_unsupported(enter(__func__, device));
}

Status nvmlDeviceGetProcessUtilization(const Device* device, ProcessUtilization* out, unsigned* count,
                                       std::uint64_t /*last_seen*/) {
  const Call call = enter_any(__func__, device);
  return answer(call, count, [&] {
    if (call.mig_instances() > 0) return not_supported;
    const double demand = std::max(1.0, call.point().demand);
    std::vector<ProcessUtilization> samples;
    for (const Client& client : call.node.clients) {
      const auto id = listed_id(call, client);
      const auto percent = static_cast<unsigned>(std::lround(100 * client.load.busy / demand));
      if (!id || percent == 0) continue;
      const unsigned pid = call.node.driver.host_utilization_pids ? static_cast<unsigned>(client.pid) : *id;
      samples.push_back({pid, microseconds_since_1970(), percent, percent / 10, 0, 0});
    }
    return samples.empty() ? not_found : copy_list(samples, count, out);
  });
}

}  // extern "C"
}  // namespace gputare::sim::nvml
