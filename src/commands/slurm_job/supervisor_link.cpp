#include "commands/slurm_job/supervisor_link.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <array>
#include <cerrno>
#include <utility>

#include "base/os/link.hpp"

namespace gputare {
namespace {

constexpr std::size_t longest_order = 4096;
constexpr std::size_t link_room_for_samples = std::size_t{1} << 20U;
constexpr std::size_t link_room_for_events = std::size_t{8} << 20U;
constexpr Seconds time_for_last_reports = 2s;

UniqueFd take_over(int stream) {
  UniqueFd own{::fcntl(stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)};
  ::fcntl(own.get(), F_SETFL, O_NONBLOCK);
  const UniqueFd null{::open("/dev/null", O_RDWR | O_CLOEXEC)};
  ::dup2(null.get(), stream);
  return own;
}

}  // namespace

CapturedStream::CapturedStream(int stream) : file_(::memfd_create("gputare-output", MFD_CLOEXEC)) {
  ::dup2(file_.get(), stream);
}

std::string CapturedStream::take() {
  std::string text;
  std::array<char, 4096> block;
  for (ssize_t count = 0; (count = ::pread(file_.get(), block.data(), block.size(), taken_)) > 0;
       taken_ += count)
    text.append(block.data(), static_cast<std::size_t>(count));
  return text;
}

SupervisorLink::SupervisorLink(std::string node)
    : node_(std::move(node)),
      input_(take_over(STDIN_FILENO), longest_order),
      output_(take_over(STDOUT_FILENO)) {}

void SupervisorLink::send(const Report& report) {
  if (const auto* const event = std::get_if<Event>(&report); event != nullptr && !has_room_for(*event))
    return;
  unsent_ += frames_.cut(encode_report(report));
  flush();
}

bool SupervisorLink::has_room_for(const Event& event) {
  const bool routine = std::holds_alternative<Sampled>(event.body) ||
                       std::holds_alternative<SampleWindow>(event.body) ||
                       std::holds_alternative<HostSampled>(event.body);
  if (unsent_.size() > (routine ? link_room_for_samples : link_room_for_events)) {
    ++dropped_;
    return false;
  }
  if (dropped_ > 0 && routine) {
    const auto message =
        fmt::format("{} events were dropped while gputare or srun was stopped or could not keep up",
                    std::exchange(dropped_, 0));
    unsent_ += frames_.cut(encode_report(Event{event.time, node_, Trouble{.message = message}}));
  }
  return true;
}

NodeOutput SupervisorLink::take_output(int exit_code) { return {exit_code, out_.take(), err_.take()}; }

void SupervisorLink::pass_on_messages() {
  if (auto text = err_.take(); !text.empty()) send(Notice{std::move(text)});
}

void SupervisorLink::flush() {
  if (unsent_.empty()) return;
  const auto count = ::write(output_.get(), unsent_.data(), unsent_.size());
  if (count >= 0) {
    unsent_.erase(0, static_cast<std::size_t>(count));
  } else if (errno != EAGAIN && errno != EINTR) {
    unsent_.clear();
    closed_ = true;
  }
}

std::vector<pollfd> SupervisorLink::interests() const {
  return {{.fd = closed_ ? -1 : input_.fd(), .events = POLLIN},
          {.fd = unsent_.empty() ? -1 : output_.get(), .events = POLLOUT}};
}

void SupervisorLink::service() {
  flush();
  while (!closed_) {
    const auto line = input_.next();
    closed_ = !line || (!*line && input_.at_end());
    if (closed_ || !*line) return;
    const auto order = decode_order(**line);
    if (!order) continue;
    heard_ = true;
    release_ordered_ = release_ordered_ || order->verb == Verb::release;
    order->verb == Verb::ping ? send(Pong{order->id, BootClock::now()}) : orders_.push_back(*order);
  }
}

void SupervisorLink::finish() {
  const Time deadline = after(BootClock::now(), time_for_last_reports);
  while (!unsent_.empty() && BootClock::now() < deadline) {
    std::array wanted{pollfd{.fd = output_.get(), .events = POLLOUT}};
    wait_for_any(wanted, deadline);
    flush();
  }
}

std::optional<Order> SupervisorLink::take_order() {
  if (orders_.empty()) return std::nullopt;
  Order order = std::move(orders_.front());
  orders_.pop_front();
  return order;
}

}  // namespace gputare
