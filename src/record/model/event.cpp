#include "record/model/event.hpp"

#include <algorithm>

namespace gputare {

Event::Body::Body() = default;
Event::Body::Body(const Body& other) = default;
Event::Body::Body(Body&& other) noexcept = default;
Event::Body& Event::Body::operator=(const Body& other) = default;
Event::Body& Event::Body::operator=(Body&& other) noexcept = default;
Event::Body::~Body() = default;

bool is_simulated(const Hello& hello) {
  return std::ranges::any_of(hello.drivers, [](const DriverInfo& driver) {
    return driver.version && driver.version->ends_with("-sim");
  });
}

void note_source_of(const ProcessesListed& listed, GpuInfo& gpu) {
  if (!listed.lost_daemon) return;
  gpu.listed_by_daemon = false;
  gpu.why_no_daemon = listed.lost_daemon;
}

}  // namespace gputare
