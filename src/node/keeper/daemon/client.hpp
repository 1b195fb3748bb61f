#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os/unix_socket.hpp"
#include "node/keeper/kept_node.hpp"
#include "node/keeper/recovery.hpp"
#include "record/model/daemon_rules.hpp"

// What the daemon believes of a client, and what it lets that client do.

namespace gputare {

struct Client {
  Credentials peer;
  /// Root with CAP_SYS_ADMIN, who could make any change by itself. A container's root is a user like others.
  bool is_root = false;

  static Client identify(Credentials peer);
  [[nodiscard]] Asker asker() const { return {peer.uid, is_root}; }
  /// "user ana (uid 1000, pid 4100)".
  [[nodiscard]] std::string describe() const;
};

/// The request with the kernel's word for its owner, pid and job, and the site's limit on its length.
ChangeResult<Lock> vet_lock(Lock request, const Client& client, const DaemonRules& rules);

/// Those of `gpus` whose device is among `descriptors`, open for reading and writing.
std::vector<std::string> proven_gpus(const KeptNode& node, const std::vector<std::string>& gpus,
                                     const std::vector<UniqueFd>& descriptors);

/// Whether the site lets users change these kinds of setting at all. Nothing stands for all.
ChangeResult<> check_kinds(const std::optional<GpuSettings>& settings, const DaemonRules& rules);

/// For a user's own journal entry, whose values are not believed.
ChangeResult<> check_reset(const std::optional<GpuSettings>& settings, const DaemonRules& rules,
                           const GpuSettings& baseline);

/// `planned` gives the value of a named clock, and of the memory clock, whose steps lie far apart.
ChangeResult<> check_bounds(const GpuSettings& asked, const GpuSettings& planned, const DaemonRules& rules);

/// Without max-power-limit, a user may not go above the limit that the GPU has now, nor above the baseline.
ChangeResult<> check_sites_power_limit(const GpuSettings& planned, const SettingsUndo& now,
                                       const DaemonRules& rules, const GpuSettings& baseline);

ChangeResult<> check_no_other_user(const KeptNode& node, const OpenGpu& gpu, unsigned uid);

}  // namespace gputare
