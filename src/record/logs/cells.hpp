#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/reading.hpp"

// The cells of one line of a log, and what they may hold.

namespace gputare::logs {

/// As a separator, this stands for any run of blanks, which is how dmon separates its cells.
constexpr char blanks = ' ';

/// Replaces `cells` with those of `line`, trimmed and without their quotes. They point into `line`.
void split_cells(std::string_view line, char separator, std::vector<std::string_view>& cells);

struct Number {
  double value;
  /// The text that follows the number, such as "MHz".
  std::string_view unit;
};

/// The number that a cell starts with, which has no sign. `decimal_comma` also takes 1,5 for 1.5.
std::optional<Number> leading_number(std::string_view cell, bool decimal_comma);

/// Why a tool gave no value, if the cell is one of the tools' ways to say so, such as [N/A] or [Unknown
/// Error].
std::optional<Missing> said_to_be_missing(std::string_view cell);

bool equals_in_any_case(std::string_view text, std::string_view lower);

}  // namespace gputare::logs
