#include "commands/slurm_job/job_target.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/node_list.hpp"
#include "base/os/terminal.hpp"
#include "base/text.hpp"
#include "commands/slurm_job/node_outputs.hpp"
#include "output/console.hpp"

namespace gputare {
namespace {

constexpr Seconds readiness_keeps_for = 1s;
constexpr Seconds pause_between_showings = 100ms;
constexpr std::size_t most_obstacles_shown = 7;
/// So many nodes a second, in all, take a fresh look for a mark.
constexpr double looks_a_second = 200;

bool stayed_shut(const Runner& runner) {
  return runner.answer && runner.answer->gate && !runner.answer->gate->ready;
}

// The command is cut short, since a node shows it only to those who queue behind the run.
constexpr std::size_t command_words_sent = 20;
constexpr std::size_t longest_word_sent = 200;
// This is longer than srun takes to give up on a dead node.
constexpr Seconds time_to_start_mending = 15s;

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
    obstacles_.assign(node_runners_.runners().size(), {});
    was_held_up_ = false;
    const Time now = BootClock::now();
    node_runners_.ask(
        {.verb = Verb::wait, .waited = now - start_},
        {.extra = options_.policy.gate.timeout, .is_enough = [this] { return show_progress(); }});
    if (auto well = node_runners_.all_well(); !well) return fail(well.error());
    if (now >= deadline_ || !has_gone_stale()) return merge();
  }
}

void JobGate::note(const Runner& runner, Obstacles obstacles) {
  was_held_up_ = true;
  obstacles_.at(runner.index) = std::move(obstacles);
}

