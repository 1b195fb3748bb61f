#include "base/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <span>

#include "commands/compare/conditions.hpp"
#include "commands/compare/output.hpp"
#include "commands/compare/wording.hpp"
#include "output/table.hpp"

namespace gputare::comparing {
namespace {

/// What lies beyond these limits is in the table, or in the JSON.
constexpr std::size_t most_sentences = 4;
constexpr std::size_t most_left_out = 8;

std::string render_table(Table table, const Style& style) {
  for (auto& [heading, is_numeric] : table.columns)
    std::ranges::transform(heading, heading.begin(),
                           [](unsigned char c) { return static_cast<char>(std::toupper(c)); });
  return '\n' + to_terminal(table, style);
}

std::string render_answer(const Comparison& comparison, const Style& style) {
  const std::string_view mark = comparison.simulated ? " (simulated)" : "";
  std::string text;
  if (const auto& doubt = comparison.doubt; doubt && comparison.verdict) {
    const Tone tone = comparison.verdict == Verdict::contaminated ? Tone::bad : Tone::doubtful;
    text = fmt::format("{}{}: {}\n  next: {}\n", style.paint(tone, name_of(*comparison.verdict)), mark,
                       printable(doubt->what), printable(doubt->next_step));
  }
  const auto contrasts = gravest_first(comparison);
  const std::string_view so_far = comparison.failure ? " so far" : "";
  for (const Contrast* const contrast :
       std::span{contrasts}.first(std::min(contrasts.size(), most_sentences)))
    text += fmt::format("{}{}{}: {}\n", style.paint(tone_of(contrast->change), name_of(contrast->change)),
                        so_far, mark, printable(describe(comparison, *contrast)));
  if (contrasts.size() > most_sentences) text += fmt::format("in all: {}\n", tally_of(comparison));
  return text;
}

std::string render_details(const Comparison& comparison, const Style& style) {
  std::string text;
  const auto add = [&](std::string_view label, std::string_view detail) {
    text += fmt::format("{} {}\n", style.paint(Tone::faint, fmt::format("{:<9}", label)), printable(detail));
  };
  if (!comparison.contrasts.empty()) {
    const Conditions& first = comparison.sides.front().conditions;
    if (comparison.is_paired())
      add("GPU", fmt::format("{}; settings: {}", either_of(first.models), either_of(first.settings)));
    add("method", method_of(comparison));
  }
  const auto left_out = left_out_lines(comparison);
  for (const auto& line : std::span{left_out}.first(std::min(left_out.size(), most_left_out)))
    add("left out", line);
  if (left_out.size() > most_left_out)
    add("", fmt::format("and {} more: --json lists all", left_out.size() - most_left_out));
  for (const Error& note : comparison.notes)
    add("note", note.what + (note.next_step.empty() ? "" : ": " + note.next_step));
  if (comparison.is_paired()) add("records", comparison.folder.native());
  return text;
}

}  // namespace

std::string render_comparison(const Comparison& comparison, const Style& style) {
  std::string text = render_answer(comparison, style);
  if (!comparison.contrasts.empty())
    text +=
        render_table(contrast_table(comparison), style) + render_table(side_table(comparison), style) + '\n';
  return comparison.trials.empty() ? text : text + render_details(comparison, style);
}

}  // namespace gputare::comparing
