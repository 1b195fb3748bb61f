#include "commands/monitor/monitor.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <future>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/signals.hpp"
#include "commands/monitor/options.hpp"
#include "commands/monitor/page.hpp"
#include "commands/monitor/readings.hpp"
#include "commands/monitor/web_server.hpp"
#include "output/console.hpp"
#include "output/json.hpp"
#include "record/model/gpu.hpp"
#include "session/client/agent_client.hpp"
#include "session/client/choice.hpp"
#include "session/queue/holds.hpp"

namespace gputare::monitor {
namespace {

/// Keeps an agent watching for months, and never waits for it. An agent that dies or falls silent is
/// replaced. An agent that could not open every GPU is replaced too, at growing intervals.
class AgentWatch {
 public:
  explicit AgentWatch(const MonitorOptions& options);

  /// Handles what has arrived, and does what is due. It returns only errors that no later agent would mend.
  Result<> step(Time now);

  [[nodiscard]] pollfd interest() const { return agent_.interest(); }
  [[nodiscard]] const NodeState& node() const { return node_; }
  [[nodiscard]] bool is_up() const { return agent_.is_started(); }
  [[nodiscard]] int restarts() const { return restarts_; }
  /// How long the driver's start has taken the agent.
  [[nodiscard]] Seconds start_time() const { return agent_.start_time(); }

  /// Whether every GPU that opened has been sampled since `time`, and has answered a health query.
  [[nodiscard]] bool has_read_all_since(Time time) const;
  /// Lists what is wrong now, for the log. An error's text does not change while its cause lasts.
  [[nodiscard]] std::vector<Error> problems() const;

 private:
  struct HealthQuery {
    std::optional<int> request;
    Time due;
    bool done_once = false;
  };

  void start(Time now);
  void retire(Time now, std::optional<Error> loss);
  Result<> begin_watching(const Hello& hello);
  void query_health(Time now);
  [[nodiscard]] bool should_reopen(Time now) const;

