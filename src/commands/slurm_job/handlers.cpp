#include "commands/slurm_job/handlers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <tuple>

#include "commands/lock/standing_lock.hpp"
#include "node/keeper/survey.hpp"
#include "node/selection/selection.hpp"
#include "output/answers.hpp"
#include "output/blockers.hpp"
#include "output/console.hpp"
#include "output/locks.hpp"
#include "session/lock/keeping.hpp"
#include "session/node_target.hpp"

namespace gputare {
namespace {

constexpr double obstacle_reports_a_second = 200;
constexpr Seconds shortest_pause_between_obstacles = 200ms;
// The figures in the lines change while the fingerprint stays.
constexpr int pauses_until_refresh = 5;

// srun sets the tasks' visibility variables itself, and shows them the GPUs that it shows a deputy.
Result<> check_tasks_are_watched(const Hello& hello, const std::string& list) {
  const auto watched = select_listed(hello.gpus, list);
  const auto shown = select_visible(hello.gpus, environment_variable);
  if (!watched || !shown) return {};
  std::vector<int> left_out = shown->indexes;
  std::erase_if(left_out, [&](int index) { return std::ranges::count(watched->indexes, index) > 0; });
  if (left_out.empty()) return {};
  return fail(fmt::format("--gpus leaves out the job's {}, which srun would still show the tasks",
                          label_indexes(left_out)),
              "drop --gpus: only the GPUs that the tasks use are judged. Or ask Slurm for fewer GPUs");
}

class RunDuty final : public Duty {
 public:
  RunDuty(Lead& lead, const Options& options, const Brief& brief, Uplink& uplink)
      : lead_(lead),
        uplink_(uplink),
        gpus_of_command_(brief.has_command ? options.gpus : std::nullopt),
        pause_(std::max(shortest_pause_between_obstacles, Seconds{brief.nodes / obstacle_reports_a_second})),
        site_({.lead = lead,
               .options = options,
               .header = brief.header,
               .record = [&uplink](const Event& event) { uplink.send(event); },
               .warn_later = warn,
               .on_progress = std::bind_front(&RunDuty::report_obstacles, this),
               .nodes = brief.nodes}) {}

  Answer obey(const Order& order) override {
    switch (order.verb) {
      case Verb::open: return {.error = error_of(open())};
      case Verb::wait: return wait(order.waited.value_or(0s));
      case Verb::prepare: {
        const auto prepared = site_.prepare();
        measuring_ = prepared.has_value();
        return {.error = error_of(prepared)};
      }
      case Verb::look_again:
        if (std::exchange(measuring_, false)) site_.look_again(order.command.value_or(ProcessId{}));
        return {};
      default: end(); return {};
    }
  }

  void tend() override {
    if (measuring_) site_.tend();
  }

  void end() override {
    measuring_ = false;
    if (!std::exchange(released_, true)) site_.release();
  }

 private:
  Result<> open() {
    if (auto opened = site_.open(); !opened || !gpus_of_command_) return opened;
    return check_tasks_are_watched(lead_.node().hello(), *gpus_of_command_);
  }

  Answer wait(Seconds waited) {
    reported_at_.reset();
    const auto gate = site_.wait(after(BootClock::now(), -waited));
    return gate ? Answer{.gate = *gate} : Answer{.error = gate.error()};
  }

  void report_obstacles(const GateStatus& status) {
    const Time now = BootClock::now();
    const bool changed = status.fingerprint != reported_fingerprint_;
    if (reported_at_ && now - *reported_at_ < pause_ * (changed ? 1 : pauses_until_refresh)) return;
    reported_at_ = now;
    reported_fingerprint_ = status.fingerprint;
    Obstacles obstacles{.fingerprint = status.fingerprint};
    for (auto& line : fold_blockers(status.blockers, lead_.node().hello().gpus, Sizes::largest))
      obstacles.lines.push_back(std::move(line.message));
    uplink_.send(obstacles);
  }

  Lead& lead_;
  Uplink& uplink_;
  std::optional<std::string> gpus_of_command_;
  Seconds pause_;
  NodeSite site_;
  std::optional<Time> reported_at_;
  std::string reported_fingerprint_;
  bool measuring_ = false;
  bool released_ = false;
};

class LockDuty final : public Duty {
 public:
  LockDuty(Lead& lead, const Options& options, Uplink& uplink)
      : lead_(lead), options_(options), uplink_(uplink) {}

  Answer obey(const Order& order) override {
    if (order.verb == Verb::prepare) return lock();
    if (order.verb == Verb::keep) made_.clear();
    return {.error = error_of(undo())};
  }

  void end() override { std::ignore = undo(); }

 private:
  Answer lock() {
    const auto before = survey_locks(options_.state_dir);
    const LockResult result = lock_node(lead_, options_);
    for (const auto& lock : result.locks) {
      const auto is_the_same = [&](const SeenLock& old) {
        return !old.abandoned && old.gpu == lock.gpu && old.settings == lock.settings;
      };
      if (std::ranges::none_of(before, is_the_same)) made_.push_back(lock.gpu);
    }
    return {.output = uplink_.take_output(answer_lock(result, options_.json))};
  }

  Result<> undo() {
    if (made_.empty()) return {};
    return ask_keeper(lead_, options_, Recover{.gpus = std::exchange(made_, {}), .standing = true});
  }

  Lead& lead_;
  const Options& options_;
  Uplink& uplink_;
  /// The GPUs that we have locked, until the lead knows that every node has.
  std::vector<std::string> made_;
};

class Refusal final : public Duty {
 public:
  explicit Refusal(Error error) : error_(std::move(error)) {}

  Answer obey(const Order& order) override {
    return order.verb == Verb::release ? Answer{} : Answer{.error = error_};
  }

 private:
  Error error_;
};

}  // namespace

std::unique_ptr<Duty> run_duty(Lead& lead, const Options& options, const Brief& brief, Uplink& uplink) {
  return std::make_unique<RunDuty>(lead, options, brief, uplink);
}

std::unique_ptr<Duty> lock_duty(Lead& lead, const Options& options, Uplink& uplink) {
  return std::make_unique<LockDuty>(lead, options, uplink);
}

std::unique_ptr<Duty> refuse_duty(Error error) { return std::make_unique<Refusal>(std::move(error)); }

}  // namespace gputare
