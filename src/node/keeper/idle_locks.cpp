#include "node/keeper/idle_locks.hpp"

#include <algorithm>

#include "node/keeper/abandonment.hpp"
#include "node/keeper/occupants.hpp"
#include "node/lease/giving_way.hpp"

namespace gputare {
namespace {

// An undo that fails is tried again this often, for as long as somebody waits.
constexpr Seconds pause_between_tries = 2s;

}  // namespace

std::vector<JournalFile> IdleLooks::due(std::vector<JournalFile> files) {
  std::erase_if(files, [](const JournalFile& file) { return file.being_undone || !idle_time(file); });
  const Time now = BootClock::now();
  if (files.empty() || !last_look_) last_look_ = now;
  const auto needs_a_look = [&, since = now - *last_look_](const JournalFile& file) {
    return since >= use_interval(file.entry->longest_idle) ||
           (since >= pause_between_tries && should_give_way(file));
  };
  if (std::ranges::none_of(files, needs_a_look)) return {};
  last_look_ = now;
  return files;
}

std::vector<JournalFile> look_at_idle_locks(const KeptNode& node, std::vector<JournalFile> files) {
  std::erase_if(files, [&](const JournalFile& file) {
    const auto listed = node.find(file.gpu).and_then([&](const OpenGpu& gpu) { return node.processes(gpu); });
    if (listed && !may_be_in_use_by(*listed, file.asker())) return !should_give_way(file);
    note_use(file.state_dir(), file.gpu, file.asker());
    return true;
  });
  return files;
}

}  // namespace gputare
