#include "node/load/worker.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <deque>
#include <mutex>
#include <thread>

#include "base/os/doorbell.hpp"
#include "base/os/signals.hpp"
#include "node/driver/driver_call.hpp"
#include "node/driver/guarded.hpp"
#include "node/load/load.hpp"
#include "record/codec/codec.hpp"

namespace gputare {
namespace {

constexpr Seconds worker_heartbeat = 200ms;
// The queued kernels need a tenth of this time. Beyond it the driver is hanging, and waiting would not help.
constexpr Seconds longest_shutdown = 800ms;

/// The thread that makes every call of the runtime, so that the main one can say which of them hangs.
class GpuThread {
 public:
  GpuThread() {
    std::thread{[this] { serve(); }}.detach();
  }

  void submit(Request request) {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(std::move(request));
    submitted_.ring();
  }

  void end_steps_before(int request_id) { ended_before_ = request_id; }

  /// Ends every step, and waits until the GPU is idle.
  void stop(Seconds patience) {
    end_steps_before(std::numeric_limits<int>::max());
    const Time deadline = after(BootClock::now(), patience);
    while (has_requests() && BootClock::now() < deadline) finished_.wait_for(deadline - BootClock::now());
  }

  std::vector<std::string> take_lines() {
    const std::scoped_lock lock(mutex_);
    eventfd_t count = 0;
    ::eventfd_read(news_.get(), &count);
    return std::exchange(lines_, {});
  }

  [[nodiscard]] pollfd interest() const { return {.fd = news_.get(), .events = POLLIN}; }
  [[nodiscard]] const CallSlot& slot() const { return slot_; }

 private:
  bool has_requests() {
    const std::scoped_lock lock(mutex_);
    return !requests_.empty();
  }

  std::optional<Request> current_request() {
    const std::scoped_lock lock(mutex_);
    return requests_.empty() ? std::nullopt : std::optional{requests_.front()};
  }

  [[noreturn]] void serve() {
    slot_.attach_this_thread();
    while (true) {
      const auto request = current_request();
      if (!request) {
        submitted_.wait();
        continue;
      }
      if (const auto* const setup = std::get_if<OpenLoad>(&request->body)) open(*setup);
      if (const auto* const order = std::get_if<ApplyLoad>(&request->body)) apply(request->id, *order);
      post(Reply{request->id});
      const std::scoped_lock lock(mutex_);
      requests_.pop_front();
      finished_.ring();
    }
  }

  void post(const Message& message) {
    const std::scoped_lock lock(mutex_);
    lines_.push_back(encode(message));
    ::eventfd_write(news_.get(), 1);
  }

  void open(const OpenLoad& setup) {
    const GpuInfo& gpu = setup.gpus.at(0);
    auto device = gpu.vendor == Vendor::nvidia ? load::open_cuda(gpu, setup.peers) : load::open_hip(gpu);
    if (device) {
      device_ = std::move(*device);
      opened_ = device_->facts();
      opened_.unsupported = load::unsupported_loads(opened_, !setup.peers.empty());
    }
    opened_.gpu = gpu.uuid;
    opened_.pid = ::getpid();
    opened_.error = error_of(device);
    post(Event{.time = BootClock::now(), .body = opened_});
  }

  void apply(int request_id, const ApplyLoad& order) {
    if (!device_) return;
    load::run_step(
        *device_, order, [&] { return request_id < ended_before_; },
        [&](LoadApplied stretch) {
          stretch.gpu = opened_.gpu;
          post(Event{.time = BootClock::now(), .body = std::move(stretch)});
        });
  }

  Doorbell submitted_;
  Doorbell finished_;
  std::mutex mutex_;
  /// The first request is the one in progress.
  std::deque<Request> requests_;
  std::vector<std::string> lines_;
  UniqueFd news_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::atomic<int> ended_before_ = 0;
  CallSlot slot_;

  std::unique_ptr<load::ComputeDevice> device_;
  LoadOpened opened_;
};

Heartbeat heartbeat_of(const CallSlot& slot) {
  Heartbeat heartbeat;
  if (const auto pending = slot.pending())
    heartbeat.slow_calls.push_back({.call = std::string{pending->call}, .age = pending->age});
  return heartbeat;
}

void take_requests(Link& link, GpuThread& gpu) {
  while (const auto line = link.receive()) {
    auto request = decode_request(*line);
    if (!request) continue;
    if (std::holds_alternative<EndLoad>(request->body)) {
      gpu.end_steps_before(request->id);
    } else {
      gpu.submit(std::move(*request));
    }
  }
}

}  // namespace

void serve_as_worker(Link link) {
  report_driver_crashes_to(link.interest().fd);
  SignalQueue signals{std::array{SIGHUP, SIGINT, SIGQUIT, SIGTERM}};
  GpuThread gpu;
  std::optional<Signal> signal;
  for (Time next_beat = BootClock::now(); !link.closed() && !signal; signal = signals.take()) {
    std::array wanted{link.interest(), gpu.interest(), signals.interest()};
    wait_for_any(wanted, next_beat);
    link.flush();
    take_requests(link, gpu);
    for (const auto& line : gpu.take_lines()) link.send(line);
    if (BootClock::now() < next_beat) continue;
    if (link.backlog() == 0) link.send(encode(Message{heartbeat_of(gpu.slot())}));
    next_beat = after(BootClock::now(), worker_heartbeat);
  }
  gpu.stop(longest_shutdown);
  if (signal) end_by_signal(signal->number);
  // The runtime's own exit handlers can hang, and the kernel frees the context anyway.
  ::_exit(0);
}

}  // namespace gputare
