#include "judge/ownership/ledger.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "record/model/sample.hpp"

namespace gputare {
namespace {

/// How long the driver may take to free what a process has given back.
constexpr Seconds longest_teardown = 3s;
constexpr Seconds longest_pause_in_a_drain = 1250ms;
/// A teardown that takes longer than this would have shown in some process list.
constexpr Seconds longest_unseen_teardown = 700ms;
/// The benchmark's exits and frees this long before and after a sighting show what it may have done during
/// it.
constexpr Seconds reach_of_exits = 5s;
constexpr Seconds reach_of_frees = 10s;
constexpr Seconds longest_brief_life = 1s;
constexpr int most_unseen_children = 5;
constexpr int many_frees = 6;
/// By chance alone, the process lists do not keep missing an allocation for longer than this.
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

// A drain frees about as much in each sample. What a process frees goes at once, and so breaks that pace.
void Ledger::follow_drain_between_lists(Bytes used) {
  const Bytes step = even_fall_.used - used;
  even_fall_.goes_on =
      step > spread_ && (even_fall_.steps == 0 || std::abs((step - even_fall_.step).value) <= spread_.value);
  if (even_fall_.goes_on) even_fall_ = {used, step, even_fall_.steps + 1, true};
}

void Ledger::note_use(Seconds at, Bytes used) {
  if (even_fall_.goes_on) follow_drain_between_lists(used);
  const bool moved = !level_ || std::abs((used - *level_).value) > spread_.value;
  const bool fell = moved && level_ && used < *level_;
  memory_lingers_ = memory_lingers_ || (fell && has_just_fallen_);
  has_just_fallen_ = fell;
  if (moved) level_ = used;
  if (moved) excess_level_since_ = at;
  if (moved || !level_since_) level_since_ = at;
  // Lists are half a second apart, so memory that stays too level may be gone before the next.
  if (last_ && excess_level_since_ <= last_->at && unaccounted_ < excess_ && excess_ > least_ &&
      is_too_level(excess_, at)) {
    unaccounted_ = excess_;
    level_since_ = excess_level_since_;
    sight({.at = at, .used = used});
  }
  if (!episode_) return;
  episode_->least_use_since = std::min(episode_->least_use_since, used);
  episode_->is_level = episode_->is_level && !moved;
  if (episode_->is_level) prolong(at);
}

// One low reading may come from a process that grew while the list was read, so it takes two to lower the
// level.
void Ledger::follow_drain(const Entry& entry) {
  if (!last_) return;
  const Bytes least = may_be_draining_ ? none : opening_.least_level;
  const Bytes level = std::max(entry.unlisted, last_->unlisted);
  if (level >= none) opening_.level = std::min(opening_.level, std::max(level, least));
  // A hidden process that comes while an earlier program's memory drains may hold less than has drained since
  // the last list.
  const Bytes held = held_by_processes(*last_);
  if (may_be_draining_ && even_fall_.steps > 1 && entry.departed == none &&
      std::abs((held_by_processes(entry) - held).value) <= spread_.value)
    opening_.level = std::min(opening_.level, std::max(even_fall_.used - held, none));
  may_be_draining_ = may_be_draining_ && last_->unlisted - entry.unlisted > spread_;
}

bool Ledger::is_multiple(Bytes amount, Bytes size) const {
  return amount > spread_ && size > spread_ &&
         std::abs(std::remainder(amount.value, size.value)) <= spread_.value / 4;
}

// The memory that a process leaves behind stays level for long only while none of it has been freed.
bool Ledger::is_too_level(Bytes excess, Seconds now) const {
  if (opening_.host_keeps_pages || now - excess_level_since_ < longest_pause_in_a_drain) return false;
  return !is_multiple(excess, lately_released(now)) &&
         std::ranges::none_of(releases_, [&](const Release& release) {
           return now - release.at <= longest_teardown &&
                  (is_multiple(excess, release.size) || release.size >= any_size);
         });
}

void Ledger::add(const Entry& entry) {
  follow_drain(entry);
  const Bytes excess = std::max(entry.unlisted - entry.managed - opening_.level, none);
  const Bytes change = excess - excess_;
  const Bytes left_behind = std::min(book_release(entry), std::max(change, none));
  // A process may end just as one list is read, however quickly its memory goes.
  const bool lists_the_dead_again = entry.lists_the_dead && std::exchange(has_listed_the_dead_, true);
  memory_lingers_ = memory_lingers_ || lists_the_dead_again ||
                    (last_ && is_multiple(entry.unlisted - last_->unlisted, entry.departed));
  if (std::abs(change.value) > spread_.value) excess_level_since_ = level_since_.value_or(entry.at);
  Bytes unaccounted = std::clamp(
      std::max(unaccounted_ + change - left_behind, excess - lately_released(entry.at)), none, excess);
  if (is_too_level(excess, entry.at)) {
    unaccounted = excess;
    level_since_ = excess_level_since_;
  }

  if (episode_ && unaccounted <= least_) {
    if (episode_->has_stood && !went_to_a_process(entry)) undecided_.push_back(episode_->seen);
    episode_.reset();
  }
  excess_ = excess;
  unaccounted_ = unaccounted;
  if (unaccounted > least_) sight(entry);
  last_ = entry;
  even_fall_ = {.used = entry.used, .goes_on = may_be_draining_};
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
    releases_.erase(releases_.begin());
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
  ++episode_->lists;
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

// With no size to go by, the memory is taken for the new process's if only the last list has seen it, or if
// the process has come without any other memory.
void Ledger::add_arrival_without_size() {
  if (!episode_ || episode_->seen.last - episode_->seen.first > longest_teardown) return;
  if (episode_->lists > 1 && !episode_->is_level) return;
  episode_.reset();
  excess_ = unaccounted_ = none;
}

// A child may start and end between two process lists, and leave its memory behind for a moment. The amount
// is what the other children held, unless their memory was draining meanwhile.
bool Ledger::is_like_a_child(const Unaccounted& found) const {
  int exits = 0;
  int exits_amid = 0;
  Bytes largest{0};
  bool has_twin = false;
  for (const auto& [at, size, by_exit] : releases_) {
    if (!by_exit || distance(at, found) > reach_of_exits) continue;
    ++exits;
    exits_amid += distance(at, found) <= longest_brief_life ? 1 : 0;
    largest = std::max(largest, size);
    has_twin = has_twin || is_multiple(found.amount, size);
  }
  if (exits < 2 || found.amount > largest * most_unseen_children + spread_) return false;
  const Seconds length = found.last - found.first;
  if (!memory_lingers_) return has_twin && length <= longest_unseen_teardown;
  // While children keep coming, one that no list caught may follow another.
  return (has_twin || exits_amid > 0) && length <= longest_teardown + exits_amid * list_interval;
}

// A process may free memory and allocate it again while a list is read, and then the list lacks that amount.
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
    undecided_.erase(undecided_.begin());
  }
}

void Ledger::close() {
  if (episode_ && episode_->has_stood) undecided_.push_back(episode_->seen);
  episode_.reset();
  settle(Seconds::max());
}

}  // namespace gputare
