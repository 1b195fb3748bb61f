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
  /// The ways to make the undo. The next is tried only if the last one lacked the privilege.
  std::vector<Setter> setters;
  /// Set if one of the keeper's calls still hangs on this GPU, and might yet take effect after an undo.
  std::optional<Error> hung;
};

/// The daemon's check of whether its client may change these settings of a GPU, or any setting if none is
/// given. The last argument has the values that the GPU has now, where those have been read.
using PermissionCheck =
    std::function<ChangeResult<>(const OpenGpu&, const std::optional<GpuSettings>&, const SettingsUndo&)>;

/// The GPUs of a keeper. They are kept open, since without persistence mode a lock ends when the driver's
/// last client does.
class KeptNode {
 public:
  explicit KeptNode(Open setup) : setup_(std::move(setup)), node_(open_node(setup_)) {}

  [[nodiscard]] const Open& setup() const { return setup_; }
  [[nodiscard]] Result<OpenGpu> find(const std::string& uuid) const;
  /// Returns a text such as "GPU 3 (0000:65:00.0)", or the UUID of a GPU that is not found.
  [[nodiscard]] std::string name(const std::string& uuid) const;
  /// Returns the other die that this GPU's power limit also applies to.
  [[nodiscard]] std::optional<std::string> twin_of(const GpuInfo& gpu) const;
  [[nodiscard]] std::optional<Path> device_file(const std::string& uuid) const;
  /// Lists the GPU's processes, with what /proc knows of them. It returns an error if the driver call hangs.
  [[nodiscard]] Result<Reading<std::vector<GpuProcess>>> processes(const OpenGpu& gpu) const;

  /// Restores the settings, and then removes the entries. The GPUs are restored in parallel, so that a hung
  /// GPU holds up no other, and one GPU's changes are undone in the order given. A change that cannot be
  /// undone stays in the journal.
  [[nodiscard]] Result<> put_back(std::vector<ChangedGpu> changes) const;

 private:
  Open setup_;
  OpenNode node_;
};

/// Returns /dev/nvidiaN or /dev/dri/renderDN. Whoever can open that file may use the GPU.
std::optional<Path> device_file_of(const GpuInfo& gpu, const Path& devfs);

/// Adds a failure to those before it.
void add_failure(Result<>& outcome, const Error& error);

/// Makes a failure that no other route would avoid.
tl::unexpected<ChangeFailure> final_failure(Error error);

}  // namespace gputare
