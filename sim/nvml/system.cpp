// NVML: starting, stopping, and what belongs to no device.
#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "sim/model/identity.hpp"
#include "sim/nvml/call.hpp"
#include "sim/nvml/session.hpp"

namespace gputare::sim::nvml {
namespace {

Status initialise(const char* function) {
  const Call call = enter_driver(function);
  if (call.status != success) return call.status;
  if (call.node.driver.init_error != 0) return static_cast<Status>(call.node.driver.init_error);
  return open_session(call.node);
}

/// 13010 is CUDA 13.1.
int cuda_version(const Call& call) {
  constexpr auto by_branch = std::to_array<std::pair<unsigned, int>>({{595, 13020},
                                                                      {590, 13010},
                                                                      {580, 13000},
                                                                      {575, 12090},
                                                                      {570, 12080},
                                                                      {560, 12060},
                                                                      {550, 12040},
                                                                      {535, 12020}});
  for (const auto& [branch, version] : by_branch) {
    if (call.node.driver.branch >= branch) return version;
  }
  return 11040;
}

}  // namespace

extern "C" {

Status nvmlInit_v2() { return initialise(__func__); }
Status nvmlInitWithFlags(unsigned /*flags*/) { return initialise(__func__); }

Status nvmlShutdown() {
  const Call call = enter(__func__);
  if (call.status == success) close_session();
  return call.status;
}

const char* nvmlErrorString(int status) {
  constexpr auto texts = std::to_array<std::pair<int, const char*>>({
      {0, "Success"},
      {1, "Uninitialized"},
      {2, "Invalid Argument"},
      {3, "Not Supported"},
      {4, "Insufficient Permissions"},
      {6, "Not Found"},
      {7, "Insufficient Size"},
      {9, "Driver Not Loaded"},
      {10, "Timeout"},
      {13, "Function Not Found"},
      {15, "GPU is lost"},
      {16, "GPU requires reset"},
      {17, "GPU access blocked by the operating system"},
      {18, "Driver/library version mismatch"},
      {25, "Argument version mismatch"},
      {26, "Deprecated"},
  });
  for (const auto& [code, text] : texts) {
    if (code == status) return text;
  }
  return "Unknown Error";
}

Status nvmlSystemGetDriverVersion(char* out, unsigned capacity) {
  return answer_text(enter(__func__), out, capacity,
                     [](const Call& call) { return marked_version(call.node.driver); });
}

Status nvmlSystemGetNVMLVersion(char* out, unsigned capacity) {
  return answer_text(enter(__func__), out, capacity, [](const Call& call) {
    return std::to_string(cuda_version(call) / 1000) + '.' + marked_version(call.node.driver);
  });
}

Status nvmlSystemGetCudaDriverVersion(int* out) { return answer_value(enter(__func__), out, cuda_version); }
Status nvmlSystemGetCudaDriverVersion_v2(int* out) {
  return answer_value(enter(__func__), out, cuda_version);
}

Status nvmlDeviceGetCount_v2(unsigned* out) {
  return answer_value(enter(__func__), out, [](const Call& call) { return call.node.gpu_count(); });
}

}  // extern "C"
}  // namespace gputare::sim::nvml
