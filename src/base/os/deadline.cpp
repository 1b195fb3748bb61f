#include "base/os/deadline.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <string>
#include <tuple>

#include "base/os/helper_process.hpp"
#include "base/os/line_reader.hpp"
#include "base/os/link.hpp"

namespace gputare {
namespace {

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

}  // namespace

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

}  // namespace gputare
