// libcuda.so.1, as far as gputare's loads use it.
#include <fmt/format.h>

#include <bit>
#include <cstdlib>

#include "base/text.hpp"
#include "sim/model/identity.hpp"
#include "sim/model/peaks.hpp"
#include "sim/runtime/kernels.hpp"
#include "sim/runtime/memory.hpp"

namespace gputare::sim::runtime {
namespace {

using Uuid = std::array<unsigned char, 16>;

Status read_uuid(const char* function, Uuid* bytes, int ordinal, bool names_instances) {
  const Call call = enter(function, ordinal);
  if (call.status != success) return call.status;
  const auto& [gpu, instance] = device_at(ordinal);
  std::string digits =
      (instance && names_instances ? mig_uuid(gpu, *instance) : uuid(call.node, gpu)).substr(4);
  std::erase(digits, '-');
  for (std::size_t index = 0; index < bytes->size(); ++index)
    bytes->at(index) = parse_integer<unsigned char>(digits.substr(2 * index, 2), 16).value_or(0);
  return success;
}

bool are_linked(const Node& node, unsigned one, unsigned other) {
  const Spec& spec = node.gpus[one].spec();
  return one != other && spec.model == node.gpus[other].spec().model && peaks_of(spec).nvlink > 0;
}

/// What follows a directive on its line.
std::string_view directive(std::string_view source, std::string_view name) {
  const auto at = source.find(fmt::format("\n{}", name));
  if (at == std::string_view::npos) return {};
  source.remove_prefix(at + 1 + name.size());
  return source.substr(0, source.find('\n'));
}

/// The JIT's status and its log.
std::pair<Status, std::string> assemble(const Call& call, std::string_view source, const Module& module) {
  const std::string_view version = directive(source, ".version ");
  std::string_view target = directive(source, ".target sm_");
  const bool for_one_gpu = target.ends_with('a');
  target.remove_suffix(for_one_gpu ? 1 : 0);
  const auto needed = parse_integer<unsigned>(target);
  if (version.empty() || !needed || module.empty() || !directive(source, "#").empty())
    return {invalid_ptx, "ptxas fatal : Parsing error"};
  const unsigned branch = call.node.driver.branch;
  if ((version >= "8.0" && branch < 525) || (version >= "7.0" && branch < 450))
    return {ptx_too_new, fmt::format("ptxas fatal : Unsupported .version {}", version)};
  if (for_one_gpu ? *needed != call.spec().target : *needed > call.spec().target)
    return {invalid_ptx, "ptxas fatal : SM version specified by .target is not this GPU's"};
  return {static_cast<Status>(compiler_fault(call, module).value_or(success)), ""};
}

void write_log(std::string_view log, unsigned count, const unsigned* options, void** values) {
  constexpr unsigned error_log = 5;
  constexpr unsigned error_log_size = 6;
  char* buffer = nullptr;
  std::size_t size = 0;
  for (unsigned index = 0; index < count; ++index) {
    if (options[index] == error_log) buffer = static_cast<char*>(values[index]);
    if (options[index] == error_log_size) size = std::bit_cast<std::size_t>(values[index]);
  }
  if (buffer != nullptr && size > 0) buffer[log.copy(buffer, size - 1)] = '\0';
}

}  // namespace

extern "C" {

Status cuInit(unsigned flags) { return flags == 0 ? initialize(__func__) : invalid_value; }

Status cuGetErrorName(int code, const char** name) {
  static constexpr auto known =
      std::to_array<std::pair<int, const char*>>({{1, "CUDA_ERROR_INVALID_VALUE"},
                                                  {2, "CUDA_ERROR_OUT_OF_MEMORY"},
                                                  {3, "CUDA_ERROR_NOT_INITIALIZED"},
                                                  {34, "CUDA_ERROR_STUB_LIBRARY"},
                                                  {46, "CUDA_ERROR_DEVICE_UNAVAILABLE"},
                                                  {100, "CUDA_ERROR_NO_DEVICE"},
                                                  {201, "CUDA_ERROR_INVALID_CONTEXT"},
                                                  {218, "CUDA_ERROR_INVALID_PTX"},
                                                  {221, "CUDA_ERROR_JIT_COMPILER_NOT_FOUND"},
                                                  {222, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"},
                                                  {400, "CUDA_ERROR_INVALID_HANDLE"},
                                                  {500, "CUDA_ERROR_NOT_FOUND"},
                                                  {700, "CUDA_ERROR_ILLEGAL_ADDRESS"},
                                                  {802, "CUDA_ERROR_SYSTEM_NOT_READY"},
                                                  {999, "CUDA_ERROR_UNKNOWN"}});
  const auto* const found = std::ranges::find(known, code, &std::pair<int, const char*>::first);
  *name = found == known.end() ? nullptr : found->second;
  return found == known.end() ? invalid_value : success;
}

Status cuDeviceGetCount(int* count) {
  const Call call = enter(__func__);
  if (call.status == success) *count = static_cast<int>(devices().size());
  return call.status;
}

Status cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return enter(__func__, ordinal).status;
}

Status cuDeviceGetUuid(Uuid* bytes, int ordinal) { return read_uuid(__func__, bytes, ordinal, false); }
Status cuDeviceGetUuid_v2(Uuid* bytes, int ordinal) { return read_uuid(__func__, bytes, ordinal, true); }

Status cuDeviceGetAttribute(int* value, int attribute, int ordinal) {
  const Call call = enter(__func__, ordinal);
  if (call.status != success) return call.status;
  const Spec& spec = call.node.gpus[device_at(ordinal).gpu].spec();
  const std::map<int, unsigned> values{{16, sm_count(call.node, device_at(ordinal))},
                                       {36, spec.memory_mhz * 1000},
                                       {37, peaks_of(spec).memory_bus_bits},
                                       {39, peaks_of(spec).threads_per_sm},
                                       {75, spec.target / 10},
                                       {76, spec.target % 10}};
  if (!values.contains(attribute)) return invalid_value;
  *value = static_cast<int>(values.at(attribute));
  return success;
}

Status cuDeviceGetP2PAttribute(int* value, int attribute, int from, int to) {
  const Call call = enter(__func__, from);
  if (call.status != success) return call.status;
  if (from == to || to < 0 || to >= std::ssize(devices())) return invalid_device;
  // Data-centre GPUs reach each other over PCIe too, but without atomics.
  const bool over_pcie = attribute == 2 && call.node.gpus[device_at(from).gpu].spec().data_centre;
  *value = over_pcie || are_linked(call.node, device_at(from).gpu, device_at(to).gpu) ? 1 : 0;
  return attribute == 2 || attribute == 3 ? success : invalid_value;
}

Status cuDevicePrimaryCtxRetain(Context** context, int ordinal) {
  const Call call = enter(__func__, ordinal);
  return call.status == success ? retain_context(call, ordinal, context) : call.status;
}

Status cuDevicePrimaryCtxRelease_v2(int ordinal) {
  const Call call = enter(__func__, ordinal);
  return call.status == success ? release_context(ordinal) : call.status;
}

Status cuCtxSetCurrent(Context* context) {
  const Call call = enter(__func__);
  return call.status == success ? make_current(context) : call.status;
}

Status cuCtxEnablePeerAccess(const Context* peer, unsigned flags) {
  const Call call = enter_context(__func__);
  if (call.status != success) return call.status;
  if (!is_context(peer) || flags != 0) return flags != 0 ? invalid_value : invalid_context;
  if (peer == call.context || !call.spec().data_centre) return peer_unsupported;
  if (call.context->peers.has(peer->device.gpu)) return peer_already_enabled;
  call.context->peers.add(peer->device.gpu);
  return success;
}

Status cuCtxDisablePeerAccess(const Context* peer) {
  const Call call = enter_context(__func__);
  if (call.status != success) return call.status;
  if (!is_context(peer)) return invalid_context;
  if (!call.context->peers.has(peer->device.gpu)) return peer_not_enabled;
  call.context->peers.remove({1U << peer->device.gpu});
  return success;
}

Status cuModuleLoadDataEx(const Module** loaded, const char* source, unsigned count, const unsigned* options,
                          void** values) {
  const Call call = enter_context(__func__);
  Module module = ptx_entries(source);
  const auto [status, log] =
      call.status == success ? assemble(call, source, module) : std::pair(call.status, std::string());
  if (status == success) {
    *loaded = &call.context->modules.emplace_back(std::move(module));
  } else {
    write_log(log.empty() ? "ptxas fatal : the simulator was told to fail" : log, count, options, values);
  }
  return status;
}

Status cuModuleGetFunction(const Entry** entry, const Module* module, const char* name) {
  return find_entry(__func__, entry, module, name);
}

Status cuLaunchKernel(const Entry* entry, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned x,
                      unsigned y, unsigned z, unsigned /*shared_bytes*/, const void* stream,
                      void** parameters, void** extra) {
  if (parameters != nullptr) return invalid_value;
  return launch(__func__, {entry, {blocks_x, blocks_y, blocks_z}, {x, y, z}, stream, extra, 0});
}

Status cuMemGetInfo_v2(std::size_t* free, std::size_t* total) { return memory_info(__func__, free, total); }
Status cuMemAlloc_v2(Address* address, std::size_t bytes) {
  return allocate(__func__, Side::gpu, address, bytes);
}
Status cuMemFree_v2(Address address) { return release(__func__, Side::gpu, address); }

Status cuMemAllocHost_v2(void** pointer, std::size_t bytes) {
  Address address = 0;
  const Status status = allocate(__func__, Side::host, &address, bytes);
  *pointer = std::bit_cast<void*>(address);
  return status;
}

Status cuMemFreeHost(void* pointer) { return release(__func__, Side::host, std::bit_cast<Address>(pointer)); }

Status cuMemsetD8Async(Address target, unsigned char byte, std::size_t bytes, const void* stream) {
  return set(__func__, target, byte, bytes, stream);
}

Status cuMemcpyAsync(Address target, Address source, std::size_t bytes, const void* stream) {
  return copy(__func__, target, source, bytes, stream);
}

Status cuStreamCreate(void** stream, unsigned /*flags*/) { return create_stream(__func__, stream); }
Status cuEventCreate(Marker** marker, unsigned /*flags*/) { return create_marker(__func__, marker); }
Status cuEventRecord(Marker* marker, const void* stream) { return record(__func__, marker, stream); }
Status cuEventSynchronize(const Marker* marker) { return wait_for(__func__, marker); }

Status cuEventElapsedTime(float* milliseconds, const Marker* first, const Marker* second) {
  return elapsed(__func__, milliseconds, first, second);
}

}  // extern "C"

}  // namespace gputare::sim::runtime
