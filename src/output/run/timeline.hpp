#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/turn_index.hpp"
#include "record/model/event.hpp"
#include "record/model/summary.hpp"

// The course of a run, in bounded memory. Samples are folded to their lowest and highest, never to a mean.

namespace gputare {

/// One channel of a timeline.
struct DrawnField {
  std::string_view name;
  /// The channel's row in `telemetry_fields`.
  std::size_t row;
  std::string_view unit;
  /// The factor that turns the field's number into `unit`.
  double scale;
  int decimals;
};

inline constexpr std::array channels{
    DrawnField{"clock", field_row("clock_mhz"), "MHz", 1, 0},
    DrawnField{"power", field_row("power_watts"), "W", 1, 1},
    DrawnField{"temperature", field_row("temperature_celsius"), "°C", 1, 0},
    DrawnField{"busy", field_row("busy_ratio"), "%", 100, 0},
    DrawnField{"memory", field_row("memory_used_bytes"), "GiB", 0x1p-30, 2},
};

struct Extent {
  float low = std::numeric_limits<float>::infinity();
  float high = -std::numeric_limits<float>::infinity();

  [[nodiscard]] bool is_empty() const { return low > high; }
  void widen(Extent other) { *this = {std::min(low, other.low), std::max(high, other.high)}; }
};

/// An equal share of a GPU's time. It is empty if it lies between two samples.
struct Bucket {
  /// The lowest and highest value of each channel, in the channel's unit.
  std::array<Extent, channels.size()> extents;
  /// A reading failed here, or the samples stopped: nothing is known from here to the next value.
  std::bitset<channels.size()> gaps;

  [[nodiscard]] bool is_empty() const {
    return gaps.none() && std::ranges::all_of(extents, &Extent::is_empty);
  }
};

struct GpuTimeline {
  std::string node;
  std::string uuid;
  /// The start of the first bucket, counted from CMD's start.
  Seconds start{0};
  Seconds width{0};
  std::vector<Bucket> buckets;
};

struct Timeline {
  struct Source {
    std::string record;
    RunStarted header;
    /// The wall clock at CMD's start.
    Seconds began{0};
    /// Gives the source's events again, where `record` cannot: for a log, or for what came through a pipe.
    EventSource replay;
  };

  /// One source for each record. Sibling tasks have several.
  std::vector<Source> sources;
  std::vector<GpuTimeline> gpus;
  std::set<std::string> drivers;
  /// The first few values that each setting had on any GPU.
  std::map<std::string, std::set<std::string>> settings;
  bool has_profiling = false;
  /// The times of a validation's trials, by their place in its plan.
  std::map<int, Stretch> trials;

  void add_sibling(Timeline sibling);
};

/// How many buckets are kept. Each GPU gets at least 32.
struct Detail {
  std::size_t in_all;
  std::size_t for_one_gpu;

  [[nodiscard]] Detail shared_by(std::size_t records) const {
    return {in_all / std::max<std::size_t>(records, 1), for_one_gpu};
  }
};

/// With this detail a timeline leaves the samples out.
constexpr Detail no_detail{0, 0};
constexpr Detail sparkline_detail{65'536, 256};
constexpr Detail page_detail{262'144, 16'384};

/// Samples further apart than this have a gap between them.
Seconds longest_silence(const WatchStarted& watch);

class TimelineFold {
 public:
  explicit TimelineFold(Detail detail) : detail_(detail) {}

  /// A `run` event starts anew, as after a retry.
  void observe(const Event& event);
  Timeline finish(std::string record) &&;

 private:
  struct Lane {
    GpuTimeline timeline;
    std::size_t most_buckets = 0;
    Seconds latest{0};

    [[nodiscard]] std::size_t place_of(Seconds at) const;
    Bucket& reach(Seconds at, Seconds silence);
  };

  Lane* find_lane(const std::string& node, const std::string& gpu, Seconds at);
  void add_samples(const Event& event, const std::string& gpu);
  void add(const SettingsRead& read);

  Detail detail_;
  Timeline timeline_;
  std::map<std::string, TurnIndex<Lane>> lanes_;
  std::size_t gpu_count_ = 0;
  Seconds silence_ = 1s;
  Seconds header_at_{0};
  std::optional<Seconds> command_at_;
};

}  // namespace gputare
