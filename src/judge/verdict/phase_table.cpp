#include "judge/verdict/phase_table.hpp"

#include <algorithm>

namespace gputare {

void PhaseTable::mark(Moment at, const Marked& mark) {
  // A mark that repeats the current phase, as each rank's does, changes nothing.
  if (is_closed_ || (is_open_ && mark.phase == names_[pieces_.back().phase])) return;
  latest_ = std::max(latest_, at);
  if (is_open_) pieces_.back().span.last = latest_;
  is_open_ = mark.phase.has_value();
  if (!mark.phase) return;
  const auto [known, is_new] = places_.try_emplace(*mark.phase, names_.size());
  if (is_new) names_.push_back(*mark.phase);
  pieces_.push_back({{latest_, Moment::max()}, known->second});
}

void PhaseTable::close(Span command) {
  is_closed_ = true;
  for (Piece& piece : pieces_) piece.span = piece.span.within(command);
  std::erase_if(pieces_, [](const Piece& piece) { return piece.span.length() <= 0s; });
}

std::span<const PhaseTable::Piece> PhaseTable::touching(Span span) const {
  const auto first =
      std::ranges::partition_point(pieces_, [&](const Piece& each) { return each.span.last <= span.first; });
  return {first, std::partition_point(first, pieces_.end(),
                                      [&](const Piece& each) { return each.span.first < span.last; })};
}

std::optional<std::vector<Span>> PhaseTable::stretches_of(const std::string& name) const {
  const auto known = places_.find(name);
  if (known == places_.end()) return std::nullopt;
  std::vector<Span> stretches;
  for (const Piece& piece : pieces_)
    if (piece.phase == known->second) stretches.push_back(piece.span);
  return stretches;
}

std::vector<Phase> PhaseTable::phases(Moment origin) const {
  std::vector<Phase> all;
  all.reserve(names_.size());
  for (const std::string& name : names_) all.push_back({.name = name});
  for (const auto& [span, period] : pieces_) {
    all[period].stretches.push_back({span.first - origin, span.last - origin});
    all[period].duration += span.length();
  }
  return all;
}

}  // namespace gputare
