#include "node/agent/packer.hpp"

#include <algorithm>
#include <cmath>

#include "base/overloaded.hpp"

namespace gputare {
namespace {

/// The budget of a whole job, in windows and host samples. A process list that has grown costs two more
/// events in each window, which makes under 2,000 a second in all.
constexpr double steady_events_a_second = 600;
constexpr Seconds narrowest_window = 1s;
constexpr Seconds widest_by_age = 30s;

Seconds width_by_size(const Watch& watch, Seconds period) {
  const double sources = watch.nodes * static_cast<double>(watch.gpus.size() + 1);
  const Seconds width{sources / steady_events_a_second};
  return watch.nodes <= 1 || width < 2 * period ? 0s : std::max(width, narrowest_window);
}

// Age counts in samples, since they are what fills a record. At the default pace these are 10 and 60 minutes.
Seconds width_by_age(Seconds age, Seconds period) {
  if (age < 6'000 * period) return 0s;
  return std::min(period * (age < 36'000 * period ? 100 : 300), widest_by_age);
}

/// Windows end on a grid of the boot clock, so nodes send theirs at different moments.
Time end_of_window(Time start, Seconds width) {
  return after(start, width - Seconds{std::fmod(Seconds{start.time_since_epoch()}.count(), width.count())});
}

/// Blanks the sizes and counters of a list. A size of zero stays, since it shows that the driver's sizes are
/// false.
ProcessesListed without_sizes(ProcessesListed listed) {
  for (GpuProcess& process : listed.processes) {
    if (process.memory && *process.memory > Bytes{0}) process.memory = Bytes{1};
    if (process.evicted_time) process.evicted_time = Seconds{0};
  }
  return listed;
}

bool differ_only_in_sizes(const ProcessesListed& a, const ProcessesListed& b) {
  return without_sizes(a) == without_sizes(b);
}

bool has_grown(const ProcessesListed& sent, const ProcessesListed& now) {
  return !std::ranges::equal(sent.processes, now.processes, [](const GpuProcess& was, const GpuProcess& is) {
    return !was.memory || !is.memory || *is.memory <= *was.memory;
  });
}

}  // namespace

Seconds window_width(const Watch& watch, Seconds age) {
  const Seconds period = std::min(watch.interval, watch.list_interval);
  if (watch.awaits_departures || watch.live || period <= 0s) return 0s;
  return std::max(width_by_size(watch, period), width_by_age(age, period));
}

void Packer::restart(Time now, const Watch& watch) {
  for (const auto& [gpu, held] : gpus_) send_window(gpu);
  gpus_.clear();
  host_sent_at_.reset();
  watch_ = watch;
  started_ = now;
}

void Packer::take(Time time, Event::Body body) {
  std::visit(Overloaded{[&](Sampled& sampled) { take_sample(time, std::move(sampled)); },
                        [&](ProcessesListed& listed) { take_list(time, std::move(listed)); },
                        [&](HostSampled& host) { take_host(time, host); },
                        [&](auto& other) {
                          if constexpr (requires { gpus_.contains(other.gpu); }) send_window(other.gpu);
                          send_(time, std::move(other));
                        }},
             body);
}

void Packer::send_due(Time now) {
  for (const auto& [gpu, held] : gpus_)
    if (now >= held.due) send_window(gpu);
}

void Packer::take_sample(Time time, Sampled sampled) {
  Held& held = gpus_[sampled.gpu];
  const Seconds wide = width(time);
  if (held.grown_list && sampled.sample.process_count && time - held.list_sent_at >= wide)
    send_list(time, *std::exchange(held.grown_list, std::nullopt));

  if (is_full_snapshot(sampled.sample) || wide <= 0s) {
    send_window(sampled.gpu);
    return send_(time, std::move(sampled));
  }
  if (time >= held.due || std::ssize(held.samples) == most_samples_in_window) send_window(sampled.gpu);
  if (held.samples.empty()) held.due = end_of_window(time, wide);
  held.samples.push_back({time, sampled.sample});
}

void Packer::take_list(Time time, ProcessesListed listed) {
  Held& held = gpus_[listed.gpu];
  held.grown_list.reset();
  if (width(time) <= 0s || !held.sent_list || !differ_only_in_sizes(*held.sent_list, listed)) {
    send_list(time, std::move(listed));
  } else if (has_grown(*held.sent_list, listed)) {
    held.grown_list = std::move(listed);
  }
}

// A host's sample holds only counters, so nothing is lost by dropping samples in between.
void Packer::take_host(Time time, const HostSampled& host) {
  if (host_sent_at_ && time - *host_sent_at_ < width(time)) return;
  host_sent_at_ = time;
  send_(time, host);
}

void Packer::send_list(Time time, ProcessesListed listed) {
  send_window(listed.gpu);
  Held& held = gpus_[listed.gpu];
  held.sent_list = listed;
  held.list_sent_at = time;
  send_(time, std::move(listed));
}

void Packer::send_window(const std::string& gpu) {
  std::vector<TimedSample>& samples = gpus_[gpu].samples;
  if (samples.size() == 1) send_(samples.back().time, Sampled{gpu, samples.back().sample});
  if (samples.size() > 1) send_(samples.back().time, pack(gpu, samples));
  samples.clear();
}

}  // namespace gputare
