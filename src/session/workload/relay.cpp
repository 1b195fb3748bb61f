#include "session/workload/relay.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <termios.h>

#include <cstdlib>
#include <set>
#include <tuple>

#include "base/os/user.hpp"
#include "base/text.hpp"
#include "record/codec/codec.hpp"
#include "session/workload/relay_loop.hpp"

namespace gputare {
namespace {

constexpr Seconds time_to_answer = 10s;

struct PipeEnds {
  UniqueFd reader;
  UniqueFd writer;
};

// Into a pipe, CMD would buffer its lines and drop its colours and progress bars.
PipeEnds open_terminal_like(int stream) {
  termios modes{};
  if (::tcgetattr(stream, &modes) != 0) return {};
  UniqueFd reader{::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)};
  std::array<char, 64> name{};
  if (!reader || ::unlockpt(reader.get()) != 0 || ::ptsname_r(reader.get(), name.data(), name.size()) != 0)
    return {};
  UniqueFd writer{::open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC)};
  modes.c_oflag &= ~tcflag_t{OPOST};  // The real one turns \n into \r\n.
  ::tcsetattr(writer.get(), TCSANOW, &modes);
  if (winsize size{}; ::ioctl(stream, TIOCGWINSZ, &size) == 0) ::ioctl(reader.get(), TIOCSWINSZ, &size);
  return {std::move(reader), std::move(writer)};
}

PipeEnds open_stand_in(int stream) {
  PipeEnds ends = open_terminal_like(stream);
  if (std::array<int, 2> pipe{}; !ends.writer && ::pipe2(pipe.data(), O_CLOEXEC) == 0)
    ends = {UniqueFd{pipe[0]}, UniqueFd{pipe[1]}};
  ::fcntl(ends.reader.get(), F_SETFL, O_NONBLOCK);
  return ends;
}

UniqueFd copy_of(int fd) { return UniqueFd{::fcntl(fd, F_DUPFD_CLOEXEC, 0)}; }

bool output_and_errors_go_together() {
  struct stat output{};
  struct stat errors{};
  return ::fstat(STDOUT_FILENO, &output) == 0 && ::fstat(STDERR_FILENO, &errors) == 0 &&
         output.st_dev == errors.st_dev && output.st_ino == errors.st_ino;
}

// The supervisor has one thread, so its copy can go on without an exec.
[[noreturn]] void become_relay(std::vector<Channel> channels, UniqueFd link,
                               std::span<const MetricSpec> specs) {
  // A lease, or a link that the keeper waits to see closed, must not live on in here.
  std::set kept{link.get()};
  for (const Channel& channel : channels) kept.insert({channel.source.get(), channel.sink.get()});
  for (const auto& name : list_folder("/proc/self/fd").value_or(std::vector<std::string>{}))
    if (const auto fd = parse_integer<int>(name); fd && !kept.contains(*fd)) ::close(*fd);
  ::prctl(PR_SET_NAME, "gputare-relay");
  std::ignore = become_sudo_user();
  relay_output(std::move(channels), Link{std::move(link)}, specs);
  ::_exit(0);
}

}  // namespace

Result<Relay> Relay::start(std::span<const MetricSpec> specs, bool hides_output) {
  const auto refuse = [] {
    return fail("cannot read the command's output: " + last_error().value().text(),
                "check the limits on processes and open files (ulimit -a)");
  };
  std::array<UniqueFd, 3> streams;
  std::vector<Channel> channels;
  if (hides_output) streams[STDIN_FILENO] = UniqueFd{::open("/dev/null", O_RDONLY | O_CLOEXEC)};
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    UniqueFd& writer = streams.at(static_cast<std::size_t>(stream));
    // Through one pipe, the two keep their order.
    if (stream == STDERR_FILENO && !hides_output && output_and_errors_go_together()) {
      writer = copy_of(streams[STDOUT_FILENO].get());
    } else {
      PipeEnds ends = open_stand_in(hides_output ? -1 : stream);
      writer = std::move(ends.writer);
      channels.push_back({std::move(ends.reader), hides_output ? UniqueFd{} : copy_of(stream)});
      if (!hides_output && !channels.back().sink) return refuse();
    }
    if (!writer) return refuse();
  }

  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return refuse();
  UniqueFd ours{ends[0]};
  UniqueFd theirs{ends[1]};
  const int pid = ::fork();
  if (pid < 0) return refuse();
  if (pid == 0) become_relay(std::move(channels), std::move(theirs), specs);
  return Relay{Link{std::move(ours)}, std::move(streams)};
}

void Relay::listen() {
  while (const auto line = link_.receive()) {
    const std::string rest = line->substr(line->empty() ? 0 : 1);
    if (line->starts_with(relay_says::output)) {
      tail_lines_.push_back(rest);
    } else if (line->starts_with(relay_says::loss)) {
      loss_ = Error{"some of the command's output could not be passed on: " + rest};
    } else if (const auto event = decode_event(rest); event && *event) {
      if (const auto* const read = std::get_if<MetricsRead>(&(*event)->body)) metrics_ = read->metrics;
    }
  }
}

Relay::Heard Relay::collect() {
  const Time deadline = after(BootClock::now(), time_to_answer);
  for (listen(); !metrics_ && !link_.closed() && BootClock::now() < deadline; listen()) {
    std::array wanted{link_.interest()};
    wait_for_any(wanted, deadline);
  }
  return {metrics_.value_or(std::vector<Metric>{}), join(tail_lines_, "\n")};
}

std::optional<Error> Relay::await_delivery(Supervisor& supervisor, Time deadline) {
  for (listen(); metrics_ && !link_.closed() && !supervisor.interruption() && BootClock::now() < deadline;
       listen()) {
    std::array wanted{link_.interest(), supervisor.signals().interest()};
    wait_for_any(wanted, deadline);
    supervisor.handle_signals();
  }
  return loss_;
}

}  // namespace gputare
