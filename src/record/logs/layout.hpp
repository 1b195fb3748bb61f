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
  /// The column's place among a row's cells.
  std::size_t place;
  const Field* field;
  /// The factor for a number that names no unit. In a column of times, 0 means that the number's size tells
  /// the unit.
  double scale;
  std::string heading;
};

/// What the cells of a log's rows are.
struct Layout {
  Tool tool = Tool::nvidia_smi;
  char separator = ',';
  std::size_t cell_count = 0;
  /// The columns that gputare uses, in the order of the tables of fields.
  std::vector<Column> columns;
  /// Why the rows cannot be judged, although the header is a tool's.
  std::optional<Error> fault;

  [[nodiscard]] const Column* find(Label label) const;
  [[nodiscard]] bool has_times() const {
    return find(Label::time) != nullptr || find(Label::date) != nullptr;
  }
  /// Whether the log has columns for some throttle reasons, but not for all that matter.
  [[nodiscard]] bool has_some_reasons() const;
};

/// The layout that a header describes, or nothing if the line is no header of a log.
std::optional<Layout> layout_of_header(std::string_view line);

/// The layout that --columns describes.
Result<Layout> layout_of_list(std::string_view list);

/// The separator that splits `line` into the most cells.
char likely_separator(std::string_view line);

}  // namespace gputare::logs
