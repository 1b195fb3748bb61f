#pragma once

#include <span>
#include <string>
#include <vector>

#include "commands/history/history.hpp"
#include "output/files/outputs.hpp"
#include "output/run/summary.hpp"
#include "output/style.hpp"

namespace gputare::history {

/// With `in_full`, no list is cut short.
std::string render_history(const History& history, const Style& style, bool in_full);

std::string history_json(const History& history, std::span<const Error> troubles);
std::string failure_json(const Error& error);

/// What goes into the files. The result refers to the arguments.
output::Contents export_contents(const History& history, std::span<const Error> troubles);

// The wording that the terminal and the files share. All of it is plain text.

struct Answer {
  /// "worse", "no worse", "contaminated" and so on.
  std::string word;
  Tone tone = Tone::good;
  std::string sentence;
};

/// What the gate says of the newest run.
Answer answer_of(const History& history);

/// "332 runs from 2023-10-25 to 2025-04-24; 56 series; threshold 2%".
std::string scope_of(const History& history);

/// "2026-08-03 20:44". It is empty for a run without a time.
std::string date_of(const StoredRun& run);

/// The start of the run's commit, or else its date or its file.
std::string name_of_run(const StoredRun& run);

/// "4.0% slower (3.8 to 4.2%)".
std::string size_of(const Series& series, const Difference& difference);

/// "between e5cd232 and ae4d5f4".
std::string place_of(const Series& series, const Difference& change);

/// What is known of the cause, and of the runs that were left out at the change. It may be empty.
std::string remarks_on(const Series& series, const Difference& difference);

/// "4.0% slower (3.8 to 4.2%) between e5cd232 and ae4d5f4", with the remarks.
std::string describe(const Series& series, const Difference& change);

/// "4.2% slower (3.3 to 5.1%) than its last 10 runs", with the remarks, or why nothing can be said.
std::string describe_latest(const Series& series);

/// "contaminated: foreign-process: ...".
std::string describe_left_out(Use use, std::string_view reason);

struct Ranked {
  const Series* series;
  const Difference* difference;
};

/// Losses come before gains, and the largest first.
std::vector<Ranked> changes_worst_first(const History& history);

/// The series whose last point is gated and is worse, better, or perhaps a spike, in the same order.
std::vector<Ranked> latest_worst_first(const History& history);

struct LeftOut {
  const StoredRun* run;
  /// The gravest reason, and the metrics that are left out unless they are all of the run's.
  std::string text;
};

/// The runs of which something is left out, newest first.
std::vector<LeftOut> left_out_runs(const History& history);

constexpr std::size_t spark_width = 20;

/// The series around a difference, on a scale from its least value to its greatest. An x is a run that is
/// left out.
std::string sparkline_of(const Series& series, const Difference& difference, Glyphs glyphs);

}  // namespace gputare::history
