#include "session/workload/relay_loop.hpp"

#include <sys/ioctl.h>
#include <sys/time.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <optional>

#include "base/text.hpp"
#include "judge/metrics/output_scan.hpp"
#include "record/codec/codec.hpp"

namespace gputare {
namespace {

constexpr std::size_t chunk_bytes = std::size_t{64} << 10U;
/// More than a pipe can hold, so that the metrics need not wait for a slow reader.
constexpr std::size_t most_held_at_the_end = std::size_t{2} << 20U;
constexpr std::size_t tail_bytes = 2048;
/// For a child of CMD, such as tee, that has yet to pass its last lines on.
constexpr Seconds time_for_last_words = 100ms;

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

  /// Each stream's source and sink, and then the supervisor.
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
      // The reader has had enough, and CMD learns it as it would have: by SIGPIPE.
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
    if (supervisor_->receive()) answer_at_ = after(BootClock::now(), time_for_last_words);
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
    // Until here it had to outlast CMD, whatever signal they both got.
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

}  // namespace

void relay_output(std::vector<Channel> channels, Link supervisor, std::span<const MetricSpec> specs) {
  be_interrupted_by(SIGALRM);
  be_interrupted_by(SIGWINCH);
  RelayLoop{std::move(channels), std::move(supervisor), specs}.run();
}

}  // namespace gputare