  const MonitorOptions& options_;
  NodeState node_{NodeState::OnHello::keep_gpus};
  AgentClient agent_{options_, node_};
  bool has_had_a_hello_ = false;
  Result<> watching_;
  /// An agent that is stuck in the kernel outlives SIGKILL. Until it has gone no other agent is started, or
  /// they would pile up behind the same lock. The exception is an agent that still worked when it was
  /// retired.
  std::vector<int> dying_pids_;
  /// Why the last agent was lost. It stays set until the next agent's hello.
  std::optional<Error> loss_;
  /// Each GPU, by UUID, has one query out at a time, so that a hung GPU holds up no other.
  std::map<std::string, HealthQuery> health_queries_;
  Time started_;
  StartNotice start_notice_;
  Time last_step_;
  Time next_start_;
  Seconds pause_{0};
  int restarts_ = 0;
  Subscription events_;
};

constexpr Seconds longest_pause = 1min;
// On AMD, reading the error counters queries the hardware.
constexpr int refreshes_for_a_health_query = 15;
constexpr int refreshes_for_a_reopening = 30;

bool is_broken(const DriverInfo& driver) { return driver.installed && driver.error; }

AgentWatch::AgentWatch(const MonitorOptions& options)
    : options_(options), events_(agent_.on_event([this](const Event& event, const GpuState* /*sampled*/) {
        if (const auto* const hello = std::get_if<Hello>(&event.body)) watching_ = begin_watching(*hello);
      })) {
  agent_.set_shows_all_arguments(true);  // No page shows arguments, so hiding them would be wasted work.
}

Result<> AgentWatch::step(Time now) {
  const Seconds waited = time_listened(std::exchange(last_step_, now), now);
  std::erase_if(dying_pids_, [&](int pid) { return reap(pid, now).has_value(); });
  if (!is_up() && (dying_pids_.empty() || !loss_) && now >= next_start_) start(now);
  if (!is_up()) return {};

  agent_.receive(waited);
  if (const auto age = agent_.time_in_start(); age && can_print_message()) start_notice_.note(*age);
  if (agent_.is_silent()) {
    // The client's own text has a PID in it, so the log would repeat the problem for each new agent.
    retire(now, Error{"gputare's agent has fallen silent", silent_agent_advice});
  } else if (agent_.loss() || should_reopen(now)) {
    retire(now, agent_.loss());
  } else {
    query_health(now);
  }
  return watching_;
}

void AgentWatch::start(Time now) {
  if (const auto started = agent_.start(); !started) {
    loss_ = started.error();
    next_start_ = after(now, longest_pause);
    return;
  }
  started_ = now;
  agent_.send(Open{.sysfs = options_.sysfs,
                   .procfs = options_.procfs,
                   .devfs = options_.devfs,
                   .driver_timeout = options_.driver_timeout,
                   .open_timeout = options_.driver_timeout,
                   .start_timeout = options_.driver_start_timeout,
                   .supervisor_pid = ::getpid(),
                   .needs_container_names = options_.container_names,
                   .lookup_timeout = options_.lookup_timeout});
}

void AgentWatch::retire(Time now, std::optional<Error> loss) {
  if (const auto pid = agent_.abandon(loss ? 0ms : 500ms)) dying_pids_.push_back(*pid);
  health_queries_.clear();
  if (loss && now - started_ > longest_pause) pause_ = 0s;
  next_start_ = after(now, loss ? pause_ : 0s);
  pause_ = std::clamp(2 * pause_, std::min(options_.refresh, longest_pause), longest_pause);
  if (loss) ++restarts_;
  loss_ = std::move(loss);
}

Result<> AgentWatch::begin_watching(const Hello& hello) {
  const bool is_first = !std::exchange(has_had_a_hello_, true);
  const bool may_be_mended = std::ranges::any_of(hello.drivers, is_broken);
  loss_.reset();
  if (auto found = check_has_gpus(hello); !found && is_first && !may_be_mended) return found;

  std::vector<GpuInfo> chosen = hello.gpus;
  if (options_.gpus) {
    const auto selection = select_listed(hello.gpus, *options_.gpus);
    if (!selection && is_first && !may_be_mended) return fail(selection.error());
    // Indexes shift when a GPU goes, so the first choice stands.
    std::erase_if(chosen, [&](const GpuInfo& gpu) {
      if (node_.gpus().empty()) return !selection || std::ranges::count(selection->indexes, gpu.index) == 0;
      return std::ranges::none_of(node_.gpus(), [&](const GpuState& known) {
        return known.info.uuid == gpu.uuid || (gpu.pci_address && known.info.pci_address == gpu.pci_address);
      });
    });
  }
  node_.merge_gpus(chosen);

  const Seconds refresh = options_.refresh;
  Watch watch{.interval = refresh, .list_interval = refresh, .live = true};
  for (const GpuInfo& gpu : chosen)
    if (!gpu.error) watch.gpus.push_back(gpu.uuid);
  for (const auto& uuid : watch.gpus) health_queries_[uuid] = {};
  if (options_.profiling) agent_.send(Profile{watch.gpus, all_profiling_fields(), refresh});
  agent_.send(std::move(watch));
  return {};
}

void AgentWatch::query_health(Time now) {
  for (auto& [uuid, query] : health_queries_) {
    if (query.request && agent_.take_reply(*query.request)) {
      query.request.reset();
      query.done_once = true;
    }
    if (query.request || now < query.due) continue;
    query.request = agent_.send(QueryHealth{{uuid}});
    query.due = after(now, options_.refresh * refreshes_for_a_health_query);
  }
}

bool AgentWatch::should_reopen(Time now) const {
  // An agent with a hung call may be unable to end, and the next would hang there too. Meanwhile this one
  // reads the other GPUs.
  if (!agent_.slow_calls().empty() || !dying_pids_.empty()) return false;
  const bool lacks_something =
      std::ranges::any_of(node_.hello().drivers, is_broken) || !std::ranges::all_of(node_.gpus(), is_present);
  return lacks_something && now - started_ >= options_.refresh * refreshes_for_a_reopening + 4 * pause_;
}

bool AgentWatch::has_read_all_since(Time time) const {
  return has_had_a_hello_ &&
         std::ranges::all_of(node_.gpus(),
                             [&](const GpuState& gpu) { return gpu.info.error || gpu.sampled_at > time; }) &&
         std::ranges::all_of(health_queries_, [](const auto& gpu) { return gpu.second.done_once; });
}

std::vector<Error> AgentWatch::problems() const {
  std::vector<Error> found;
  if (loss_) found.push_back(*loss_);
  if (!is_up() && !dying_pids_.empty() && last_step_ >= after(next_start_, 1s))
    found.push_back({"the last agent is stuck in the kernel, so no GPU is read",
                     "look for GPU errors in dmesg; a hung driver needs a reset or a reboot"});
  for (const auto& driver : node_.hello().drivers)
    if (is_broken(driver)) found.push_back(*driver.error);
  for (const GpuState& gpu : node_.gpus()) {
    if (const auto why = why_absent(gpu)) found.push_back(failed_to("read " + label(gpu.info), *why).value());
    if (gpu.info.vendor == Vendor::nvidia && !reports_xids(gpu.info))
      found.push_back({fmt::format("{}: {}", label(gpu.info), unheard_faults_remark), unheard_faults_mend});
    if (gpu.profiling_error)
      found.push_back(failed_to("profile " + label(gpu.info), *gpu.profiling_error).value());
    for (const SlowCall& call : agent_.slow_calls())
      if (call.gpu == gpu.info.uuid && call.age >= options_.driver_timeout)
        found.push_back(
            hung_call_error(fmt::format("{} on {}", call.call, label(gpu.info)), options_.driver_timeout));
  }
  return found;
}

constexpr std::array ending_signals{SIGTERM, SIGINT, SIGHUP};
// Scrapes wait for the first page, so the monitor does not wait long for the driver.
constexpr Seconds longest_wait_for_the_first_page = 1s;
// A page is made as soon as every GPU has been read anew, or after this long, so that a late GPU does not
// hold up the others.
constexpr double longest_wait_in_refreshes = 1.25;
constexpr int refreshes_for_a_job_check = 30;

class Monitor {
 public:
  Monitor(const MonitorOptions& options, std::optional<WebServer> server)
      : options_(options), server_(std::move(server)) {}

