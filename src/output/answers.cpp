#include "output/answers.hpp"

#include "output/console.hpp"
#include "output/node_json.hpp"
#include "record/model/outcome.hpp"

namespace gputare {
namespace {

int tell_errors(const auto& result) {
  for (const auto& error : {result.error, result.restore_error})
    if (error) print_message(*error);
  return result.exit_code();
}

}  // namespace

int answer_wait(const GateEnded& gate, const std::vector<std::string>& ready_gpus, bool as_json,
                const std::function<std::string(const Style&)>& render) {
  if (gate.ready)
    return print(as_json ? wait_json(gate, std::nullopt, ready_gpus) : render(output_style()))
               ? exit_code::ok
               : exit_code::error;
  if (as_json) print(wait_json(gate, std::nullopt));
  print_message(render(message_style()));
  return exit_code::not_ready;
}

int give_up_waiting(const Error& error, Seconds waited, bool as_json) {
  print_message(error);
  if (as_json) print(wait_json({.waited = waited}, error));
  return exit_code::error;
}

int answer_lock(const LockResult& result, bool as_json) {
  print(as_json ? lock_json(result) : render_lock_result(result));
  return tell_errors(result);
}

int answer_restore(const RestoreResult& result, bool as_json) {
  print_message(render_restore_result(result));
  if (as_json) print(restore_json(result));
  return tell_errors(result);
}

}  // namespace gputare
