#pragma once

// The wording of a run that the terminal and the exports share. All of it is printable.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "output/run/places.hpp"
#include "output/style.hpp"
#include "record/model/summary.hpp"

namespace gputare {

Tone tone_of(Verdict verdict);
Tone tone_of(Effect effect);
/// Explains a verdict in a few words. For a log, it also says what the log could and could not show.
std::string meaning_of(Verdict verdict, const Summary& summary);
/// "nvidia-smi dmon, 398 rows, 1.00 s apart".
std::string log_text(const LogSummary& log, const Summary& summary);

/// What became of the benchmark's command, unless it succeeded.
std::optional<std::string> failure_text(const Summary& summary);

/// How long the whole command ran, whatever part of it was judged.
Seconds command_length(const Summary& summary);

/// The phases that are not clean: the contaminated ones, and then the inconclusive ones.
std::vector<const Phase*> spoiled_phases(const Summary& summary);
/// Gives "2 of 30 phases were disturbed: a, b; 1 may have been: c", with no more than a few names.
std::string phases_text(const Summary& summary);
/// Gives "foreign-process, throttled": the rules that keep a phase from being clean.
std::string reasons_text(const Phase& phase);

/// A finding that is printed once for all the GPUs, or all the nodes, that it concerns.
struct FoldedFinding {
  const Finding* first = nullptr;
  std::vector<Spot> spots;
  bool wordings_differ = false;
  /// A cause that keeps recurring gets only a few lines. The last of them has the later findings in its first
  /// finding's place.
  std::vector<const Finding*> recurrences;

  /// Gives "GPUs 0-7: MESSAGE", or "GPU 0: MESSAGE; likewise GPUs 1-7" where the messages differ.
  [[nodiscard]] std::string text(const Places& places) const;
};

std::vector<FoldedFinding> fold_findings(const std::vector<Finding>& findings, const Places& places);

/// Gives " (1.20 s to 3.40 s)", or an empty text if the finding lasted throughout the run.
std::string when_text(const Finding& finding, const Summary& summary);

/// Gives " (1.20 s to 1.60 s; likewise 7.10 s to 7.60 s)".
std::string when_text(const FoldedFinding& line, const Summary& summary);

/// "1.20 s to 3.40 s", or "3 stretches from 1.20 s to 9.00 s".
std::string stretches_text(std::span<const Stretch> stretches);

/// Says how exact the judged window is, unless its file told both of its times.
std::optional<std::string> window_remark(const Summary& summary);

/// Says how the energy was measured, what the other method gives, and any doubt; or why the energy is
/// unknown.
std::string energy_remarks(const Energy& energy);

/// Gives "126 J", or "about 126 J" where there is a doubt.
std::string brief_energy_text(const Energy& energy);
/// Beyond this many phases, each has only `brief_energy_text`.
constexpr std::size_t most_phases_in_full = 4;

/// Gives "1234.57 tok/s": six digits, or all the digits of a large number.
std::string metric_text(double value, const std::string& unit);

/// "12.5 ms", to six digits, or "missing".
std::string metric_value_text(const Metric& metric);

/// Finds the summary of a judged GPU quickly, however large the run.
class JudgedGpus {
 public:
  explicit JudgedGpus(const Summary& summary);

  [[nodiscard]] const GpuSummary* find(std::string_view node, std::string_view uuid) const;

 private:
  std::map<std::pair<std::string_view, std::string_view>, const GpuSummary*> gpus_;
};

}  // namespace gputare
