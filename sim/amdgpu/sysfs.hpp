// The two ways to put the tree where other processes can read it.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "base/result.hpp"
#include "sim/model/shared.hpp"

namespace gputare::sim::amdgpu {

/// A part of the server's loop. It never blocks.
class Sysfs {
 public:
  virtual ~Sysfs() = default;

  /// Whether the tree can show this event.
  virtual bool can_show(const Event& event) const = 0;
  /// Does what is due. When it returns, readers see the node's last change.
  virtual void serve() = 0;
  /// `serve` is due when this is readable, unless it is -1, and at `next_due`.
  virtual int descriptor() const = 0;
  virtual std::optional<double> next_due() const = 0;
};

Result<std::unique_ptr<Sysfs>> mount_fuse(const std::filesystem::path& root, SharedNode& shared,
                                          bool for_other_users);

Result<std::unique_ptr<Sysfs>> write_plain_files(const std::filesystem::path& root, const SharedNode& shared);

}  // namespace gputare::sim::amdgpu
