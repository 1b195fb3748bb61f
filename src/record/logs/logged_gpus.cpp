#include "record/logs/logged_gpus.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "record/logs/cells.hpp"

namespace gputare::logs {

std::string_view gpu_key(const Row& row) {
  for (const Label label : {Label::index, Label::bus_id, Label::uuid})
    if (!row.label(label).empty()) return row.label(label);
  return {};
}

std::size_t LoggedGpus::place_of(const Row& row, Tool tool) {
  const std::string_view key = gpu_key(row);
  if (const std::size_t* const place = places_.find(key)) return *place;
  if (gpus_.size() == most) return most;
  add(row, tool);
  return places_.add(key, gpus_.size() - 1);
}

void LoggedGpus::add(const Row& row, Tool tool) {
  const bool is_amd = tool == Tool::amd_smi;
  GpuInfo gpu{.index = parse_integer<unsigned short>(row.label(Label::index)).value_or(0),
              .uuid = printable(row.label(Label::uuid)),
              .vendor = is_amd ? Vendor::amd : Vendor::nvidia,
              .name = std::string{row.label(Label::name)},
              .pci_address = parse_pci_address(row.label(Label::bus_id)),
              .memory_total = Missing::not_supported,
              .top_clock = Missing::not_supported,
              .clock_step = Missing::not_supported};
  while (std::ranges::count(gpus_, gpu.index, &GpuInfo::index) > 0) ++gpu.index;
  // Events name a GPU by its UUID, so one that the log lacks, or has masked, needs a stand-in.
  if (said_to_be_missing(gpu.uuid) || std::ranges::count(gpus_, gpu.uuid, &GpuInfo::uuid) > 0)
    gpu.uuid = fmt::format("index-{}", gpu.index);
  if (said_to_be_missing(gpu.name)) gpu.name = is_amd ? "AMD GPU" : "NVIDIA GPU";
  gpus_.push_back(std::move(gpu));
  describe(gpus_.size() - 1, row);
}

void LoggedGpus::describe(std::size_t place, const Row& row) {
  GpuInfo& gpu = gpus_.at(place);
  const double factor = memory_factor(row, gpu.vendor == Vendor::amd ? Tool::amd_smi : Tool::nvidia_smi);
  if (const auto total = row.fact(Fact::memory_total); total && !gpu.memory_total)
    gpu.memory_total = Bytes{*total * factor};
  if (const auto top = row.fact(Fact::top_clock); top && !gpu.top_clock) gpu.top_clock = Megahertz{*top};
}

}  // namespace gputare::logs
