#include "commands/slurm_job/order_handlers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <tuple>
#include <utility>

#include "node/keeper/survey.hpp"
#include "node/selection/selection.hpp"
#include "output/console.hpp"
#include "output/gate.hpp"
#include "output/locks.hpp"
#include "output/result.hpp"
#include "session/lock/run_lock.hpp"
#include "session/lock/standing_lock.hpp"
#include "session/node_target.hpp"
#include "session/workload/interim_verdict.hpp"

namespace gputare {
namespace {

constexpr double obstacle_reports_a_second = 200;
constexpr Seconds shortest_pause_between_obstacles = 200ms;
// The numbers in the lines change while the fingerprint stays the same, so the lines are sent again now and
// then.
constexpr int pauses_until_refresh = 5;

// srun sets the tasks' visibility variables itself, and shows them the GPUs that it shows a node runner.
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

class RunHandler final : public OrderHandler {
 public:
  RunHandler(Supervisor& supervisor, const Options& options, const RunnerConfig& config,
             SupervisorLink& connection)
      : supervisor_(supervisor),
        connection_(connection),
        gpus_of_command_(config.has_command ? options.gpus : std::nullopt),
        pause_(std::max(shortest_pause_between_obstacles, Seconds{config.nodes / obstacle_reports_a_second})),
        target_({.supervisor = supervisor,
                 .options = options,
                 .header = config.header,
                 .record = [&connection](const Event& event) { connection.send(event); },
                 .warn_later = warn,
                 .on_progress = std::bind_front(&RunHandler::report_obstacles, this),
                 .nodes = config.nodes}) {}

  Answer obey(const Order& order) override {
    switch (order.verb) {
      case Verb::open: return {.error = error_of(open())};
      case Verb::wait: return wait(order.waited.value_or(0s));
      case Verb::prepare: {
        const auto prepared = target_.prepare();
        measuring_ = prepared.has_value();
        return {.error = error_of(prepared)};
      }
      case Verb::look:
      case Verb::look_at_once:
        if (measuring_) target_.look({order.verb == Verb::look_at_once});
        return {};
      case Verb::share:
        if (measuring_) target_.share(order.so_far);
        return {};
      case Verb::take_last_snapshot:
        if (std::exchange(measuring_, false)) target_.take_last_snapshot(order.command.value_or(ProcessId{}));
        return {};
      default: end(); return {};
    }
  }

  void on_tick() override {
    if (!measuring_) return;
    target_.on_tick();
    if (const Time now = BootClock::now(); now >= next_check_for_onlookers_) {
      next_check_for_onlookers_ = after(now, onlooker_check_interval);
      const bool are_there = target_.has_onlookers();
      if (are_there != std::exchange(had_onlookers_, are_there)) connection_.send(Onlookers{are_there});
    }
  }

  void end() override {
    measuring_ = false;
    if (!std::exchange(released_, true)) target_.release();
  }

 private:
  Result<> open() {
    if (auto opened = target_.open(); !opened || !gpus_of_command_) return opened;
    return check_tasks_are_watched(supervisor_.node().hello(), *gpus_of_command_);
  }

  Answer wait(Seconds waited) {
    reported_at_.reset();
    const auto gate = target_.wait(after(BootClock::now(), -waited));
    return gate ? Answer{.gate = *gate} : Answer{.error = gate.error()};
  }

  void report_obstacles(const GateStatus& status) {
    const Time now = BootClock::now();
    const bool changed = status.fingerprint != reported_fingerprint_;
    if (reported_at_ && now - *reported_at_ < pause_ * (changed ? 1 : pauses_until_refresh)) return;
    reported_at_ = now;
    reported_fingerprint_ = status.fingerprint;
    Obstacles obstacles{.fingerprint = status.fingerprint};
    for (auto& line : fold_blockers(status.blockers, supervisor_.node().hello().gpus, Sizes::largest))
      obstacles.lines.push_back(std::move(line.message));
    connection_.send(obstacles);
  }

  Supervisor& supervisor_;
  SupervisorLink& connection_;
  std::optional<std::string> gpus_of_command_;
  Seconds pause_;
  NodeTarget target_;
  std::optional<Time> reported_at_;
  std::string reported_fingerprint_;
  Time next_check_for_onlookers_;
  bool had_onlookers_ = false;
  bool measuring_ = false;
  bool released_ = false;
};

class LockHandler final : public OrderHandler {
 public:
  LockHandler(Supervisor& supervisor, const Options& options, SupervisorLink& connection)
      : supervisor_(supervisor), options_(options), connection_(connection) {}

  Answer obey(const Order& order) override {
    if (order.verb == Verb::prepare) return lock();
    if (order.verb == Verb::keep) made_.clear();
    return {.error = error_of(undo())};
  }

  void end() override { std::ignore = undo(); }

 private:
  Answer lock() {
    const auto before = survey_locks(options_.state_dir);
    const LockResult result = lock_node(supervisor_, options_);
    for (const auto& lock : result.locks) {
      const auto is_the_same = [&](const SeenLock& old) {
        return !old.abandoned && old.gpu == lock.gpu && old.settings == lock.settings;
      };
      if (std::ranges::none_of(before, is_the_same)) made_.push_back(lock.gpu);
    }
    return {.output = connection_.take_output(emit(result_of(result, options_.json)))};
  }

  Result<> undo() {
    if (made_.empty()) return {};
    return ask_keeper(supervisor_, options_, Recover{.gpus = std::exchange(made_, {}), .standing = true});
  }

  Supervisor& supervisor_;
  const Options& options_;
  SupervisorLink& connection_;
  /// The GPUs that this node has locked. The list is cleared once the supervisor knows that every node has
  /// locked.
  std::vector<std::string> made_;
};

class Refusal final : public OrderHandler {
 public:
  explicit Refusal(Error error) : error_(std::move(error)) {}

  Answer obey(const Order& order) override {
    return order.verb == Verb::release ? Answer{} : Answer{.error = error_};
  }

 private:
  Error error_;
};

}  // namespace

std::unique_ptr<OrderHandler> make_handler(Supervisor& supervisor, const Options& options,
                                           const RunnerConfig& config, SupervisorLink& connection) {
  if (config.mode == RunnerMode::run)
    return std::make_unique<RunHandler>(supervisor, options, config, connection);
  if (config.mode == RunnerMode::lock) return std::make_unique<LockHandler>(supervisor, options, connection);
  return make_refusal({"its work is done"});
}

std::unique_ptr<OrderHandler> make_refusal(Error error) {
  return std::make_unique<Refusal>(std::move(error));
}

}  // namespace gputare
