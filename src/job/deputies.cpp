#include "job/deputies.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/node_list.hpp"
#include "base/overloaded.hpp"
#include "base/quantity_text.hpp"
#include "run/header.hpp"

namespace gputare {
namespace {

using State = Post::State;

// Linux takes no variable over 128 KiB.
constexpr std::size_t longest_brief = 120'000;
constexpr int clock_rounds = 3;
constexpr double pongs_a_second = 200;
constexpr Seconds shortest_ping_period = 1s;
constexpr Seconds shortest_silence = 10s;
constexpr int pings_in_a_silence = 4;
// A deputy has a deadline for every driver call, so this is only against an answer that never arrives.
constexpr int driver_timeouts_per_order = 20;
// An error that every node has must not look like one node's.
constexpr Seconds time_for_like_errors = 1s;
constexpr Seconds time_to_leave = 5s;

constexpr const char* see_slurmd = "look at the node with sinfo -R, and in its slurmd log";

// A node that has answered well may have been lost since.
std::optional<Error> failure_of(const Post& post) {
  if (!post.answer) return std::nullopt;
  return post.answer->error || post.state == State::serving ? post.answer->error : post.loss;
}

std::string with_last_words(std::string what, const Step& step) {
  const auto words = step.last_words();
  return words.empty() ? std::move(what) : fmt::format("{} ({})", what, words);
}

}  // namespace

Deputies::Deputies(Lead& lead, const Options& options, Listener listener)
    : lead_(lead), options_(options), listener_(std::move(listener)) {
  lead_.also_wait_for = [this] {
    std::vector<pollfd> interests;
    for (const auto& step : steps_) step.add_interests(interests);
    return interests;
  };
  lead_.on_wake = [this](Seconds waited) { wake(waited); };
}

// A step with a silent node is left running: killing it would take that node's last chance to restore.
Deputies::~Deputies() {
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
    while (!is_stuck[at] && !steps_[at].has_ended() && BootClock::now() < deadline) lead_.pump(deadline);
  lead_.also_wait_for = nullptr;
  lead_.on_wake = nullptr;
}

Result<> Deputies::start(const Allocation& job, Brief brief, Seconds limit,
                         Lead::Interruptible interruptible) {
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
  brief.nodes = static_cast<int>(posts_.size());
  const auto await = [&] { return await_start(limit, interruptible); };
  if (auto started = launch(job, brief).and_then(await); !started) return started;

  // Those nodes lack this program, or have another build in its place.
  std::vector<std::string> lacking;
  for (const auto& post : posts_)
    if (post.state == State::failed_to_start) lacking.push_back(post.node);
  if (lacking.empty()) return {};
  brief.copy = "/tmp/gputare-" + new_run_id();
  return launch(job.narrowed(lacking), brief).and_then(await);
}

Result<> Deputies::launch(const Allocation& job, const Brief& brief) {
  const Step::Launch launch{job.job_id, encode_brief(brief), brief.copy};
  if (launch.brief.size() > longest_brief)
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

Result<> Deputies::await_start(Seconds limit, Lead::Interruptible interruptible) {
  starting_ = static_cast<std::size_t>(std::ranges::count(posts_, State::starting, &Post::state));
  unanswered_ =
      static_cast<std::size_t>(std::ranges::count_if(posts_, [](const Post& post) { return !post.answer; }));
  for (const Time deadline = after(BootClock::now(), limit); starting_ > 0 && BootClock::now() < deadline;) {
    lead_.pump(deadline);
    if (lead_.interruption() && interruptible == Lead::Interruptible::yes) return lead_.can_go_on();
  }
  for (auto& post : posts_)
    if (post.state == State::starting)
      settle(post,
             {.error = Error{with_last_words("Slurm has not started gputare there after " + to_text(limit),
                                             steps_[post.step]),
                             std::string{see_slurmd} + "; if it is only slow, raise --slurm-timeout"}});
  return {};
}

Result<> Deputies::synchronise() {
  for (int round = 0; round < clock_rounds; ++round) {
    if (auto well = all_well(); !well) return well;
    ping();
    expect_answers(ping_id_);
    await_answers({});
  }
  ping_period_ = std::max(shortest_ping_period, Seconds{static_cast<double>(posts_.size()) / pongs_a_second});
  return all_well();
}

void Deputies::ping() {
  ping_id_ = ++last_id_;
  pinged_at_ = BootClock::now();
  for (auto& step : steps_) step.send(encode_order({Verb::ping, ping_id_}));
}

void Deputies::expect_answers(int id) {
  awaited_id_ = id;
  unanswered_ = posts_.size();
  first_error_at_.reset();
  for (auto& post : posts_) {
    post.answer.reset();
    if (post.state != State::serving) settle(post, {.error = post.loss});
  }
}

void Deputies::ask(Order order, const Patience& patience) {
  order.id = ++last_id_;
  expect_answers(order.id);
  for (auto& step : steps_) step.send(encode_order(order));
  await_answers(patience);
}

void Deputies::await_answers(const Patience& patience) {
  // With no heartbeat yet, nothing else would tell of a node that hangs.
  const Seconds limit =
      patience.extra +
      (ping_period_ ? options_.driver_timeout * driver_timeouts_per_order + 1min : options_.slurm_timeout);
  const Time deadline = after(BootClock::now(), limit);
  for (bool last_chance = false; unanswered_ > 0 && !last_chance;) {
    const Time give_up_at =
        patience.gives_up && first_error_at_ ? after(*first_error_at_, time_for_like_errors) : Time::max();
    if (BootClock::now() >= give_up_at || (patience.gives_up && lead_.interruption())) return;
    // We may have been stopped, so what has arrived is read before the deadline is judged.
    last_chance = BootClock::now() >= deadline;
    lead_.pump(std::min(deadline, give_up_at));
    if (patience.is_enough && patience.is_enough()) return;
  }
  for (auto& post : posts_)
    if (!post.answer) lose(post, State::silent, {"it has not answered after " + to_text(limit), see_slurmd});
}

Result<> Deputies::all_well() const {
  if (lead_.interruption()) return lead_.can_go_on();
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

void Deputies::wake(Seconds waited) {
  listened_ += waited;
  for (std::size_t at = 0; at < steps_.size(); ++at) {
    if (steps_[at].has_ended()) continue;
    const auto on_task_failure = [&](const std::string& node, std::string_view how) {
      const auto found = index_by_node_.find(node);
      if (found == index_by_node_.end() || posts_[found->second].step != at) return;
      Post& post = posts_[found->second];
      if (post.state == State::starting)
        return lose(post, State::failed_to_start,
                    {with_last_words(fmt::format("gputare cannot start there: {}", how), steps_[at]),
                     "install gputare on the nodes, at the same path as here"});
      lose(post, State::gone, {fmt::format("gputare's task there has ended: {}", how), see_slurmd});
    };
    steps_[at].drain({[this](std::string_view line) { take_line(line); }, on_task_failure});
    if (steps_[at].has_ended()) notice_end(at);
  }
  if (ping_period_ && BootClock::now() - pinged_at_ >= *ping_period_) {
    notice_silence();
    ping();
  }
}

void Deputies::take_line(std::string_view line) {
  const auto frame = parse_frame(line);
  const auto found = frame ? index_by_node_.find(frame->node) : index_by_node_.end();
  if (found == index_by_node_.end()) return;
  Post& post = posts_[found->second];
  post.heard_at = listened_;
  if (post.state == State::silent) post.state = State::serving;
  const auto [gap, message] = post.frames.take(*frame);
  auto report = message ? decode_report(*message) : std::nullopt;
  if (report) take_report(post, *report);
  if (!gap && (report || !message)) return;
  const Error lost{"some of its reports were lost on their way through srun", see_slurmd};
  if (listener_.on_trouble) listener_.on_trouble(post, lost);
  settle(post, {.error = lost});  // The answer may have been among them.
}

void Deputies::take_report(Post& post, Report& report) {
  std::visit(Overloaded{[&](Event& event) {
                          event.time = post.clock.to_ours(event.time);
                          event.node = post.node;
                          if (auto* const hello = std::get_if<Hello>(&event.body))
                            hello->clock_offset = -post.clock.offset();

                          if (listener_.on_event) listener_.on_event(post, event);
                        },
                        [&](Greeting& /*greeting*/) {
                          if (post.state != State::starting) return;
                          post.state = State::serving;
                          --starting_;
                        },
                        [&](Pong& pong) { take_pong(post, pong); },
                        [&](Answer& answer) {
                          if (answer.id == awaited_id_) settle(post, std::move(answer));
                        },
                        [&](Obstacles& obstacles) {
                          if (listener_.on_obstacles) listener_.on_obstacles(post, std::move(obstacles));
                        },
                        [&](Notice& notice) {
                          if (listener_.on_notice) listener_.on_notice(post, std::move(notice.text));
                        },
                        [&](Farewell& farewell) {
                          lose(post, State::gone,
                               {farewell.reason, "see whether the job was cancelled, or ran out of time"});
                        }},
             report);
}

void Deputies::take_pong(Post& post, const Pong& pong) {
  if (pong.id != ping_id_) return;
  const Time theirs{BootClock::duration{pong.clock_microseconds}};
  if (ping_period_) return post.clock.follow(pinged_at_, theirs, BootClock::now());
  post.clock.measure(pinged_at_, theirs, BootClock::now());
  settle(post, {});
}

// The nodes that never started come first, since they are the cause.
void Deputies::notice_end(std::size_t step) {
  for (auto& post : posts_)
    if (post.step == step && post.state == State::starting)
      lose(post, State::gone,
           {with_last_words("Slurm did not start gputare there", steps_[step]),
            "check that the job is yours and still runs, and that srun --overlap hostname works in it"});
  for (auto& post : posts_)
    if (post.step == step)
      lose(post, State::gone,
           {with_last_words("the srun that links gputare to it has ended", steps_[step]),
            "see whether the step was cancelled, or a node has failed (sinfo -R)"});
}

void Deputies::notice_silence() {
  const Seconds limit = std::max(shortest_silence, *ping_period_ * pings_in_a_silence);
  for (auto& post : posts_)
    if (post.state == State::serving && listened_ - post.heard_at >= limit)
      lose(post, State::silent, {"it has been silent for " + to_text(limit), see_slurmd});
}

void Deputies::lose(Post& post, State state, Error why) {
  if (post.state == State::gone || post.state == State::failed_to_start) return;
  if (std::exchange(post.state, state) == State::starting) --starting_;
  post.loss = std::move(why);
  if (listener_.on_trouble && state != State::failed_to_start) listener_.on_trouble(post, post.loss);
  first_error_at_ = first_error_at_.value_or(BootClock::now());
  settle(post, {.error = post.loss});
}

void Deputies::settle(Post& post, Answer answer) {
  if (post.answer) return;
  if (answer.error && !first_error_at_) first_error_at_ = BootClock::now();
  post.answer = std::move(answer);
  post.answered_at = BootClock::now();
  --unanswered_;
}

}  // namespace gputare
