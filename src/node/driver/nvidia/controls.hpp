#pragma once

#include <optional>
#include <vector>

#include "node/driver/nvidia/gpu.hpp"
#include "node/driver/nvidia/settings.hpp"

namespace gputare::nvidia {

/// Makes a GPU's settings and puts them back.
class Controls {
 public:
  Controls(Gpu& gpu, const GpuInfo& info) : gpu_(gpu), info_(info) {}

  ChangeResult<> apply(const SettingsPlan& plan, Setter setter);
  ChangeResult<> restore(const Restoration& restoration, Setter setter);

 private:
  /// Reads a control's value. Returns nothing for a locked clock, which has no getter.
  SetterResult<std::optional<double>> read(Control control);
  [[nodiscard]] SetterResult<> call_setter(const SettingChange& change) const;
  /// Makes a change, and reads the value back.
  SetterResult<> make(const SettingChange& change, Setter setter);

  SetterResult<> restore_clock(Control control, const GpuSettings& baseline, Setter setter);
  /// `ours` is the value that gputare gave the control, if that is known.
  SetterResult<> restore_value(const SettingChange& target, std::optional<double> ours, Setter setter);
  SettingChange target_of(Control control, const Restoration& restoration);

  Gpu& gpu_;
  const GpuInfo& info_;
  /// What an `apply` touched before it failed, for the `restore` that follows. That restore must leave the
  /// rest alone, since a reset would take away somebody else's lock.
  std::optional<std::vector<SettingChange>> touched_;
};

}  // namespace gputare::nvidia
