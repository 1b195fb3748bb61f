#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "commands/validate/results.hpp"
#include "output/run/exports.hpp"
#include "output/style.hpp"

namespace gputare::validate {

/// The GPUs with the same result, for the same reason, in one trial.
struct Alike {
  const FieldCheck* first;
  std::vector<int> gpus;
  std::optional<Seconds> lag;
};

std::vector<Alike> fold_alike(std::span<const FieldCheck> checks);
Tone tone_of(CheckResult result);
/// The verdict on the whole validation, in a few words. `code` is the exit code.
std::pair<Tone, std::string_view> headline_of(const Validation& validation, int code);
/// "14 passed, 2 unsupported".
std::string counts_text(const Validation& validation);

/// One trial's results, a line for the GPUs that fared alike.
std::string render_trial(std::span<const FieldCheck> checks, const Style& style);

/// Every result, the verdict on them all, and where the record is. The text is empty if no trial was planned.
std::string render_validation(const Validation& validation, const Summary& run, const Style& style);

/// Prints the live lines of expected against measured values, one line for the GPUs that read alike.
class ProgressPrinter {
 public:
  enum class LineKind { reading, result };
  using Write = std::function<void(LineKind, std::string_view)>;

  ProgressPrinter(Style style, Write write) : style_(style), write_(std::move(write)) {}

  void announce(std::span<const Trial> trials, const Hello& hello, Seconds length);
  void begin_trial(const Trial& trial, bool has_steps);
  void add(const StepOrdered& step, const GpuInfo& gpu, const Measurement& point);
  void end_trial(const Trial& trial, std::span<const FieldCheck> checks);
  /// Closes the tag of a trial that was cut short.
  void finish();

 private:
  struct Entry {
    int gpu;
    Measurement point;
  };

  void flush();
  [[nodiscard]] std::string line_for(std::span<const Entry> alike) const;

  Style style_;
  Write write_;
  Trial trial_;
  bool in_trial_ = false;
  int step_ = 0;
  /// The GPUs' readings of one stretch of one step.
  std::vector<Entry> round_;
};

/// A validation as one JSON document.
std::string validation_json(const Validation& validation, const Summary& run);

/// A suite for each GPU and a case for each field. What kept the validation from running is an error case.
output::TestReport validation_junit(const Validation& validation, const Summary& run);

/// The results, each field's readings beside what was expected, and the run's timelines with a phase for each
/// field.
output::Document validation_document(const Validation& validation, output::JudgedRun run);

/// What goes into a validation's files. The result refers to both arguments.
output::Contents validation_contents(const Validation& validation, const output::JudgedRun& run);

}  // namespace gputare::validate
