#pragma once

#include <span>
#include <string>

#include "commands/validate/results.hpp"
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

}  // namespace gputare::validate
