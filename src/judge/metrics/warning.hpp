#pragma once

#include <optional>
#include <span>

#include "record/model/metric.hpp"

namespace gputare {

/// The first sign of work that was left undone.
inline std::optional<Error> warning_in(std::span<const Figure> figures) {
  for (const Figure& figure : figures)
    if (left_work_undone(figure)) return figure.error;
  return std::nullopt;
}

}  // namespace gputare
