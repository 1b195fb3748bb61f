#include "commands/slurm_job/node_runner.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "base/os/line_reader.hpp"
#include "base/os/link.hpp"
#include "commands/slurm_job/protocol.hpp"
#include "commands/slurm_job/srun_step.hpp"
#include "node/keeper/survey.hpp"
#include "node/process/host.hpp"
#include "node/selection/selection.hpp"
#include "output/console.hpp"
#include "output/gate.hpp"
#include "output/locks.hpp"
#include "output/result.hpp"
#include "record/model/outcome.hpp"
#include "session/client/supervisor.hpp"
#include "session/lock/run_lock.hpp"
#include "session/lock/standing_lock.hpp"
#include "session/node_target.hpp"

namespace gputare {
namespace {

/// One of this process's standard streams, redirected into memory.
class CapturedStream {
 public:
  explicit CapturedStream(int stream);

  /// Returns what has been written since the last call.
  std::string take();

 private:
  UniqueFd file_;
  off_t taken_ = 0;
};

/// A node runner's link to the supervisor, over the task's standard input and output. It never blocks: when
/// the supervisor stops reading, samples are dropped first, then other events, and the loss is reported
/// afterwards.
class Connection {
 public:
  /// From now on, what this process prints is kept for `take_output` and `pass_on_messages`.
  explicit Connection(std::string node);

  void send(const Report& report);
  NodeOutput take_output(int exit_code);
  void pass_on_messages();

  [[nodiscard]] std::vector<pollfd> interests() const;
  /// Sends what it can, reads what has come, and answers pings.
  void service();
  /// Waits a moment for what is left to be sent.
  void finish();

  std::optional<Order> take_order();
  /// Whether the supervisor has sent an order or gone away. Either shows that every node's task has been
  /// started.
  [[nodiscard]] bool has_heard() const { return heard_ || closed_; }
  [[nodiscard]] bool closed() const { return closed_; }
  /// Whether the supervisor no longer wants what this node is waiting for.
  [[nodiscard]] bool is_called_off() const { return closed_ || release_ordered_; }

 private:
  bool has_room_for(const Event& event);
  void flush();

  std::string node_;
  FrameWriter frames_{node_};
  LineReader input_;
  UniqueFd output_;
  CapturedStream out_{STDOUT_FILENO};
  CapturedStream err_{STDERR_FILENO};

