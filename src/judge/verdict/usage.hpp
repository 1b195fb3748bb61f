#pragma once

#include <optional>
#include <span>

#include "judge/verdict/rule.hpp"

namespace gputare {

/// Decides whether CMD used one GPU.
class Usage {
 public:
  explicit Usage(const GpuContext& gpu) : gpu_(gpu) {}

  void add(const Tick& tick);
  void add(std::span<const RosterEntry> occupants);

  [[nodiscard]] Use use() const;

 private:
  const GpuContext& gpu_;
  bool ours_listed_ = false;
  bool others_listed_ = false;
  bool untraced_listed_ = false;

  std::optional<Bytes> opening_memory_;
  bool opened_busy_ = false;
  bool stirred_ = false;
  /// The reads of the process list, in a row, at which memory stood above its opening level.
  std::optional<Span> raised_;
  bool raised_for_long_ = false;
};

}  // namespace gputare