// Shows what is in the way. Returns true once a node has given up early, since no wait would help that node.
bool JobGate::show_progress() {
  const Time now = BootClock::now();
  if (now < next_showing_) return false;
  next_showing_ = after(now, pause_between_showings);
  ByNode lines;
  GateStatus status;
  for (const auto& runner : node_runners_.runners()) {
    if (stayed_shut(runner) && after(now, readiness_keeps_for) < deadline_) return true;
    if (runner.answer) continue;
    for (const auto& line : obstacles_[runner.index].lines) lines.add(runner.node, line);
    if (!obstacles_[runner.index].lines.empty())
      status.fingerprint += runner.node + obstacles_[runner.index].fingerprint;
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

// On a node that was ready long before the last node, a new process may have started since.
bool JobGate::has_gone_stale() const {
  const auto& runners = node_runners_.runners();
  if (!was_held_up_ || std::ranges::any_of(runners, stayed_shut)) return false;
  const auto [first, last] = std::ranges::minmax_element(runners, {}, &Runner::answered_at);
  return last->answered_at - first->answered_at > readiness_keeps_for;
}

GateEnded JobGate::merge() const {
  GateEnded all{.skipped = options_.no_wait, .ready = true, .waited = BootClock::now() - start_};
  for (const auto& runner : node_runners_.runners()) {
    const auto* const gate = runner.answer && runner.answer->gate ? &*runner.answer->gate : nullptr;
    all.ready = all.ready && gate != nullptr && gate->ready;
    if (gate == nullptr) continue;
    for (const auto& blocker : gate->blockers) all.blockers.emplace_back(blocker).node = runner.node;
    for (const auto& note : gate->notes) all.notes.emplace_back(note).node = runner.node;
  }
  return all;
}

RunnerConfig JobTarget::config(RunnerMode mode) const {
  RunnerConfig config{.mode = mode, .typed = run_.options.typed, .header = run_.header};
  config.has_command = purpose_ == Purpose::run;

  auto& words = config.header.command;
  words.resize(std::min(words.size(), command_words_sent));
  for (auto& word : words) word.resize(std::min(word.size(), longest_word_sent));
  return config;
}

Result<> JobTarget::open() {
  if (run_.options.any)
    return fail("--any cannot be used with --slurm, since srun decides which GPUs the tasks see",
                "ask Slurm for the number of GPUs that you need");
  node_runners_.emplace(
      run_.supervisor, run_.options,
      NodeRunners::Listener{
          .on_event = [this](const Runner& runner, const Event& event) { take(runner, event); },
          .on_obstacles =
              [this](const Runner& runner, Obstacles obstacles) {
                if (gate_ != nullptr) gate_->note(runner, std::move(obstacles));
              },
          .on_notice = [this](const Runner& runner,
                              const std::string& text) { notices_.add_messages(runner.node, text); },
          .on_trouble =
              [this](const Runner& runner, const Error& error) {
                if (watching_) run_.record({BootClock::now(), runner.node, Trouble{.message = error.what}});
              }});
  const auto started = node_runners_->start(job_, config(RunnerMode::run), run_.options.slurm_timeout);
  pending_restores_.resize(node_runners_->runners().size());
  if (auto linked = started.and_then([&] { return node_runners_->synchronise(); }); !linked) return linked;
  is_open_ = true;
  node_runners_->ask({Verb::open}, {});
  print_notices();
  return node_runners_->all_well();
}

Result<GateEnded> JobTarget::wait(Time start) {
  std::optional<JobGate> gate{std::in_place, *node_runners_, run_.options, start};
  gate_ = &*gate;
  auto ended = gate->wait();
  gate_ = nullptr;
  gate.reset();
  print_notices();
  return ended;
}

Result<> JobTarget::prepare() {
  // A node may die between making a setting and saying so.
  for (const auto& runner : node_runners_->runners())
    pending_restores_[runner.index].is_needed =
        run_.options.settings.any() && runner.state != Runner::State::gone;
  watching_ = true;
  node_runners_->ask({Verb::prepare}, {});
  print_notices();
  return node_runners_->all_well();
}

void JobTarget::take(const Runner& runner, const Event& event) {
  if (const auto* const locked = std::get_if<Locked>(&event.body)) {
    std::vector<std::string> by_hand;
    for (const auto& lock : locked->locks)
      if (!lock.adopted) by_hand.push_back(lock.mend);
    pending_restores_[runner.index] = {!by_hand.empty(), locked->route == Route::daemon, join(by_hand, "; ")};
  }
  if (std::holds_alternative<Released>(event.body)) pending_restores_[runner.index] = {};
  run_.record(event);
}

// GPUTARE_GPUS is unset, since srun would pass one node's GPUs on to the other nodes.
std::vector<VariableChange> JobTarget::environment() const {
  auto variables = variables_to_enter(job_);
  variables.push_back({"GPUTARE_GPUS"});
  return variables;
}

void JobTarget::look(LookNow wanted) {
  wants_a_look_ = !wanted.is_awaited;
  wanted.is_awaited ? node_runners_->tell({Verb::look_at_once}) : on_tick();
}

void JobTarget::on_tick() {
  const Time now = BootClock::now();
  if (!wants_a_look_ || now < next_look_) return;
  wants_a_look_ = false;
  next_look_ = after(now, Seconds{static_cast<double>(node_runners_->runners().size()) / looks_a_second});
  node_runners_->tell({Verb::look});
}

bool JobTarget::has_onlookers() const {
  return std::ranges::any_of(node_runners_->runners(), &Runner::has_onlookers);
}

void JobTarget::share(const std::optional<SoFar>& so_far) {
  node_runners_->tell({.verb = Verb::share, .so_far = so_far});
}

void JobTarget::take_last_snapshot(ProcessId command) {
  node_runners_->ask({.verb = Verb::take_last_snapshot, .command = command}, {.gives_up = false});
  watching_ = false;
}

void JobTarget::release() {
  watching_ = false;
  std::vector<Runner> unrestored;
  if (is_open_) {
    node_runners_->ask({Verb::release}, {.gives_up = false});
    for (const auto& runner : node_runners_->runners())
      if (runner.answer->error && pending_restores_[runner.index].is_needed) unrestored.push_back(runner);
  }
  node_runners_.reset();
  if (!unrestored.empty()) mend(unrestored);
  print_notices();
}

// Slurm kills a step's processes all at once, so a new step restores from the journals.
void JobTarget::mend(const std::vector<Runner>& unrestored) {
  std::vector<std::string> reachable;
  for (const auto& runner : unrestored)
    if (runner.state != Runner::State::silent) reachable.push_back(runner.node);

  std::map<std::string, Answer> answers;
  if (!reachable.empty()) {
    NodeRunners menders{run_.supervisor, run_.options};
    const Seconds limit = std::min(time_to_start_mending, run_.options.slurm_timeout);
    if (menders.start(job_.narrowed(reachable), config(RunnerMode::mend), limit,
                      Supervisor::Interruptible::no))
      menders.await_answers({.gives_up = false});
    for (const auto& runner : menders.runners())
      if (runner.answer) answers[runner.node] = *runner.answer;
  }
  for (const auto& runner : unrestored) {
    const auto answer = answers.find(runner.node);
    if (answer != answers.end() && !answer->second.error) {
      run_.record({BootClock::now(), runner.node, Released{}});
    } else {
      report_unrestored(runner, answer == answers.end() ? std::nullopt : answer->second.error);
    }
  }
}

void JobTarget::report_unrestored(const Runner& runner, const std::optional<Error>& mending) {
  const PendingRestore& pending = pending_restores_[runner.index];
  if (pending.through_daemon && runner.state == Runner::State::gone)
    return notices_.add(runner.node,
                        "warning: it cannot be reached, so its daemon is left to restore the settings");
  const Error error{
      fmt::format("the GPUs of {} may still be locked: {}{}", runner.node, runner.answer->error->what,
                  mending ? "; and they could not be restored: " + mending->what : ""),
      fmt::format("unless gputare daemon, gputare slurm epilog or a reboot has restored them, run on {}: "
                  "gputare restore{}",
                  runner.node, pending.mend.empty() ? "" : fmt::format(" (or: {})", pending.mend))};
  run_.record({BootClock::now(), runner.node, Released{error}});
}

void JobTarget::print_notices() { print_message(std::exchange(notices_, {}).as_messages()); }

}  // namespace gputare
