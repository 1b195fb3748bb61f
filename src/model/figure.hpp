#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/names.hpp"
#include "base/result.hpp"
#include "base/time.hpp"

// What a benchmark says of itself: its own figures (--metric), and which part of its run counts.

namespace gputare {

enum class Better { lower, higher };

constexpr auto names(Better /*tag*/) {
  return std::to_array<Named<Better>>({{Better::lower, "lower"}, {Better::higher, "higher"}});
}

struct Figure {
  std::string name;
  /// Finite, or else nothing, and then `error` says why.
  std::optional<double> value;
  /// Empty unless the result file's format tells it.
  std::string unit;
  Better better = Better::lower;
  /// Beside a value it is a warning, such as that some of a server's requests failed.
  std::optional<Error> error;
};

/// After CMD has ended.
struct FiguresRead {
  static constexpr std::string_view tag = "metrics";

  std::vector<Figure> figures;
};

/// After CMD has ended: the Unix times that it wrote for --window, or why there are none.
struct WindowRead {
  static constexpr std::string_view tag = "window";

  std::optional<Seconds> from;
  std::optional<Seconds> to;
  std::optional<Error> error;
};

/// The part of a run that the user wants judged. With no member set, it is all of it.
struct PartWanted {
  std::optional<std::string> phase;
  /// On the wall clock.
  std::optional<Seconds> from;
  std::optional<Seconds> to;
  /// --window as it was typed. The record's `WindowRead` has the times.
  std::optional<std::string> window;
  /// In place of `from` and `to`: counted from CMD's start.
  std::optional<Seconds> from_elapsed;
  std::optional<Seconds> to_elapsed;
};

}  // namespace gputare
