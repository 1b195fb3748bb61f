#include <fmt/format.h>

#include <algorithm>

#include "base/quantity_text.hpp"
#include "judge/verdict/rules/rules.hpp"

namespace gputare::rules {
namespace {

class DisplayActive final : public Rule {
 public:
  explicit DisplayActive(const GpuContext& gpu) : gpu_(gpu) {}

  void on_tick(const Tick& tick) override { gpu_is_busy_ = tick.busy; }

  void on_occupants(Moment at, Period period, std::span<const RosterEntry> occupants) override {
    if (period == Period::during) watch_for_a_load(at, occupants);
    for (const RosterEntry& entry : occupants) {
      if (entry.owner != Owner::desktop) continue;
      if (!first_) first_ = entry.process;
      several_ = several_ || entry.process.driver_pid != first_->driver_pid;
      extend(when_, at);
    }
  }

  void conclude(Findings& findings) override {
    if (load_) {
      findings.add({RuleId::foreign_process, "busy-desktop", load_->when,
                    fmt::format("{} of the desktop kept the GPU {} busy", describe(load_->process),
                                to_text(*load_->process.busy)),
                    "close it, or pick another GPU with --gpus"});
    }
    if (when_) {
      findings.add({RuleId::display_active, "desktop", when_,
                    "a desktop shares it: " + describe(*first_) + (several_ ? " and others" : "")});
    } else if (gpu_.info.display_active) {
      findings.add({RuleId::display_active, "display", std::nullopt, "it also drives a display"});
    }
  }

 private:
  struct Load {
    GpuProcess process;
    Span when;
  };

  // A game that shares the GPU with the benchmark gets less than the half that makes it foreign outright.
  // On an idle GPU the clock is low, and then a compositor's share is as large.
  void watch_for_a_load(Moment at, std::span<const RosterEntry> occupants) {
    const auto is_load = [&](const RosterEntry& entry) {
      const Reading<Ratio>& busy = entry.process.busy;
      return entry.owner == Owner::desktop && busy && *busy >= gpu_.thresholds().desktop_busy;
    };
    const auto is_ours = [](const RosterEntry& entry) {
      return entry.owner == Owner::ours || entry.presumed_ours;
    };
    const auto load = std::ranges::find_if(occupants, is_load);
    if (load == occupants.end()) return loaded_.reset();
    extend(loaded_, at);
    const bool is_awake = gpu_is_busy_ || std::ranges::any_of(occupants, is_ours);
    if (is_awake && loaded_->length() > gpu_.node.list_interval / 2) load_ = Load{load->process, *loaded_};
  }

  const GpuContext& gpu_;
  bool gpu_is_busy_ = false;
  /// The lists in a row that have shown a load.
  std::optional<Span> loaded_;
  std::optional<Load> load_;
  std::optional<GpuProcess> first_;
  bool several_ = false;
  std::optional<Span> when_;
};

}  // namespace

std::unique_ptr<Rule> display_active(const GpuContext& gpu) { return std::make_unique<DisplayActive>(gpu); }

}  // namespace gputare::rules
