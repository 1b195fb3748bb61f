#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/date_text.hpp"

namespace gputare::history {

/// Reads the times of a table, whose cells tell each other's layout.
class TimeColumn {
 public:
  explicit TimeColumn(std::span<const std::string> cells = {});

  /// Returns the Unix time, or the number in a column that counts its runs.
  std::optional<Seconds> read(const std::string& cell);

 private:
  DateReader dates_;
  /// It is for strptime, and null if no cell needs one.
  const char* layout_ = nullptr;
  bool has_dates_ = false;
};

}  // namespace gputare::history
