#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gputare::output {

/// A cell that no spreadsheet takes for a formula: where one could start, an apostrophe comes first.
std::string csv_text(std::string_view text);

/// The cell is empty where the number is missing or not finite.
std::string csv_number(std::optional<double> value);

/// One line, from cells that `csv_text` and `csv_number` have made.
std::string csv_row(const std::vector<std::string>& cells);

}  // namespace gputare::output
