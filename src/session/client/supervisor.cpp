#include "session/client/supervisor.hpp"

#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "output/console.hpp"

namespace gputare {
namespace {

// Opening makes several driver calls in a row, and each of them may take one patience.
constexpr int patiences_for_open = 14;

// These are all the signals that another process may send, except for job control, which stops the supervisor
// and CMD together.
std::vector<int> handled_signals() {
  std::vector numbers{SIGCHLD, SIGHUP,    SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
                      SIGALRM, SIGVTALRM, SIGXCPU, SIGPWR,  SIGIO,   SIGURG,  SIGWINCH};
  for (int number = SIGRTMIN; number <= SIGRTMAX; ++number) numbers.push_back(number);
  return numbers;
}

bool ends_by_default(int signal) { return signal != SIGURG && signal != SIGWINCH; }

// A missing folder is only a warning, since a capture of sysfs may come without a copy of /proc, and NVML
// needs neither.
void check_folder(std::string_view source, const Path& folder) {
  std::error_code unreadable;
  if (!std::filesystem::is_directory(folder, unreadable))
    warn({fmt::format("{} is not a folder", folder.native()), fmt::format("check {}", source)});
}

Seconds span_of(timeval time) {
  return std::chrono::seconds{time.tv_sec} + std::chrono::microseconds{time.tv_usec};
}

}  // namespace

Open host_setup(const Options& options) {
  return {.sysfs = options.sysfs,
          .procfs = options.procfs,
          .state_dir = options.state_dir,
          .socket = options.socket,
          .devfs = options.devfs,
          .baseline = options.baseline,
          .driver_timeout = options.driver_timeout,
          .open_timeout = options.driver_timeout,
          .start_timeout = options.driver_start_timeout};
}

Supervisor::Supervisor(const Options& options) : options_(options), signals_(handled_signals()) {}

Open Supervisor::setup() const {
  Open request = host_setup(options_);
  request.supervisor_pid = ::getpid();
  request.parent_pid = options_.parent;
  request.gpus = options_.gpus;
  request.follows_visible_devices = !shows_all_gpus_;
  request.needs_container_names = options_.container_names || names_containers(options_.policy);
  request.lookup_timeout = options_.lookup_timeout;
  return request;
}

Result<> Supervisor::open(Seconds patience, const std::function<Time()>& deadline) {
  if (options_.sysfs != Options{}.sysfs) check_folder("--sysfs and GPUTARE_SYSFS", options_.sysfs);
  if (options_.procfs) check_folder("--procfs and GPUTARE_PROCFS", *options_.procfs);
  if (auto started = agent_.start(); !started) return started;
  auto request = setup();
  request.open_timeout = patience;
  return deadline ? await_reply(request, deadline, Interruptible::yes).result()
                  : ask(request, patience * patiences_for_open, Interruptible::yes);
}

Result<> Supervisor::replace_agent() {
  return agent_.start().map([&] { send(setup()); });
}

Reply Supervisor::exchange(Request::Body request, Seconds limit, Interruptible interruptible) {
  const Time asked = BootClock::now();
  const Seconds allowed_before = allowed_for_starts_;
  // A keeper starts the driver too, and so does the daemon behind it. The agent holds the GPUs open by now,
  // so neither takes longer than the agent did.
  const bool may_start_a_keeper =
      std::holds_alternative<Lock>(request) || std::holds_alternative<Recover>(request);
  const Seconds for_keepers = may_start_a_keeper ? 2 * start_time() : 0s;
  allow_for_start(for_keepers);
  auto reply = await_reply(
      std::move(request), [&] { return after(asked, limit + allowed_for_starts_ - allowed_before); },
      interruptible);
  allow_for_start(std::min<Seconds>(BootClock::now() - asked - for_keepers, 0s));
  return reply;
}

Reply Supervisor::await_reply(Request::Body request, const std::function<Time()>& deadline,
                              Interruptible interruptible) {
  const auto* const watch = std::get_if<Watch>(&request);
  const auto watched = watch != nullptr ? watch->gpus : std::vector<std::string>{};
  const int id = send(std::move(request));
  const Time asked = BootClock::now();
  for (bool last_chance = false; agent_.is_started() && !agent_loss() && !last_chance;) {
    // This process may have been stopped, so what has arrived is read before the deadline is judged.
    last_chance = BootClock::now() >= deadline();
    poll(deadline());
    if (auto reply = agent_.take_reply(id)) return std::move(*reply);
    if (interruption_ && interruptible == Interruptible::yes) return {id, error_of(can_go_on())};
    last_chance = last_chance && BootClock::now() >= deadline();
  }
  if (agent_loss()) return {id, agent_loss()};
  if (const auto age = agent_.time_in_start(); age && watched.empty()) return {id, unfinished_start(*age)};
  return {id, hung_call(watched, 0s).value_or(hung_call_error("a call", deadline() - asked))};
}

void Supervisor::allow_for_start(Seconds more) {
  allowed_for_starts_ += more;
  if (more != 0s) start_time_subscribers_.notify(allowed_for_starts_);
}

void Supervisor::poll(Time deadline, std::vector<pollfd> wanted) {
  const Time start = BootClock::now();
  descriptor_sources_.for_each(
      [&](const auto& source) { std::ranges::copy(source(), std::back_inserter(wanted)); });
  wanted.insert(wanted.end(), {signals_.interest(), agent_.interest()});
  wait_for_any(wanted, deadline);

  const Seconds waited = time_listened(start, BootClock::now());
  receive_from_agent(waited);
  wake_subscribers_.notify(waited);
  handle_signals();
}

void Supervisor::receive_from_agent(Seconds waited) {
  const Seconds earlier_start_time = start_time();
  agent_.receive(waited);
  allow_for_start(start_time() - earlier_start_time);
  start_notice_.note(start_time());
}

bool Supervisor::is_taken(const Signal& signal) const {
  bool taken = ignored_signals_.contains(signal.number);
  signal_subscribers_.for_each([&](const auto& takes) { taken = takes(signal) || taken; });
  return taken;
}

void Supervisor::handle_signals() {
  while (const auto signal = signals_.take()) {
    if (signal->number == SIGCHLD) {
      reap_children();
    } else if (!is_taken(*signal) && !interruption_ && ends_by_default(signal->number) &&
               !signals_.was_unwanted(signal->number)) {
      interruption_ = signal->number;
    }
  }
}

// As a subreaper, the supervisor inherits CMD's orphans, which would otherwise pile up as zombies.
void Supervisor::reap_children() {
  int status = 0;
  rusage usage{};
  for (int pid = 0; (pid = ::wait4(-1, &status, WNOHANG | WCONTINUED, &usage)) > 0;) {
    if (!WIFCONTINUED(status)) agent_.note_exit(pid, status);
    if (!WIFCONTINUED(status) && copies_.erase(pid) > 0) {
      times_of_copies_.user += span_of(usage.ru_utime);
      times_of_copies_.system += span_of(usage.ru_stime);
      cost_of_last_copy_ = span_of(usage.ru_utime) + span_of(usage.ru_stime);
    }
    child_subscribers_.notify(pid, status);
  }
}

int Supervisor::fork_copy() {
  const int pid = ::fork();
  if (pid > 0) copies_.insert(pid);
  return pid;
}

CpuTimes Supervisor::cpu_times_of_children() const {
  rusage usage{};
  ::getrusage(RUSAGE_CHILDREN, &usage);
  return {span_of(usage.ru_utime) - times_of_copies_.user, span_of(usage.ru_stime) - times_of_copies_.system};
}

Result<> Supervisor::can_go_on() const {
  if (interruption_) return fail("interrupted by " + describe_signal(*interruption_));
  return agent_loss() ? fail(*agent_loss()) : Result<>{};
}

}  // namespace gputare
