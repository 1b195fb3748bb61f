#include "run/waiting.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <functional>

#include "gate/gate.hpp"
#include "model/back_off.hpp"
#include "os/terminal.hpp"
#include "report/gate_progress.hpp"
#include "run/choice.hpp"
#include "run/console.hpp"
#include "verdict/xid.hpp"

namespace gputare {
namespace {

constexpr Seconds gate_interval = 100ms;
// Without persistence mode, a healthy driver takes seconds to start.
constexpr Seconds least_patience = 5s;
constexpr Seconds hung_at_the_deadline = 1s;

class Waiting {
 public:
  Waiting(Lead& lead, const std::vector<int>& chosen, const Options& options, Time start)
      : lead_(lead),
        chosen_(chosen),
        options_(options),
        start_(start),
        watch_{.gpus = lead.node().uuids(chosen),
               .interval = gate_interval,
               .list_interval = list_interval,
               .awaits_departures = true},
        gate_(chosen, options.policy, lead.node().hello().sees_host_pids),
        progress_(lead.node().hello().gpus, message_style(), redrawable_width(STDERR_FILENO),
                  options.policy.gate.timeout),
        earlier_listener_(std::exchange(lead.on_event, std::bind_front(&Waiting::take, this))) {}

  ~Waiting() {
    lead_.on_event = std::move(earlier_listener_);
    tell(progress_.erase());
  }
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;

  Result<GateEnded> run() {
    const Time deadline = after(start_, options_.policy.gate.timeout);
    while (true) {
      // Only a fresh look at every GPU decides. One of them may hang by now, or we may have been stopped.
      const bool last_look = BootClock::now() >= deadline;
      const auto looked = lead_.ask(watch_, gate_patience(options_), Lead::Interruptible::yes).and_then([&] {
        return check_sound(false);
      });
      if (!looked) return fail(looked.error());
      auto status = gate_.status(lead_.node(), BootClock::now());
      if (status.blockers.empty() || last_look || status.hopeless) return conclude(std::move(status));
      if (const auto waited = wait_for_a_chance(deadline); !waited) return fail(waited.error());
    }
  }

 private:
  void take(const Event& event, const GpuState* sampled) {
    if (sampled != nullptr) gate_.observe(*sampled);
    const auto* const fault = std::get_if<Fault>(&event.body);
    if (fault == nullptr || (fault->xid && is_application_xid(*fault->xid))) return;
    // It came before the run, so no verdict will speak of it.
    const auto gpu = std::ranges::find(lead_.node().hello().gpus, fault->gpu, &GpuInfo::uuid);
    tell(progress_.erase());
    warn({fmt::format("{} reported {} during the wait", label(*gpu),
                      fault->xid ? fmt::format("Xid {}", *fault->xid) : "an uncorrectable error"),
          "look for GPU errors in dmesg"});
  }

  Result<> wait_for_a_chance(Time deadline) {
    watch_bystanders();
    while (true) {
      const Time now = BootClock::now();
      if (auto sound = check_sound(now >= deadline); !sound) return sound;
      const auto status = gate_.status(lead_.node(), now);
      if (status.blockers.empty() || now >= deadline) return {};
      if (can_tell()) tell(progress_.update(status, now - start_));
      lead_.pump(deadline);
    }
  }

  [[nodiscard]] GateEnded conclude(GateStatus status) const {
    if (!status.ready_gpus.empty())
      for (auto& blocker : status.blockers)
        blocker.next_step += "; or use --gpus, as " + label_indexes(status.ready_gpus) + " would do";
    return {.ready = status.blockers.empty(),
            .waited = BootClock::now() - start_,
            .blockers = std::move(status.blockers),
            .notes = std::move(status.notes)};
  }

  [[nodiscard]] Result<> check_sound(bool time_is_up) const {
    if (const auto hung =
            lead_.hung_call(watch_.gpus, time_is_up ? hung_at_the_deadline : options_.driver_timeout))
      return fail(*hung);
    return lead_.can_go_on().and_then([&] { return check_usable(lead_.node(), chosen_); });
  }

  // Only once we are held up, so that an idle node's other GPUs cost nothing.
  void watch_bystanders() {
    if (std::exchange(watching_bystanders_, true)) return;
    for (const auto& other : lead_.node().gpus())
      if (!other.info.error && !other.info.forbidden && std::ranges::count(chosen_, other.info.index) == 0)
        watch_.bystanders.push_back(other.info.uuid);
    if (!watch_.bystanders.empty()) lead_.send(watch_);
  }

  Lead& lead_;
  const std::vector<int>& chosen_;
  const Options& options_;
  Time start_;
  Watch watch_;
  bool watching_bystanders_ = false;
  Gate gate_;
  GateProgress progress_;
  decltype(Lead::on_event) earlier_listener_;
};

}  // namespace

Seconds gate_patience(const Options& options) {
  const Seconds timeout = options.policy.gate.timeout;
  if (options.no_wait || timeout == 0s) return options.driver_timeout;
  return std::min(options.driver_timeout, std::max(timeout, least_patience));
}

Result<GateEnded> wait_at_gate(Lead& lead, const std::vector<int>& chosen, const Options& options,
                               Time start) {
  return Waiting{lead, chosen, options, start}.run();
}

}  // namespace gputare
