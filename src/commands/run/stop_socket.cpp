#include "commands/run/stop_socket.hpp"

#include <fmt/format.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/os/child_process.hpp"
#include "base/os/signals.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "node/process/procfs.hpp"
#include "session/workload/run_socket.hpp"

namespace gputare {
namespace {

constexpr std::string_view stop_service = "gputare-run";
constexpr timeval time_for_the_answer{.tv_sec = 5};

Result<StopResult> read_stop_result(const UniqueFd& socket, Seconds limit) {
  std::string text;
  for (const Time deadline = after(BootClock::now(), limit);;) {
    std::array<char, 4096> chunk;
    const auto count = ::read(socket.get(), chunk.data(), chunk.size());
    if (count == 0 || (count < 0 && errno != EAGAIN)) break;
    if (count > 0) text.append(chunk.data(), static_cast<std::size_t>(count));
    if (BootClock::now() >= deadline)
      return fail("the run has not ended after " + to_text(limit),
                  "its gputare is stopped or stuck; see gputare status");
    std::array wanted{pollfd{.fd = socket.get(), .events = POLLIN}};
    wait_for_any(wanted, deadline);
  }
  const auto parts = split(text, '\0');
  const auto code = parts.size() >= 5 ? parse_integer<int>(parts[4]) : std::nullopt;
  if (!code)
    return fail("the run's gputare has ended without a verdict, or is another user's",
                "see gputare report and gputare status");
  return StopResult{*code,
                    std::string{parts[0]},
                    std::string{parts[1]},
                    std::string{parts[2]},
                    std::string{parts[3]},
                    std::string{parts.size() > 5 ? parts[5] : ""}};
}

}  // namespace

StopListener::StopListener(ProcessId shell, UniqueFd socket)
    : shell_(shell), shell_handle_(open_process(shell.pid)), socket_(std::move(socket)) {}

Result<StopListener> StopListener::open(int shell_pid) {
  if (!read_stat("/proc", shell_pid))
    return fail(fmt::format("there is no process {} to stand in for the command", shell_pid),
                "name the script's shell with --parent PID");
  const ProcessId shell = identify(shell_pid);
  auto socket = listen_for_run(stop_service, shell);
  if (socket) return StopListener{shell, std::move(*socket)};
  if (socket.error().code == EADDRINUSE)
    return fail(fmt::format("this shell (pid {}) has started a run already", shell_pid),
                "end it with gputare stop");
  return fail("cannot make the socket for gputare stop: " + socket.error().text(),
              "use gputare run -- COMMAND");
}

std::vector<pollfd> StopListener::interests() const {
  return {{.fd = socket_.get(), .events = POLLIN}, {.fd = shell_handle_.get(), .events = POLLIN}};
}

bool StopListener::is_stopped() {
  if (!caller_) caller_ = accept_own_user(socket_);
  if (caller_) return true;
  if (pollfd ended = interests().back(); shell_handle_) return ::poll(&ended, 1, 0) > 0;
  const auto stat = read_stat("/proc", shell_.pid);
  return !stat || stat->dead || stat->id != shell_;
}

void StopListener::await_stop() {
  if (is_stopped()) return;
  unblock_all_signals();
  for (auto wanted = interests(); !is_stopped();) wait_for_any(wanted, Time::max());
}

void StopListener::answer(const StopResult& result) {
  socket_.reset();
  if (!caller_) return;
  ::setsockopt(caller_.get(), SOL_SOCKET, SO_SNDTIMEO, &time_for_the_answer, sizeof time_for_the_answer);
  const auto text = join(std::array{result.json, result.warnings, result.plain, result.coloured,
                                    std::to_string(result.exit_code), result.record},
                         {"\0", 1});
  ::send(caller_.get(), text.data(), text.size(), MSG_NOSIGNAL);
  caller_.reset();
}

Result<StopResult> call_stop(std::optional<int> shell_pid, Seconds limit) {
  // A shell may exec its last command, so the search starts with ourselves.
  for (const auto& shell : shell_pid ? std::vector{identify(*shell_pid)} : own_lineage())
    if (const UniqueFd socket = connect_to_run(stop_service, shell)) return read_stop_result(socket, limit);
  return fail(shell_pid ? fmt::format("process {} has no run", *shell_pid)
                        : "neither this shell nor one above it has a run",
              "begin one with gputare start, from this shell or with --parent $$; if there was one, gputare "
              "report says how it ended");
}

}  // namespace gputare