  std::string unsent_;
  std::size_t dropped_ = 0;
  std::deque<Order> orders_;
  bool heard_ = false;
  bool closed_ = false;
  bool release_ordered_ = false;
};

constexpr std::size_t longest_order = 4096;
constexpr std::size_t connection_room_for_samples = std::size_t{1} << 20U;
constexpr std::size_t connection_room_for_events = std::size_t{8} << 20U;
constexpr Seconds time_for_last_reports = 2s;

UniqueFd take_over(int stream) {
  UniqueFd own{::fcntl(stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)};
  ::fcntl(own.get(), F_SETFL, O_NONBLOCK);
  const UniqueFd null{::open("/dev/null", O_RDWR | O_CLOEXEC)};
  ::dup2(null.get(), stream);
  return own;
}

CapturedStream::CapturedStream(int stream) : file_(::memfd_create("gputare-output", MFD_CLOEXEC)) {
  ::dup2(file_.get(), stream);
}

std::string CapturedStream::take() {
  std::string text;
  std::array<char, 4096> block;
  for (ssize_t count = 0; (count = ::pread(file_.get(), block.data(), block.size(), taken_)) > 0;
       taken_ += count)
    text.append(block.data(), static_cast<std::size_t>(count));
  return text;
}

Connection::Connection(std::string node)
    : node_(std::move(node)),
      input_(take_over(STDIN_FILENO), longest_order),
      output_(take_over(STDOUT_FILENO)) {}

void Connection::send(const Report& report) {
  if (const auto* const event = std::get_if<Event>(&report); event != nullptr && !has_room_for(*event))
    return;
  unsent_ += frames_.cut(encode_report(report));
  flush();
}

bool Connection::has_room_for(const Event& event) {
  const bool routine = std::holds_alternative<Sampled>(event.body) ||
                       std::holds_alternative<SampleWindow>(event.body) ||
                       std::holds_alternative<HostSampled>(event.body);
  if (unsent_.size() > (routine ? connection_room_for_samples : connection_room_for_events)) {
    ++dropped_;
    return false;
  }
  if (dropped_ > 0 && routine) {
    const auto message =
        fmt::format("{} events were dropped while gputare or srun was stopped or could not keep up",
                    std::exchange(dropped_, 0));
    unsent_ += frames_.cut(encode_report(Event{event.time, node_, Trouble{.message = message}}));
  }
  return true;
}

NodeOutput Connection::take_output(int exit_code) { return {exit_code, out_.take(), err_.take()}; }

void Connection::pass_on_messages() {
  if (auto text = err_.take(); !text.empty()) send(Notice{std::move(text)});
}

void Connection::flush() {
  if (unsent_.empty()) return;
  const auto count = ::write(output_.get(), unsent_.data(), unsent_.size());
  if (count >= 0) {
    unsent_.erase(0, static_cast<std::size_t>(count));
  } else if (errno != EAGAIN && errno != EINTR) {
    unsent_.clear();
    closed_ = true;
  }
}

std::vector<pollfd> Connection::interests() const {
  return {{.fd = closed_ ? -1 : input_.fd(), .events = POLLIN},
          {.fd = unsent_.empty() ? -1 : output_.get(), .events = POLLOUT}};
}

void Connection::service() {
  flush();
  while (!closed_) {
    const auto line = input_.next();
    closed_ = !line || (!*line && input_.at_end());
    if (closed_ || !*line) return;
    const auto order = decode_order(**line);
    if (!order) continue;
    heard_ = true;
    release_ordered_ = release_ordered_ || order->verb == Verb::release;
    order->verb == Verb::ping ? send(Pong{order->id, BootClock::now()}) : orders_.push_back(*order);
  }
}

void Connection::finish() {
  const Time deadline = after(BootClock::now(), time_for_last_reports);
  while (!unsent_.empty() && BootClock::now() < deadline) {
    std::array wanted{pollfd{.fd = output_.get(), .events = POLLOUT}};
    wait_for_any(wanted, deadline);
    flush();
  }
}

std::optional<Order> Connection::take_order() {
  if (orders_.empty()) return std::nullopt;
  const Order order = orders_.front();
  orders_.pop_front();
  return order;
}

/// What a node runner does on the supervisor's orders.
class Handler {
 public:
  virtual ~Handler() = default;

  virtual Answer obey(const Order& order) = 0;
  /// Is called between orders, after each poll.
  virtual void on_tick() {}
  /// Is called when no more orders will come, to undo whatever the handler still holds.
  virtual void end() {}
};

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

class RunHandler final : public Handler {
 public:
  RunHandler(Supervisor& supervisor, const Options& options, const RunnerConfig& config,
             Connection& connection)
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
      case Verb::take_last_snapshot:
        if (std::exchange(measuring_, false)) target_.take_last_snapshot(order.command.value_or(ProcessId{}));
        return {};
      default: end(); return {};
    }
  }

  void on_tick() override {
    if (measuring_) target_.on_tick();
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
  Connection& connection_;
  std::optional<std::string> gpus_of_command_;
  Seconds pause_;
  NodeTarget target_;
  std::optional<Time> reported_at_;
  std::string reported_fingerprint_;
  bool measuring_ = false;
  bool released_ = false;
};

class LockHandler final : public Handler {
 public:
  LockHandler(Supervisor& supervisor, const Options& options, Connection& connection)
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
  Connection& connection_;
  /// The GPUs that this node has locked. The list is cleared once the supervisor knows that every node has
  /// locked.
  std::vector<std::string> made_;
};

class Refusal final : public Handler {
 public:
  explicit Refusal(Error error) : error_(std::move(error)) {}

  Answer obey(const Order& order) override {
    return order.verb == Verb::release ? Answer{} : Answer{.error = error_};
  }

