#include "commands/slurm_job/node_runners.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/node_list.hpp"
#include "base/quantity_text.hpp"
#include "session/header.hpp"

namespace gputare {
namespace {

using State = Post::State;

// Linux takes no variable over 128 KiB.
constexpr std::size_t longest_runner_config = 120'000;
constexpr int clock_rounds = 3;
constexpr double pongs_a_second = 200;
constexpr Seconds shortest_ping_period = 1s;
// A node runner has a deadline for every driver call, so this is only against an answer that never arrives.
constexpr int driver_timeouts_per_order = 20;
// An error that every node has must not look like one node's.
constexpr Seconds time_for_like_errors = 1s;
constexpr Seconds time_to_leave = 5s;

// A node that has answered well may have been lost since.
std::optional<Error> failure_of(const Post& post) {
  if (!post.answer) return std::nullopt;
  return post.answer->error || post.state == State::serving ? post.answer->error : post.loss;
}

}  // namespace

NodeRunners::NodeRunners(Supervisor& supervisor, const Options& options, Listener listener)
    : supervisor_(supervisor), options_(options), listener_(std::move(listener)) {
  supervisor_.also_wait_for = [this] {
    std::vector<pollfd> interests;
    for (const auto& step : steps_) step.add_interests(interests);
    return interests;
  };
  supervisor_.on_wake = [this](Seconds waited) { wake(waited); };
}

// A step with a silent node is left running: killing it would take that node's last chance to restore.
NodeRunners::~NodeRunners() {
  listener_ = {};
  ping_period_.reset();
  for (auto& step : steps_) step.dismiss();
  std::vector<bool> is_stuck(steps_.size());
  for (const auto& post : posts_) {
    if (post.step >= steps_.size()) continue;
    if (post.state == State::starting) steps_[post.step].abort();
    if (post.state == State::silent) is_stuck[post.step] = true;
  }
  const Time deadline = after(BootClock::now(), time_to_leave);
  for (std::size_t at = 0; at < steps_.size(); ++at)
    while (!is_stuck[at] && !steps_[at].has_ended() && BootClock::now() < deadline)
      supervisor_.poll(deadline);
  supervisor_.also_wait_for = nullptr;
  supervisor_.on_wake = nullptr;
}

Result<> NodeRunners::start(const Allocation& job, RunnerConfig config, Seconds limit,
                            Supervisor::Interruptible interruptible) {
  for (const auto& group : job.groups)
    for (const auto& node : group.nodes) index_by_node_.emplace(node, 0);
  std::vector<std::string> nodes;
  nodes.reserve(index_by_node_.size());
  for (const auto& [node, index] : index_by_node_) nodes.push_back(node);
  std::ranges::sort(nodes, node_before);
  for (const auto& node : nodes) {
    index_by_node_[node] = posts_.size();
    posts_.push_back({.node = node, .index = posts_.size()});
  }
  config.nodes = static_cast<int>(posts_.size());
  const auto await = [&] { return await_start(limit, interruptible); };
  if (auto started = launch(job, config).and_then(await); !started) return started;

  // Those nodes lack this program, or have another build in its place.
  std::vector<std::string> lacking;
  for (const auto& post : posts_)
    if (post.state == State::failed_to_start) lacking.push_back(post.node);
  if (lacking.empty()) return {};
  config.copy = "/tmp/gputare-" + new_run_id();
  return launch(job.narrowed(lacking), config).and_then(await);
}

Result<> NodeRunners::launch(const Allocation& job, const RunnerConfig& config) {
  const Step::Launch launch{job.job_id, encode_runner_config(config), config.copy};
  if (launch.config.size() > longest_runner_config)
    return fail("the flags and the config file are too long to send to the nodes", "keep them under 100 KB");
  for (const auto& group : job.groups) {
    auto step = Step::start(group, launch);
    if (!step) return fail(step.error());
    for (const auto& node : group.nodes) {
      Post& post = posts_[index_by_node_.at(node)];
      post = {.node = node, .index = post.index, .step = steps_.size()};
    }
    steps_.push_back(std::move(*step));
  }
  return {};
}

Result<> NodeRunners::await_start(Seconds limit, Supervisor::Interruptible interruptible) {
  starting_ = static_cast<std::size_t>(std::ranges::count(posts_, State::starting, &Post::state));
  unanswered_ =
      static_cast<std::size_t>(std::ranges::count_if(posts_, [](const Post& post) { return !post.answer; }));
  for (const Time deadline = after(BootClock::now(), limit); starting_ > 0 && BootClock::now() < deadline;) {
    supervisor_.poll(deadline);
    if (supervisor_.interruption() && interruptible == Supervisor::Interruptible::yes)
      return supervisor_.can_go_on();
  }
  for (auto& post : posts_)
    if (post.state == State::starting)
      settle(post, {.error = Error{steps_[post.step].with_last_words(
                                       "Slurm has not started gputare there after " + to_text(limit)),
                                   std::string{see_slurmd} + "; if it is only slow, raise --slurm-timeout"}});
  return {};
}

Result<> NodeRunners::synchronise() {
  for (int round = 0; round < clock_rounds; ++round) {
    if (auto well = all_well(); !well) return well;
    ping();
    expect_answers(ping_id_);
    await_answers({});
  }
  ping_period_ = std::max(shortest_ping_period, Seconds{static_cast<double>(posts_.size()) / pongs_a_second});
  return all_well();
}

void NodeRunners::ping() {
  ping_id_ = ++last_id_;
  pinged_at_ = BootClock::now();
  for (auto& step : steps_) step.send(encode_order({Verb::ping, ping_id_}));
}

void NodeRunners::expect_answers(int id) {
  awaited_id_ = id;
  unanswered_ = posts_.size();
  first_error_at_.reset();
  for (auto& post : posts_) {
    post.answer.reset();
    if (post.state != State::serving) settle(post, {.error = post.loss});
  }
}

void NodeRunners::ask(Order order, const Patience& patience) {
  order.id = ++last_id_;
  expect_answers(order.id);
  for (auto& step : steps_) step.send(encode_order(order));
  await_answers(patience);
}

void NodeRunners::await_answers(const Patience& patience) {
  // With no heartbeat yet, nothing else would tell of a node that hangs.
  const Seconds limit = patience.extra + (ping_period_ ? options_.driver_timeout * driver_timeouts_per_order +
                                                             options_.driver_start_timeout + 1min
                                                       : options_.slurm_timeout);
  const Time deadline = after(BootClock::now(), limit);
  for (bool last_chance = false; unanswered_ > 0 && !last_chance;) {
    const Time give_up_at =
        patience.gives_up && first_error_at_ ? after(*first_error_at_, time_for_like_errors) : Time::max();
    if (BootClock::now() >= give_up_at || (patience.gives_up && supervisor_.interruption())) return;
    // We may have been stopped, so what has arrived is read before the deadline is judged.
    last_chance = BootClock::now() >= deadline;
    supervisor_.poll(std::min(deadline, give_up_at));
    if (patience.is_enough && patience.is_enough()) return;
  }
  for (auto& post : posts_)
    if (!post.answer) lose(post, State::silent, {"it has not answered after " + to_text(limit), see_slurmd});
}

Result<> NodeRunners::all_well() const {
  if (supervisor_.interruption()) return supervisor_.can_go_on();
  const Post* first = nullptr;
  for (const auto& post : posts_)
    if (failure_of(post) && (first == nullptr || post.answered_at < first->answered_at)) first = &post;
  if (first == nullptr) return {};
  const Error error = *failure_of(*first);
  std::vector<std::string> alike;
  for (const auto& post : posts_)
    if (failure_of(post) == error) alike.push_back(post.node);
  return fail(fmt::format("{}: {}", node_list(alike), error.what), error.next_step);
}

}  // namespace gputare
