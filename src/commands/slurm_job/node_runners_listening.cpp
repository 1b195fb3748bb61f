// What the supervisor makes of its node runners' reports, and of their silence.

#include <fmt/format.h>

#include <algorithm>

#include "base/overloaded.hpp"
#include "base/quantity_text.hpp"
#include "commands/slurm_job/node_runners.hpp"

namespace gputare {
namespace {

using State = Post::State;

constexpr Seconds shortest_silence = 10s;
constexpr int pings_in_a_silence = 4;

}  // namespace

void NodeRunners::wake(Seconds waited) {
  listened_ += waited;
  for (std::size_t at = 0; at < steps_.size(); ++at) {
    if (steps_[at].has_ended()) continue;
    const auto on_task_failure = [&](const std::string& node, std::string_view how) {
      const auto found = index_by_node_.find(node);
      if (found == index_by_node_.end() || posts_[found->second].step != at) return;
      Post& post = posts_[found->second];
      if (post.state == State::starting)
        return lose(post, State::failed_to_start,
                    {steps_[at].with_last_words(fmt::format("gputare cannot start there: {}", how)),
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

void NodeRunners::take_line(std::string_view line) {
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

void NodeRunners::take_report(Post& post, Report& report) {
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

void NodeRunners::take_pong(Post& post, const Pong& pong) {
  if (pong.id != ping_id_) return;
  if (ping_period_) return post.clock.follow(pinged_at_, pong.clock, BootClock::now());
  post.clock.measure(pinged_at_, pong.clock, BootClock::now());
  settle(post, {});
}

// The nodes that never started come first, since they are the cause.
void NodeRunners::notice_end(std::size_t step) {
  for (auto& post : posts_)
    if (post.step == step && post.state == State::starting)
      lose(post, State::gone,
           {steps_[step].with_last_words("Slurm did not start gputare there"),
            "check that the job is yours and still runs, and that srun --overlap hostname works in it"});
  for (auto& post : posts_)
    if (post.step == step)
      lose(post, State::gone,
           {steps_[step].with_last_words("the srun that links gputare to it has ended"),
            "see whether the step was cancelled, or a node has failed (sinfo -R)"});
}

void NodeRunners::notice_silence() {
  const Seconds limit = std::max(shortest_silence, *ping_period_ * pings_in_a_silence);
  for (auto& post : posts_)
    if (post.state == State::serving && listened_ - post.heard_at >= limit)
      lose(post, State::silent, {"it has been silent for " + to_text(limit), see_slurmd});
}

void NodeRunners::lose(Post& post, State state, Error why) {
  if (post.state == State::gone || post.state == State::failed_to_start) return;
  if (std::exchange(post.state, state) == State::starting) --starting_;
  post.loss = std::move(why);
  if (listener_.on_trouble && state != State::failed_to_start) listener_.on_trouble(post, post.loss);
  first_error_at_ = first_error_at_.value_or(BootClock::now());
  settle(post, {.error = post.loss});
}

void NodeRunners::settle(Post& post, Answer answer) {
  if (post.answer) return;
  if (answer.error && !first_error_at_) first_error_at_ = BootClock::now();
  post.answer = std::move(answer);
  post.answered_at = BootClock::now();
  --unanswered_;
}

}  // namespace gputare
