#pragma once

#include <string>
#include <string_view>

#include "judge/metrics/pattern.hpp"
#include "record/model/metric.hpp"

namespace gputare {

/// What a regex took from a line of output, with as much of the line as tells what that is.
class PrintedNumber {
 public:
  PrintedNumber(std::string_view line, const Pattern::Match& match);

  /// It has no value unless the regex took one whole number.
  [[nodiscard]] Metric to_metric(std::string name, std::string_view regex) const;

 private:
  [[nodiscard]] Result<> check_it_is_whole(std::string_view regex) const;
  [[nodiscard]] std::string_view label() const;
  [[nodiscard]] std::string_view unit() const;

  std::string text_;
  /// Places in `text_`.
  std::size_t start_ = 0;
  std::size_t end_ = 0;
  std::size_t end_of_match_ = 0;
};

}  // namespace gputare
