#include "node/keeper/minder.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <tuple>

#include "base/os/helper_process.hpp"
#include "node/keeper/abandonment.hpp"
#include "node/keeper/idle_locks.hpp"
#include "node/keeper/recovery.hpp"
#include "record/codec/codec.hpp"

namespace gputare {
namespace {

constexpr Seconds minders_step = 250ms;

std::vector<JournalFile> entries_to_mind(const Mind& orders) {
  auto files = list_journal(orders.setup.state_dir);
  std::erase_if(files, [&](const JournalFile& file) {
    return file.uid != ::geteuid() || !file.stands || file.entry->lock_id != orders.lock_id;
  });
  return files;
}

/// What fails stays in the journal, and is shown there.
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

void start_minder(const Mind& orders) {
  if (auto minder = start_helper("keeper")) minder->link.send(encode(Request{.body = orders}));
}

void mind_lock(const Mind& orders, SignalQueue& signals) {
  auto files = entries_to_mind(orders);
  std::vector<UniqueFd> minded;
  std::ranges::transform(files, std::back_inserter(minded), mind_entry);
  for (IdleLooks looks; !files.empty() && !signals.take(); files = entries_to_mind(orders)) {
    const Seconds left = time_left(files.front()).value_or(minders_step);
    if (left <= 0s) return undo_in_a_child(orders.setup, [&](const KeptNode& /*node*/) { return files; });
    if (const auto due = looks.due(files); !due.empty())
      undo_in_a_child(orders.setup, [&](const KeptNode& node) { return look_at_idle_locks(node, due); });
    std::array wanted{signals.interest()};
    wait_for_any(wanted, after(BootClock::now(), std::min(left, minders_step)));
  }
}

}  // namespace gputare
