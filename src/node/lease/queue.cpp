#include "node/lease/queue.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "base/text.hpp"

namespace gputare {

Queue::Queue(std::vector<SeenTicket> others, const Ticket& ours, const Descent& descent)
    : others_(std::move(others)), place_(ours.place), run_id_(ours.run_id), slices_(ours.slices) {
  std::ranges::sort(others_, {},
                    [](const SeenTicket& seen) { return std::tie(seen.ticket.place, seen.ticket.run_id); });
  for (const SeenTicket& seen : others_) {
    const Ticket& other = seen.ticket;
    if (!other.holds()) continue;
    const bool is_ancestor = std::ranges::count(descent.lineage, other.root) > 0;
    if (is_ancestor || other.run_id == descent.run_id) around_us_.push_back(other.run_id);
  }
}

bool Queue::overlaps(const SeenTicket& other, const std::string& gpu) const {
  const Ticket& theirs = other.ticket;
  if (std::ranges::count(theirs.gpus, gpu) == 0) return false;
  const auto is_whole = [&](const std::vector<Slice>& slices) {
    return std::ranges::count(slices, gpu, &Slice::gpu) == 0;
  };
  return is_whole(slices_) || is_whole(theirs.slices) || std::ranges::any_of(slices_, [&](const Slice& ours) {
           return ours.gpu == gpu && std::ranges::count(theirs.slices, ours) > 0;
         });
}

bool Queue::is_around_us(const std::string& run_id) const {
  return std::ranges::count(around_us_, run_id) > 0;
}

bool Queue::is_lent(const std::string& gpu) const {
  return std::ranges::any_of(others_, [&](const SeenTicket& other) {
    return overlaps(other, gpu) && is_around_us(other.ticket.run_id);
  });
}

const SeenTicket* Queue::holder(const std::string& gpu) const {
  if (is_lent(gpu)) return nullptr;
  const auto found = std::ranges::find_if(
      others_, [&](const SeenTicket& other) { return other.ticket.holds() && overlaps(other, gpu); });
  return found == others_.end() ? nullptr : &*found;
}

bool Queue::came_first(const SeenTicket& other, const std::string& gpu) const {
  // A nested run goes first: a waiter may be waiting for the run around it, which waits for it.
  return around_us_.empty() && !other.asleep && overlaps(other, gpu) &&
         std::tie(other.ticket.place, other.ticket.run_id) < std::tie(place_, run_id_);
}

std::vector<const SeenTicket*> Queue::ahead(const std::string& gpu) const {
  std::vector<const SeenTicket*> waiters;
  for (const auto& other : others_)
    if (other.ticket.stage == Stage::waiting && came_first(other, gpu)) waiters.push_back(&other);
  return waiters;
}

bool Queue::is_yielded(const std::string& gpu) const {
  return std::ranges::any_of(others_, [&](const SeenTicket& other) {
    return other.ticket.stage == Stage::standing_aside && came_first(other, gpu);
  });
}

std::string describe(const SeenTicket& seen) {
  const auto& ticket = seen.ticket;
  return printable(ticket.brief ? fmt::format("{} (pid {}, user {})", ticket.command, ticket.pid, seen.user)
                                : fmt::format("a gputare run (pid {}, user {}): {}", ticket.pid, seen.user,
                                              ticket.command));
}

}  // namespace gputare
