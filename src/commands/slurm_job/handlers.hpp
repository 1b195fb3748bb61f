#pragma once

#include <memory>

#include "commands/slurm_job/connection.hpp"
#include "session/client/supervisor.hpp"

namespace gputare {

/// What a node runner does on the supervisor's orders.
class Handler {
 public:
  virtual ~Handler() = default;

  virtual Answer obey(const Order& order) = 0;
  /// Between orders, after each poll.
  virtual void on_tick() {}
  /// No more orders will come. It undoes whatever it still holds.
  virtual void end() {}
};

std::unique_ptr<Handler> run_handler(Supervisor& supervisor, const Options& options,
                                     const RunnerConfig& config, Connection& connection);
std::unique_ptr<Handler> lock_handler(Supervisor& supervisor, const Options& options, Connection& connection);
/// Answers every order with this error.
std::unique_ptr<Handler> refuse_handler(Error error);

}  // namespace gputare
