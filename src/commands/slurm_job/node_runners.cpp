#include "commands/slurm_job/node_runners.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/node_list.hpp"
#include "base/overloaded.hpp"
#include "base/quantity_text.hpp"
#include "session/header.hpp"

namespace gputare {
namespace {

using State = Runner::State;

// Linux takes no variable over 128 KiB.
constexpr std::size_t longest_runner_config = 120'000;
constexpr int clock_rounds = 3;
constexpr double pongs_a_second = 200;
constexpr Seconds shortest_ping_period = 1s;
// A node runner has its own deadline for every driver call, so this limit only guards against an answer that
// never arrives.
constexpr int driver_timeouts_per_order = 20;
// After the first error the other nodes get this long to answer, so that an error on every node does not look
// like one node's.
constexpr Seconds time_for_like_errors = 1s;
constexpr Seconds time_to_leave = 5s;

// A node that has answered well may have been lost since.
std::optional<Error> failure_of(const Runner& runner) {
  if (!runner.answer) return std::nullopt;
  return runner.answer->error || runner.state == State::serving ? runner.answer->error : runner.loss;
}

constexpr Seconds shortest_silence = 10s;
constexpr int pings_in_a_silence = 4;

}  // namespace

NodeRunners::NodeRunners(Supervisor& supervisor, const Options& options, Listener listener)
    : supervisor_(supervisor),
      options_(options),
      listener_(std::move(listener)),
      descriptors_(supervisor.also_wait_for([this] { return interests(); })),
      wakes_(supervisor.on_wake([this](Seconds waited) { wake(waited); })) {}

std::vector<pollfd> NodeRunners::interests() const {
  std::vector<pollfd> wanted;
  for (const auto& step : steps_) step.add_interests(wanted);
  return wanted;
}

// A step with a silent node is left running: killing it would take that node's last chance to restore.
NodeRunners::~NodeRunners() {
  listener_ = {};
  ping_period_.reset();
  for (auto& step : steps_) step.dismiss();
  std::vector<bool> is_stuck(steps_.size());
  for (const auto& runner : runners_) {
    if (runner.step >= steps_.size()) continue;
    if (runner.state == State::starting) steps_[runner.step].abort();
    if (runner.state == State::silent) is_stuck[runner.step] = true;
  }
  const Time deadline = after(BootClock::now(), time_to_leave);
  for (std::size_t at = 0; at < steps_.size(); ++at)
    while (!is_stuck[at] && !steps_[at].has_ended() && BootClock::now() < deadline)
      supervisor_.poll(deadline);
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
    index_by_node_[node] = runners_.size();
    runners_.push_back({.node = node, .index = runners_.size()});
  }
  config.nodes = static_cast<int>(runners_.size());
  const auto await = [&] { return await_start(limit, interruptible); };
  if (auto started = launch(job, config).and_then(await); !started) return started;

  // Those nodes lack this program, or have another build in its place.
  std::vector<std::string> lacking;
  for (const auto& runner : runners_)
    if (runner.state == State::failed_to_start) lacking.push_back(runner.node);
  if (lacking.empty()) return {};
  config.copy = "/tmp/gputare-" + new_run_id();
  return launch(job.narrowed(lacking), config).and_then(await);
}

Result<> NodeRunners::launch(const Allocation& job, const RunnerConfig& config) {
  const SrunStep::Launch launch{job.job_id, encode_runner_config(config), config.copy};
  if (launch.config.size() > longest_runner_config)
    return fail("the flags and the config file are too long to send to the nodes", "keep them under 100 KB");
  for (const auto& group : job.groups) {
    auto step = SrunStep::start(group, launch);
    if (!step) return fail(step.error());
    for (const auto& node : group.nodes) {
      Runner& runner = runners_[index_by_node_.at(node)];
      runner = {.node = node, .index = runner.index, .step = steps_.size()};
    }
    steps_.push_back(std::move(*step));
  }
  return {};
}