  Result<> serve(SignalQueue& signals) {
    auto outcome = loop(signals);
    // The file outlives the monitor, and must not go on showing the last readings as current.
    if (options_.textfile && !options_.once && published_)
      std::ignore = write_textfile(render(BootClock::now(), false));
    if (server_) server_->stop();
    return outcome;
  }

 private:
  Result<> loop(SignalQueue& signals) {
    const Time start = BootClock::now();
    Time deadline = after(start, longest_wait_for_the_first_page);
    Time fresh_from = start;
    while (true) {
      const Time now = BootClock::now();
      if (auto stepped = agent_.step(now); !stepped) return stepped;
      if (auto alive = server_ ? server_->step() : Result<>{}; !alive) return alive;
      if (options_.once) {
        const Time opened = after(start, agent_.start_time());
        deadline = after(opened, stale_after());
        // A profiling counter is a mean since the previous reading, so the first sample is of no use.
        if (options_.profiling) fresh_from = after(opened, options_.refresh / 2);
      }
      if (now >= deadline || (now >= fresh_from && agent_.has_read_all_since(fresh_from))) {
        if (auto published = publish(BootClock::now()); !published || options_.once) return published;
        deadline = after(now, options_.refresh * longest_wait_in_refreshes);
        fresh_from = after(now, options_.refresh / 2);
      }
      await_news(signals, deadline);
      if (const auto signal = signals.take(); signal && !signals.was_unwanted(signal->number))
        return end_by(*signal);
    }
  }

  [[nodiscard]] Result<> end_by(const Signal& signal) const {
    return options_.once ? fail("interrupted by " + describe_signal(signal.number)) : Result<>{};
  }

  void await_news(const SignalQueue& signals, Time deadline) {
    std::array wanted{signals.interest(), agent_.interest(),
                      server_ ? server_->interest() : pollfd{.fd = -1}};
    wait_for_any(wanted, deadline);
  }

  [[nodiscard]] Seconds stale_after() const { return options_.refresh + options_.driver_timeout; }

