#include "judge/verdict/phase_table.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <iterator>
#include <set>

namespace gputare {

std::vector<Span> joined(std::vector<Span> spans) {
  std::ranges::sort(spans, {}, &Span::first);
  std::vector<Span> all;
  for (const Span& span : spans) {
    if (all.empty() || span.first > all.back().last) all.push_back(span);
    all.back().last = std::max(all.back().last, span.last);
  }
  return all;
}

void PhaseTable::mark(Moment at, const Marked& mark) {
  // A mark that repeats the current phase, as each rank's does, changes nothing.
  if (is_closed_ || (!mark.edge && current_ && mark.phase == current_)) return;
  first_ = std::min(first_, at);
  latest_ = std::max(latest_, at);
  if (!mark.edge) {
    if (current_) leave(*current_);
    current_ = mark.phase;
  }
  if (mark.phase && mark.edge == PhaseEdge::close) {
    leave(*mark.phase);
  } else if (mark.phase) {
    enter(*mark.phase, mark.is_again.value_or(false));
  }
  start_pieces();
}

void PhaseTable::enter(const std::string& name, bool is_again) {
  if (const auto open = open_.find(name); open != open_.end()) {
    ++open->second.holders;
    return;
  }
  if (open_.size() == most_open_phases) return;
  const auto [known, is_new] = places_.try_emplace(name, names_.size());
  if (is_new || is_again || is_replaced(known->second)) {
    if (!is_new && !is_replaced(known->second)) attempts_[known->second].replaced = latest_;
    attempts_.push_back({is_new ? 1 : attempts_[known->second].number + 1, latest_, open_phase_around(name)});
    known->second = names_.size();
    names_.push_back(name);
  }
  open_.emplace(name, Open{stretches_.size()});
  stretches_.push_back({{latest_, Moment::max()}, known->second});
}

void PhaseTable::leave(const std::string& name) {
  const auto open = open_.find(name);
  if (open == open_.end() || --open->second.holders > 0) return;
  stretches_[open->second.stretch].span.last = latest_;
  open_.erase(open);
}

std::optional<std::size_t> PhaseTable::open_phase_around(const std::string& name) const {
  std::optional<std::size_t> innermost;
  for (const auto& [outer, open] : open_)
    if (name.starts_with(outer + '/')) innermost = stretches_[open.stretch].phase;
  return innermost;
}

void PhaseTable::start_pieces() {
  for (auto piece = pieces_.rbegin(); piece != pieces_.rend() && piece->span.last == Moment::max(); ++piece)
    piece->span.last = latest_;
  for (const auto& [name, open] : open_)
    pieces_.push_back({{latest_, Moment::max()}, stretches_[open.stretch].phase});
}

void PhaseTable::close(Span command) {
  is_closed_ = true;
  for (auto* const all : {&stretches_, &pieces_}) {
    for (Piece& piece : *all) piece.span = piece.span.within(command);
    std::erase_if(*all, [](const Piece& piece) { return piece.span.length() <= 0s; });
  }
  durations_.assign(names_.size(), 0s);
  for (const Piece& stretch : stretches_) durations_[stretch.phase] += stretch.span.length();
}

std::span<const PhaseTable::Piece> PhaseTable::touching(Span span) const {
  const auto first =
      std::ranges::partition_point(pieces_, [&](const Piece& each) { return each.span.last <= span.first; });
  return {first, std::partition_point(first, pieces_.end(),
                                      [&](const Piece& each) { return each.span.first < span.last; })};
}

std::optional<std::vector<Span>> PhaseTable::stretches_of(const std::string& name) const {
  const auto known = places_.find(name);
  std::vector<bool> fits(names_.size());
  for (std::size_t place = 0; place < names_.size(); ++place)
    fits[place] = !is_replaced(place) &&
                  (known != places_.end() ? place == known->second
                                          : ::fnmatch(name.c_str(), names_[place].c_str(), 0) == 0);
  if (std::ranges::count(fits, true) == 0) return std::nullopt;
  std::vector<Span> spans;
  for (const Piece& stretch : stretches_)
    if (fits[stretch.phase]) spans.push_back(stretch.span);
  return spans;
}

std::optional<PhaseTable::Piece> PhaseTable::last_ended(Moment by) const {
  std::optional<Piece> last;
  for (const Piece& stretch : stretches_)
    if (stretch.span.last <= by && (!last || stretch.span.last >= last->span.last)) last = stretch;
  return last;
}

std::vector<Phase> PhaseTable::phases(Moment origin) const {
  std::vector<Phase> all;
  all.reserve(names_.size());
  for (std::size_t place = 0; place < names_.size(); ++place)
    all.push_back({.name = names_[place], .attempts = attempts_[place].number});
  for (const auto& [span, place] : stretches_) {
    all[place].stretches.push_back({span.first - origin, span.last - origin});
    all[place].duration += span.length();
  }
  return all;
}

bool PhaseTable::is_replaced(std::size_t phase, Moment by) const {
  for (std::optional place = phase; place; place = attempts_[*place].outer)
    if (const auto& replaced = attempts_[*place].replaced; replaced && *replaced <= by) return true;
  return false;
}

std::vector<Span> PhaseTable::replaced_time(Moment by, Seconds leeway) const {
  std::vector<Span> all;
  for (const Attempt& attempt : attempts_)
    if (attempt.replaced && *attempt.replaced <= by)
      all.push_back({attempt.start - leeway, *attempt.replaced});
  return joined(std::move(all));
}

bool PhaseTable::reaches_only_replaced(Span span, Moment by) const {
  const auto reached = touching(span);
  std::set<std::size_t> spared;
  for (const Piece& piece : reached) {
    if (!is_replaced(piece.phase, by)) continue;
    for (std::optional place = piece.phase; place; place = attempts_[*place].outer) spared.insert(*place);
  }
  return !spared.empty() &&
         std::ranges::all_of(reached, [&](const Piece& piece) { return spared.contains(piece.phase); });
}

}  // namespace gputare
