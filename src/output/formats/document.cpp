#include "output/formats/document.hpp"

#include <cctype>

namespace gputare::output {

void add_section(Document& document, std::string heading, Table table) {
  if (table.rows.empty()) return;
  document.blocks.emplace_back(Heading{std::move(heading)});
  document.blocks.emplace_back(std::move(table));
}

std::string capitalized(std::string_view text) {
  std::string sentence{text};
  if (!sentence.empty())
    sentence[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(sentence[0])));
  return sentence;
}

std::string_view tone_name(Tone tone) {
  switch (tone) {
    case Tone::good: return "good";
    case Tone::bad: return "bad";
    case Tone::doubtful: return "doubtful";
    case Tone::strong: return "strong";
    case Tone::faint: return "faint";
  }
  return "";
}

}  // namespace gputare::output
