#include "commands/slurm_job/job_target.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "output/console.hpp"

namespace gputare {
namespace {

// The nodes show the command only to those who queue behind the run.
constexpr std::size_t command_words_sent = 20;
constexpr std::size_t longest_word_sent = 200;
// Longer than srun takes to give up on a dead node.
constexpr Seconds time_to_start_mending = 15s;

}  // namespace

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
          .on_event = [this](const Post& post, const Event& event) { take(post, event); },
          .on_obstacles =
              [this](const Post& post, Obstacles obstacles) {
                if (gate_ != nullptr) gate_->note(post, std::move(obstacles));
              },
          .on_notice = [this](const Post& post,
                              const std::string& text) { notices_.add_messages(post.node, text); },
          .on_trouble =
              [this](const Post& post, const Error& error) {
                if (watching_) run_.record({BootClock::now(), post.node, Trouble{.message = error.what}});
              }});
  const auto started = node_runners_->start(job_, config(RunnerMode::run), run_.options.slurm_timeout);
  debts_.resize(node_runners_->posts().size());
  if (auto linked = started.and_then([&] { return node_runners_->synchronise(); }); !linked) return linked;
  is_open_ = true;
  node_runners_->ask({Verb::open}, {});
  tell_notices();
  return node_runners_->all_well();
}

Result<GateEnded> JobTarget::wait(Time start) {
  std::optional<JobGate> gate{std::in_place, *node_runners_, run_.options, start};
  gate_ = &*gate;
  auto ended = gate->wait();
  gate_ = nullptr;
  gate.reset();
  tell_notices();
  return ended;
}

Result<> JobTarget::prepare() {
  // A node may die between making a setting and saying so.
  for (const auto& post : node_runners_->posts())
    debts_[post.index].is_owed = run_.options.settings.any() && post.state != Post::State::gone;
  watching_ = true;
  node_runners_->ask({Verb::prepare}, {});
  tell_notices();
  return node_runners_->all_well();
}

void JobTarget::take(const Post& post, const Event& event) {
  if (const auto* const locked = std::get_if<Locked>(&event.body)) {
    std::vector<std::string> by_hand;
    for (const auto& lock : locked->locks)
      if (!lock.adopted) by_hand.push_back(lock.mend);
    debts_[post.index] = {!by_hand.empty(), locked->route == Route::daemon, join(by_hand, "; ")};
  }
  if (std::holds_alternative<Released>(event.body)) debts_[post.index] = {};
  run_.record(event);
}

// One node's GPUs would be wrong on the others, to which srun passes the variable on.
std::vector<VariableChange> JobTarget::environment() const {
  auto variables = variables_to_enter(job_);
  variables.push_back({"GPUTARE_GPUS"});
  return variables;
}

void JobTarget::take_last_snapshot(ProcessId command) {
  node_runners_->ask({.verb = Verb::take_last_snapshot, .command = command}, {.gives_up = false});
  watching_ = false;
}

void JobTarget::release() {
  watching_ = false;
  std::vector<Post> owing;
  if (is_open_) {
    node_runners_->ask({Verb::release}, {.gives_up = false});
    for (const auto& post : node_runners_->posts())
      if (post.answer->error && debts_[post.index].is_owed) owing.push_back(post);
  }
  node_runners_.reset();
  if (!owing.empty()) mend(owing);
  tell_notices();
}

// Slurm kills a step's processes all at once, so a new step restores from the journals.
void JobTarget::mend(const std::vector<Post>& owing) {
  std::vector<std::string> reachable;
  for (const auto& post : owing)
    if (post.state != Post::State::silent) reachable.push_back(post.node);

  std::map<std::string, Answer> answers;
  if (!reachable.empty()) {
    NodeRunners menders{run_.supervisor, run_.options};
    const Seconds limit = std::min(time_to_start_mending, run_.options.slurm_timeout);
    if (menders.start(job_.narrowed(reachable), config(RunnerMode::mend), limit,
                      Supervisor::Interruptible::no))
      menders.await_answers({.gives_up = false});
    for (const auto& post : menders.posts())
      if (post.answer) answers[post.node] = *post.answer;
  }
  for (const auto& post : owing) {
    const auto answer = answers.find(post.node);
    if (answer != answers.end() && !answer->second.error) {
      run_.record({BootClock::now(), post.node, Released{}});
    } else {
      report_debt(post, answer == answers.end() ? std::nullopt : answer->second.error);
    }
  }
}

void JobTarget::report_debt(const Post& post, const std::optional<Error>& mending) {
  const Debt& debt = debts_[post.index];
  if (debt.through_daemon && post.state == Post::State::gone)
    return notices_.add(post.node,
                        "warning: it cannot be reached, so its daemon is left to restore the settings");
  const Error error{
      fmt::format("the GPUs of {} may still be locked: {}{}", post.node, post.answer->error->what,
                  mending ? "; and they could not be restored: " + mending->what : ""),
      fmt::format("unless gputare daemon, gputare slurm epilog or a reboot has restored them, run on {}: "
                  "gputare restore{}",
                  post.node, debt.mend.empty() ? "" : fmt::format(" (or: {})", debt.mend))};
  run_.record({BootClock::now(), post.node, Released{error}});
}

void JobTarget::tell_notices() { print_message(std::exchange(notices_, {}).as_messages()); }

}  // namespace gputare