Result<> NodeRunners::await_start(Seconds limit, Supervisor::Interruptible interruptible) {
  starting_ = static_cast<std::size_t>(std::ranges::count(runners_, State::starting, &Runner::state));
  unanswered_ = static_cast<std::size_t>(
      std::ranges::count_if(runners_, [](const Runner& runner) { return !runner.answer; }));
  for (const Time deadline = after(BootClock::now(), limit); starting_ > 0 && BootClock::now() < deadline;) {
    supervisor_.poll(deadline);
    if (supervisor_.interruption() && interruptible == Supervisor::Interruptible::yes)
      return supervisor_.can_go_on();
  }
  for (auto& runner : runners_)
    if (runner.state == State::starting)
      settle(runner,
             {.error = Error{steps_[runner.step].with_last_messages(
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
  ping_period_ =
      std::max(shortest_ping_period, Seconds{static_cast<double>(runners_.size()) / pongs_a_second});
  return all_well();
}

void NodeRunners::ping() {
  ping_id_ = ++last_id_;
  pinged_at_ = BootClock::now();
  for (auto& step : steps_) step.send(encode_order({Verb::ping, ping_id_}));
}

void NodeRunners::expect_answers(int id) {
  awaited_id_ = id;
  unanswered_ = runners_.size();
  first_error_at_.reset();
  for (auto& runner : runners_) {
    runner.answer.reset();
    if (runner.state != State::serving) settle(runner, {.error = runner.loss});
  }
}

void NodeRunners::ask(Order order, const Patience& patience) {
  order.id = ++last_id_;
  expect_answers(order.id);
  tell(order);
  await_answers(patience);
}

void NodeRunners::tell(const Order& order) {
  for (auto& step : steps_) step.send(encode_order(order));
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
    // This process may have been stopped, so what has arrived is read before the deadline is judged.
    last_chance = BootClock::now() >= deadline;
    supervisor_.poll(std::min(deadline, give_up_at));
    if (patience.is_enough && patience.is_enough()) return;
  }
  for (auto& runner : runners_)
    if (!runner.answer)
      lose(runner, State::silent, {"it has not answered after " + to_text(limit), see_slurmd});
}

Result<> NodeRunners::all_well() const {
  if (supervisor_.interruption()) return supervisor_.can_go_on();
  const Runner* first = nullptr;
  for (const auto& runner : runners_)
    if (failure_of(runner) && (first == nullptr || runner.answered_at < first->answered_at)) first = &runner;
  if (first == nullptr) return {};
  const Error error = *failure_of(*first);
  std::vector<std::string> alike;
  for (const auto& runner : runners_)
    if (failure_of(runner) == error) alike.push_back(runner.node);
  return fail(fmt::format("{}: {}", node_list(alike), error.what), error.next_step);
}

void NodeRunners::wake(Seconds waited) {
  listened_ += waited;
  for (std::size_t at = 0; at < steps_.size(); ++at) {
    if (steps_[at].has_ended()) continue;
    const auto on_task_failure = [&](const std::string& node, std::string_view how) {
      const auto found = index_by_node_.find(node);
      if (found == index_by_node_.end() || runners_[found->second].step != at) return;
      Runner& runner = runners_[found->second];
      if (runner.state == State::starting)
        return lose(runner, State::failed_to_start,
                    {steps_[at].with_last_messages(fmt::format("gputare cannot start there: {}", how)),
                     "install gputare on the nodes, at the same path as here"});
      lose(runner, State::gone, {fmt::format("gputare's task there has ended: {}", how), see_slurmd});
    };
    steps_[at].drain({[this](std::string_view line) { take_line(line); }, on_task_failure});
    if (steps_[at].has_ended()) notice_end(at);
  }
  if (ping_period_ && BootClock::now() - pinged_at_ >= *ping_period_) {
    notice_silence();
    ping();
  }
}

void NodeRunners::take_line(std::string_view line) {
  const auto frame = parse_frame(line);
  const auto found = frame ? index_by_node_.find(frame->node) : index_by_node_.end();
  if (found == index_by_node_.end()) return;
  Runner& runner = runners_[found->second];
  runner.heard_at = listened_;
  if (runner.state == State::silent) runner.state = State::serving;
  const auto [gap, message] = runner.frames.take(*frame);
  auto report = message ? decode_report(*message) : std::nullopt;
  if (report) take_report(runner, *report);
  if (!gap && (report || !message)) return;
  const Error lost{"some of its reports were lost on their way through srun", see_slurmd};
  if (listener_.on_trouble) listener_.on_trouble(runner, lost);
  settle(runner, {.error = lost});  // The answer may have been among them.
}

void NodeRunners::take_report(Runner& runner, Report& report) {
  std::visit(Overloaded{[&](Event& event) {
                          event.time = runner.clock.to_ours(event.time);
                          event.node = runner.node;
                          if (auto* const hello = std::get_if<Hello>(&event.body))
                            hello->clock_offset = -runner.clock.offset();

                          if (listener_.on_event) listener_.on_event(runner, event);
                        },
                        [&](Greeting& /*greeting*/) {
                          if (runner.state != State::starting) return;
                          runner.state = State::serving;
                          --starting_;
                        },
                        [&](Pong& pong) { take_pong(runner, pong); },
                        [&](Answer& answer) {
                          if (answer.id == awaited_id_) settle(runner, std::move(answer));
                        },
                        [&](Obstacles& obstacles) {
                          if (listener_.on_obstacles) listener_.on_obstacles(runner, std::move(obstacles));
                        },
                        [&](Notice& notice) {
                          if (listener_.on_notice) listener_.on_notice(runner, std::move(notice.text));
                        },
                        [&](Onlookers& onlookers) { runner.has_onlookers = onlookers.are_there; },
                        [&](View& view) {
                          if (listener_.on_view) listener_.on_view(runner, view.encoded);
                        },
                        [&](Farewell& farewell) {
                          lose(runner, State::gone,
                               {farewell.reason, "see whether the job was cancelled, or ran out of time"});
                        }},
             report);
}

void NodeRunners::take_pong(Runner& runner, const Pong& pong) {
  if (pong.id != ping_id_) return;
  if (ping_period_) return runner.clock.follow(pinged_at_, pong.clock, BootClock::now());
  runner.clock.measure(pinged_at_, pong.clock, BootClock::now());
  settle(runner, {});
}

// The nodes that never started come first, since they are the cause.
void NodeRunners::notice_end(std::size_t step) {
  for (auto& runner : runners_)
    if (runner.step == step && runner.state == State::starting)
      lose(runner, State::gone,
           {steps_[step].with_last_messages("Slurm did not start gputare there"),
            "check that the job is yours and still runs, and that srun --overlap hostname works in it"});
  for (auto& runner : runners_)
    if (runner.step == step)
      lose(runner, State::gone,
           {steps_[step].with_last_messages("the srun that links gputare to it has ended"),
            "see whether the step was cancelled, or a node has failed (sinfo -R)"});
}

void NodeRunners::notice_silence() {
  const Seconds limit = std::max(shortest_silence, *ping_period_ * pings_in_a_silence);
  for (auto& runner : runners_)
    if (runner.state == State::serving && listened_ - runner.heard_at >= limit)
      lose(runner, State::silent, {"it has been silent for " + to_text(limit), see_slurmd});
}

void NodeRunners::lose(Runner& runner, State state, Error why) {
  if (runner.state == State::gone || runner.state == State::failed_to_start) return;
  if (std::exchange(runner.state, state) == State::starting) --starting_;
  runner.loss = std::move(why);
  if (listener_.on_trouble && state != State::failed_to_start) listener_.on_trouble(runner, runner.loss);
  first_error_at_ = first_error_at_.value_or(BootClock::now());
  settle(runner, {.error = runner.loss});
}

void NodeRunners::settle(Runner& runner, Answer answer) {
  if (runner.answer) return;
  if (answer.error && !first_error_at_) first_error_at_ = BootClock::now();
  runner.answer = std::move(answer);
  runner.answered_at = BootClock::now();
  --unanswered_;
}

}  // namespace gputare
