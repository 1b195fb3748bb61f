#include "node/agent/profile_reader.hpp"

namespace gputare {

std::optional<ProfilingOpened> ProfileReader::restart(Device& device, const Profile& wanted) {
  profiler_ = nullptr;
  fields_ = wanted.fields;
  if (fields_.empty()) return std::nullopt;
  profiler_ = device.open_profiler(fields_, wanted.interval);
  pace_.restart(wanted.interval);
  if (!profiler_) return ProfilingOpened{.error = profiler_.error().cause};
  pace_.done(BootClock::now(), BootClock::now());
  return ProfilingOpened{.source = std::string{(*profiler_)->source()}};
}

void ProfileReader::add_to(Sample& sample, Seconds slack, bool full_look) {
  const Time start = BootClock::now();
  if (fields_.empty() || (!full_look && after(start, slack) < pace_.due())) return;
  const auto values =
      profiler_ ? (*profiler_)->read() : std::vector<Reading<double>>(fields_.size(), profiler_.error().why);
  pace_.done(start, BootClock::now());
  for (std::size_t at = 0; at < fields_.size(); ++at) profiling_field(fields_[at]).set(sample, values.at(at));
}

}  // namespace gputare
