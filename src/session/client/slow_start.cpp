#include "session/client/slow_start.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/quantity_text.hpp"
#include "output/console.hpp"

namespace gputare {

std::optional<Seconds> time_in_start(std::span<const SlowCall> calls) {
  const auto start = std::ranges::find(calls, driver_start_call, &SlowCall::call);
  return start == calls.end() ? std::nullopt : std::optional{start->age};
}

Error unfinished_start(Seconds age) {
  return {fmt::format("NVIDIA's driver is still starting: {} has not returned after {}", driver_start_call,
                      to_text(age)),
          fmt::format("{}, or allow up to 4 s more for each GPU", persistence_advice)};
}

Error finished_slow_start(Seconds duration) {
  return {fmt::format("NVIDIA's driver took {:.0f} s to start", duration.count()), persistence_advice};
}

void StartNotice::note(Seconds age) {
  if (age < slow_start || std::exchange(told_, true)) return;
  print_message(
      "gputare: waiting for NVIDIA's driver to start, which takes up to 4 s for each GPU without persistence "
      "mode\n");
}

}  // namespace gputare
