#include "node/keeper/minder.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <tuple>

#include "base/os/child_process.hpp"
#include "node/keeper/process_users.hpp"
#include "node/keeper/recovery.hpp"
#include "node/keeper/survey.hpp"
#include "node/lease/giving_way.hpp"
#include "record/codec/codec.hpp"

namespace gputare {
namespace {

// An undo that fails is tried again this often, for as long as somebody waits.
constexpr Seconds pause_between_tries = 2s;

constexpr Seconds minders_step = 250ms;

std::vector<JournalFile> entries_to_mind(const Mind& orders) {
  auto files = list_journal(orders.setup.state_dir);
  std::erase_if(files, [&](const JournalFile& file) {
    return file.uid != ::geteuid() || !file.stands || file.entry->lock_id != orders.lock_id;
  });
  return files;
}

/// An undo that fails stays in the journal, where `status` shows it.
template <class Choose>
void undo_in_a_child(const Open& setup, Choose choose) {
  const int child = ::fork();
  if (child == 0) {
    const KeptNode node{setup};
    std::ignore = undo_entries(node, choose(node));
    ::_exit(0);
  }
  if (child > 0) ::waitpid(child, nullptr, 0);
}

}  // namespace

std::vector<JournalFile> IdleCheckTimer::due(std::vector<JournalFile> files) {
  std::erase_if(files, [](const JournalFile& file) { return file.being_undone || !idle_time(file); });
  const Time now = BootClock::now();
  if (files.empty() || !last_check_) last_check_ = now;
  const auto needs_a_check = [&, since = now - *last_check_](const JournalFile& file) {
    return since >= use_interval(file.entry->longest_idle) ||
           (since >= pause_between_tries && should_give_way(file));
  };
  if (std::ranges::none_of(files, needs_a_check)) return {};
  last_check_ = now;
  return files;
}

std::vector<JournalFile> check_idle_locks(const KeptNode& node, std::vector<JournalFile> files) {
  std::erase_if(files, [&](const JournalFile& file) {
    const auto listed = node.find(file.gpu).and_then([&](const OpenGpu& gpu) { return node.processes(gpu); });
    if (listed && !may_be_in_use_by(*listed, file.asker())) return !should_give_way(file);
    note_use(file.state_dir(), file.gpu, file.asker());
    return true;
  });
  return files;
}

void start_minder(const Mind& orders) {
  if (auto minder = start_helper("keeper")) minder->link.send(encode(Request{.body = orders}));
}

void mind_lock(const Mind& orders, SignalQueue& signals) {
  auto files = entries_to_mind(orders);
  std::vector<UniqueFd> minded;
  std::ranges::transform(files, std::back_inserter(minded), mind_entry);
  for (IdleCheckTimer checks; !files.empty() && !signals.take(); files = entries_to_mind(orders)) {
    const Seconds left = time_left(files.front()).value_or(minders_step);
    if (left <= 0s) return undo_in_a_child(orders.setup, [&](const KeptNode& /*node*/) { return files; });
    if (const auto due = checks.due(files); !due.empty())
      undo_in_a_child(orders.setup, [&](const KeptNode& node) { return check_idle_locks(node, due); });
    std::array wanted{signals.interest()};
    wait_for_any(wanted, after(BootClock::now(), std::min(left, minders_step)));
  }
}

}  // namespace gputare
