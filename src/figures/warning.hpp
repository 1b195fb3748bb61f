#pragma once

#include <optional>
#include <span>

#include "model/figure.hpp"

namespace gputare {

/// The first doubt about a figure that has a value all the same.
inline std::optional<Error> warning_in(std::span<const Figure> figures) {
  for (const Figure& figure : figures)
    if (figure.value && figure.error) return figure.error;
  return std::nullopt;
}

}  // namespace gputare
