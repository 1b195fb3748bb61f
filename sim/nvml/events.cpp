// NVML: event sets, which deliver Xids and memory errors.
#include <chrono>
#include <mutex>

#include "sim/nvml/call.hpp"
#include "sim/nvml/session.hpp"

namespace gputare::sim::nvml {

class EventSet {
 public:
  /// What happened before is never delivered.
  void subscribe(const Node& node, unsigned gpu, std::uint64_t types) {
    const std::scoped_lock lock(mutex_);
    if (subscriptions_[gpu].types == 0) subscriptions_[gpu].seen = node.last_notice();
    subscriptions_[gpu].types |= types;
  }

  std::optional<EventData> take(const Node& node) {
    const std::scoped_lock lock(mutex_);
    for (const Notice& notice : node.notices) {
      Subscription& subscription = subscriptions_[notice.gpu];
      if (notice.serial <= subscription.seen || (subscription.types & notice.type) == 0) continue;
      subscription.seen = notice.serial;
      return EventData{handle_of(notice.gpu), notice.type, notice.data, no_instance, no_instance};
    }
    return std::nullopt;
  }

 private:
  struct Subscription {
    std::uint64_t types = 0;
    std::uint64_t seen = 0;
  };
  std::mutex mutex_;
  std::array<Subscription, max_gpus> subscriptions_;
};

namespace {

std::uint64_t supported_types(const Call& call) {
  constexpr std::uint64_t pstate_and_clock = 0x4 | 0x10;
  const std::uint64_t ecc = call.spec().data_centre ? Notice::corrected_error | Notice::uncorrected_error : 0;
  return Notice::xid | pstate_and_clock | ecc;
}

Status wait_for_event(EventSet& set, EventData& out, unsigned timeout_milliseconds) {
  const SharedNode& shared = place()->shared;
  const double deadline = shared.now() + timeout_milliseconds / 1e3;
  while (true) {
    const std::uint32_t revision = shared.revision();
    const std::optional<Node> node = shared.read();
    if (!node) return unknown;
    if (const auto event = set.take(*node)) {
      out = *event;
      return success;
    }
    if (node->now >= deadline) return timeout;
    shared.wait_for_change(revision, std::chrono::duration<double>(deadline - node->now));
  }
}

}  // namespace

extern "C" {

Status nvmlEventSetCreate(EventSet** out) {
  return answer_value(enter(__func__), out, [](const Call&) { return new EventSet; });
}

Status nvmlEventSetFree(EventSet* set) {
  const Call call = enter(__func__);
  delete set;
  return call.status;
}

Status nvmlDeviceGetSupportedEventTypes(const Device* device, std::uint64_t* out) {
  return answer_value(enter(__func__, device), out, supported_types);
}

Status nvmlDeviceRegisterEvents(const Device* device, std::uint64_t types, EventSet* set) {
  const Call call = enter(__func__, device);
  if (call.status != success) return call.status;
  if (set == nullptr) return invalid_argument;
  if ((types & ~supported_types(call)) != 0) return not_supported;
  set->subscribe(call.node, call.device.gpu, types);
  return success;
}

Status nvmlEventSetWait_v2(EventSet* set, EventData* out, unsigned timeout_milliseconds) {
  return answer(enter(__func__), out, [&] {
    return set == nullptr ? invalid_argument : wait_for_event(*set, *out, timeout_milliseconds);
  });
}

}  // extern "C"
}  // namespace gputare::sim::nvml
