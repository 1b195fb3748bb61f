#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "judge/verdict/rule.hpp"

namespace gputare {

/// Stands before a GPU's checks where only a part of the run is judged, and shows them a run that consists of
/// that part: the opening look, what was seen inside, and the closing look. So no rule need know of parts.
/// The places that it is given are those in CMD's whole time.
class PartFilter final : public Rule {
 public:
  PartFilter(const GpuContext& gpu, Checks checks) : gpu_(gpu), checks_(std::move(checks)) {}

  /// A sample inside the part does. So does the first after a stretch that was too short to hold one.
  static bool speaks_for_part(const Tick& tick, const Window& part);

  void on_tick(const Tick& tick) override;
  void on_occupants(Moment at, Period period, std::span<const RosterEntry> occupants) override;
  void on_settings(Moment at, Period period, std::span<const Setting> settings) override;
  void on_fault(Moment at, const Fault& fault) override;
  void on_trouble(Moment at, Period period, const Trouble& trouble) override;
  void conclude(Findings& findings) override;

 private:
  /// A counter of time spent throttled, less what it may have gained outside the part.
  class TimeInside {
   public:
    Reading<Seconds> convert(Moment at, const Reading<Seconds>& reading, const Window& part);

   private:
    std::optional<Seconds> last_;
    Moment last_at_{0};
    Seconds total_{0};
  };

  [[nodiscard]] const Window& part() const { return gpu_.run.window; }
  [[nodiscard]] bool closes_the_part(Period period) const;
  void pass(const Tick& tick);
  void pass_settings(Moment at, Period period);

  const GpuContext& gpu_;
  Checks checks_;
  TimeInside heat_;
  TimeInside brake_;
  std::optional<Moment> last_tick_inside_;
  bool was_inside_ = false;
  bool saw_past_the_end_ = false;
  std::optional<Moment> last_list_;
  /// The latest, while the checks have yet to see them.
  std::vector<Setting> settings_;
};

}  // namespace gputare
