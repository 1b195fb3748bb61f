#pragma once

#include <string>

#include "output/exports/document.hpp"

namespace gputare::output {

/// One page that needs no other file and no network.
std::string to_html(const Document& document);

}  // namespace gputare::output
