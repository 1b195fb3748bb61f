#pragma once

#include <functional>
#include <vector>

#include "node/driver/node.hpp"
#include "node/keeper/journal.hpp"

namespace gputare {

/// A GPU that has been changed, or may have been, with its journal entry.
struct ChangedGpu {
  OpenGpu gpu;
  HeldEntry entry;
  Restoration restoration;
  /// Tried in turn, while they lack the privilege.
  std::vector<Setter> setters;
  /// Set if a call of ours still hangs on this GPU, and might yet take effect after an undo.
  std::optional<Error> hung;
};

/// The daemon's say on whether its client may change these settings of a GPU. Nothing stands for all.
/// The last argument has the values that the GPU has now, where those have been read.
using Screen =
    std::function<ChangeResult<>(const OpenGpu&, const std::optional<GpuSettings>&, const SettingsUndo&)>;

/// The GPUs of a keeper. It keeps them open, since without persistence mode a lock goes when the driver's
/// last client does.
class KeptNode {
 public:
  explicit KeptNode(Open setup) : setup_(std::move(setup)), node_(open_node(setup_)) {}

  [[nodiscard]] const Open& setup() const { return setup_; }
  [[nodiscard]] Result<OpenGpu> find(const std::string& uuid) const;
  /// "GPU 3 (0000:65:00.0)", or the UUID of one that is not found.
  [[nodiscard]] std::string name(const std::string& uuid) const;
  /// The die that this one's power limit also holds down.
  [[nodiscard]] std::optional<std::string> twin_of(const GpuInfo& gpu) const;
  /// /dev/nvidiaN or /dev/dri/renderDN: whoever can open that may use the GPU.
  [[nodiscard]] std::optional<Path> device_file(const std::string& uuid) const;
  /// With what /proc knows of them. The error is a call that hangs.
  [[nodiscard]] Result<Reading<std::vector<GpuProcess>>> processes(const OpenGpu& gpu) const;

  /// Restores, then removes the entries. All GPUs go at once, so that one that hangs holds up no other,
  /// and the changes to one GPU in the order given. What fails stays in the journal.
  [[nodiscard]] Result<> put_back(std::vector<ChangedGpu> changes) const;

 private:
  Open setup_;
  OpenNode node_;
};

/// Adds a failure to those before it.
void add_failure(Result<>& outcome, const Error& error);

/// An error that no other route would mend.
tl::unexpected<ChangeFailure> final_failure(Error error);

}  // namespace gputare
