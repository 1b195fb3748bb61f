#include "record/logs/layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <span>

#include "base/date_text.hpp"
#include "base/text.hpp"
#include "record/logs/cells.hpp"

namespace gputare::logs {
namespace {

using Cells = std::span<const std::string_view>;

/// A heading in the spelling of the tables of fields, with its unit apart.
struct Heading {
  std::string name;
  std::string unit;
};

Heading normal_heading(std::string_view cell) {
  const auto opener = cell.find_first_of("[(");
  Heading heading;
  if (opener != std::string_view::npos)
    heading.unit = trim(cell.substr(opener + 1, cell.find_first_of("])", opener) - opener - 1));
  std::string& name = heading.name;
  for (const char letter : lower_case(cell.substr(0, opener))) {
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0) {
      name += letter;
    } else if (!name.empty() && !name.ends_with('.')) {
      name += '.';
    }
  }
  if (name.ends_with('.')) name.pop_back();
  constexpr std::string_view old_prefix = "clocks.throttle.";
  if (name.starts_with(old_prefix)) name.replace(0, old_prefix.size(), "clocks.event.");
  return heading;
}

const Field* find_field(Tool tool, std::string_view name) {
  static const auto by_name = [] {
    std::map<std::pair<Tool, std::string_view>, const Field*> all;
    for (const auto& each : names(Tool{}))
      for (const Field& field : fields_of(each.value))
        for (const std::string_view spelling : split(field.spellings, '|'))
          all[{each.value, spelling}] = &field;
    return all;
  }();
  const auto found = by_name.find({tool, name});
  if (found != by_name.end()) return found->second;
  return tool == Tool::nvidia_smi ? nullptr : find_field(Tool::nvidia_smi, name);
}

bool is_label(const Field& field, Label label) {
  return field.kind == Field::Kind::label && field.target == static_cast<std::size_t>(label);
}

std::optional<Column> column_with_unit(const Field* field, std::string_view unit) {
  if (field == nullptr) return std::nullopt;
  const bool is_time = is_label(*field, Label::time);
  if (unit.empty()) return Column{0, field, is_time ? 0 : field->scale};
  if (is_time && (equals_in_any_case(unit, "utc") || equals_in_any_case(unit, "iso")))
    return Column{0, field, 0};
  const auto scale = scale_of(unit, is_time ? Dimension::time : field->dimension);
  return scale ? std::optional{Column{0, field, *scale}} : std::nullopt;
}

std::optional<Column> column_of(Tool tool, const Heading& heading) {
  if (const Field* const field = find_field(tool, heading.name))
    return column_with_unit(
        field, field->dimension == Dimension::none && !is_label(*field, Label::time) ? "" : heading.unit);
  // People put the unit last, as in power_w.
  const std::string_view name = heading.name;
  const auto dot = name.rfind('.');
  if (dot == std::string_view::npos) return std::nullopt;
  return column_with_unit(find_field(tool, name.substr(0, dot)), name.substr(dot + 1));
}

bool is_a_reading(const Column& column) {
  return column.field->kind != Field::Kind::label && column.field->kind != Field::Kind::fact;
}

/// A shell loop that puts the time before each line puts it before the header too.
bool is_a_stamp(std::string_view cell) {
  const auto number = leading_number(cell, false);
  return DateReader{}.read(cell) || parse_time_of_day(cell) || (number && number->value > 1e9);
}

Layout layout_for(Tool tool, char separator, Cells cells) {
  Layout layout{tool, separator, cells.size()};
  for (std::size_t place = 0; place < cells.size(); ++place) {
    const bool is_stamp = place == 0 && is_a_stamp(cells[place]);
    auto column = column_of(tool, is_stamp ? Heading{"time"} : normal_heading(cells[place]));
    if (!column) continue;
    column->place = place;
    column->heading = cells[place];
    layout.columns.push_back(std::move(*column));
  }
  const auto rank = [tool](const Column& column) {
    const auto common = fields_of(Tool::nvidia_smi);
    const auto is_it = [&](const Field& field) { return &field == column.field; };
    const auto own = fields_of(tool);
    return (std::ranges::find_if(common, is_it) - common.begin()) * 1000 +
           (std::ranges::find_if(own, is_it) - own.begin());
  };
  std::ranges::sort(layout.columns, {},
                    [&](const Column& column) { return std::pair{rank(column), column.place}; });
  return layout;
}

/// The layout for the tool that knows the most of these headings. Only amd-smi's own names make a log AMD's.
Layout best_layout(char separator, Cells cells) {
  Layout best = layout_for(Tool::nvidia_smi, separator, cells);
  for (const Tool tool : {Tool::dmon, Tool::dcgmi, Tool::amd_smi}) {
    Layout layout = layout_for(tool, separator, cells);
    const bool can_be = tool != Tool::amd_smi || layout.find(Label::index) != nullptr;
    if (can_be && layout.columns.size() > best.columns.size()) best = std::move(layout);
  }
  return best;
}

std::optional<Error> fault_of(const Layout& layout, Cells cells) {
  if (std::ranges::count(cells, "pid") > 0)
    return Error{"it lists processes, not the readings of GPUs",
                 "give a log of nvidia-smi --query-gpu or dmon"};
  std::set<std::string> headings;
  for (const Column& column : layout.columns) headings.insert(column.heading);
  // A query that names one field by two of its names has that heading twice.
  if (layout.columns.size() >= 2 * headings.size() - 1 && layout.columns.size() > headings.size())
    return Error{"its header names the same columns several times, as if GPUs stood side by side",
                 "give each GPU rows of its own, with its index"};
  return std::nullopt;
}

/// Both dmons put # before their header, and dcgmi's one heading "Entity" is over two cells: "GPU 0".
bool take_dmon_marks(std::vector<std::string_view>& cells) {
  const auto mark = std::ranges::find_if(cells, [](std::string_view cell) { return cell.starts_with('#'); });
  if (mark == cells.end() || !std::all_of(cells.begin(), mark, is_a_stamp)) return false;
  mark->remove_prefix(1);
  if (mark->empty()) cells.erase(mark);
  const auto entity = std::ranges::find(cells, "Entity");
  if (entity != cells.end()) cells.insert(entity + 1, "index");
  return true;
}

}  // namespace

