#include "ownership/ledger.hpp"

#include <algorithm>
#include <cmath>

namespace gputare {
namespace {

/// How long the driver may take to free what a process has given back.
constexpr Seconds longest_teardown = 3s;
/// A longer teardown would have shown in some list.
constexpr Seconds longest_unseen_teardown = 700ms;
/// What the benchmark does so long before and after a sighting tells what it may have done then.
constexpr Seconds reach_of_exits = 5s;
constexpr Seconds reach_of_frees = 10s;
constexpr int many_frees = 6;
/// Chance does not make the lists lack an allocation for longer.
constexpr Seconds longest_run_of_races = 5s;
constexpr std::size_t most_kept = 256;
constexpr Bytes none{0};

Bytes held_by_processes(const Ledger::Entry& entry) { return entry.used - entry.unlisted + entry.managed; }

Seconds distance(Seconds at, const Ledger::Unaccounted& found) {
  return std::max({found.first - at, at - found.last, Seconds{0}});
}

}  // namespace

Ledger::Ledger(Opening opening, const Thresholds& thresholds, Report report)
    : opening_(opening),
      least_(thresholds.unaccounted_memory),
      spread_(thresholds.unaccounted_spread),
      shortest_(thresholds.unaccounted_time),
      report_(std::move(report)) {}

void Ledger::note_use(Seconds at, Bytes used) {
  const bool moved = !level_ || std::abs((used - *level_).value) > spread_.value;
  if (moved) level_ = used;
  if (moved || !level_since_) level_since_ = at;
  if (!episode_) return;
  episode_->least_use_since = std::min(episode_->least_use_since, used);
  episode_->is_level = episode_->is_level && !moved;
  if (episode_->is_level) prolong(at);
}

void Ledger::add(const Entry& entry) {
  // One low figure may come of a process that grew while the list was read.
  if (last_)
    opening_.level =
        std::min(opening_.level, std::max({entry.unlisted, last_->unlisted, opening_.least_level}));
  const Bytes excess = std::max(entry.unlisted - entry.managed - opening_.level, none);
  const Bytes change = excess - excess_;
  const Bytes left_behind = std::min(book_release(entry), std::max(change, none));
  memory_lingers_ =
      memory_lingers_ || entry.lists_the_dead || (entry.departed > none && left_behind > spread_);
  const Bytes unaccounted = std::clamp(
      std::max(unaccounted_ + change - left_behind, excess - lately_released(entry.at)), none, excess);

  if (episode_ && unaccounted <= least_) {
    if (episode_->has_stood && !went_to_a_process(entry)) undecided_.push_back(episode_->seen);
    episode_.reset();
  }
  excess_ = excess;
  unaccounted_ = unaccounted;
  if (unaccounted > least_) sight(entry);
  last_ = entry;
  level_since_.reset();
  settle(entry.at);
}

Bytes Ledger::book_release(const Entry& entry) {
  const Bytes shrunk = last_ ? held_by_processes(*last_) - held_by_processes(entry) : none;
  const Bytes size = std::max({entry.departed, shrunk, none});
  ever_released_ += size;
  if (size > spread_) releases_.push_back({entry.at, size, entry.departed > none});
  const Seconds oldest_needed = entry.at - 2 * reach_of_frees - longest_run_of_races;
  while (releases_.size() > most_kept || (!releases_.empty() && releases_.front().at < oldest_needed))
    releases_.pop_front();
  return size;
}

Bytes Ledger::lately_released(Seconds now) const {
  if (opening_.host_keeps_pages) return ever_released_;
  Bytes sum{0};
  for (const Release& release : releases_)
    if (now - release.at <= longest_teardown) sum += release.size;
  return sum;
}

void Ledger::sight(const Entry& entry) {
  const Seconds since = level_since_.value_or(entry.at);
  if (!episode_) episode_ = Episode{.seen = {.first = since}, .floor = unaccounted_, .floor_since = since};
  if (unaccounted_ < episode_->floor - spread_) {
    episode_->floor = unaccounted_;
    episode_->floor_since = since;
  }
  episode_->seen.amount = std::max(episode_->seen.amount, unaccounted_);
  episode_->is_level = true;
  episode_->least_use_since = entry.used;
  prolong(entry.at);
}

void Ledger::prolong(Seconds at) {
  episode_->seen.last = at;
  episode_->has_stood = episode_->has_stood || at - episode_->floor_since >= shortest_;
}

// A driver may book an allocation to the GPU some time before it books it to the process.
bool Ledger::went_to_a_process(const Entry& entry) const {
  const Bytes half = unaccounted_ * 0.5;
  return episode_->seen.last - episode_->seen.first <= longest_teardown &&
         last_->used - episode_->least_use_since < half &&
         held_by_processes(entry) - held_by_processes(*last_) >= half;
}

// A child may live and die between two lists, and leave its memory for a moment. That is as much as its
// fellows held, unless theirs was draining meanwhile.
bool Ledger::is_like_a_child(const Unaccounted& found) const {
  int exits = 0;
  Bytes left{0};
  bool has_twin = false;
  bool is_amid_exits = false;
  for (const auto& [at, size, by_exit] : releases_) {
    if (!by_exit || distance(at, found) > reach_of_exits) continue;
    ++exits;
    left += size;
    has_twin = has_twin || std::abs(std::remainder(found.amount.value, size.value)) <= spread_.value;
    is_amid_exits = is_amid_exits || distance(at, found) <= longest_unseen_teardown;
  }
  const Seconds longest = memory_lingers_ ? longest_teardown : longest_unseen_teardown;
  return exits >= 2 && found.last - found.first <= longest && found.amount <= left + spread_ &&
         (has_twin || (memory_lingers_ && is_amid_exits));
}

// A process may free memory and take it again while one list is read, and then the list lacks just that.
bool Ledger::is_like_an_allocation(const Unaccounted& found) const {
  int as_large = 0;
  int alike = 0;
  for (const auto& [at, size, by_exit] : releases_) {
    if (by_exit || size <= least_ || distance(at, found) > reach_of_frees) continue;
    as_large += size >= found.amount - spread_ ? 1 : 0;
    alike += std::abs((size - found.amount).value) <= spread_.value ? 1 : 0;
  }
  return found.last - found.first <= longest_run_of_races && (alike >= 2 || as_large >= many_frees);
}

void Ledger::settle(Seconds now) {
  while (!undecided_.empty() &&
         (now - undecided_.front().last > reach_of_frees || undecided_.size() > most_kept)) {
    undecided_.front().may_be_ours =
        is_like_a_child(undecided_.front()) || is_like_an_allocation(undecided_.front());
    report_(undecided_.front());
    undecided_.pop_front();
  }
}

void Ledger::close() {
  if (episode_ && episode_->has_stood) undecided_.push_back(episode_->seen);
  episode_.reset();
  settle(Seconds::max());
}

}  // namespace gputare
