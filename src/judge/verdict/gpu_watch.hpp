#pragma once

#include <optional>
#include <vector>

#include "judge/verdict/conditions.hpp"
#include "judge/verdict/rule.hpp"
#include "judge/verdict/tick_reader.hpp"
#include "judge/verdict/usage.hpp"

namespace gputare {

/// Takes one GPU's events, and passes those that bear on CMD's time to the GPU's rules.
class GpuWatch {
 public:
  GpuWatch(const NodeContext& node, GpuInfo info);
  GpuWatch(const GpuWatch&) = delete;
  GpuWatch& operator=(const GpuWatch&) = delete;

  void set_lock(const AppliedLock& lock) { context_.own_lock = lock; }
  void on_command_started();

  /// Makes a tick of the sample, and leaves it in `waiting`. Call `pass_on` while the samples still exist,
  /// and before any other function.
  void add(Moment at, const Sample& sample, std::vector<Tick>& waiting);
  /// Gives the ticks to one rule after the other, and empties `waiting`.
  void pass_on(std::vector<Tick>& waiting);

  void add(Moment at, const ProcessesListed& listed, int new_processes_elsewhere);
  void reconsider_new_processes(int elsewhere) { context_.roster.presume_by_open_devices(elsewhere); }
  void add(Moment at, const SettingsRead& read);
  void add(Moment at, const Fault& fault);
  void add(Moment at, const Trouble& trouble);
  void add(Moment at, const HostSampled& host);
  void add(Moment /*at*/, const ProfilingOpened& opened) { conditions_.add(opened); }

  /// Call this once the window has both its ends, and before the functions below.
  void close();
  void conclude(Findings& findings);
  [[nodiscard]] Use use() const { return usage_.use(); }
  [[nodiscard]] const Conditions& conditions() const { return conditions_; }
  [[nodiscard]] const GpuContext& context() const { return context_; }
  /// When the process list was last asked for.
  [[nodiscard]] Moment looked_at() const { return looked_at_; }
  /// Whether the GPU's events contradict each other.
  [[nodiscard]] bool is_damaged() const { return damaged_; }

 private:
  /// Whether an event at this time counts. If it is slightly early, `at` is moved up to the last event's
  /// time.
  bool accepts(Moment& at);
  void update_roster(Moment at, const ProcessesListed& listed, int new_processes_elsewhere);
  /// Notes a read of the process list. Returns the time of the previous read, or nothing if this one does not
  /// count.
  std::optional<Moment> count_list(Moment at);
  void show_processes(Moment at);
  void cover(const Tick& tick);

  GpuContext context_;
  TickReader ticks_{context_};
  Usage usage_{context_};
  Rests rests_{context_};
  Conditions conditions_{context_};
  Rules rules_;

  /// The latest process list, which is kept until CMD has started and owners can be told.
  ProcessesListed opening_list_;
  std::optional<std::size_t> listed_count_;
  std::optional<Moment> latest_;
  Moment looked_at_{0};
  /// Only the first process list after CMD's end says anything about the run.
  bool had_closing_list_ = false;
  /// The time of the full snapshot after CMD's end. No later event counts.
  std::optional<Moment> closing_snapshot_at_;
  bool reasons_were_read_ = false;
  bool damaged_ = false;
};

}  // namespace gputare
