#include "session/client/supervisor.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "base/os/user.hpp"
#include "base/quantity_text.hpp"
#include "output/console.hpp"
#include "record/codec/privacy.hpp"

namespace gputare {
namespace {

constexpr Seconds longest_silence = 5s;
// A driver's start and its GPUs' are several waits in a row.
constexpr int patiences_for_open = 14;

// All that another process may send, but for job control, which stops CMD with us in our process group.
std::vector<int> handled_signals() {
  std::vector numbers{SIGCHLD, SIGHUP,    SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
                      SIGALRM, SIGVTALRM, SIGXCPU, SIGPWR,  SIGIO,   SIGURG,  SIGWINCH};
  for (int number = SIGRTMIN; number <= SIGRTMAX; ++number) numbers.push_back(number);
  return numbers;
}

bool ends_by_default(int signal) { return signal != SIGURG && signal != SIGWINCH; }

// Only a warning, since a capture of sysfs may come without a copy of /proc, and NVML needs neither.
void check_folder(std::string_view source, const Path& folder) {
  std::error_code unreadable;
  if (!std::filesystem::is_directory(folder, unreadable))
    warn({fmt::format("{} is not a folder", folder.native()), fmt::format("check {}", source)});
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

Supervisor::Supervisor(const Options& options)
    : options_(options), uid_(benchmark_uid()), signals_(handled_signals()) {}

Supervisor::~Supervisor() { dismiss_agent(); }

Open Supervisor::setup() const {
  Open request = host_setup(options_);
  request.supervisor_pid = ::getpid();
  request.parent_pid = options_.parent;
  request.gpus = options_.gpus;
  request.follows_visible_devices = !options_.shows_all_gpus;
  request.needs_container_names = options_.container_names || names_containers(options_.policy);
  request.lookup_timeout = options_.lookup_timeout;
  return request;
}

Result<> Supervisor::open(Seconds patience, const std::function<Time()>& deadline) {
  if (options_.sysfs != Options{}.sysfs) check_folder("--sysfs and GPUTARE_SYSFS", options_.sysfs);
  if (options_.procfs) check_folder("--procfs and GPUTARE_PROCFS", *options_.procfs);
  if (auto started = start_agent(); !started) return started;
  auto request = setup();
  request.open_timeout = patience;
  return deadline ? await_reply(request, deadline, Interruptible::yes)
                  : ask(request, patience * patiences_for_open, Interruptible::yes);
}

Result<> Supervisor::replace_agent() {
  return start_agent().map([&] { send(setup()); });
}

Result<> Supervisor::start_agent() {
  dismiss_agent();
  agent_loss_.reset();
  silence_ = start_time_ = 0s;
  return Peer::start("agent").map([&](Peer&& agent) { agent_ = std::move(agent); });
}

int Supervisor::send(Request::Body request) { return agent_ ? agent_->send(std::move(request)) : 0; }

Result<> Supervisor::ask(Request::Body request, Seconds limit, Interruptible interruptible) {
  const Time asked = BootClock::now();
  const Seconds allowed_before = allowed_for_starts_;
  // A keeper starts the driver too, and so does the daemon behind it. The agent holds the GPUs open by now,
  // so neither takes longer than the agent did.
  const bool may_start_a_keeper =
      std::holds_alternative<Lock>(request) || std::holds_alternative<Recover>(request);
  const Seconds for_keepers = may_start_a_keeper ? 2 * start_time_ : 0s;
  allow_for_start(for_keepers);
  auto reply = await_reply(
      std::move(request), [&] { return after(asked, limit + allowed_for_starts_ - allowed_before); },
      interruptible);
  allow_for_start(std::min<Seconds>(BootClock::now() - asked - for_keepers, 0s));
  return reply;
}

Result<> Supervisor::await_reply(Request::Body request, const std::function<Time()>& deadline,
                                 Interruptible interruptible) {
  const auto* const watch = std::get_if<Watch>(&request);
  const auto watched = watch != nullptr ? watch->gpus : std::vector<std::string>{};
  const int id = send(std::move(request));
  const Time asked = BootClock::now();
  for (bool last_chance = false; agent_ && !agent_loss_ && !last_chance;) {
    // We may have been stopped, so what has arrived is read before the deadline is judged.
    last_chance = BootClock::now() >= deadline();
    poll(deadline());
    if (auto reply = agent_->take_reply(id)) return *reply;
    if (interruption_ && interruptible == Interruptible::yes) return can_go_on();
    last_chance = last_chance && BootClock::now() >= deadline();
  }
  if (agent_loss_) return fail(*agent_loss_);
  if (const auto age = agent_ && watched.empty() ? time_in_start(agent_->slow_calls()) : std::nullopt)
    return fail(unfinished_start(*age));
  return fail(hung_call(watched, 0s).value_or(hung_call_error("a call", deadline() - asked)));
}

void Supervisor::follow_start() {
  // A start that was given up goes on showing in the heartbeats.
  const Seconds age =
      std::min(time_in_start(agent_->slow_calls()).value_or(0s), options_.driver_start_timeout);
  if (age <= start_time_) return;
  allow_for_start(age - start_time_);
  start_time_ = age;
  start_notice_.note(age);
}

void Supervisor::allow_for_start(Seconds more) {
  allowed_for_starts_ += more;
  if (on_start_time && more != 0s) on_start_time(allowed_for_starts_);
}

void Supervisor::poll(Time deadline, std::vector<pollfd> wanted) {
  const Time start = BootClock::now();
  if (also_wait_for) std::ranges::copy(also_wait_for(), std::back_inserter(wanted));
  wanted.insert(wanted.end(), {signals_.interest(), agent_ ? agent_->interest() : pollfd{.fd = -1}});
  wait_for_any(wanted, deadline);
  // Beyond one wait's length we were frozen ourselves, and the agent most likely with us.
  const auto waited = std::min<Seconds>(BootClock::now() - start, 1s);
  if (agent_) listen_to_agent(waited);
  if (on_wake) on_wake(waited);
  handle_signals();
}

void Supervisor::listen_to_agent(Seconds waited) {
  const bool heard = agent_->drain([&](const Event& heard_of) {
    std::optional<Event> list;
    if (!shows_all_arguments && std::holds_alternative<ProcessesListed>(heard_of.body))
      hide_others_arguments(std::get<ProcessesListed>(list.emplace(heard_of).body), uid_);
    const Event& event = list ? *list : heard_of;
    const GpuState* const sampled = node_.observe(event);
    if (on_event) on_event(event, sampled);
  });
  follow_start();
  silence_ = heard ? 0s : silence_ + waited;
  if (agent_loss_) return;
  if (agent_->closed()) {
    agent_loss_ = agent_->explain_loss();
  } else if (silence_ >= longest_silence) {
    agent_loss_ = Error{
        fmt::format("gputare's agent (pid {}) has been silent for {}", agent_->pid(), to_text(silence_)),
        "it is stopped, or stuck in the kernel: look for GPU errors in dmesg"};
  }
}

void Supervisor::handle_signals() {
  while (const auto signal = signals_.take()) {
    if (signal->number == SIGCHLD) {
      reap_children();
    } else if (on_signal && on_signal(*signal)) {
      continue;
    } else if (!interruption_ && ends_by_default(signal->number) && !signals_.was_unwanted(signal->number)) {
      interruption_ = signal->number;
    }
  }
}

// As a subreaper we inherit CMD's orphans, which would pile up as zombies.
void Supervisor::reap_children() {
  int status = 0;
  for (int pid = 0; (pid = ::waitpid(-1, &status, WNOHANG | WCONTINUED)) > 0;) {
    if (agent_ && pid == agent_->pid() && !WIFCONTINUED(status)) agent_->note_exit(status);
    if (on_child) on_child(pid, status);
  }
}

void Supervisor::dismiss_agent() {
  // It may have a DCGM engine to stop.
  if (agent_) agent_->dismiss(options_.profiling ? options_.driver_timeout : 0s);
  agent_.reset();
}

std::optional<Error> Supervisor::hung_call(const std::vector<std::string>& gpus, Seconds age) const {
  if (!agent_) return std::nullopt;
  const SlowCall* oldest = nullptr;
  for (const auto& call : agent_->slow_calls())
    if (call.age >= (oldest != nullptr ? oldest->age : age) && std::ranges::count(gpus, call.gpu) > 0)
      oldest = &call;
  if (oldest == nullptr) return std::nullopt;
  const auto gpu = std::ranges::find(node_.hello().gpus, oldest->gpu, &GpuInfo::uuid);
  return hung_call_error(fmt::format("{} on {}", oldest->call, label(*gpu)), oldest->age);
}

Result<> Supervisor::can_go_on() const {
  if (interruption_) return fail("interrupted by " + describe_signal(*interruption_));
  return agent_loss_ ? fail(*agent_loss_) : Result<>{};
}

}  // namespace gputare
