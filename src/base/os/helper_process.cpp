#include "base/os/helper_process.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/auxv.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/os/files.hpp"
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

}  // namespace gputare
