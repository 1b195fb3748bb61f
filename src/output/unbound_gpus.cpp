#include "output/unbound_gpus.hpp"

#include <fmt/format.h>

#include <string>

#include "base/text.hpp"

namespace gputare {

std::vector<Error> unbound_gpu_warnings(const Hello& hello) {
  std::vector<Error> warnings;
  for (const DriverInfo& driver : hello.drivers) {
    if (!driver.installed && !hello.gpus.empty()) continue;
    const bool is_amd = driver.vendor == Vendor::amd;
    for (const std::string& address : driver.unbound_gpus)
      warnings.push_back({fmt::format("the {} GPU at {} has no driver, so it is left out and has no index",
                                      is_amd ? "AMD" : "NVIDIA", printable(address)),
                          fmt::format("see dmesg for why {} did not take it", is_amd ? "amdgpu" : "nvidia")});
  }
  return warnings;
}

}  // namespace gputare
