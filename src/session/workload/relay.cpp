#include "session/workload/relay.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <termios.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <optional>
#include <set>
#include <span>
#include <tuple>
#include <vector>

#include "base/os/link.hpp"
#include "base/os/user.hpp"
#include "base/text.hpp"
#include "judge/metrics/output_scan.hpp"
#include "judge/metrics/spec.hpp"
#include "record/codec/codec.hpp"

namespace gputare {
namespace {

/// One of CMD's output streams on its way through the relay.
struct Channel {
  UniqueFd source;
  /// The sink is empty if the output is hidden.
  UniqueFd sink;
};

/// The supervisor sends one line, when CMD has ended. Each of the relay's lines starts with one of these
/// characters. The relay hangs up once all that CMD wrote has been passed on.
namespace relay_says {
constexpr char output = '|';   // a line of the output's end
constexpr char metrics = '=';  // a `MetricsRead` event, after the output lines
constexpr char loss = '!';     // why output could not be passed on
}  // namespace relay_says

constexpr std::size_t chunk_bytes = std::size_t{64} << 10U;
/// This is more than a pipe can hold, so that the metrics need not wait for a slow reader.
constexpr std::size_t most_held_at_the_end = std::size_t{2} << 20U;
constexpr std::size_t tail_bytes = 2048;
/// A child of CMD, such as tee, gets this long to pass its last lines on.
constexpr Seconds time_for_last_lines = 100ms;

void unblock_signal(int signal) {
  sigset_t only{};
  ::sigemptyset(&only);
  ::sigaddset(&only, signal);
  ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
}

void be_interrupted_by(int signal) {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) {};
  ::sigaction(signal, &action, nullptr);
  unblock_signal(signal);
}

// The stream is shared with others, so it cannot be made non-blocking. A timer cuts the write short instead.
SystemResult<std::size_t> write_briefly(int fd, std::string_view bytes) {
  constexpr itimerval soon{{0, 50'000}, {0, 50'000}};
  constexpr itimerval never{};
  ::setitimer(ITIMER_REAL, &soon, nullptr);
  const auto count = ::write(fd, bytes.data(), bytes.size());
  const int error = errno;
  ::setitimer(ITIMER_REAL, &never, nullptr);
  if (count >= 0) return static_cast<std::size_t>(count);
  if (error == EINTR || error == EAGAIN) return std::size_t{0};
  return tl::make_unexpected(SystemError{error});
}

class RelayLoop {
 public:
  RelayLoop(std::vector<Channel> channels, Link supervisor, std::span<const MetricSpec> specs)
      : supervisor_(std::move(supervisor)), scan_(specs) {
    streams_.reserve(channels.size());
    for (Channel& channel : channels) {
      const bool is_terminal = ::isatty(channel.sink.get()) == 1;
      streams_.push_back({std::move(channel.source), std::move(channel.sink), streams_.size(), is_terminal});
    }
  }

  void run() {
    while (supervisor_ ||
           std::ranges::any_of(streams_, [](const Stream& each) { return each.source || each.sink; })) {
      auto wanted = interests();
      wait_for_any(wanted, answer_at_.value_or(Time::max()));
      for (Stream& stream : streams_) {
        follow_size(stream);
        if (wanted[2 * stream.number].revents != 0) take(stream);
        if (wanted[2 * stream.number + 1].revents != 0) pass_on(stream);
        if (!stream.source && stream.held.empty()) stream.sink.reset();
      }
      if (supervisor_) serve_the_supervisor();
    }
  }

 private:
  struct Stream {
    UniqueFd source;
    UniqueFd sink;
    std::size_t number = 0;
    bool is_terminal = false;
    std::string held;
    /// How much of `held` came before the answer.
    std::size_t owed = 0;
  };

  /// Returns each stream's source and sink, and then the supervisor's link.
  [[nodiscard]] std::vector<pollfd> interests() const {
    std::vector<pollfd> wanted;
    wanted.reserve(2 * streams_.size() + 1);
    for (const Stream& stream : streams_) {
      wanted.push_back({.fd = has_room(stream) ? stream.source.get() : -1, .events = POLLIN});
      wanted.push_back({.fd = stream.held.empty() ? -1 : stream.sink.get(), .events = POLLOUT});
    }
    if (supervisor_) wanted.push_back(supervisor_->interest());
    return wanted;
  }

  [[nodiscard]] static bool has_room(const Stream& stream) { return stream.held.size() < chunk_bytes; }

