#include "output/gpu_text.hpp"

#include <fmt/format.h>

#include <array>
#include <map>
#include <string>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "output/table.hpp"

namespace gputare {
namespace {

constexpr std::array<std::string_view, profiling_fields.size()> profile_headings{
    "ENGINE", "SM",   "OCCUP",   "TENSOR",  "DRAM",      "FP64",
    "FP32",   "FP16", "PCIE TX", "PCIE RX", "NVLINK TX", "NVLINK RX"};

std::string profile_cell(int field, const Reading<double>& value) {
  if (value) return is_link_field(field) ? to_text(BytesPerSecond{*value}) : to_text(Ratio{*value});
  return value.is(Missing::not_supported) || value.is(Missing::not_read)
             ? "n/a"
             : std::string{name_of(value.error())};
}

}  // namespace

std::string render_profiles(std::span<const ProfileRow> rows, const Style& style) {
  std::vector<Table::Column> columns{{"GPU", true}};
  for (const auto heading : profile_headings) columns.push_back({std::string{heading}, true});
  Table table{std::move(columns)};
  bool has_values = false;
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> refused;
  for (const auto& [gpu, profiled] : rows) {
    if (const auto& error = profiled.opened.error) {
      refused[{error->what, error->next_step}].push_back(gpu);
      continue;
    }
    std::vector<std::string> cells{gpu};
    for (const int field : all_profiling_fields())
      cells.push_back(profile_cell(field, profiling_field(field).get(profiled.values)));
    table.add(cells);
    has_values = true;
  }
  std::string text = has_values ? to_terminal(table, style) : "";
  for (const auto& [error, gpus] : refused) {
    text += printable(fmt::format("GPU{} {}: no profiling counters: {}", gpus.size() > 1 ? "s" : "",
                                  join(gpus, ","), error.first)) +
            '\n';
    if (!error.second.empty()) text += fmt::format("  next: {}\n", printable(error.second));
  }
  return text;
}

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
