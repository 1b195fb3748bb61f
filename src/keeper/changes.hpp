#pragma once

#include <memory>
#include <vector>

#include "driver/node.hpp"
#include "keeper/journal.hpp"

namespace gputare {

/// The settings that one keeper has changed. The order is: read, journal, change; restore, unlink.
/// It keeps the GPUs open, since without persistence mode a lock goes when the last client does.
class Changes {
 public:
  explicit Changes(Open setup) : setup_(std::move(setup)), node_(open_node(setup_)) {}

  /// On failure some GPUs may be changed already: call `restore`.
  Result<Locked> lock(const Lock& request);

  /// Takes over what dead owners left on these GPUs, and restores it.
  Result<> recover(const std::vector<std::string>& gpus);

  /// All GPUs at once, so that one that hangs holds up no other. What fails stays in the journal,
  /// and is reported again by each later call.
  Result<> restore();

 private:
  struct Change {
    OpenGpu gpu;
    SettingsUndo undo;
    HeldEntry entry;
    /// Set if a call of ours still hangs on this GPU, and might yet take effect after an undo.
    std::optional<Error> hung;
  };

  [[nodiscard]] Result<OpenGpu> find(const std::string& uuid) const;
  [[nodiscard]] Result<SettingsPlan> plan(const OpenGpu& gpu, const GpuSettings& wanted) const;
  Result<> apply(const OpenGpu& gpu, const SettingsPlan& plan, const std::string& run_id);
  Result<> restore(std::vector<Change> changes) const;

  Open setup_;
  OpenNode node_;
  std::vector<Change> changes_;
  Result<> restored_;
};

}  // namespace gputare
