#include "commands/slurm_job/job_gate.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/node_list.hpp"
#include "base/os/terminal.hpp"
#include "commands/slurm_job/by_node.hpp"
#include "output/console.hpp"

namespace gputare {
namespace {

constexpr Seconds readiness_keeps_for = 1s;
constexpr Seconds pause_between_showings = 100ms;
constexpr std::size_t most_obstacles_shown = 7;

bool stayed_shut(const Post& post) { return post.answer && post.answer->gate && !post.answer->gate->ready; }

}  // namespace

JobGate::JobGate(NodeRunners& node_runners, const Options& options, Time start)
    : node_runners_(node_runners),
      options_(options),
      start_(start),
      deadline_(after(start, options.policy.gate.timeout)),
      progress_({}, message_style(), redrawable_width(STDERR_FILENO), options.policy.gate.timeout) {}

JobGate::~JobGate() { print_message(progress_.erase()); }

Result<GateEnded> JobGate::wait() {
  while (true) {
    obstacles_.assign(node_runners_.posts().size(), {});
    was_held_up_ = false;
    const Time now = BootClock::now();
    node_runners_.ask(
        {.verb = Verb::wait, .waited = now - start_},
        {.extra = options_.policy.gate.timeout, .is_enough = [this] { return show_progress(); }});
    if (auto well = node_runners_.all_well(); !well) return fail(well.error());
    if (now >= deadline_ || !has_gone_stale()) return merge();
  }
}

void JobGate::note(const Post& post, Obstacles obstacles) {
  was_held_up_ = true;
  obstacles_.at(post.index) = std::move(obstacles);
}

// True once a node has given up ahead of time, since no wait would mend it.
bool JobGate::show_progress() {
  const Time now = BootClock::now();
  if (now < next_showing_) return false;
  next_showing_ = after(now, pause_between_showings);
  ByNode lines;
  GateStatus status;
  for (const auto& post : node_runners_.posts()) {
    if (stayed_shut(post) && after(now, readiness_keeps_for) < deadline_) return true;
    if (post.answer) continue;
    for (const auto& line : obstacles_[post.index].lines) lines.add(post.node, line);
    if (!obstacles_[post.index].lines.empty())
      status.fingerprint += post.node + obstacles_[post.index].fingerprint;
  }
  std::vector<std::string> other_nodes;
  for (const auto& group : lines.groups()) {
    if (status.blockers.size() < most_obstacles_shown) {
      status.blockers.push_back({.message = fmt::format("{}: {}", node_list(group.nodes), group.text)});
    } else {
      other_nodes.insert(other_nodes.end(), group.nodes.begin(), group.nodes.end());
    }
  }
  if (!other_nodes.empty()) status.blockers.push_back({.message = "and more on " + node_list(other_nodes)});
  if (!status.blockers.empty() && can_print_message()) print_message(progress_.update(status, now - start_));
  return false;
}

// A node that was ready long before the last one may have got a tenant since.
bool JobGate::has_gone_stale() const {
  const auto& posts = node_runners_.posts();
  if (!was_held_up_ || std::ranges::any_of(posts, stayed_shut)) return false;
  const auto [first, last] = std::ranges::minmax_element(posts, {}, &Post::answered_at);
  return last->answered_at - first->answered_at > readiness_keeps_for;
}

GateEnded JobGate::merge() const {
  GateEnded all{.skipped = options_.no_wait, .ready = true, .waited = BootClock::now() - start_};
  for (const auto& post : node_runners_.posts()) {
    const auto* const gate = post.answer && post.answer->gate ? &*post.answer->gate : nullptr;
    all.ready = all.ready && gate != nullptr && gate->ready;
    if (gate == nullptr) continue;
    for (const auto& blocker : gate->blockers) all.blockers.emplace_back(blocker).node = post.node;
    for (const auto& note : gate->notes) all.notes.emplace_back(note).node = post.node;
  }
  return all;
}

}  // namespace gputare
