#pragma once

#include <optional>
#include <string>
#include <vector>

#include "node/driver/driver.hpp"
#include "node/driver/nvidia/gpu.hpp"
#include "record/model/gpu.hpp"

namespace gputare::nvidia {

inline constexpr const char* persistence_setting = "persistence-mode";

/// Returns the settings that can be read now. Locked clocks are not among them: NVML has no getter.
std::vector<Setting> read_settings(Gpu& gpu);

/// A GPU's controls, in the order in which they are set. They are put back in reverse. Persistence mode comes
/// first, since the others depend on it, and the locked clocks last, since an earlier lock cannot be brought
/// back.
enum class Control { persistence, power_limit, vboost, memory_clock, clock };

/// One call of a setter, or one run of nvidia-smi.
struct SettingChange {
  Control control;
  /// Megahertz, watts, the slider's place, or 0 and 1. A change without a value releases a locked clock.
  std::optional<double> value;
  /// Whether to lock at the base clock, which only the driver knows.
  bool base = false;

  [[nodiscard]] bool releases() const { return !value && !base; }
};

/// Names a control for a message, such as "the power limit".
std::string_view describe(Control control);

/// The changes that make a plan, in order.
std::vector<SettingChange> changes_of(const GpuSettings& settings, const SettingsUndo& undo);

/// The change that takes `control` back, where there is no baseline.
SettingChange undo_of(Control control, const SettingsUndo& undo);

std::vector<std::string> smi_arguments(const SettingChange& change, const std::string& uuid);

/// The nvidia-smi command for a change, as a user would type it.
std::string smi_command(const SettingChange& change, const std::string& uuid);

struct SetterFailure {
  ChangeFailure failure;
  /// Whether this GPU or driver has no such setting.
  bool unsupported = false;
};

template <class T = void>
using SetterResult = tl::expected<T, SetterFailure>;

/// The failure that NVML's `code` stands for. `evidence` says which call returned the code, and `as_root`
/// whether root made that call.
tl::unexpected<SetterFailure> setter_failure(Control control, unsigned code, const std::string& evidence,
                                             bool as_root);

}  // namespace gputare::nvidia
