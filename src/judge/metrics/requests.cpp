#include "judge/metrics/requests.hpp"

#include <fmt/format.h>

namespace gputare {

void weigh_requests(const Requests& requests, Metric& metric) {
  const auto [completed, sent] = requests;
  metric.completed_requests = completed;
  if (completed <= 0) {
    // It then writes zeros, which would pass for the best latencies of all.
    metric.value.reset();
    metric.error = Error{"no request was completed", "see the server's log"};
    metric.flaw = Flaw::unfinished_work;
  } else if (sent && *sent > completed && (metric.value || metric.flaw == Flaw::no_time)) {
    metric.error = Error{fmt::format("only {:.0f} of {:.0f} requests were completed", completed, *sent),
                         "the figures leave out those that failed; see the server's log"};
    metric.flaw = Flaw::unfinished_work;
  }
}

}  // namespace gputare
