#include "commands/monitor/monitor.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <future>

#include "base/os/signals.hpp"
#include "commands/monitor/agent_watch.hpp"
#include "commands/monitor/page.hpp"
#include "commands/monitor/web_server.hpp"
#include "output/console.hpp"
#include "output/json.hpp"
#include "session/queue/holds.hpp"

namespace gputare::monitor {
namespace {

constexpr std::array ending_signals{SIGTERM, SIGINT, SIGHUP};
// Scrapes wait for the first page, so it does not wait long for the driver.
constexpr Seconds longest_wait_for_the_first_page = 1s;
// A page is made as soon as every GPU has been read anew. One that is late does not hold up the others.
constexpr double longest_wait_in_refreshes = 1.25;
constexpr int refreshes_for_a_job_check = 30;

class Monitor {
 public:
  Monitor(const Options& options, std::optional<WebServer> server)
      : options_(options), own_(options.monitor), server_(std::move(server)) {}

  Result<> serve(SignalQueue& signals) {
    auto outcome = loop(signals);
    // The file outlives us, and must not go on showing the last readings as current.
    if (own_.textfile && !own_.once && published_)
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
      if (own_.once) {
        const Time opened = after(start, agent_.start_time());
        deadline = after(opened, stale_after());
        // Profiling counters are means since the reading before.
        if (options_.profiling) fresh_from = after(opened, own_.refresh / 2);
      }
      if (now >= deadline || (now >= fresh_from && agent_.has_read_all_since(fresh_from))) {
        if (auto published = publish(BootClock::now()); !published || own_.once) return published;
        deadline = after(now, own_.refresh * longest_wait_in_refreshes);
        fresh_from = after(now, own_.refresh / 2);
      }
      await_news(signals, deadline);
      if (const auto signal = signals.take(); signal && !signals.was_unwanted(signal->number))
        return end_by(*signal);
    }
  }

  [[nodiscard]] Result<> end_by(const Signal& signal) const {
    return own_.once ? fail("interrupted by " + describe_signal(signal.number)) : Result<>{};
  }

  void await_news(const SignalQueue& signals, Time deadline) {
    std::array wanted{signals.interest(), agent_.interest(),
                      server_ ? server_->interest() : pollfd{.fd = -1}};
    wait_for_any(wanted, deadline);
  }

  [[nodiscard]] Seconds stale_after() const { return own_.refresh + options_.driver_timeout; }

  Result<> publish(Time now) {
    follow_jobs(now);
    std::string page = render(now, true);
    std::vector<Error> problems = agent_.problems();
    if (own_.textfile) {
      auto written = write_textfile(page);
      if (!written && !published_) return written;
      if (!written) problems.push_back(written.error());
    } else if (own_.once && !print(page)) {
      return fail("the metrics were not printed");
    }
    if (server_) server_->publish(std::move(page), stale_after() + own_.refresh);
    if (!std::exchange(published_, true) && !own_.once) announce();
    log(std::move(problems));
    return {};
  }

  void follow_jobs(Time now) {
    jobs_.update(now, read_job_files(options_.state_dir), agent_.latest().gpus());
    take_answers(now);
    if (answers_.valid()) return;
    auto questions = jobs_.questions(now);
    if (questions.empty()) return;
    answers_ = std::async(std::launch::async, look_up_jobs, std::move(questions),
                          options_.procfs.value_or("/proc"), options_.lookup_timeout);
    if (!own_.once) return;
    answers_.wait();
    take_answers(now);
  }

  void take_answers(Time now) {
    if (!answers_.valid() || answers_.wait_for(0s) != std::future_status::ready) return;
    for (const JobAnswer& answer : answers_.get()) jobs_.take(now, answer);
  }

  [[nodiscard]] std::string render(Time now, bool running) const {
    Snapshot snapshot{.time = now,
                      .unix_time = unix_now(),
                      .refresh = own_.refresh,
                      .agent_up = running && agent_.is_up(),
                      .agent_restarts = agent_.restarts(),
                      .hello = {.drivers = agent_.hello().drivers, .host_name = agent_.hello().host_name}};
    if (running) snapshot.holds = survey_holds(options_.state_dir);
    const JobCache no_jobs{0s};
    for (const Watched& gpu : agent_.latest().gpus()) {
      const bool stale = !running || !gpu.sampled_at || now - *gpu.sampled_at > stale_after();
      snapshot.gpus.push_back(snapshot_of(gpu, stale, snapshot.hello, running ? jobs_ : no_jobs));
    }
    Page page;
    add_own_metrics(page, snapshot);
    if (own_.dcgm_names) add_dcgm_metrics(page, snapshot);
    return page.take();
  }

  [[nodiscard]] Result<> write_textfile(const std::string& page) const {
    return replace_file(*own_.textfile, page).map_error([&](SystemError cause) {
      return Error{fmt::format("cannot write {}: {}", own_.textfile->native(), cause.text()),
                   "give --textfile a file in node_exporter's --collector.textfile.directory, where this "
                   "user may write"};
    });
  }

  void announce() const {
    if (server_) print_message(fmt::format("gputare: serving {}\n", server_->url()));
    if (own_.textfile) print_message(fmt::format("gputare: writing {}\n", own_.textfile->native()));
    if (options_.json)
      print(output::document({{"url", output::or_null(server_ ? server_->url() : "")},
                              {"textfile", output::or_null(own_.textfile.value_or("").native())}}));
  }

  /// Each problem is told once, when it begins.
  void log(std::vector<Error> problems) {
    if (problems == logged_ || !can_print_message()) return;
    for (const Error& problem : problems)
      if (std::ranges::count(logged_, problem) == 0 && can_print_message()) warn(problem);
    if (problems.empty()) print_message("gputare: all is well again\n");
    logged_ = std::move(problems);
  }

  const Options& options_;
  const MonitorOptions& own_;
  std::optional<WebServer> server_;
  AgentWatch agent_{options_};
  JobCache jobs_{own_.refresh * refreshes_for_a_job_check};
  std::future<std::vector<JobAnswer>> answers_;
  std::vector<Error> logged_;
  bool published_ = false;
};

}  // namespace

Result<> serve(const Options& options) {
  const MonitorOptions& own = options.monitor;
  ::umask(022);  // node_exporter is another user.
  SignalQueue signals{ending_signals};
  std::optional<WebServer> server;
  if (!own.once && (own.listen || !own.textfile)) {
    auto started = WebServer::start(own.listen.value_or(ListenAddress{}));
    if (!started) return fail(started.error());
    server = std::move(*started);
  }
  return Monitor{options, std::move(server)}.serve(signals);
}

}  // namespace gputare::monitor
