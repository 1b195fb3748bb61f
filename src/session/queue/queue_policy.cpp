#include "session/queue/queue_policy.hpp"

#include <algorithm>
#include <iterator>

namespace gputare {
namespace {

// The process that holds up the first run in line may be the very server that the second run means to measure
// (--own).
constexpr Seconds patience_before_standing_aside = 3s;
constexpr Seconds time_to_step_back_in = 500ms;
constexpr Seconds poll_interval_at_the_front = 50ms;
constexpr std::size_t most_poll_intervals = 10;

}  // namespace

void QueuePolicy::survey() {
  reservation_.want(node_.uuids(wanted_), stands_aside_);
  candidates_ = wanted_;
  std::erase_if(candidates_,
                [&](int index) { return reservation_.siblings().is_delegated(node_.at(index).info.uuid); });
  list_obstacles();
}

void QueuePolicy::list_obstacles() {
  obstacles_.clear();
  for (const auto& gpu : node_.gpus())
    if (auto obstacle = reservation_.obstacle(gpu.info.uuid))
      obstacles_[gpu.info.index] = std::move(*obstacle);
}

std::vector<int> QueuePolicy::free() const {
  std::vector<int> indexes;
  std::ranges::copy_if(candidates_, std::back_inserter(indexes),
                       [&](int index) { return !obstacles_.contains(index); });
  return indexes;
}

std::vector<std::string> QueuePolicy::wanted_from_others() const {
  if (free().size() >= needed()) return {};
  auto held = candidates_;
  std::erase_if(held, [&](int index) { return !obstacles_.contains(index); });
  return node_.uuids(held);
}

std::optional<std::vector<int>> QueuePolicy::pick(const GateStatus& status, Time now) {
  auto picked = free();
  const bool our_turn = picked.size() >= needed();
  std::erase_if(picked, [&](int index) { return std::ranges::count(status.ready_gpus, index) == 0; });
  const bool ready = picked.size() >= needed();
  ready_since_ = ready ? std::optional{ready_since_.value_or(now)} : std::nullopt;

  const bool held_up = our_turn && !ready && status.lasting;
  held_up_since_ = held_up ? std::optional{held_up_since_.value_or(now)} : std::nullopt;

  const auto unreserved = std::ranges::count_if(
      node_.uuids(candidates_), [&](const std::string& gpu) { return !reservation_.is_reserved(gpu); });
  stands_aside_ = std::cmp_less(unreserved, needed()) ||
                  (held_up && now - *held_up_since_ >= patience_before_standing_aside);

  if (!ready) return std::nullopt;
  picked.resize(needed());
  return picked;
}

bool QueuePolicy::may_pass(const std::vector<int>& picked, Time now) const {
  return now - ready_since_.value_or(now) >= time_to_step_back_in ||
         std::ranges::none_of(node_.uuids(picked),
                              [&](const std::string& gpu) { return reservation_.queue().is_yielded(gpu); });
}

bool QueuePolicy::take(const std::vector<int>& picked) {
  const bool taken = reservation_.take(node_.uuids(picked));
  list_obstacles();
  return taken && std::ranges::none_of(picked, [&](int index) { return obstacles_.contains(index); });
}

bool QueuePolicy::drop(int candidate) {
  if (needs_all()) return false;
  std::erase(wanted_, candidate);
  std::erase(candidates_, candidate);
  return true;
}

Seconds QueuePolicy::poll_interval() const {
  std::size_t fewest_ahead = most_poll_intervals;
  for (const auto& gpu : node_.uuids(candidates_))
    fewest_ahead = std::min(fewest_ahead, reservation_.queue().ahead(gpu).size());
  return poll_interval_at_the_front * std::max<std::size_t>(fewest_ahead, 1);
}

}  // namespace gputare
