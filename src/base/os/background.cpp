#include "base/os/background.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <tuple>

#include "base/os/files.hpp"
#include "base/os/link.hpp"
#include "base/os/signals.hpp"
#include "base/text.hpp"

namespace gputare {
namespace {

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
