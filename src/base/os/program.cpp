#include "base/os/program.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "base/os/helper_process.hpp"
#include "base/os/link.hpp"
#include "base/text.hpp"

namespace gputare {
namespace {

std::vector<std::string> environment_in_c_locale() {
  std::vector<std::string> variables{"LC_ALL=C"};
  for (char** variable = environ; *variable != nullptr; ++variable)
    if (!std::string_view{*variable}.starts_with("LC_ALL=")) variables.emplace_back(*variable);
  return variables;
}

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (auto& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

SystemResult<int> spawn_detached(std::vector<std::string>& words, int input, int output) {
  posix_spawn_file_actions_t streams;
  ::posix_spawn_file_actions_init(&streams);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    ::posix_spawn_file_actions_adddup2(&streams, output, stream);
  if (input >= 0) {
    ::posix_spawn_file_actions_adddup2(&streams, input, STDIN_FILENO);
  } else {
    ::posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals{};
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  auto variables = environment_in_c_locale();
  int pid = 0;
  const int error = ::posix_spawn(&pid, words.front().c_str(), &streams, &attributes,
                                  null_terminated(words).data(), null_terminated(variables).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&streams);
  if (error != 0) return tl::make_unexpected(SystemError{error});
  return pid;
}

std::string read_until_closed(const UniqueFd& pipe, Time deadline) {
  constexpr std::size_t most_kept = std::size_t{1} << 20;
  std::string output;
  std::array<char, 4096> buffer{};
  while (BootClock::now() < deadline) {
    std::array readable{pollfd{.fd = pipe.get(), .events = POLLIN}};
    wait_for_any(readable, deadline);
    if (readable[0].revents == 0) continue;
    const auto count = ::read(pipe.get(), buffer.data(), buffer.size());
    if (count == 0 || (count < 0 && errno != EINTR)) break;
    if (count > 0 && output.size() < most_kept) output.append(buffer.data(), static_cast<std::size_t>(count));
  }
  return output;
}

/// SIGTERM comes first, since sudo passes that on to its command.
void end_overdue(int pid) {
  for (const int signal : {SIGTERM, SIGKILL}) {
    ::kill(-pid, signal);
    if (reap(pid, after(BootClock::now(), 1s))) return;
  }
}

}  // namespace

std::optional<Path> find_program(std::string_view name) {
  const std::string folders = environment_variable("PATH").value_or("/usr/bin:/bin");
  for (const auto folder : split(folders, ':')) {
    Path file = (Path{folder} / name).lexically_normal();
    std::error_code unknown;
    if (file.is_absolute() && std::filesystem::is_regular_file(file, unknown) &&
        ::access(file.c_str(), X_OK) == 0)
      return file;
  }
  return std::nullopt;
}

bool ProgramResult::exited_with(int status) const {
  return wait_status && WIFEXITED(*wait_status) && WEXITSTATUS(*wait_status) == status;
}

SystemResult<ProgramResult> run_program(std::vector<std::string> words, Seconds limit, int input) {
  const Time deadline = after(BootClock::now(), limit);
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return last_error();
  const UniqueFd pipe{ends[0]};
  const auto pid = spawn_detached(words, input, UniqueFd{ends[1]}.get());
  if (!pid) return tl::make_unexpected(pid.error());

  ProgramResult result{.output = read_until_closed(pipe, deadline)};
  result.wait_status = reap(*pid, deadline);
  if (!result.wait_status) end_overdue(*pid);
  return result;
}

}  // namespace gputare
