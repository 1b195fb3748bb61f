#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "record/model/gpu_state.hpp"
#include "record/model/outcome.hpp"

// What `gputare top` shows, as plain data. This node, a Slurm job and a record all come down to a `Scene`.

namespace gputare::top {

/// One GPU's readings at one time.
struct Point {
  Time time;
  Reading<Megahertz> clock;
  Reading<Watts> power;
  Reading<Ratio> busy;
  Reading<Bytes> memory;
  Reading<Celsius> temperature;
  std::optional<Watts> power_limit;
  /// The bits of `ThrottleReasons`. None is set where the GPU does not tell them.
  std::uint64_t reasons = 0;
};

Point point_of(Time time, const Sample& sample, std::optional<Watts> power_limit);

/// Adds a point that is later than the others, and drops those that no history of this pace can show.
void remember(std::vector<Point>& history, const Point& point, Seconds column);

/// The most columns that a history has on the screen.
constexpr std::size_t longest_history = 40;

/// How a GPU stands for somebody who wants to measure on it, best first.
enum class Standing {
  ready,
  /// A run is under way, and nothing has disturbed it.
  undisturbed,
  /// Somebody has a process or a claim on it, as is usual on a shared node.
  taken,
  blocked,
  doubtful,
  disturbed,
  unreadable,
};

constexpr auto names(Standing /*tag*/) {
  return std::to_array<Named<Standing>>({{Standing::ready, "ready"},
                                         {Standing::undisturbed, "undisturbed"},
                                         {Standing::taken, "taken"},
                                         {Standing::blocked, "blocked"},
                                         {Standing::doubtful, "doubtful"},
                                         {Standing::disturbed, "disturbed"},
                                         {Standing::unreadable, "unreadable"}});
}

Standing standing_of(Verdict verdict);

struct GpuView {
  int index = 0;
  Reading<Megahertz> top_clock;
  Reading<Bytes> memory_total;
  std::optional<Megahertz> lock;
  Point latest;
  /// The latest readings are out of date.
  bool is_frozen = false;
  Standing standing = Standing::ready;
  /// The standing in two or three words.
  std::string status;
  /// The points up to the latest, oldest first. They belong to the feed, and last until it is next polled.
  std::span<const Point> history;
};

GpuView view_of(const GpuInfo& gpu, std::span<const Point> history);

/// Names what slows a GPU that is not healthy, and is null for any other.
const char* fault_of(const GpuView& gpu);

/// One process, on all of its GPUs.
struct ProcessView {
  std::vector<int> gpus;
  int pid = 0;
  /// The process is outside this container, and its PID is made up.
  bool is_anonymous = false;
  std::string user;
  std::optional<Seconds> age;
  Reading<Bytes> memory;
  /// Its Slurm job, container or pod.
  std::string place;
  std::string command;
};

/// A sentence about some GPUs or, if it has none, about the node.
struct Remark {
  Standing standing = Standing::ready;
  std::vector<int> gpus;
  std::string text;
};

struct NodeView {
  std::string name;
  /// The GPUs' models.
  std::string hardware;
  Time now;
  std::vector<GpuView> gpus;
  std::vector<ProcessView> processes;
  std::vector<Remark> remarks;
  /// Why the node's GPUs are missing, or out of date.
  std::optional<std::string> trouble;
  /// Some first reading, or some run's verdict so far, is expected in a moment.
  bool is_incomplete = false;

  void add_processes(const GpuState& gpu);
  /// What is said of several GPUs alike becomes one remark.
  void add_remark(Standing standing, std::optional<int> gpu, std::string text);
};

/// "simulated 8 x NVIDIA H100 80GB HBM3".
std::string describe_hardware(const Hello& hello);

/// Where the playing of a record or a log stands.
struct Playhead {
  Seconds position{0};
  Seconds length{0};
  double speed = 1;
  bool is_paused = false;
  Verdict verdict = Verdict::clean;
};

struct Scene {
  /// The job or the file. The scene of this node has no title.
  std::string title;
  std::vector<NodeView> nodes;
  /// The time that one column of a history covers.
  Seconds column{2};
  std::optional<Playhead> playhead;
};

/// "42s", "14m", "2h14m", "3d02h".
std::string short_age(Seconds age);

}  // namespace gputare::top
