#pragma once

#include <memory>
#include <vector>

#include "commands/slurm_job/node_runners.hpp"
#include "commands/slurm_job/order_handlers.hpp"
#include "commands/top/feed.hpp"

// With --slurm, each node runner makes its own node's view, and sends it without the histories.

namespace gputare::top {

/// The nodes of a Slurm job. A node that cannot be reached does not hide the others.
class LiveJob final : public Feed {
 public:
  LiveJob(Supervisor& supervisor, const Options& options);

  Result<> open();

  [[nodiscard]] Time due() const override { return due_; }
  Scene scene() override;

 private:
  struct Heard {
    std::optional<NodeView> view;
    Time at;
    std::map<int, std::vector<Point>> histories;
  };

  void take(const Runner& runner, std::string_view encoded);
  [[nodiscard]] NodeView view_from(const Runner& runner, Time now);

  const Options& options_;
  std::string job_id_;
  Seconds interval_{0};
  /// By `Runner::index`.
  std::map<std::size_t, Heard> heard_;
  Time opened_at_;
  Time shown_at_;
  Time due_;
  NodeRunners node_runners_;
};

/// What a node runner does for `LiveJob`.
std::unique_ptr<OrderHandler> make_viewer(Supervisor& supervisor, const Options& options,
                                          const RunnerConfig& config, SupervisorLink& connection);

}  // namespace gputare::top
