#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/stats/ratio.hpp"
#include "commands/compare/command.hpp"
#include "commands/history/runs.hpp"
#include "judge/history/changes.hpp"

namespace gputare::history {

/// One run of a series.
struct Point {
  const StoredRun* run = nullptr;
  /// The value is in the unit of the series.
  std::optional<double> value;
  Use use = Use::counted;
  std::string_view reason;
  std::optional<Megahertz> clock;
  /// The unit in which the run gave the value.
  std::string_view own_unit;
};

/// What a change is put down to. It is `unknown` where the runs do not tell the state of the machine.
enum class Cause { code, machine, unknown };

constexpr auto names(Cause /*tag*/) {
  return std::to_array<Named<Cause>>(
      {{Cause::code, "code"}, {Cause::machine, "machine"}, {Cause::unknown, "unknown"}});
}

/// Something that changed along with a metric.
struct Sign {
  /// "driver", "gpu", "power-limit", "clock", "together", "same-commit", "command" or "unit".
  std::string condition;
  /// "the driver changed from 570.86 to 580.65".
  std::string message;
};

/// A change of a series, or how its newest run differs from its past.
struct Difference {
  Shape shape = Shape::step;
  /// Places among the points: the last that counts before the change, the first that has changed, and the
  /// one by which the change is complete.
  std::size_t previous = 0;
  std::size_t first = 0;
  std::size_t last = 0;
  double ratio = 1;
  std::optional<RatioInterval> interval;
  Change outcome = Change::undecided;
  Cause cause = Cause::unknown;
  std::vector<Sign> signs;
};

/// What the last point of a series says.
struct Latest {
  /// Whether it decides the exit code: it is of the newest run, or of that run's commit and night.
  bool is_gated = false;
  /// It is unset if the point is left out, or is the first that counts.
  std::optional<Difference> difference;
  /// The place of a second change, where one has followed that of `difference`.
  std::optional<Difference> further_step;
  double expected = 0;
  std::size_t past_runs = 0;
  /// The interval says worse, but this history has often strayed as far and come back.
  bool may_be_a_spike = false;

  [[nodiscard]] bool is(Change outcome) const { return difference && difference->outcome == outcome; }
  [[nodiscard]] bool is_judged() const { return difference && (difference->interval || is(Change::worse)); }
  [[nodiscard]] bool is_news() const { return is(Change::worse) || is(Change::better) || may_be_a_spike; }
};

struct Series {
  /// The name, the unit and the direction.
  Metric metric;
  const Setup* setup = nullptr;
  /// The metric's name, with as much of the setup as tells it from the other series of that name.
  std::string title;
  std::vector<Point> points;
  /// The places of the points that count, the logarithms of their values, and the pieces of those.
  std::vector<std::size_t> counted;
  std::vector<double> logs;
  std::vector<Piece> pieces;
  std::vector<Difference> changes;
  Latest latest;
};

/// It refers to the store that it was made of.
struct History {
  std::span<const StoredRun> runs;
  std::vector<Series> series;
  Ratio threshold{0};
  Ratio confidence{0};
  bool simulated = false;
  /// The gravest reason why something of the newest run is left out.
  Use newest_use = Use::counted;
  std::string_view newest_reason;
  int exit_code = exit_code::ok;

  [[nodiscard]] std::size_t index_of(const Point& point) const {
    return static_cast<std::size_t>(point.run - runs.data());
  }
};

/// Sorts the runs' figures into series, which still lack their changes.
Result<std::vector<Series>> arrange(std::span<const StoredRun> runs, const CompareOptions& options);

/// `runs` are in order of time, and there is one at least.
Result<History> analyse(std::span<const StoredRun> runs, const CompareOptions& options);

}  // namespace gputare::history
