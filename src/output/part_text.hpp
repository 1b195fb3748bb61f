#pragma once

#include <string>
#include <vector>

#include "output/style.hpp"
#include "record/model/summary.hpp"

namespace gputare {

struct DetailLine {
  std::string label;
  /// The text has been made printable.
  std::string text;
};

/// A run's time, energy, phases and metrics, for its terminal summary.
std::vector<DetailLine> describe_part(const Summary& summary, const Style& style);

/// Gives "1234.57 tok/s": six digits, or all the digits of a large number.
std::string metric_text(double value, const std::string& unit);

}  // namespace gputare
