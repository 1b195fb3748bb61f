#pragma once

#include <functional>
#include <string>
#include <vector>

#include "output/locks.hpp"
#include "output/style.hpp"
#include "record/model/event.hpp"

// The last words of `wait`, `lock` and `restore`, alike on one node and over a job. Each returns the exit
// code.

namespace gputare {

int answer_wait(const GateEnded& gate, const std::vector<std::string>& ready_gpus, bool as_json,
                const std::function<std::string(const Style&)>& render);
/// Where nobody can tell whether the GPUs are ready.
int give_up_waiting(const Error& error, Seconds waited, bool as_json);

int answer_lock(const LockResult& result, bool as_json);
int answer_restore(const RestoreResult& result, bool as_json);

}  // namespace gputare
