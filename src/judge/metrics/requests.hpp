#pragma once

#include <optional>

#include "record/model/metric.hpp"

namespace gputare {

/// What a serving benchmark says of its requests.
struct Requests {
  double completed = 0;
  std::optional<double> sent;
};

/// Its metrics are of the completed requests alone, so a server that fails the hard ones looks fast.
void weigh_requests(const Requests& requests, Metric& metric);

}  // namespace gputare
