#include "sim/node/background.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/text.hpp"
#include "sim/node/boot.hpp"
#include "sim/node/node_folder.hpp"

namespace gputare::sim {
namespace {

/// The one message from the background.
struct Report {
  bool ready = false;
  FixedText<127> folder;
  /// Why it is not ready, or why it has no FUSE.
  FixedText<1023> what;
  FixedText<255> next_step;
};

void send_report(int socket, const std::optional<Folder>& ready, const Error& error) {
  const Report report{.ready = ready.has_value(),
                      .folder = FixedText<127>(ready ? ready->root.string() : ""),
                      .what = FixedText<1023>(error.what),
                      .next_step = FixedText<255>(error.next_step)};
  ::send(socket, &report, sizeof report, MSG_NOSIGNAL);
}

/// Leaves the user's session, streams and folder: a pipe that we kept open would hold up its reader.
UniqueFd detach(int socket) {
  UniqueFd kept(::fcntl(socket, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  for (const std::string& name : list_folder("/proc/self/fd").value_or(std::vector<std::string>{})) {
    if (const auto fd = parse_integer<int>(name); fd && *fd != kept.get()) ::close(*fd);
  }
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) ::open("/dev/null", O_RDWR);
  ::setsid();
  ::umask(022);
  std::error_code ignored;
  std::filesystem::current_path("/", ignored);
  return kept;
}

void set_stop_signals(void (*action)(int)) {
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) std::signal(signal, action);
}

[[noreturn]] void be_server(UniqueFd socket, const Folder& folder, const Scenario& scenario,
                            const Library& library, pid_t command) {
  set_stop_signals(SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  const auto booted = boot(folder, scenario, library);
  if (!booted) {
    send_report(socket.get(), std::nullopt, booted.error());
    ::_exit(EXIT_FAILURE);
  }
  send_report(socket.get(), folder, booted->no_fuse.value_or(Error{}));
  socket.reset();
  booted->server->serve_while_alive(command);
  ::_exit(EXIT_SUCCESS);
}

[[noreturn]] void be_janitor(int inherited_socket, const Scenario& scenario, const Library& library,
                             pid_t command) {
  UniqueFd socket = detach(inherited_socket);
  set_stop_signals(SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  const auto folder = make_folder();
  if (!folder) {
    send_report(socket.get(), std::nullopt, folder.error());
    ::_exit(EXIT_FAILURE);
  }
  if (::fork() == 0) be_server(std::move(socket), *folder, scenario, library, command);
  socket.reset();
  while (::wait(nullptr) > 0) {
  }
  remove_folder(*folder);
  ::_exit(EXIT_SUCCESS);
}

/// Ending here ends every process of the container, so the node is given a moment to clean up.
[[noreturn]] void be_init(pid_t command, const sigset_t& signals) {
  constexpr int signal_base = 128;
  constexpr timespec grace{.tv_sec = 1};
  std::optional<int> code;
  while (true) {
    siginfo_t info{};
    const int signal = ::sigtimedwait(&signals, &info, code ? &grace : nullptr);
    // What the terminal sends has reached the command already.
    if (!code && signal > 0 && signal != SIGCHLD && info.si_code != SI_KERNEL) ::kill(command, signal);
    int status = 0;
    pid_t ended = 0;
    while ((ended = ::waitpid(-1, &status, WNOHANG)) > 0) {
      if (ended == command) code = WIFEXITED(status) ? WEXITSTATUS(status) : signal_base + WTERMSIG(status);
    }
    if (code && (ended < 0 || signal < 0)) ::_exit(*code);
  }
}

}  // namespace

Result<StartedNode> start_node(const Scenario& scenario, const Library& library) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return fail("cannot start the node: " + last_error().value().text());
  const UniqueFd ours(ends[0]);
  UniqueFd theirs(ends[1]);
  const pid_t command = ::getpid();
  const pid_t go_between = ::fork();
  if (go_between < 0) return fail("cannot start the node: " + last_error().value().text());
  if (go_between == 0) {
    if (::fork() == 0) be_janitor(theirs.get(), scenario, library, command);
    ::_exit(EXIT_SUCCESS);
  }
  theirs.reset();
  ::waitpid(go_between, nullptr, 0);

  Report report;
  if (TEMP_FAILURE_RETRY(::recv(ours.get(), &report, sizeof report, 0)) != sizeof report)
    return fail("the node ended as it started");
  const Error error{report.what.c_str(), report.next_step.c_str()};
  if (!report.ready) return fail(error);
  return StartedNode{Folder{report.folder.c_str()},
                     report.what.empty() ? std::nullopt : std::optional(error)};
}

void step_down_from_pid_1() {
  if (::getpid() != 1) return;
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, &before);
  if (const pid_t command = ::fork(); command > 0) be_init(command, all);
  ::sigprocmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace gputare::sim
