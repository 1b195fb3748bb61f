#include "session/workload/command.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/os/user.hpp"
#include "base/secrets.hpp"
#include "node/process/procfs.hpp"
#include "record/model/outcome.hpp"

namespace gputare {
namespace {

constexpr Seconds grace_after_term = 5s;
constexpr Seconds grace_after_kill = 5s;

// The supervisor has one thread, so anything may be called between fork and exec.
[[noreturn]] void become_command(std::vector<std::string> words,
                                 const std::vector<VariableChange>& environment, int supervisor_pid,
                                 int failure_pipe) {
  const bool may_run = become_sudo_user();
  // If the supervisor is killed its clocks are restored, and CMD must not go on measuring under them. A
  // change of user clears this, so it comes second.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != supervisor_pid) ::raise(SIGKILL);
  for (const auto& [name, value] : environment)
    value ? ::setenv(name.c_str(), value->c_str(), 1) : ::unsetenv(name.c_str());
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (auto& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  if (may_run) ::execvp(arguments.front(), arguments.data());
  const int error = may_run ? errno : EPERM;
  ::_exit(::write(failure_pipe, &error, sizeof error) < 0 ? exit_code::error : exit_code::not_found);
}

tl::unexpected<Command::NotStarted> not_started(const std::string& program, SystemError error, int code) {
  const auto* const next_step =
      code == exit_code::not_found ? "check its name and PATH; for a line of shell, write -- sh -c 'LINE'"
      : code == exit_code::cannot_execute ? "check that it is an executable file"
                                          : "check the limits on processes and open files (ulimit -a)";
  return tl::make_unexpected(Command::NotStarted{
      {fmt::format("cannot run {}: {}", masked({program}).front(), error.text()), next_step}, code});
}

}  // namespace

Command::~Command() {
  // Slurm sends TERM twice. CMD has answered the first, so the second must not change how gputare ends.
  supervisor_.set_ignored_signals(signals_taken_);
}

tl::expected<ProcessId, Command::NotStarted> Command::start(const std::vector<VariableChange>& environment) {
  earlier_ = supervisor_.cpu_times_of_children();
  const auto streams = std::move(streams_);
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return not_started(words_.front(), {errno}, exit_code::error);
  const UniqueFd failure{ends[0]};
  UniqueFd failure_writer{ends[1]};
  const int supervisor_pid = ::getpid();
  const int pid = ::fork();
  if (pid < 0) return not_started(words_.front(), {errno}, exit_code::error);
  if (pid == 0) {
    supervisor_.signals().restore_for_child();
    for (int stream = 0; const UniqueFd& stand_in : streams) {
      if (stand_in) ::dup2(stand_in.get(), stream);
      ++stream;
    }
    become_command(words_, environment, supervisor_pid, failure_writer.get());
  }
  failure_writer.reset();
  if (int error = 0; TEMP_FAILURE_RETRY(::read(failure.get(), &error, sizeof error)) == sizeof error)
    return not_started(words_.front(), {error},
                       error == ENOENT ? exit_code::not_found : exit_code::cannot_execute);

  id_ = identify(pid);
  if (time_limit_ && *time_limit_ > 0s) deadline_ = after(BootClock::now(), *time_limit_);
  supervisor_.set_ignored_signals({});
  signals_ = supervisor_.on_signal([this](const Signal& signal) { return forward(signal); });
  children_ = supervisor_.on_child([this](int child, int status) {
    if (child != id_.pid || wait_status_) return;
    was_stopped_ = was_stopped_ || (WIFCONTINUED(status) && stage_ == Stage::running);
    if (WIFCONTINUED(status)) return;
    wait_status_ = status;
    end_time_ = BootClock::now();
  });
  supervisor_.handle_signals();
  just_started_ = false;
  return id_;
}

bool Command::forward(const Signal& signal) {
  if (wait_status_) return signals_taken_.contains(signal.number);
  signals_taken_.insert(signal.number);
  // A terminal signals its whole foreground group, so CMD has this one already unless it has left the group,
  // as timeout(1) does, or was not born yet. A hang-up, though, goes to the session's leader alone.
  constexpr std::array terminal_signals{SIGINT, SIGQUIT, SIGHUP, SIGWINCH};
  const bool to_the_group = signal.from_kernel && std::ranges::count(terminal_signals, signal.number) > 0 &&
                            (signal.number != SIGHUP || ::getsid(0) != ::getpid());
  if (!to_the_group || just_started_ || ::getpgid(id_.pid) != ::getpgrp()) ::kill(id_.pid, signal.number);
  return true;
}

std::vector<int> Command::family() const {
  // Children that are older than CMD are gputare's helpers, or the jobs of a shell that has exec'd gputare.
  std::vector<int> pids;
  for (const auto& id : descendants(::getpid(), [&](const ProcessId& child) { return child >= id_; }))
    pids.push_back(id.pid);
  if (!wait_status_ && std::ranges::count(pids, id_.pid) == 0) pids.push_back(id_.pid);
  return pids;
}

bool Command::over() {
  // Past the time limit, a shell's children must not stay on the GPU either.
  if (wait_status_ && (stage_ == Stage::running || family().empty())) return true;
  const Time now = BootClock::now();
  if (now < deadline_) return false;
  if (stage_ == Stage::killed) {  // CMD is stuck in the kernel.
    if (!wait_status_) end_time_ = now;
    return true;
  }
  stage_ = stage_ == Stage::running ? Stage::asked_to_end : Stage::killed;
  deadline_ = after(now, stage_ == Stage::killed ? grace_after_kill : grace_after_term);
  for (const int pid : family()) {
    ::kill(pid, stage_ == Stage::killed ? SIGKILL : SIGTERM);
    ::kill(pid, SIGCONT);
  }
  return false;
}

bool Command::was_told_to_end() const {
  return std::ranges::any_of(std::array{SIGTERM, SIGINT, SIGHUP, SIGQUIT}, [&](int signal) {
    return signals_taken_.contains(signal) && !supervisor_.signals().was_unwanted(signal);
  });
}

CommandEnded Command::ending() const {
  // The kernel may share a copy's time out between the two a little otherwise than it does the total.
  const auto [user, system] = supervisor_.cpu_times_of_children();
  CommandEnded ended{.passed_time_limit = stage_ != Stage::running,
                     .cpu_time = (user - earlier_.user) + (system - earlier_.system),
                     .system_time = std::max(system - earlier_.system, Seconds{0})};
  if (wait_status_ && WIFEXITED(*wait_status_)) {
    ended.exit_code = WEXITSTATUS(*wait_status_);
  } else {
    ended.signal = wait_status_ ? WTERMSIG(*wait_status_) : SIGKILL;
    ended.exit_code = exit_code::after_signal(*ended.signal);
  }
  return ended;
}

}  // namespace gputare
