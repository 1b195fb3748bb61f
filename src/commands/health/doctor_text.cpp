#include <fmt/format.h>

#include "base/commit.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "commands/health/diagnosis.hpp"

namespace gputare::health {
namespace {

constexpr std::size_t standing_width = 8;
constexpr std::size_t topic_width = 15;
constexpr std::size_t page_width = 100;

/// Wraps text, and indents the lines after the first to the text's column.
std::string wrapped(std::string_view text) {
  constexpr std::size_t indent = standing_width + topic_width;
  const std::string safe = printable(text);
  std::string lines;
  std::size_t column = indent;
  for (const auto word : split(safe, ' ')) {
    if (column > indent && column + 1 + word.size() > page_width) {
      lines += '\n' + std::string(indent, ' ');
      column = indent;
    }
    if (column > indent) {
      lines += ' ';
      ++column;
    }
    lines += word;
    column += word.size();
  }
  return lines + '\n';
}

Tone tone_of(Severity standing) {
  if (standing == Severity::broken) return Tone::bad;
  if (standing == Severity::lacking) return Tone::doubtful;
  return standing == Severity::fine ? Tone::good : Tone::faint;
}

}  // namespace

std::string doctor_text(const Diagnosis& diagnosis, const Style& style) {
  const Hello& hello = diagnosis.examination.hello;
  std::string text =
      printable(fmt::format("gputare {} (commit {}) on {}, {}, {}, as {}{}", version, source_commit(),
                            diagnosis.distribution, diagnosis.kernel, diagnosis.libc, diagnosis.user,
                            is_simulated(hello) ? " (simulated GPUs)" : "")) +
      '\n';
  for (const auto& [name, value] : diagnosis.variables)
    text += fmt::format("  {}={}\n", name, printable(value));
  text += '\n';
  for (const Item& item : diagnosis.items) {
    const bool names_gpus =
        !item.gpus.empty() && (item.topic == "GPUs" || item.gpus.size() < hello.gpus.size());
    text +=
        style.paint(tone_of(item.standing), fmt::format("{:<{}}", name_of(item.standing), standing_width));
    text += fmt::format("{:<{}}", item.topic, topic_width);
    text += wrapped((names_gpus ? label_indexes(item.gpus) + ": " : "") + item.found);
    if (!item.mend.empty())
      text += std::string(standing_width + topic_width, ' ') + wrapped("next: " + item.mend);
  }
  return text;
}

}  // namespace gputare::health