  static void follow_size(const Stream& stream) {
    if (winsize size{}; stream.is_terminal && ::ioctl(stream.sink.get(), TIOCGWINSZ, &size) == 0)
      ::ioctl(stream.source.get(), TIOCSWINSZ, &size);
  }

  /// Returns how many bytes there were.
  std::size_t take(Stream& stream) {
    if (!stream.source) return 0;
    const auto count = ::read(stream.source.get(), chunk_.data(), chunk_.size());
    if (count <= 0) {
      // A terminal whose last writer has gone gives EIO.
      if (count == 0 || (errno != EAGAIN && errno != EINTR)) stream.source.reset();
      return 0;
    }
    const std::string_view bytes{chunk_.data(), static_cast<std::size_t>(count)};
    if (stream.sink) stream.held += bytes;
    if (!answered_) {
      scan_.add(stream.number, bytes);
      tail_ += bytes.substr(bytes.size() - std::min(bytes.size(), tail_bytes));
      tail_.erase(0, tail_.size() - std::min(tail_.size(), tail_bytes));
    }
    return bytes.size();
  }

  void take_the_rest(Stream& stream) {
    for (std::size_t total = 0, count = 1; count > 0 && total < most_held_at_the_end; total += count)
      count = take(stream);
  }

  void pass_on(Stream& stream) {
    const auto written = write_briefly(stream.sink.get(), stream.held);
    const std::size_t gone = written.value_or(stream.held.size());
    stream.held.erase(0, gone);
    stream.owed -= std::min(stream.owed, gone);
    if (written) return;
    stream.sink.reset();
    if (written.error().code == EPIPE) {
      // The reader has closed the pipe, and CMD learns that by SIGPIPE, as it would without the relay.
      take_the_rest(stream);
      stream.source.reset();
    } else if (supervisor_) {
      supervisor_->send(relay_says::loss + written.error().text());
    }
  }

  void answer() {
    for (Stream& stream : streams_) {
      take_the_rest(stream);
      scan_.end(stream.number);
      stream.owed = stream.held.size();
    }
    for (const auto line : split(tail_, '\n')) supervisor_->send(relay_says::output + std::string{line});
    supervisor_->send(relay_says::metrics + encode(Event{.body = MetricsRead{scan_.metrics()}}));
    answered_ = true;
    answer_at_.reset();
  }

  void serve_the_supervisor() {
    if (supervisor_->receive()) answer_at_ = after(BootClock::now(), time_for_last_lines);
    const bool all_ended =
        std::ranges::none_of(streams_, [](const Stream& each) { return bool{each.source}; });
    if (answer_at_ && (all_ended || BootClock::now() >= *answer_at_)) answer();
    supervisor_->flush();
    const bool done = answered_ && supervisor_->backlog() == 0 &&
                      std::ranges::all_of(streams_, [](const Stream& each) { return each.owed == 0; });
    if (!done && !supervisor_->closed()) return;
    supervisor_.reset();
    answer_at_.reset();
    answered_ = true;
    // Until now the relay had to outlast CMD, whatever signal they both got.
    unblock_signal(SIGTERM);
  }

  std::vector<Stream> streams_;
  std::optional<Link> supervisor_;
  OutputScan scan_;
  std::string tail_;
  std::optional<Time> answer_at_;
  bool answered_ = false;
  std::array<char, chunk_bytes> chunk_{};
};

/// Passes output on until its last writer has gone, which may be after the supervisor has.
void relay_output(std::vector<Channel> channels, Link supervisor, std::span<const MetricSpec> specs) {
  be_interrupted_by(SIGALRM);
  be_interrupted_by(SIGWINCH);
  RelayLoop{std::move(channels), std::move(supervisor), specs}.run();
}

constexpr Seconds time_to_answer = 10s;

struct PipeEnds {
  UniqueFd reader;
  UniqueFd writer;
};

// If CMD wrote into a pipe, it would buffer its lines and drop its colours and progress bars.
PipeEnds open_terminal_like(int stream) {
  termios modes{};
  if (::tcgetattr(stream, &modes) != 0) return {};
  UniqueFd reader{::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)};
  std::array<char, 64> name{};
  if (!reader || ::unlockpt(reader.get()) != 0 || ::ptsname_r(reader.get(), name.data(), name.size()) != 0)
    return {};
  UniqueFd writer{::open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC)};
  modes.c_oflag &= ~tcflag_t{OPOST};  // The real terminal turns \n into \r\n.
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
  // A lease, or a link that the keeper waits to see closed, must not stay open in the relay.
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
    // Output and errors go through one pipe, so that they keep their order.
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
