#include "run/waiting.hpp"

#include <unistd.h>

#include <algorithm>

#include "gate/gate.hpp"
#include "os/terminal.hpp"
#include "report/gate_progress.hpp"
#include "run/choice.hpp"
#include "run/console.hpp"

namespace gputare {
namespace {

// Process lists too, or the gate could open half a second late. They back off where they are slow.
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
        watch_{.gpus = lead.node().uuids(chosen), .interval = gate_interval, .list_interval = gate_interval},
        gate_(chosen, options.policy, lead.node().hello().sees_host_pids),
        progress_(lead.node().hello().gpus, message_style(), redrawable_width(STDERR_FILENO),
                  options.policy.gate.timeout),
        earlier_listener_(
            std::exchange(lead.on_event, [this](const Event& /*event*/, const GpuState* sampled) {
              if (sampled != nullptr) gate_.observe(*sampled);
            })) {}

  ~Waiting() {
    lead_.on_event = std::move(earlier_listener_);
    tell(progress_.erase());
  }
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;

  Result<GateEnded> run() {
    if (const auto looked = lead_.ask(watch_, gate_patience(options_), Lead::Interruptible::yes); !looked)
      return fail(looked.error());
    const Time deadline = after(start_, options_.policy.gate.timeout);
    for (Time now = BootClock::now();; now = BootClock::now()) {
      lead_.pump(
          now);  // We may have been stopped, so what has arrived is read before the deadline is judged.
      const bool time_is_up = now >= deadline;
      if (const auto sound = check_sound(time_is_up); !sound) return fail(sound.error());
      auto status = gate_.status(lead_.node(), now);
      const bool ready = status.blockers.empty();
      if (ready || time_is_up || status.hopeless) {
        if (!ready && !status.ready_gpus.empty())
          for (auto& blocker : status.blockers)
            blocker.next_step += "; or use --gpus, as " + label_indexes(status.ready_gpus) + " would do";
        return GateEnded{.ready = ready,
                         .waited = BootClock::now() - start_,
                         .blockers = std::move(status.blockers),
                         .notes = std::move(status.notes)};
      }
      watch_bystanders();
      tell(progress_.update(status, now - start_));
      lead_.pump(deadline);
    }
  }

 private:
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
