#pragma once

#include <string>

#include "base/os/unique_fd.hpp"
#include "base/result.hpp"

namespace gputare {

/// A process that begins in its caller's foreground, and later lets the caller go on without it.
class Background {
 public:
  /// Returns only in the child. The parent exits 0 once that detaches, and otherwise ends as it does.
  /// Until then the parent's death sends the child SIGTERM. Call it before any thread.
  static Result<Background> fork();

  /// Leaves the session and every inherited descriptor, which would keep a pipe or a CI step open.
  void detach();
  [[nodiscard]] bool is_detached() const { return !parent_; }
  /// What has been written to standard error since.
  [[nodiscard]] static std::string messages();

 private:
  explicit Background(UniqueFd parent) : parent_(std::move(parent)) {}

  UniqueFd parent_;
};

}  // namespace gputare
