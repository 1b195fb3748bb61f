#include "output/profile_text.hpp"

#include <fmt/format.h>

#include <array>
#include <map>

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
  bool has_metrics = false;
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
    has_metrics = true;
  }
  std::string text = has_metrics ? to_terminal(table, style) : "";
  for (const auto& [error, gpus] : refused) {
    text += printable(fmt::format("GPU{} {}: no profiling counters: {}", gpus.size() > 1 ? "s" : "",
                                  join(gpus, ","), error.first)) +
            '\n';
    if (!error.second.empty()) text += fmt::format("  next: {}\n", printable(error.second));
  }
  return text;
}

}  // namespace gputare
