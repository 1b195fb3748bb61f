#pragma once

#include <string>
#include <string_view>

// Someone else's text, made to stay text. Each result is printable, so it is valid UTF-8 on one line.

namespace gputare::output {

/// For XML and HTML, between tags or in double quotes.
std::string xml_text(std::string_view text);

/// For GitHub's Markdown, in a paragraph or a table's cell.
std::string markdown_text(std::string_view text);

/// At most `most` bytes of whole characters, and "..." if there was more.
std::string shortened(std::string_view text, std::size_t most);

}  // namespace gputare::output