 private:
  Error error_;
};

std::unique_ptr<Handler> run_handler(Supervisor& supervisor, const Options& options,
                                     const RunnerConfig& config, Connection& connection) {
  return std::make_unique<RunHandler>(supervisor, options, config, connection);
}

std::unique_ptr<Handler> lock_handler(Supervisor& supervisor, const Options& options,
                                      Connection& connection) {
  return std::make_unique<LockHandler>(supervisor, options, connection);
}

/// Answers every order with this error.
std::unique_ptr<Handler> refuse_handler(Error error) { return std::make_unique<Refusal>(std::move(error)); }

class NodeRunner {
 public:
  explicit NodeRunner(RunnerConfig config) : config_(std::move(config)) {
    connection_.send(Greeting{::getpid()});
  }

  void serve(OptionTable table, const RunSubcommand& run_subcommand) {
    const Flags flags = flags_for_a_node(table, config_.typed);
    if (config_.mode == RunnerMode::command)
      connection_.send(Answer{.output = connection_.take_output(run_subcommand(config_.subcommand, flags))});

    const auto options = resolve_options(flags);
    const Options usable = options.value_or(Options{});
    Supervisor supervisor{usable};
    const auto subscriptions = listen_through(supervisor);
    if (config_.mode == RunnerMode::mend)
      connection_.send(
          Answer{.error = options ? error_of(RunLock{supervisor, usable, config_.header.run_id}.release())
                                  : options.error()});
    follow_orders(supervisor,
                  *(options ? choose_handler(supervisor, usable) : refuse_handler(options.error())));
    if (const auto signal = supervisor.interruption(); signal && !connection_.is_called_off())
      connection_.send(Farewell{"gputare was ended there by " + describe_signal(*signal)});
    connection_.finish();
    remove_copy();
  }

 private:
  std::unique_ptr<Handler> choose_handler(Supervisor& supervisor, const Options& options) {
    if (config_.mode == RunnerMode::run) return run_handler(supervisor, options, config_, connection_);
    if (config_.mode == RunnerMode::lock) return lock_handler(supervisor, options, connection_);
    return refuse_handler({"its work is done"});
  }

  std::array<Subscription, 3> listen_through(Supervisor& supervisor) {
    // A job's warning signals go to all of its steps. Only the signal that ends the job is meant for gputare.
    const auto is_for_the_job = [](const Signal& signal) { return signal.number != SIGTERM; };
    return {supervisor.on_signal(is_for_the_job),
            supervisor.also_wait_for([this] { return connection_.interests(); }),
            supervisor.on_wake([this](Seconds /*waited*/) { service_connection(); })};
  }

  void service_connection() {
    connection_.service();
    if (config_.mode == RunnerMode::run) connection_.pass_on_messages();
    if (connection_.has_heard()) remove_copy();
    // The signal ends a wait at the gate, as it would in a local run.
    if (connection_.is_called_off() && !std::exchange(interrupted_, true)) ::raise(SIGTERM);
  }

  void follow_orders(Supervisor& supervisor, Handler& handler) {
    while (true) {
      if (const auto order = connection_.take_order()) {
        Answer answer = handler.obey(*order);
        answer.id = order->id;
        connection_.pass_on_messages();
        connection_.send(answer);
      } else if (connection_.closed() || (supervisor.interruption() && !connection_.is_called_off())) {
        break;
      } else {
        supervisor.poll(after(BootClock::now(), 1s));
        handler.on_tick();
      }
    }
    handler.end();
    connection_.pass_on_messages();
  }

  void remove_copy() {
    if (const auto copy = std::exchange(config_.copy, std::nullopt)) ::unlink(copy->c_str());
  }

  RunnerConfig config_;
  Connection connection_{node_name()};
  bool interrupted_ = false;
};

}  // namespace

int serve_as_node_runner(std::string_view build, OptionTable table, const RunSubcommand& run_subcommand) {
  auto config = build == build_name()
                    ? decode_runner_config(environment_variable(runner_config_variable).value_or(""))
                    : std::nullopt;
  if (!config) {
    print_message(
        Error{fmt::format("this is build {}, and no gputare of that build has started it", build_name())});
    return exit_code::error;
  }
  ::unsetenv(runner_config_variable);
  ::prctl(PR_SET_NAME, "gputare-runner");
  for (const int signal : {SIGUSR1, SIGUSR2, SIGPIPE}) std::signal(signal, SIG_IGN);
  NodeRunner{std::move(*config)}.serve(table, run_subcommand);
  return exit_code::ok;
}

}  // namespace gputare
