#include "commands/health/doctor.hpp"

#include "cli/commands.hpp"
#include "output/console.hpp"
#include "record/model/outcome.hpp"

namespace gputare::cli {

int doctor(const Invocation& invocation) {
  const auto answer = health::diagnose(invocation.flags, output_style(), BootClock::now());
  if (!answer) return refuse(invocation, answer.error());
  return print(answer->text) ? answer->exit_code : exit_code::error;
}

}  // namespace gputare::cli
