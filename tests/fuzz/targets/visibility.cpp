// The visibility variables of CUDA and ROCm, and --gpus.

#include <fmt/format.h>

#include <map>
#include <set>

#include "fuzz/target.hpp"
#include "node/selection/selection.hpp"

namespace gputare::fuzz {
namespace {

using Variables = std::map<std::string, std::optional<std::string>>;

/// A letter for each GPU: a plain NVIDIA one, a faster one, one in MIG mode, a lost one, a forbidden one, a
/// plain AMD one, or one in two partitions.
std::vector<GpuInfo> host_of(std::string_view letters) {
  std::vector<GpuInfo> gpus;
  for (const char letter : letters.substr(0, 12)) {
    const int index = static_cast<int>(gpus.size());
    GpuInfo gpu{.index = index,
                .uuid = fmt::format("GPU-ab{:02x}cdef", index),
                .vendor = letter == 'a' || letter == 'p' ? Vendor::amd : Vendor::nvidia,
                .name = letter == 'f' ? "fast" : "plain",
                .pci_address = PciAddress{0, static_cast<unsigned>(index) + 0x10},
                .forbidden = letter == 'x',
                .speed_hint = letter == 'f' ? 2 : 1};
    if (letter == 'l') gpu.error = Error{"lost"};
    if (letter == 'm')
      gpu.units = {{0, fmt::format("MIG-{:02x}a", index), 1, 0},
                   {1, fmt::format("MIG-{:02x}b", index), 2, 0}};
    if (gpu.vendor == Vendor::amd) gpu.units = {{40 - (2 * index), gpu.uuid}};
    if (letter == 'p') gpu.units.push_back({41 - (2 * index), ""});
    gpus.push_back(std::move(gpu));
  }
  return gpus;
}

Result<Selection> visible_under(std::span<const GpuInfo> gpus, Variables variables) {
  return select_visible(gpus, [&](const char* name) { return variables[name]; });
}

void check_selection(std::span<const GpuInfo> gpus, const Result<Selection>& selection, Variables variables) {
  if (!selection) {
    require_helpful(selection.error());
    return;
  }
  const std::set chosen(selection->indexes.begin(), selection->indexes.end());
  require(!chosen.empty() && chosen.size() == selection->indexes.size(), "some GPUs are chosen, each once");
  for (const int index : chosen)
    require(index >= 0 && index < std::ssize(gpus) && !gpus[static_cast<std::size_t>(index)].forbidden,
            "a chosen GPU exists and may be used");
  for (const auto& warning : selection->warnings) require_printable(warning);

  for (const auto& [name, value] : selection->environment) variables[name] = value;
  const auto seen = visible_under(gpus, std::move(variables));
  require(seen && std::set(seen->indexes.begin(), seen->indexes.end()) == chosen,
          "CMD sees just the GPUs that are watched");
}

/// A host, a --gpus list, and the variables. A dash leaves one unset.
void check_visibility(std::string_view input) {
  // Neither an argument nor a variable can hold a NUL.
  input = input.substr(0, input.find('\0'));
  const auto gpus = host_of(take_part(input));
  const auto list = take_part(input);
  Variables variables;
  for (const char* name :
       {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"})
    if (const auto value = take_part(input); value != "-") variables[name] = value;
  check_selection(gpus, select_listed(gpus, list), variables);
  check_selection(gpus, visible_under(gpus, variables), variables);
}

Texts visibility_seeds() {
  return {"nnnn\f0 - 2,3\f2,0\f-\f-\f-",
          "nfxl\fab01,0000:10:00.0\f1\fFASTEST_FIRST\f-\f-",
          "nmm\fMIG-01a,2\fMIG-GPU-ab01/2/0,MIG-02b\fPCI_BUS_ID\f-\f-",
          "apa\fall\f-\f-\f0x1,GPU-ab02cdef,2\f1,0",
          "nfap\f3,1\f0\f-\f-\f-",
          "an\fGPU-ab00\fGPU-ab01\f-\f-\fGPU-ab00"};
}

const Registration visibility{[] {
  return Target{
      "visibility", check_visibility, visibility_seeds, {",", "-", " ", "GPU-", "MIG-", "/", "all", "l"}};
}};

}  // namespace
}  // namespace gputare::fuzz
