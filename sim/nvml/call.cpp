#include "sim/nvml/call.hpp"

#include <chrono>
#include <csignal>
#include <thread>

#include "sim/nvml/session.hpp"

namespace gputare::sim::nvml {
namespace {

/// Reads the node, and stays here for as long as the call is to hang.
bool read_past_hang(Call& call, const SharedNode& shared, const char* function, std::optional<unsigned> gpu) {
  while (true) {
    const std::uint32_t revision = shared.revision();
    const std::optional<Node> node = shared.read();
    if (!node) return false;
    call.node = *node;
    call.faults = faults_of(call.node, function, gpu);
    if (!call.faults.hang) return true;
    shared.wait_for_change(revision, std::chrono::hours(1));
  }
}

Status suffer_faults(Call& call, const char* function, std::optional<unsigned> gpu) {
  if (place() == nullptr) return driver_not_loaded;
  SharedNode& shared = place()->shared;
  shared.count_call(function);
  if (!read_past_hang(call, shared, function, gpu)) return unknown;
  if (call.node.driver.vendor != Vendor::nvidia) return driver_not_loaded;
  if (call.faults.delay_seconds > 0) {
    std::this_thread::sleep_for(std::chrono::duration<double>(call.faults.delay_seconds));
    if (!read_past_hang(call, shared, function, gpu)) return unknown;
  }
  if (call.faults.crash) {
    // A real fault kills even a thread that blocks the signal.
    sigset_t segv;
    sigemptyset(&segv);
    sigaddset(&segv, SIGSEGV);
    pthread_sigmask(SIG_UNBLOCK, &segv, nullptr);
    std::raise(SIGSEGV);
    // A handler that returns meets the fault again.
    std::signal(SIGSEGV, SIG_DFL);
    std::raise(SIGSEGV);
  }
  return static_cast<Status>(call.faults.code.value_or(success));
}

Status check_device(const Call& call, const Device* device, Scope scope) {
  if (!session_is_open()) return uninitialized;
  if (!is_handle(device) || device->gpu >= call.node.gpu_count()) return invalid_argument;
  for (const EventKind kind : {EventKind::lost, EventKind::reset}) {
    if (const Event* event = call.node.condition(kind, device->gpu)) return static_cast<Status>(event->code);
  }
  return scope == Scope::whole_gpu && device->mig_instance != no_instance ? invalid_argument : success;
}

}  // namespace

Call enter_driver(const char* function, std::optional<unsigned> gpu) {
  Call call;
  call.status = suffer_faults(call, function, gpu);
  return call;
}

Call enter(const char* function) {
  Call call = enter_driver(function);
  if (call.status == success && !session_is_open()) call.status = uninitialized;
  return call;
}

Call enter(const char* function, const Device* device, Scope scope) {
  Call call = enter_driver(function, is_handle(device) ? std::optional(device->gpu) : std::nullopt);
  if (call.status == success) call.status = check_device(call, device, scope);
  if (call.status == success) call.device = *device;
  return call;
}

std::uint64_t microseconds_since_1970() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return static_cast<std::uint64_t>(std::chrono::duration_cast<std::chrono::microseconds>(now).count());
}

}  // namespace gputare::sim::nvml
