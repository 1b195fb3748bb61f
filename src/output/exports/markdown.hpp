#pragma once

#include <cstddef>
#include <string>

#include "output/exports/document.hpp"

namespace gputare::output {

/// GitHub drops a step's whole summary if it is larger.
constexpr std::size_t most_markdown_bytes = std::size_t{1} << 20U;

/// GitHub's Markdown, without the plots. What does not fit is left out, and a last line says so.
std::string to_markdown(const Document& document, std::size_t most_bytes = most_markdown_bytes);

}  // namespace gputare::output
