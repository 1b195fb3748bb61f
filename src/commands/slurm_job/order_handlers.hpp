#pragma once

#include <memory>

#include "commands/slurm_job/supervisor_link.hpp"
#include "session/client/supervisor.hpp"

namespace gputare {

/// What a node runner does on the supervisor's orders.
class OrderHandler {
 public:
  virtual ~OrderHandler() = default;

  virtual Answer obey(const Order& order) = 0;
  /// Is called between orders, after each poll.
  virtual void on_tick() {}
  /// When `on_tick` must be called at the latest.
  [[nodiscard]] virtual Time deadline() const { return Time::max(); }
  /// Is called when no more orders will come, to undo whatever the handler still holds.
  virtual void end() {}
};

using MakeHandler = std::unique_ptr<OrderHandler> (*)(Supervisor&, const Options&, const RunnerConfig&,
                                                      SupervisorLink&);

/// The handler for the runner's mode. For a mode that takes no orders, it refuses them.
std::unique_ptr<OrderHandler> make_handler(Supervisor& supervisor, const Options& options,
                                           const RunnerConfig& config, SupervisorLink& connection);

/// Answers every order with this error.
std::unique_ptr<OrderHandler> make_refusal(Error error);

}  // namespace gputare
