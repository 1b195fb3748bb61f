// The stand-in benchmark.
#pragma once

#include <optional>
#include <string>

#include "base/result.hpp"
#include "sim/model/event.hpp"
#include "sim/node/connection.hpp"

namespace gputare::sim {

struct WorkOptions {
  struct Burst {
    double on_seconds;
    double off_seconds;
  };

  /// Without it, a replay plays to its end.
  std::optional<double> seconds;
  /// Ordinals among the visible GPUs, as typed.
  std::string gpus = "0";
  std::uint64_t memory_bytes = 1024 * mebibyte;
  std::uint64_t managed_bytes = 0;
  double busy = 1;
  std::optional<Burst> burst;
  std::optional<double> rest_clock_mhz;
  bool heavy = false;
  bool hold = false;
  ClientType type = ClientType::compute;
  bool from_second_thread = false;
  std::optional<std::string> log;
};

Result<> work(const Connection& connection, const WorkOptions& options);

}  // namespace gputare::sim
