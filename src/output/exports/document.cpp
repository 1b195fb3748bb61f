#include "output/exports/document.hpp"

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

}  // namespace gputare::output