const Column* Layout::find(Label label) const {
  const auto found =
      std::ranges::find_if(columns, [&](const Column& column) { return is_label(*column.field, label); });
  return found == columns.end() ? nullptr : &*found;
}

bool Layout::has_some_reasons() const {
  ThrottleReasons logged{0};
  bool has_counters = false;
  for (const Column& column : columns) {
    const Field& field = *column.field;
    if (field.kind == Field::Kind::mask) return false;
    if (field.kind == Field::Kind::flag) logged.bits |= field.target;
    has_counters = has_counters || field.dimension == Dimension::time;
  }
  const bool has_all = logged.any_of(ThrottleReasons::power_cap) &&
                       logged.any_of(ThrottleReasons::software_thermal) &&
                       logged.any_of(ThrottleReasons::hardware_slowdown | ThrottleReasons::power_brake);
  return !has_all && (logged.bits != 0 || has_counters);
}

char likely_separator(std::string_view line) {
  std::vector<std::string_view> cells;
  const auto count = [&](char separator) {
    split_cells(line, separator, cells);
    return cells.size();
  };
  // A comma comes last, since it may be a decimal one.
  return std::ranges::max({';', '\t', '|', ','}, {}, count);
}

std::optional<Layout> layout_of_header(std::string_view line) {
  std::vector<std::string_view> cells;
  char separator = likely_separator(line);
  split_cells(line, separator, cells);
  if (cells.size() == 1) {
    std::vector<std::string_view> words;
    split_cells(line, blanks, words);
    separator = take_dmon_marks(words) ? blanks : ',';
    if (separator == blanks) cells = std::move(words);
  }
  Layout layout = best_layout(separator, cells);
  const auto is_a_value = [](std::string_view cell) {
    return leading_number(cell, false) && !is_a_stamp(cell);
  };
  if (std::ranges::any_of(cells, is_a_value)) return std::nullopt;
  layout.fault = fault_of(layout, cells);
  if (!layout.fault && std::ranges::none_of(layout.columns, is_a_reading)) return std::nullopt;
  // A comment may hold a word such as "power".
  if (separator == blanks && (layout.find(Label::index) == nullptr || layout.tool == Tool::nvidia_smi))
    return std::nullopt;
  return layout;
}

Result<Layout> layout_of_list(std::string_view list) {
  constexpr std::string_view prefix = "--query-gpu=";
  std::vector<std::string_view> cells;
  split_cells(list.substr(list.starts_with(prefix) ? prefix.size() : 0), ',', cells);
  Layout layout = layout_for(Tool::nvidia_smi, ',', cells);
  for (std::size_t place = 0; place < cells.size(); ++place) {
    const std::string_view name = trim(cells[place].substr(0, cells[place].find('[')));
    if (std::ranges::count(layout.columns, place, &Column::place) > 0 || is_unused_field(name)) continue;
    if (name.empty() || name == "-" || name == "_") continue;
    return fail(fmt::format("--columns: nvidia-smi has no field '{}'", printable(name)),
                "use the names of nvidia-smi --help-query-gpu, and - for a column that is none of them");
  }
  if (std::ranges::none_of(layout.columns, is_a_reading))
    return fail("--columns names no reading that gputare judges",
                "name one such as clocks.sm, power.draw, utilization.gpu or temperature.gpu");
  return layout;
}

}  // namespace gputare::logs
