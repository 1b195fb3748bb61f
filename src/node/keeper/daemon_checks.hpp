#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os/link.hpp"
#include "node/keeper/kept_node.hpp"
#include "node/keeper/recovery.hpp"
#include "record/model/daemon_rules.hpp"

// The checks that the daemon makes for itself before it acts for a client, whatever the client claims.

namespace gputare {

struct DaemonClient {
  Credentials peer;
  /// The client is root with CAP_SYS_ADMIN, and could make any change by itself. A container's root counts as
  /// an ordinary user.
  bool is_root = false;
  /// The client is in a container, and not root. It is told nothing of other GPUs, and no stranger's name.
  bool is_guest = false;

  static DaemonClient identify(Credentials peer);
  [[nodiscard]] Asker asker() const { return {peer.uid, is_root}; }
  /// Returns a text such as "user ana (uid 1000, pid 4100)".
  [[nodiscard]] std::string describe() const;
};

/// Returns the request with its owner, PID and job taken from the kernel, and with the site's limit on its
/// length.
ChangeResult<Lock> vet_lock(Lock request, const DaemonClient& client, const DaemonRules& rules);

/// Returns those of `gpus` whose device is among `descriptors`, open for reading and writing.
std::vector<std::string> proven_gpus(const KeptNode& node, const std::vector<std::string>& gpus,
                                     const std::vector<UniqueFd>& descriptors);

/// The refusal for a GPU that the client has not proved. It does not tell whether there is such a GPU.
Error unproven_gpu_error();

/// Checks that the site lets users change these kinds of setting at all. Without `settings`, every kind is
/// checked.
ChangeResult<> check_kinds(const std::optional<GpuSettings>& settings, const DaemonRules& rules);

/// Checks a request to undo a user's own journal entry. Its values are not believed, so the settings would be
/// reset.
ChangeResult<> check_reset(const std::optional<GpuSettings>& settings, const DaemonRules& rules,
                           const GpuSettings& baseline);

/// Checks the site's bounds. `planned` gives the value of a named clock, and of the memory clock, whose steps
/// lie far apart.
ChangeResult<> check_bounds(const GpuSettings& asked, const GpuSettings& planned, const DaemonRules& rules);

/// Without max-power-limit, a user may not go above the limit that the GPU has now, nor above the baseline.
ChangeResult<> check_sites_power_limit(const GpuSettings& planned, const SettingsUndo& now,
                                       const DaemonRules& rules, const GpuSettings& baseline);

ChangeResult<> check_no_other_user(const KeptNode& node, const OpenGpu& gpu, const DaemonClient& client,
                                   const DaemonRules& rules);

}  // namespace gputare
