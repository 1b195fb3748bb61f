#pragma once

#include <string>

#include "output/exports/document.hpp"
#include "output/style.hpp"

namespace gputare::exports {

/// A document's table in aligned columns, without its cells' tones.
std::string to_terminal(const Table& table, const Style& style);

}  // namespace gputare::exports
