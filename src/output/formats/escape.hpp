#pragma once

#include <string>
#include <string_view>

// These keep foreign text from being read as markup. Each result is printable, so it is valid UTF-8 on one
// line.

namespace gputare::output {

/// Escapes text for XML and HTML, between tags or in double quotes.
std::string xml_text(std::string_view text);

/// Escapes text for GitHub's Markdown, in a paragraph or a table's cell.
std::string markdown_text(std::string_view text);

/// At most `most` bytes of whole characters, and "..." if there was more.
std::string shortened(std::string_view text, std::size_t most);

}  // namespace gputare::output
