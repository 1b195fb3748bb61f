#include "base/text.hpp"

#include <fmt/format.h>

#include "commands/sweep/output.hpp"
#include "commands/sweep/wording.hpp"
#include "output/table.hpp"

namespace gputare::sweep {
namespace {

std::string paragraph_text(const output::Paragraph& paragraph, const Style& style) {
  const auto words = printable(paragraph.text);
  return (paragraph.tone ? style.paint(*paragraph.tone, words) : words) + '\n' +
         (paragraph.next_step.empty() ? "" : fmt::format("  next: {}\n", printable(paragraph.next_step)));
}

}  // namespace

std::string study_text(const Study& study, const Style& style) {
  if (!study.verdict) return "";
  std::string text = fmt::format("{}{}: {}\n", style.paint(tone_of(study), name_of(*study.verdict)),
                                 study.simulated ? " (simulated)" : "", printable(extent_text(study)));
  if (!study.points.empty()) text += '\n' + to_terminal(points_table(study), style) + '\n';
  for (const auto& paragraphs : {answers(study), caveats(study)})
    for (const auto& paragraph : paragraphs) text += paragraph_text(paragraph, style);
  text += style.paint(Tone::faint, "records: " + printable(study.folder)) + '\n';
  if (const auto flag = flag_to_use(study)) text += "use: " + style.paint(Tone::strong, *flag) + '\n';
  return text;
}

}  // namespace gputare::sweep
