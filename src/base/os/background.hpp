#pragma once

#include <string>

#include "base/os/unique_fd.hpp"
#include "base/result.hpp"

namespace gputare {

/// A process that begins in its caller's foreground, and later lets the caller go on without it.
class Background {
 public:
  /// Returns only in the child. The parent exits 0 once the child detaches, and otherwise ends the same way
  /// as the child. Until then, the parent's death sends the child SIGTERM. Call this before starting any
  /// thread.
  static Result<Background> fork();

  /// Leaves the session and every inherited descriptor, which would keep a pipe or a CI step open.
  void detach();
  [[nodiscard]] bool is_detached() const { return !parent_; }
  /// Returns what has been written to standard error since `detach`.
  [[nodiscard]] static std::string messages();

 private:
  explicit Background(UniqueFd parent) : parent_(std::move(parent)) {}

  UniqueFd parent_;
};

}  // namespace gputare
