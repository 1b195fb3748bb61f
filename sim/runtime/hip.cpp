// libamdhip64.so and libhiprtc.so, as far as gputare's loads use them.
#include <fmt/format.h>

#include <bit>

#include "sim/model/identity.hpp"
#include "sim/model/peaks.hpp"
#include "sim/runtime/kernels.hpp"
#include "sim/runtime/memory.hpp"

namespace gputare::sim::runtime {
namespace {

constexpr int compilation_failed = 6;

struct Program {
  std::string source;
  std::string code;
  std::string log;
};

/// The first line of a code object, which the source follows.
std::string target_line(const Spec& spec) {
  return fmt::format("amdgcn-amd-amdhsa--gfx{}{}{:x}:xnack-\n", spec.target / 10000, spec.target / 100 % 100,
                     spec.target % 100);
}

Status allocate_pointer(const char* function, Side side, void** pointer, std::size_t bytes) {
  Address address = 0;
  const Status status = allocate(function, side, &address, bytes);
  *pointer = std::bit_cast<void*>(address);
  return status;
}

/// For the calls that hand out a program's code or log.
int give_size(const char* function, const std::string& text, std::size_t* size) {
  *size = text.size() + 1;
  return enter_library(function).status;
}

int give_text(const char* function, const std::string& text, char* buffer) {
  buffer[text.copy(buffer, text.size())] = '\0';
  return enter_library(function).status;
}

}  // namespace

extern "C" {

Status hipInit(unsigned flags) { return flags == 0 ? initialize(__func__) : invalid_value; }

Status hipGetDeviceCount(int* count) {
  const Call call = enter(__func__);
  if (call.status == success) *count = static_cast<int>(devices().size());
  return call.status;
}

Status hipDeviceGetPCIBusId(char* text, int size, int ordinal) {
  const Call call = enter(__func__, ordinal);
  if (call.status != success) return call.status;
  const std::string address = pci_address(call.node, device_at(ordinal).gpu);
  if (size <= std::ssize(address)) return invalid_value;
  text[address.copy(text, address.size())] = '\0';
  return success;
}

Status hipSetDevice(int ordinal) {
  const Call call = enter(__func__, ordinal);
  Context* context = nullptr;
  const Status status = call.status == success ? retain_context(call, ordinal, &context) : call.status;
  return status == success ? make_current(context) : status;
}

Status hipSetDeviceFlags(unsigned /*flags*/) { return enter_context(__func__).status; }

Status hipDeviceGetAttribute(int* value, int attribute, int ordinal) {
  const Call call = enter(__func__, ordinal);
  if (call.status != success) return call.status;
  const Spec& spec = call.node.gpus[device_at(ordinal).gpu].spec();
  const Peaks& peaks = peaks_of(spec);
  const std::map<int, unsigned> values{{57, peaks.threads_per_sm},
                                       {59, peaks.memory_bus_bits},
                                       {60, spec.memory_mhz * 1000},
                                       {63, peaks.sms},
                                       {10017, amd_timer_khz}};
  if (!values.contains(attribute)) return invalid_value;
  *value = static_cast<int>(values.at(attribute));
  return success;
}

Status hipModuleLoadData(const Module** loaded, const char* code) {
  const Call call = enter_context(__func__);
  if (call.status != success) return call.status;
  if (!std::string_view(code).starts_with(target_line(call.spec()))) return no_binary;
  *loaded = &call.context->modules.emplace_back(hip_entries(code));
  return success;
}

Status hipModuleGetFunction(const Entry** entry, const Module* module, const char* name) {
  return find_entry(__func__, entry, module, name);
}

Status hipModuleLaunchKernel(const Entry* entry, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                             unsigned x, unsigned y, unsigned z, unsigned /*shared_bytes*/,
                             const void* stream, void** parameters, void** extra) {
  if (parameters != nullptr) return invalid_value;
  return launch(__func__, {entry, {blocks_x, blocks_y, blocks_z}, {x, y, z}, stream, extra, 3});
}

Status hipMemGetInfo(std::size_t* free, std::size_t* total) { return memory_info(__func__, free, total); }
Status hipMalloc(void** pointer, std::size_t bytes) {
  return allocate_pointer(__func__, Side::gpu, pointer, bytes);
}
Status hipFree(void* pointer) { return release(__func__, Side::gpu, std::bit_cast<Address>(pointer)); }

Status hipHostMalloc(void** pointer, std::size_t bytes, unsigned /*flags*/) {
  return allocate_pointer(__func__, Side::host, pointer, bytes);
}

Status hipHostFree(void* pointer) { return release(__func__, Side::host, std::bit_cast<Address>(pointer)); }

Status hipMemsetAsync(void* target, int byte, std::size_t bytes, const void* stream) {
  return set(__func__, std::bit_cast<Address>(target), static_cast<unsigned char>(byte), bytes, stream);
}

Status hipMemcpyAsync(void* target, const void* source, std::size_t bytes, int direction,
                      const void* stream) {
  constexpr int by_the_addresses = 4;
  if (direction != by_the_addresses) return invalid_value;
  return copy(__func__, std::bit_cast<Address>(target), std::bit_cast<Address>(source), bytes, stream);
}

Status hipStreamCreateWithFlags(void** stream, unsigned /*flags*/) { return create_stream(__func__, stream); }
Status hipEventCreateWithFlags(Marker** marker, unsigned /*flags*/) {
  return create_marker(__func__, marker);
}
Status hipEventRecord(Marker* marker, const void* stream) { return record(__func__, marker, stream); }
Status hipEventSynchronize(const Marker* marker) { return wait_for(__func__, marker); }

Status hipEventElapsedTime(float* milliseconds, const Marker* first, const Marker* second) {
  return elapsed(__func__, milliseconds, first, second);
}

int hiprtcCreateProgram(Program** program, const char* source, const char* /*name*/, int /*header_count*/,
                        const char** /*headers*/, const char** /*header_names*/) {
  const Status status = enter_library(__func__).status;
  if (status == success) *program = new Program{source};
  return status;
}

int hiprtcCompileProgram(Program* program, int /*option_count*/, const char** /*options*/) {
  const Call call = enter_context(__func__);
  if (call.status != success || compiler_fault(call, hip_entries(program->source))) {
    program->log = call.faults.code || call.status == success ? "error: the simulator was told to fail"
                                                              : "error: no device to compile for";
    return compilation_failed;
  }
  program->code = target_line(call.spec()) + program->source;
  return success;
}

int hiprtcGetCodeSize(const Program* program, std::size_t* size) {
  return give_size(__func__, program->code, size);
}
int hiprtcGetCode(const Program* program, char* code) { return give_text(__func__, program->code, code); }
int hiprtcGetProgramLogSize(const Program* program, std::size_t* size) {
  return give_size(__func__, program->log, size);
}
int hiprtcGetProgramLog(const Program* program, char* log) { return give_text(__func__, program->log, log); }

int hiprtcDestroyProgram(Program** program) {
  delete std::exchange(*program, nullptr);
  return enter_library(__func__).status;
}

}  // extern "C"

}  // namespace gputare::sim::runtime
