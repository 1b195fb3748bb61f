#pragma once

// What is printed while gputare waits for the GPUs, and when the wait has ended.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "judge/gate/gate.hpp"
#include "output/result.hpp"
#include "output/style.hpp"
#include "record/model/event.hpp"

namespace gputare {

/// Says whether lines that begin with different sizes stay apart, or become one line with "up to". GPUs that
/// drain together are never read at the same size.
enum class Sizes { each, largest };

/// What blocks several GPUs alike becomes one line, "GPUs 0-7: ...". A lone GPU keeps its PCI address.
std::vector<Blocker> fold_blockers(std::span<const Blocker> blockers, std::span<const GpuInfo> gpus,
                                   Sizes sizes = Sizes::each);

/// The folded blockers, printable and indented, with the first few different next steps.
std::string render_blockers(std::span<const Blocker> blockers, std::span<const GpuInfo> gpus);

/// Makes the text that is printed while the GPUs are not ready. A terminal gets one block that is redrawn. A
/// log gets the block when the blockers change, ever less often while they keep changing, and otherwise now
/// and then.
class GateProgress {
 public:
  /// `width` is the terminal's width, and is empty where the text cannot be redrawn.
  GateProgress(std::vector<GpuInfo> gpus, Style style, std::optional<std::size_t> width, Seconds timeout)
      : gpus_(std::move(gpus)), style_(style), width_(width), timeout_(timeout) {}

  /// Returns the text to print now, which is empty if nothing is due.
  std::string update(const GateStatus& status, Seconds waited);
  /// Returns the text that erases the block from a terminal.
  std::string erase();

 private:
  [[nodiscard]] std::vector<std::string> lines(const GateStatus& status, Seconds waited) const;

  std::vector<GpuInfo> gpus_;
  Style style_;
  std::optional<std::size_t> width_;
  Seconds timeout_;
  std::optional<Seconds> shown_at_;
  std::string shown_fingerprint_;
  Seconds pause_before_a_change_{0};
  std::size_t rows_on_screen_ = 0;
};

/// The result of `gputare wait`, on one node or over a job. `render` gives its text.
CommandResult result_of_wait(const GateEnded& gate, const std::vector<std::string>& ready_gpus, bool as_json,
                             const std::function<std::string(const Style&)>& render);

/// The result of `gputare wait` when nobody can tell whether the GPUs are ready.
CommandResult failure_of_wait(const Error& error, Seconds waited, bool as_json);

/// The text of `gputare wait` on one node.
std::string render_gate_result(const GateEnded& gate, const NodeState& node, const std::vector<int>& chosen,
                               const Style& style);

}  // namespace gputare
