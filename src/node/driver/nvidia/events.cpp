#include "node/driver/nvidia/events.hpp"

namespace gputare::nvidia {

FaultEvents::~FaultEvents() {
  if (set_ != nullptr) api_.free_event_set(set_);
}

nvml::Return FaultEvents::subscribe() {
  // One unsupported type would make the driver register none.
  unsigned long long types = 0;
  if (const auto code = api_.supported_events(handle_, &types); code != nvml::success) return code;
  types &= nvml::xid_event | nvml::double_bit_event;
  if (types == 0) return nvml::not_supported;

  nvml::EventSet set = nullptr;
  if (const auto code = api_.create_event_set(&set); code != nvml::success) return code;
  const nvml::Return code = api_.register_events(handle_, types, set);
  if (code == nvml::success) {
    set_ = set;
  } else {
    api_.free_event_set(set);  // its state is undefined after a failure
  }
  return code;
}

bool FaultEvents::listen() {
  return set_ != nullptr || (!support_.is_lacking() && !support_.note(subscribe()));
}

std::vector<Fault> FaultEvents::take() {
  if (!listen()) return {};

  // A storm of faults must not hold up the tick. The rest stay queued.
  constexpr int most_at_once = 64;
  std::vector<Fault> faults;
  for (int taken = 0; taken < most_at_once; ++taken) {
    nvml::EventData event{};
    if (api_.next_event(set_, &event, 0) != nvml::success) break;
    if (event.eventType == nvml::xid_event) faults.push_back({.xid = static_cast<int>(event.eventData)});
    if (event.eventType == nvml::double_bit_event) faults.push_back({.uncorrectable_error = true});
  }
  return faults;
}

}  // namespace gputare::nvidia
