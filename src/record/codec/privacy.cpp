#include "record/codec/privacy.hpp"

#include "base/secrets.hpp"

namespace gputare {
namespace {

/// A blocker names a process, or a run ahead in the queue, as "... (pid 7, user ana): COMMAND".
void hide_arguments_in(Blocker& blocker) {
  std::string& message = blocker.message;
  const auto close = message.find("): ", message.find("pid "));
  if (close == std::string::npos) return;
  message = message.substr(0, close + 3) + program_name(masked_line(message.substr(close + 3)));
}

}  // namespace

void hide_others_arguments(ProcessesListed& listed, std::optional<unsigned> uid) {
  for (GpuProcess& process : listed.processes)
    if (process.facts && (!uid || process.facts->uid != uid))
      process.facts.edit().command = program_name(process.facts->command);
}

void hide_stored_arguments(Event& event) {
  if (auto* const header = std::get_if<RunStarted>(&event.body)) {
    header->command = masked(std::move(header->command));
  } else if (auto* const listed = std::get_if<ProcessesListed>(&event.body)) {
    hide_others_arguments(*listed, std::nullopt);
  } else if (auto* const gate = std::get_if<GateEnded>(&event.body)) {
    for (Blocker& blocker : gate->blockers) hide_arguments_in(blocker);
    for (Blocker& note : gate->notes) hide_arguments_in(note);
  } else if (auto* const end = std::get_if<RunEnded>(&event.body); end != nullptr && end->error) {
    end->error->what = masked_line(end->error->what);
  }
}

}  // namespace gputare
