#include "output/run/timeline.hpp"

#include <fmt/format.h>

#include <cmath>
#include <iterator>

#include "base/overloaded.hpp"
#include "record/model/sample_window.hpp"

namespace gputare {
namespace {

constexpr std::size_t fewest_buckets = 32;
/// This is under the shortest --interval, so that a short run keeps each sample by itself.
constexpr Seconds first_bucket_width = 5ms;
constexpr std::size_t most_settings = 64;
constexpr std::size_t most_values_of_a_setting = 4;
/// No sensor reads more in a channel's unit. A damaged record may.
constexpr double largest_reading = 1e9;

consteval std::size_t channel_of(std::string_view name) {
  return static_cast<std::size_t>(std::ranges::find(channels, name, &DrawnField::name) - channels.begin());
}

template <class T>
void add_reading(Bucket& bucket, std::size_t channel, const Reading<T>& reading) {
  if (reading.is(Missing::not_read)) return;
  const double value = reading ? to_number(*reading) * channels[channel].scale : NAN;
  if (std::abs(value) <= largest_reading) {
    bucket.extents[channel].widen({static_cast<float>(value), static_cast<float>(value)});
  } else {
    bucket.gaps[channel] = true;
  }
}

// The channels are named here, since the table's getters would take a tenth of the time that a long log
// needs.
void add_sample(Bucket& bucket, const Sample& sample) {
  add_reading(bucket, channel_of("clock"), sample.clock);
  add_reading(bucket, channel_of("power"), sample.power);
  add_reading(bucket, channel_of("temperature"), sample.temperature);
  add_reading(bucket, channel_of("busy"), sample.busy);
  add_reading(bucket, channel_of("memory"), sample.memory_used);
  static_assert(channels.size() == 5);
}

[[gnu::noinline]] void halve(GpuTimeline& timeline) {
  auto& buckets = timeline.buckets;
  for (std::size_t at = 1; at < buckets.size(); ++at) {
    const Bucket moved = std::exchange(buckets[at], {});
    Bucket& wider = buckets[at / 2];
    wider.gaps |= moved.gaps;
    for (std::size_t channel = 0; channel < channels.size(); ++channel)
      wider.extents[channel].widen(moved.extents[channel]);
  }
  buckets.resize((buckets.size() + 1) / 2);
  timeline.width *= 2;
}

}  // namespace

void Timeline::add_sibling(Timeline sibling) {
  std::ranges::move(sibling.sources, std::back_inserter(sources));
  std::ranges::move(sibling.gpus, std::back_inserter(gpus));
  drivers.merge(sibling.drivers);
  for (const auto& [name, values] : sibling.settings)
    for (const std::string& value : values)
      if (settings[name].size() < most_values_of_a_setting) settings[name].insert(value);
  has_profiling = has_profiling || sibling.has_profiling;
  trials.merge(sibling.trials);
}

Seconds longest_silence(const WatchStarted& watch) { return std::max<Seconds>(watch.interval * 2.5, 1s); }

std::size_t TimelineFold::Lane::place_of(Seconds at) const {
  const double place = (at - timeline.start) / timeline.width;
  return static_cast<std::size_t>(std::clamp(place, 0.0, static_cast<double>(most_buckets)));
}

Bucket& TimelineFold::Lane::reach(Seconds at, Seconds silence) {
  auto& buckets = timeline.buckets;
  if (at - latest > silence && !buckets.empty()) buckets.back().gaps.set();
  latest = std::max(latest, at);
  std::size_t place = place_of(at);
  for (; place >= most_buckets; place = place_of(at)) halve(timeline);
  if (place >= buckets.size()) buckets.resize(place + 1);
  return buckets[place];
}

[[gnu::noinline]] TimelineFold::Lane* TimelineFold::find_lane(const std::string& node, const std::string& gpu,
                                                              Seconds at) {
  const auto lanes = node.empty() && lanes_.size() == 1 ? lanes_.begin() : lanes_.find(node);
  if (lanes == lanes_.end()) return nullptr;
  Lane* const found = lanes->second.find(gpu);
  if (found == nullptr) return nullptr;
  Lane& lane = *found;
  if (lane.most_buckets == 0) {
    lane = {{lanes->first, gpu, at, first_bucket_width},
            std::clamp(detail_.in_all / gpu_count_, fewest_buckets, detail_.for_one_gpu),
            at};
    lane.timeline.buckets.reserve(lane.most_buckets);
  }
  return &lane;
}

[[gnu::flatten]] void TimelineFold::add_samples(const Event& event, const std::string& gpu) {
  if (detail_.for_one_gpu == 0) return;
  Lane* lane = nullptr;
  for_each_sample(event, [&](Time time, const Sample& sample) {
    const Seconds at = time.time_since_epoch();
    if (lane == nullptr) lane = find_lane(event.node, gpu, at);
    if (lane != nullptr) add_sample(lane->reach(at, silence_), sample);
  });
}

void TimelineFold::add(const SettingsRead& read) {
  for (const Setting& setting : read.settings) {
    if (timeline_.settings.size() >= most_settings) return;
    auto& values = timeline_.settings[setting.name];
    if (values.size() < most_values_of_a_setting) values.insert(setting.value);
  }
}

void TimelineFold::observe(const Event& event) {
  if (const std::string* const gpu = sampled_gpu(event)) return add_samples(event, *gpu);
  const Seconds at = event.time.time_since_epoch();
  const Seconds in_command = at - command_at_.value_or(at);
  std::visit(
      Overloaded{
          [&](const RunStarted& header) {
            *this = TimelineFold{detail_};
            timeline_.sources.push_back({.header = header});
            header_at_ = at;
          },
          [&](const Hello& hello) {
            for (const DriverInfo& driver : hello.drivers)
              if (driver.version)
                timeline_.drivers.insert(fmt::format("{} {}", name_of(driver.vendor), *driver.version));
          },
          [&](const Selected& selected) {
            for (const std::string& gpu : selected.gpus) {
              if (lanes_[event.node].find(gpu) != nullptr) continue;
              lanes_[event.node].add(gpu, {});
              ++gpu_count_;
            }
          },
          [&](const WatchStarted& watch) { silence_ = longest_silence(watch); },
          [&](const CommandStarted&) { command_at_ = command_at_.value_or(at); },
          [&](const ProfilingOpened&) { timeline_.has_profiling = true; },
          [&](const StepOrdered& step) {
            timeline_.trials.try_emplace(step.trial, Stretch{in_command, in_command});
          },
          [&](const TrialEnded& ended) {
            if (const auto trial = timeline_.trials.find(ended.trial); trial != timeline_.trials.end())
              trial->second.end = in_command;
          },
          [&](const SettingsRead& read) { add(read); },
          [](const auto&) {},
      },
      event.body);
}

Timeline TimelineFold::finish(std::string record) && {
  const Seconds origin = command_at_.value_or(header_at_);
  if (!timeline_.sources.empty()) {
    Timeline::Source& source = timeline_.sources.front();
    source.record = std::move(record);
    source.began = source.header.unix_time + (origin - header_at_);
  }
  for (auto& [node, lanes] : lanes_) {
    std::ranges::sort(lanes, {}, [](const auto& entry) -> const std::string& { return entry.first; });
    for (auto& [gpu, lane] : lanes) {
      lane.timeline.start -= origin;
      if (!lane.timeline.buckets.empty()) timeline_.gpus.push_back(std::move(lane.timeline));
    }
  }
  return std::move(timeline_);
}

}  // namespace gputare
