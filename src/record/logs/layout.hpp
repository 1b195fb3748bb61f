#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "record/logs/fields.hpp"

namespace gputare::logs {

struct Column {
  /// Its place among a row's cells.
  std::size_t place;
  const Field* field;
  /// For a number that names no unit. In a column of times, 0 leaves the unit to the number's size.
  double scale;
  std::string heading;
};

/// What the cells of a log's rows are.
struct Layout {
  Tool tool = Tool::nvidia_smi;
  char separator = ',';
  std::size_t cell_count = 0;
  /// Those that gputare uses, in the order of the tables of fields.
  std::vector<Column> columns;
  /// Why its rows cannot be judged, though it is a tool's header.
  std::optional<Error> fault;

  [[nodiscard]] const Column* find(Label label) const;
  [[nodiscard]] bool has_times() const {
    return find(Label::time) != nullptr || find(Label::date) != nullptr;
  }
  /// It has columns for some throttle reasons, but not for all that matter.
  [[nodiscard]] bool has_some_reasons() const;
};

/// Nothing if the line is no header of a log.
std::optional<Layout> layout_of_header(std::string_view line);

/// From --columns.
Result<Layout> layout_of_list(std::string_view list);

/// The one that parts `line` into the most cells.
char likely_separator(std::string_view line);

}  // namespace gputare::logs
