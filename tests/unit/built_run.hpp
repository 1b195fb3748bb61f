#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "judge/verdict/judge.hpp"

// Builds the events of a run, as an agent would send them. By default the run is healthy.

namespace gputare::built {

constexpr ProcessId supervisor{1000, 100};
constexpr ProcessId command{1010, 101};

inline Time at(double seconds) { return after(Time{100s}, Seconds{seconds}); }

inline GpuProcess process(ProcessId id, std::string name, std::vector<Ancestor> ancestors = {}) {
  return {.driver_pid = id.pid,
          .compute = true,
          .memory = gibibytes(1),
          .lookup = Lookup::found,
          .facts = ProcessFacts{
              .id = id, .name = std::move(name), .user = "ana", .ancestors = std::move(ancestors)}};
}
inline GpuProcess ours() { return process(command, "bench", {{supervisor, "gputare"}}); }
inline GpuProcess stranger(int pid = 4100) { return process({500, pid}, "python"); }
inline GpuProcess unresolved(int pid, Lookup lookup = Lookup::other_namespace) {
  return {.driver_pid = pid, .compute = true, .memory = gibibytes(1), .lookup = lookup};
}

/// What one GPU shows at one tick. A test changes it.
struct Look {
  int gpu;
  /// From CMD's start: negative at the opening look, past `Run::seconds` at the closing one.
  double time;
  bool running;
  Sample sample;
  std::vector<GpuProcess> processes;
  std::optional<int> holders;
  std::optional<int> ended_holders;
  std::optional<Bytes> managed;
  std::vector<Setting> settings{setting_of("power-limit", Watts{700}, Watts{700})};
  std::optional<Fault> fault;
  Bytes unlisted{0};
  std::optional<Missing> list_failure;
  bool silent = false;

  [[nodiscard]] bool in(double from, double to) const { return time > from - 1e-6 && time < to - 1e-6; }
  [[nodiscard]] ProcessesListed list(std::string uuid = "") const {
    return {std::move(uuid), processes, holders, {}, ended_holders, managed};
  }
  void idle() {
    processes.clear();
    sample.busy = Ratio{0};
    sample.clock = Megahertz{345};
  }
  void flag(std::uint64_t bits) { sample.throttle_reasons = ThrottleReasons{bits}; }
};

struct Mark {
  double time;
  /// An empty name ends the phase.
  std::string phase;
  /// How long after the mark the GPUs are read afresh.
  double look_delay = 0.002;
};

struct Run {
  double seconds = 6;
  double interval = 0.1;
  /// How long after CMD's end the closing look comes.
  double closing_delay = 0.005;
  int gpus = 1;
  Vendor vendor = Vendor::nvidia;
  bool named = false;
  bool in_container = false;
  bool no_wait = false;
  std::optional<double> lock;
  Policy policy;
  std::function<void(Look&)> change;
  /// The marks are in order, and at least a look's delay apart.
  std::vector<Mark> marks;
  /// Changes the finished record.
  std::function<void(std::vector<Event>&)> edit;
};

template <class Body>
auto find(std::vector<Event>& events) {
  return std::ranges::find_if(events,
                              [](const Event& event) { return std::holds_alternative<Body>(event.body); });
}
template <class Body>
Body& first(std::vector<Event>& events) {
  return std::get<Body>(find<Body>(events)->body);
}

class Builder {
 public:
  explicit Builder(const Run& run) : run_(run), last_(static_cast<std::size_t>(run.gpus)) {}

  std::vector<Event> build() {
    introduce();
    watch(-0.005);
    events_.push_back({at(0), "", CommandStarted{command}});
    const int ticks_per_list = std::max(1, static_cast<int>(std::lround(0.5 / run_.interval)));
    int tick = 1;
    const auto sample_until = [&](double end) {
      for (; tick * run_.interval < end - 1e-6; ++tick)
        for (int gpu = 0; gpu < run_.gpus; ++gpu)
          look(gpu, tick * run_.interval, tick % ticks_per_list == 0, false);
    };
    for (const auto& [time, phase, look_delay] : run_.marks) {
      sample_until(time);
      events_.push_back({at(time), "", Marked{phase.empty() ? std::nullopt : std::optional{phase}}});
      sample_until(time + look_delay);
      for (int gpu = 0; gpu < run_.gpus; ++gpu) look(gpu, time + look_delay, true, false);
    }
    sample_until(run_.seconds);
    events_.push_back({at(run_.seconds), "", CommandEnded{}});
    const double end = run_.seconds + run_.closing_delay;
    watch(end);
    if (run_.lock) events_.push_back({at(end), "node", Released{}});
    events_.push_back({at(end), "", RunEnded{}});
    if (run_.edit) run_.edit(events_);
    return std::move(events_);
  }