  Result<> publish(Time now) {
    follow_jobs(now);
    std::string page = render(now, true);
    std::vector<Error> problems = agent_.problems();
    if (options_.textfile) {
      auto written = write_textfile(page);
      if (!written && !published_) return written;
      if (!written) problems.push_back(written.error());
    } else if (options_.once && !print(page)) {
      return fail("the metrics were not printed");
    }
    if (server_) server_->publish(std::move(page), stale_after() + options_.refresh);
    if (!std::exchange(published_, true) && !options_.once) announce();
    log(std::move(problems));
    return {};
  }

  void follow_jobs(Time now) {
    jobs_.update(now, read_job_files(options_.state_dir), agent_.node().gpus());
    take_answers(now);
    if (answers_.valid()) return;
    auto questions = jobs_.questions(now);
    if (questions.empty()) return;
    answers_ = std::async(std::launch::async, look_up_jobs, std::move(questions),
                          options_.procfs.value_or("/proc"), options_.lookup_timeout);
    if (!options_.once) return;
    answers_.wait();
    take_answers(now);
  }

  void take_answers(Time now) {
    if (!answers_.valid() || answers_.wait_for(0s) != std::future_status::ready) return;
    for (const JobAnswer& answer : answers_.get()) jobs_.take(now, answer);
  }

  [[nodiscard]] std::string render(Time now, bool running) const {
    PageData data{
        .time = now,
        .unix_time = unix_now(),
        .refresh = options_.refresh,
        .agent_up = running && agent_.is_up(),
        .agent_restarts = agent_.restarts(),
        .hello = {.drivers = agent_.node().hello().drivers, .host_name = agent_.node().hello().host_name}};
    if (running) data.holds = survey_holds(options_.state_dir);
    const JobCache no_jobs{0s};
    for (const GpuState& gpu : agent_.node().gpus()) {
      const bool stale = !running || !gpu.sampled_at || now - *gpu.sampled_at > stale_after();
      data.gpus.push_back(page_data_of(gpu, stale, data.hello, running ? jobs_ : no_jobs));
    }
    Page page;
    add_own_metrics(page, data);
    if (options_.dcgm_names) add_dcgm_metrics(page, data);
    return page.take();
  }

  [[nodiscard]] Result<> write_textfile(const std::string& page) const {
    return replace_file(*options_.textfile, page).map_error([&](SystemError cause) {
      return Error{fmt::format("cannot write {}: {}", options_.textfile->native(), cause.text()),
                   "give --textfile a file in node_exporter's --collector.textfile.directory, where this "
                   "user may write"};
    });
  }

  void announce() const {
    if (server_) print_message(fmt::format("gputare: serving {}\n", server_->url()));
    if (options_.textfile) print_message(fmt::format("gputare: writing {}\n", options_.textfile->native()));
    if (options_.json)
      print(output::document({{"url", output::or_null(server_ ? server_->url() : "")},
                              {"textfile", output::or_null(options_.textfile.value_or("").native())}}));
  }

  /// Prints each problem once, when it begins.
  void log(std::vector<Error> problems) {
    if (problems == logged_ || !can_print_message()) return;
    for (const Error& problem : problems)
      if (std::ranges::count(logged_, problem) == 0 && can_print_message()) warn(problem);
    if (problems.empty()) print_message("gputare: all is well again\n");
    logged_ = std::move(problems);
  }

  const MonitorOptions& options_;
  std::optional<WebServer> server_;
  AgentWatch agent_{options_};
  JobCache jobs_{options_.refresh * refreshes_for_a_job_check};
  std::future<std::vector<JobAnswer>> answers_;
  std::vector<Error> logged_;
  bool published_ = false;
};

}  // namespace

Result<> serve(const MonitorOptions& options) {
  ::umask(022);  // node_exporter is another user.
  SignalQueue signals{ending_signals};
  std::optional<WebServer> server;
  if (!options.once && (options.listen || !options.textfile)) {
    auto started = WebServer::start(options.listen.value_or(ListenAddress{}));
    if (!started) return fail(started.error());
    server = std::move(*started);
  }
  return Monitor{options, std::move(server)}.serve(signals);
}

}  // namespace gputare::monitor
