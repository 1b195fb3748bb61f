#pragma once

// Numbers as people and spreadsheets write them.

#include <string_view>

#include "judge/metrics/table.hpp"

namespace gputare {

bool starts_as_a_number(std::string_view cell);

/// Whether the digits have `mark` between their thousands, as 1.020 and 12.345.678 have a dot.
bool is_grouped_by(char mark, std::string_view digits);

/// Rewrites the numbers of a table that a spreadsheet saved in the way of its country.
void use_decimal_points(ResultTable& table, char separator);

}  // namespace gputare