 private:
  static std::string uuid(int gpu) { return "GPU-" + std::to_string(gpu); }

  void introduce() {
    Hello hello{.sees_host_pids = !run_.in_container};
    Selected selected{.named = run_.named};
    Locked locked;
    for (int gpu = 0; gpu < run_.gpus; ++gpu) {
      hello.gpus.push_back({.index = gpu,
                            .uuid = uuid(gpu),
                            .vendor = run_.vendor,
                            .name = "H100",
                            .memory_total = gibibytes(80),
                            .top_clock = Megahertz{1980},
                            .clock_step = Megahertz{15}});
      selected.gpus.push_back(uuid(gpu));
      if (!run_.lock) continue;
      const GpuSettings settings{.clock = Megahertz{*run_.lock}};
      locked.locks.push_back({uuid(gpu), settings, settings, {"performance-level"}});
    }
    events_ = {{at(-1), "", RunStarted{.run_id = "run-1", .supervisor = supervisor, .policy = run_.policy}},
               {at(-1), "node", hello},
               {at(-1), "node", selected},
               {at(-1), "", GateEnded{.skipped = run_.no_wait, .ready = !run_.no_wait}}};
    if (run_.lock) events_.push_back({at(-1), "node", locked});
  }

  void watch(double time) {
    events_.push_back(
        {at(time), "node", WatchStarted{Seconds{run_.interval}, Seconds{std::max(0.5, run_.interval)}}});
    for (int gpu = 0; gpu < run_.gpus; ++gpu) look(gpu, time, true, true);
    events_.push_back({at(time), "node", HostSampled{Count{8}, Seconds{100 + time}, Seconds{0}}});
  }

  [[nodiscard]] Look healthy(int gpu, double time) const {
    Look look{gpu, time, time >= 0 && time <= run_.seconds};
    look.sample = {.busy = Ratio{1},
                   .clock = Megahertz{run_.lock.value_or(1980)},
                   .power = Watts{400},
                   .temperature = Celsius{60},
                   .throttle_reasons = ThrottleReasons{0},
                   .energy = Joules{1e6 + 400 * time},
                   .power_capped_time = Seconds{7000},
                   .thermal_time = Seconds{5},
                   .power_brake_time = Seconds{0},
                   .driver_time = Seconds{0.001}};
    look.processes = {ours()};
    if (!look.running) look.idle();
    return look;
  }

  void look(int gpu, double time, bool with_list, bool full) {
    Look look = healthy(gpu, time);
    if (full) look.sample.uncorrected_errors = Count{3};
    if (run_.change) run_.change(look);
    if (look.silent) return;

    if (look.sample.memory_used.is(Missing::not_read)) {
      look.sample.memory_used = look.unlisted + gibibytes(static_cast<double>(look.processes.size()));
    }
    auto& last = last_.at(static_cast<std::size_t>(gpu));
    if (with_list && look.list_failure) look.sample.process_count = *look.list_failure;
    if (with_list && !look.list_failure) {
      if (full || look.settings != last->settings)
        events_.push_back({at(time), "node",
                           SettingsRead{uuid(gpu), look.settings,
                                        full ? std::nullopt : std::optional{Seconds{time - last->time}}}});
      if (full || look.list() != last->list()) events_.push_back({at(time), "node", look.list(uuid(gpu))});
      look.sample.process_count = Count{static_cast<double>(look.processes.size())};
      look.sample.unlisted_memory = look.unlisted;
    }
    if (with_list) last = look;
    if (look.fault)
      events_.push_back(
          {at(time), "node", Fault{uuid(gpu), look.fault->xid, look.fault->uncorrectable_error}});
    events_.push_back({at(time), "node", Sampled{uuid(gpu), look.sample}});
  }

  const Run& run_;
  std::vector<std::optional<Look>> last_;
  std::vector<Event> events_;
};

inline std::vector<Event> events_of(const Run& run) { return Builder{run}.build(); }

inline Summary judged(const std::vector<Event>& events) {
  Judge judge;
  for (const Event& event : events) judge.observe(event);
  return judge.finish();
}
inline Summary judged(const Run& run) { return judged(events_of(run)); }

}  // namespace gputare::built
