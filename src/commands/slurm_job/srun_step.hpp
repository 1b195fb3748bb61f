#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "base/os/link.hpp"
#include "commands/slurm_job/allocation.hpp"

namespace gputare {

/// Names this build. A node runner of another build refuses to serve.
std::string build_name();

/// One srun, which starts a node runner on each node of a group and carries their streams.
class SrunStep {
 public:
  struct Launch {
    std::string job_id;
    /// The encoded `RunnerConfig`.
    std::string config;
    /// Where on the nodes srun should put a copy of this program, if they lack it.
    std::optional<Path> copy;
  };

  struct Listener {
    std::function<void(std::string_view line)> on_output;
    /// srun says that this node's task has failed, and how.
    std::function<void(const std::string& node, std::string_view how)> on_task_failure;
  };

  static Result<SrunStep> start(const NodeGroup& group, const Launch& launch);

  /// Sends a line to every node runner.
  void send(std::string_view line);
  /// Handles what has arrived, for a moment at most.
  void drain(const Listener& listener);
  void add_interests(std::vector<pollfd>& interests) const;

  [[nodiscard]] bool has_ended() const { return output_ended_ && messages_ended_; }
  /// Adds srun's last errors, and whatever a task printed before it became a node runner.
  [[nodiscard]] std::string with_last_messages(std::string what) const;

  /// Closes the node runners' input, at which they restore and end.
  void dismiss() { input_.hang_up(); }
  /// Kills srun. Slurm then kills the node runners with no notice, so this is only for a step that has
  /// changed nothing.
  void abort() const;

 private:
  SrunStep(int pid, UniqueFd input, UniqueFd output, UniqueFd messages);

  void note(std::string_view message, const Listener& listener);

  int pid_;
  Link input_;
  LineReader output_;
  LineReader messages_;
  bool output_ended_ = false;
  bool messages_ended_ = false;
  std::deque<std::string> last_messages_;
};

}  // namespace gputare
