#pragma once

#include <map>
#include <string>
#include <vector>

#include "commands/top/feed.hpp"
#include "record/model/summary.hpp"

namespace gputare::top {

/// What a record or a log says of its GPUs, by time. Its size is bounded, so a long one is thinned out.
class Recording {
 public:
  void observe(const Event& event);
  /// Call this after the last event. It fails if there is nothing to play.
  Result<> finish(Summary summary);

  [[nodiscard]] Seconds length() const { return end_ - start_; }
  [[nodiscard]] Scene scene_at(Seconds position) const;

 private:
  /// Keeps things that have a `time`, and doubles the least time between them whenever there are too many.
  template <class Timed>
  struct Thinned {
    std::vector<Timed> kept;
    Seconds step{0};

    void add(Timed item, std::size_t most);
    [[nodiscard]] std::span<const Timed> until(Time time) const;
  };

  struct List {
    Time time;
    std::vector<GpuProcess> processes;
  };

  struct Track {
    GpuInfo info;
    std::optional<Megahertz> lock;
    std::optional<Watts> power_limit;
    Thinned<Point> points;
    Thinned<List> lists;
    std::vector<Finding> findings;

    [[nodiscard]] Seconds spacing() const;
  };

  struct Node {
    std::string hardware;
    Seconds clock_offset{0};
    std::vector<Track> tracks;
    /// The findings that are about none of its GPUs in particular.
    std::vector<Finding> findings;
  };

  Track* find(const std::string& node, const std::string& gpu);
  [[nodiscard]] NodeView node_at(const std::string& name, const Node& node, Seconds position) const;

  std::map<std::string, Node> nodes_;
  std::size_t gpu_count_ = 0;
  std::optional<Time> command_start_;
  std::optional<Time> command_end_;
  Time start_ = Time::max();
  Time end_;
  Summary summary_;
};

/// Plays a recording at the pace at which it was made.
class Playback final : public Feed {
 public:
  Playback(const Recording& recording, std::string title, Seconds position)
      : recording_(recording), title_(std::move(title)), position_(position) {}

  [[nodiscard]] Time due() const override { return due_; }
  Scene scene() override;
  void press(Key key) override;

 private:
  void advance();

  const Recording& recording_;
  std::string title_;
  Seconds position_;
  double speed_ = 1;
  bool is_paused_ = false;
  std::optional<Time> advanced_at_;
  Time due_;
};

}  // namespace gputare::top
