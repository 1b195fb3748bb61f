#include "base/os/child_process.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <optional>
#include <string>
#include <tuple>

#include "base/os/files.hpp"
#include "base/os/line_reader.hpp"
#include "base/os/link.hpp"
#include "base/os/signals.hpp"
#include "base/text.hpp"

namespace gputare {
namespace {

// These system call numbers are the same on every architecture. Older C libraries have no wrapper and no name
// for them.
constexpr long pidfd_open_call = 434;
constexpr long close_range_call = 436;

/// Returns nothing without /proc. This function is async-signal-safe, which `readdir` is not.
std::optional<int> highest_descriptor() {
  const UniqueFd folder{::open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  alignas(dirent64) std::array<char, 4096> entries{};
  int highest = 0;
  while (true) {
    const long size = ::syscall(SYS_getdents64, folder.get(), entries.data(), entries.size());
    if (size <= 0) return size == 0 ? std::optional{highest} : std::nullopt;
    for (long at = 0; at < size;) {
      const auto* const entry = reinterpret_cast<const dirent64*>(entries.data() + at);
      highest = std::max(highest, parse_integer<int>(entry->d_name).value_or(0));
      at += entry->d_reclen;
    }
  }
}

void close_from(int first) {
  if (::syscall(close_range_call, first, ~0U, 0) == 0) return;
  // Under gVisor, trying every possible descriptor takes seconds.
  const auto highest = highest_descriptor();
  const long last = highest ? *highest + 1 : std::min(::sysconf(_SC_OPEN_MAX), 65536L);
  for (int fd = first; fd < last; ++fd) ::close(fd);
}

// The caller may have threads, so only async-signal-safe calls are made between fork and exec.
void detach(const std::array<int, 3>& streams) {
  ::setsid();
  // Under sudo the supervisor opens files as the user. An exec from there would count as setuid, and drop
  // LD_LIBRARY_PATH, by which the driver's library may be found.
  ::setfsuid(::geteuid());
  ::setfsgid(::getegid());
  for (int stream = 0; const int source : streams) ::dup2(source, stream++);
  close_from(STDERR_FILENO + 1);
  unblock_all_signals();
}

/// The null-terminated array that exec takes.
std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

[[noreturn]] void become_helper(const std::vector<char*>& words, int link) {
  const int null = ::open("/dev/null", O_RDWR);
  detach({link, null, null});
  // The link in /proc still leads to this version after an upgrade has replaced the file.
  ::execv("/proc/self/exe", words.data());
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes the pointer as a number
  ::execv(reinterpret_cast<const char*>(::getauxval(AT_EXECFN)), words.data());
  ::_exit(127);
}

std::vector<std::string> environment_in_c_locale() {
  std::vector<std::string> variables{"LC_ALL=C"};
  for (char** variable = environ; *variable != nullptr; ++variable)
    if (!std::string_view{*variable}.starts_with("LC_ALL=")) variables.emplace_back(*variable);
  return variables;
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
                                  pointers_to(words).data(), pointers_to(variables).data());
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

[[noreturn]] void work_as_child(const UniqueFd& pipe, const std::function<void(const TakeLine&)>& work) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const UniqueFd null{::open("/dev/null", O_RDWR | O_CLOEXEC)};
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    if (::dup2(null.get(), stream) < 0) ::close(stream);
  work([&](std::string_view line) { std::ignore = write_all(pipe.get(), std::string{line} + '\n'); });
  ::_exit(0);
}

bool read_to_the_end(LineReader& reader, const Time& deadline, const TakeLine& take) {
  for (bool last_chance = false; !last_chance;) {
    last_chance = BootClock::now() >= deadline;
    std::array wanted{pollfd{.fd = reader.fd(), .events = POLLIN}};
    wait_for_any(wanted, deadline);
    for (auto line = reader.next(); line && *line; line = reader.next()) take(**line);
    if (reader.at_end()) return true;
    last_chance = last_chance && BootClock::now() >= deadline;
  }
  return false;
}

constexpr std::array signals_to_pass_on{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
constexpr std::size_t longest_messages = std::size_t{64} << 10U;

[[noreturn]] void stand_in_for(int child, const UniqueFd& pipe, SignalQueue& signals) {
  for (std::array wanted{pollfd{.fd = pipe.get(), .events = POLLIN}, signals.interest()};
       wanted.front().revents == 0;) {
    wait_for_any(wanted, Time::max());
    while (const auto signal = signals.take()) ::kill(child, signal->number);
  }
  if (char detached = 0; ::read(pipe.get(), &detached, 1) == 1) ::_exit(0);
  int status = 0;
  ::waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) end_by_signal(WTERMSIG(status));
  ::_exit(WEXITSTATUS(status));
}

// gputare opens its own descriptors with close-on-exec, so any other was inherited.
void close_inherited_descriptors() {
  for (const auto& name : list_folder("/proc/self/fd").value_or(std::vector<std::string>{})) {
    const int fd = parse_integer<int>(name).value_or(0);
    if (fd > STDERR_FILENO && ::fcntl(fd, F_GETFD) == 0) ::close(fd);
  }
}

}  // namespace

Result<HelperProcess> start_helper(const char* role) {
  const auto refuse = [&] {
    return fail(fmt::format("cannot start the {}: {}", role, last_error().value().text()),
                "check the limits on processes and open files (ulimit -a)");
  };
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return refuse();
  UniqueFd ours{ends[0]};
  const UniqueFd theirs{ends[1]};
  std::vector<std::string> words{"gputare"};
  for (const auto word : split(role, ' ')) words.emplace_back(word);
  const auto arguments = pointers_to(words);
  const int pid = ::fork();
  if (pid < 0) return refuse();
  if (pid == 0) become_helper(arguments, theirs.get());
  return HelperProcess{pid, Link{std::move(ours)}};
}

SystemResult<int> start_detached(std::vector<std::string> words, std::vector<std::string> environment,
                                 const std::array<int, 3>& streams) {
  const auto arguments = pointers_to(words);
  const auto variables = pointers_to(environment);
  const int pid = ::fork();
  if (pid < 0) return last_error();
  if (pid > 0) return pid;
  detach(streams);
  ::execvpe(arguments.front(), arguments.data(), variables.data());
  ::_exit(127);
}

std::optional<int> reap(int pid, Time deadline) {
  const UniqueFd process = open_process(pid);
  while (true) {
    int status = 0;
    const int found = ::waitpid(pid, &status, WNOHANG);
    if (found == pid) return status;
    if (found < 0 || BootClock::now() >= deadline) return std::nullopt;
    std::array ended{pollfd{.fd = process.get(), .events = POLLIN}};
    wait_for_any(ended, process ? deadline : std::min(deadline, after(BootClock::now(), 2ms)));
  }
}

UniqueFd open_process(int pid) { return UniqueFd{static_cast<int>(::syscall(pidfd_open_call, pid, 0))}; }

std::string describe_ending(int wait_status) {
  if (WIFSIGNALED(wait_status)) return "was ended by " + describe_signal(WTERMSIG(wait_status));
  return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
}

void fill_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDWR | O_CLOEXEC);
}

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

