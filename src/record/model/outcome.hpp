#pragma once

#include <array>

#include "base/names.hpp"

namespace gputare {

enum class Verdict { clean, inconclusive, contaminated };

constexpr auto names(Verdict /*tag*/) {
  return std::to_array<Named<Verdict>>({{Verdict::clean, "clean"},
                                        {Verdict::inconclusive, "inconclusive"},
                                        {Verdict::contaminated, "contaminated"}});
}

/// How a run ended. The first that applies counts.
enum class Outcome { restore_failed, error, not_ready, time_limit, command_failed, judged };

constexpr auto names(Outcome /*tag*/) {
  return std::to_array<Named<Outcome>>({{Outcome::restore_failed, "restore-failed"},
                                        {Outcome::error, "error"},
                                        {Outcome::not_ready, "not-ready"},
                                        {Outcome::time_limit, "time-limit"},
                                        {Outcome::command_failed, "command-failed"},
                                        {Outcome::judged, "judged"}});
}

namespace exit_code {
constexpr int ok = 0;
constexpr int not_ready = 75;
constexpr int contaminated = 90;
constexpr int inconclusive = 91;
constexpr int regression = 92;
constexpr int restore_failed = 93;
constexpr int wrong_telemetry = 94;
constexpr int time_limit = 124;
constexpr int error = 125;
constexpr int cannot_execute = 126;
constexpr int not_found = 127;
constexpr int after_signal(int signal) { return 128 + signal; }
}  // namespace exit_code

}  // namespace gputare
