#pragma once

#include <memory>

#include "commands/slurm_job/connection.hpp"
#include "session/client/supervisor.hpp"

namespace gputare {

/// What a deputy does on the lead's orders.
class Duty {
 public:
  virtual ~Duty() = default;

  virtual Answer obey(const Order& order) = 0;
  /// Between orders, after each pump.
  virtual void tend() {}
  /// No more orders will come. It undoes whatever it still holds.
  virtual void end() {}
};

std::unique_ptr<Duty> run_duty(Lead& lead, const Options& options, const Brief& brief, Uplink& uplink);
std::unique_ptr<Duty> lock_duty(Lead& lead, const Options& options, Uplink& uplink);
/// Answers every order with this error.
std::unique_ptr<Duty> refuse_duty(Error error);

}  // namespace gputare
