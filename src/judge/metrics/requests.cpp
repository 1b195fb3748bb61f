#include "judge/metrics/requests.hpp"

#include <fmt/format.h>

namespace gputare {

void weigh_requests(const Requests& requests, Figure& figure) {
  const auto [completed, sent] = requests;
  figure.completed_requests = completed;
  if (completed <= 0) {
    // It then writes zeros, which would pass for the best latencies of all.
    figure.value.reset();
    figure.error = Error{"no request was completed", "see the server's log"};
    figure.flaw = Flaw::unfinished_work;
  } else if (sent && *sent > completed && (figure.value || figure.flaw == Flaw::no_time)) {
    figure.error = Error{fmt::format("only {:.0f} of {:.0f} requests were completed", completed, *sent),
                         "the figures leave out those that failed; see the server's log"};
    figure.flaw = Flaw::unfinished_work;
  }
}

}  // namespace gputare