Result<bool> do_by(const Time& deadline, const std::function<void(const TakeLine& send)>& work,
                   const TakeLine& take) {
  const auto refuse = [] {
    return fail("cannot start a process: " + last_error().value().text(),
                "check the limits on processes and open files");
  };
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return refuse();
  LineReader reader{UniqueFd{ends[0]}, Link::longest_line};
  UniqueFd writer{ends[1]};
  ::fcntl(reader.fd(), F_SETFL, O_NONBLOCK);
  const int child = ::fork();
  if (child < 0) return refuse();
  if (child == 0) work_as_child(writer, work);
  writer.reset();

  const bool in_time = read_to_the_end(reader, deadline, take);
  if (!in_time) ::kill(child, SIGKILL);
  reap(child, deadline);
  return in_time;
}

Result<Background> Background::fork() {
  const auto refuse = [] {
    return fail("cannot start a process: " + last_error().value().text(),
                "check the limits on processes and open files (ulimit -a)");
  };
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return refuse();
  const UniqueFd reader{ends[0]};
  UniqueFd writer{ends[1]};
  SignalQueue signals{signals_to_pass_on};
  const int parent = ::getpid();
  const int child = ::fork();
  if (child < 0) return refuse();
  if (child > 0) {
    writer.reset();
    stand_in_for(child, reader, signals);
  }
  signals.restore_for_child();
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (::getppid() != parent) ::raise(SIGTERM);
  return Background{std::move(writer)};
}

void Background::detach() {
  ::prctl(PR_SET_PDEATHSIG, 0);
  ::setsid();
  close_inherited_descriptors();
  const UniqueFd null{::open("/dev/null", O_RDWR | O_CLOEXEC)};
  const UniqueFd memory{::memfd_create("messages", MFD_CLOEXEC)};
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO}) ::dup2(null.get(), stream);
  ::dup2(memory ? memory.get() : null.get(), STDERR_FILENO);
  std::ignore = write_all(parent_.get(), "+");
  parent_.reset();
}

std::string Background::messages() {
  std::string text(longest_messages, '\0');
  text.resize(
      static_cast<std::size_t>(std::max(::pread(STDERR_FILENO, text.data(), text.size(), 0), ssize_t{0})));
  return text;
}

}  // namespace gputare
