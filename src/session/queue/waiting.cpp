#include "session/queue/waiting.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/os/terminal.hpp"
#include "node/process/procfs.hpp"
#include "node/process/slurm_job.hpp"
#include "output/console.hpp"
#include "output/gate.hpp"
#include "record/model/health.hpp"
#include "record/model/sample.hpp"
#include "session/client/choice.hpp"
#include "session/queue/holds.hpp"
#include "session/queue/queue_policy.hpp"

namespace gputare {
namespace {

constexpr Seconds gate_interval = 100ms;
// Without persistence mode, a healthy driver takes seconds to start.
constexpr Seconds least_patience = 5s;
constexpr Seconds hung_at_the_deadline = 1s;
constexpr Seconds time_for_siblings_to_agree = 2s;

using Picked = std::optional<std::vector<int>>;

/// With --parent, the script that `gputare start` watches need not be an ancestor.
std::vector<ProcessId> callers_of_gputare(const Options& options) {
  auto callers = own_lineage();
  if (options.parent) callers.push_back(identify(*options.parent));
  return callers;
}

class Waiting {
 public:
  Waiting(Supervisor& supervisor, Reservation& reservation, const Options& options, const WaitOrder& order)
      : supervisor_(supervisor),
        reservation_(reservation),
        options_(options),
        order_(order),
        deadline_(after(order.start, options.policy.gate.timeout)),
        quiet_time_(reservation.lease().ticket().sibling_group ? time_for_siblings_to_agree : 0s),
        policy_(reservation, supervisor.node(), order.candidates, options.any),
        gate_(order.candidates, options.policy, supervisor.node().hello().sees_host_pids,
              {.supervisor_step = own_slurm_step(),
               .callers = callers_of_gputare(options),
               .callers_work = order.callers_work || options.parent}),
        progress_(supervisor.node().hello().gpus, message_style(), redrawable_width(STDERR_FILENO),
                  options.policy.gate.timeout),
        events_(supervisor.on_event(std::bind_front(&Waiting::take, this))) {}

  ~Waiting() { print_message(progress_.erase()); }
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;

  Result<Admission> run() {
    policy_.survey();
    // Even the shortest wait is long enough for a forgotten hold to give way.
    if (has_forgotten_hold(options_.state_dir, policy_.wanted_from_others()))
      deadline_ = std::max(deadline_, after(BootClock::now(), time_for_a_hold_to_end));
    // On an idle node one snapshot is enough, if the lease is taken first.
    Picked picked = policy_.needs_all() && policy_.free() == policy_.candidates() &&
                            policy_.may_pass(policy_.candidates(), order_.start)
                        ? Picked{policy_.candidates()}
                        : std::nullopt;
    while (true) {
      // Only a fresh snapshot under the lease decides, since a GPU may hang by now, or this process may have
      // been stopped.
      const bool last_chance = BootClock::now() >= deadline_;
      const bool leased = picked && policy_.take(*picked);
      if (const auto sampled = take_snapshot(); !sampled) return fail(sampled.error());
      auto status = assess();
      const auto is_ready = [&](int index) { return std::ranges::count(status.ready_gpus, index) > 0; };
      if (leased && std::ranges::all_of(*picked, is_ready)) return admit(std::move(status), *picked);

      const bool was_refused = picked && !leased;
      picked = policy_.pick(status, BootClock::now());
      if (!picked && (last_chance || (status.hopeless && policy_.needs_all())))
        return turn_away(std::move(status));
      if (last_chance || (picked && was_refused)) continue;
      const auto chance = wait_for_a_chance();
      if (!chance) return fail(chance.error());
      picked = *chance;
    }
  }

 private:
  void take(const Event& event, const GpuState* sampled) {
    if (sampled != nullptr) gate_.observe(*sampled);
    const auto* const fault = std::get_if<Fault>(&event.body);
    if (fault == nullptr || (fault->xid && is_application_xid(*fault->xid))) return;
    // The fault came before the run, so no verdict will mention it.
    const auto gpu = std::ranges::find(supervisor_.node().hello().gpus, fault->gpu, &GpuInfo::uuid);
    interject({fmt::format("{} reported {} during the wait", label(*gpu),
                           fault->xid ? fmt::format("Xid {}", *fault->xid) : "an uncorrectable error"),
               "look for GPU errors in dmesg"});
  }

  void interject(const Error& warning) {
    print_message(progress_.erase());
    warn(warning);
  }

  // Another run's GPUs are left alone, since each sample of them takes the driver's lock from that run's
  // benchmark.
  [[nodiscard]] Watch orders() const {
    const auto& node = supervisor_.node();
    Watch watch{.gpus = node.uuids(policy_.free()),
                .interval = gate_interval,
                .list_interval = list_interval,
                .awaits_departures = true};
    // On an idle node the other GPUs should cost nothing, and in a job they cannot be suggested.
    if (!held_up_ || own_job_id()) return watch;
    for (const auto& gpu : node.hello().gpus)
      if (!gpu.error && !gpu.forbidden && std::ranges::count(order_.candidates, gpu.index) == 0 &&
          !policy_.obstacles().contains(gpu.index))
        watch.bystanders.push_back(gpu.uuid);
    return watch;
  }

  Result<> take_snapshot() {
    while (true) {
      watch_ = orders();
      const auto sampled = supervisor_.ask(watch_, gate_patience(options_), Supervisor::Interruptible::yes);
      if (drop_a_broken_candidate(sampled ? options_.driver_timeout : hung_at_the_deadline)) continue;
      return sampled.and_then([&] { return check_sound(false); });
    }
  }

  bool drop_a_broken_candidate(Seconds longest_call) {
    for (const int index : policy_.free()) {
      const auto& gpu = supervisor_.node().at(index);
      auto error = unusable(gpu);
      if (!error) error = supervisor_.hung_call({gpu.info.uuid}, longest_call);
      if (!error || !policy_.drop(index)) continue;
      interject(failed_to("use " + label(gpu.info), *error).value());
      return true;
    }
    return false;
  }

  [[nodiscard]] GateStatus assess() const {
    auto status = gate_.status(supervisor_.node(), BootClock::now(), policy_.obstacles());
    const auto uuids = supervisor_.node().uuids(policy_.candidates());
    std::erase_if(status.blockers,
                  [&](const Blocker& blocker) { return std::ranges::count(uuids, blocker.gpu) == 0; });
    return status;
  }

  Result<Picked> wait_for_a_chance() {
    for (Time next_survey;; held_up_ = true) {
      const Time now = BootClock::now();
      if (now >= next_survey) {
        policy_.survey();
        next_survey = after(now, policy_.poll_interval());
      }
      const bool watch_is_outdated = orders().gpus != watch_.gpus || orders().bystanders != watch_.bystanders;
      const auto sound = watch_is_outdated || drop_a_broken_candidate(options_.driver_timeout)
                             ? take_snapshot()
                             : check_sound(now >= deadline_);
      if (!sound) return fail(sound.error());
      const auto status = assess();
      auto picked = policy_.pick(status, now);
      if (!picked) reservation_.flag_as_wanted(policy_.wanted_from_others());
      if (now >= deadline_ || (status.hopeless && policy_.needs_all()) ||
          (picked && policy_.may_pass(*picked, now)))
        return picked;
      if (!picked) show(status, now);
      supervisor_.poll(std::min(deadline_, next_survey));
    }
  }

  void show(const GateStatus& status, Time now) {
    if (order_.on_progress) {
      order_.on_progress(status);
    } else if (can_print_message() && now - order_.start >= quiet_time_) {
      print_message(progress_.update(status, now - order_.start));
    }
  }

  [[nodiscard]] Admission admit(GateStatus status, const std::vector<int>& picked) const {
    const auto uuids = supervisor_.node().uuids(picked);
    std::erase_if(status.notes,
                  [&](const Blocker& note) { return std::ranges::count(uuids, note.gpu) == 0; });
    return {{.ready = true, .waited = BootClock::now() - order_.start, .notes = std::move(status.notes)},
            picked};
  }

  [[nodiscard]] Admission turn_away(GateStatus status) const {
    if (!status.ready_gpus.empty() && !options_.any && !order_.on_progress)
      for (auto& blocker : status.blockers)
        blocker.next_step += "; or use --gpus, as " + label_indexes(status.ready_gpus) + " would do";
    return {{.waited = BootClock::now() - order_.start,
             .blockers = std::move(status.blockers),
             .notes = std::move(status.notes)},
            policy_.candidates()};
  }

  [[nodiscard]] Result<> check_sound(bool time_is_up) const {
    if (const auto hung =
            supervisor_.hung_call(watch_.gpus, time_is_up ? hung_at_the_deadline : options_.driver_timeout))
      return fail(*hung);
    return supervisor_.can_go_on().and_then(
        [&] { return check_usable(supervisor_.node(), policy_.candidates()); });
  }

  Supervisor& supervisor_;
  Reservation& reservation_;
  const Options& options_;
  const WaitOrder& order_;
  Time deadline_;
  Seconds quiet_time_;
  QueuePolicy policy_;
  Watch watch_;
  bool held_up_ = false;
  Gate gate_;
  GateProgress progress_;
  Subscription events_;
};

}  // namespace

Seconds gate_patience(const Options& options) {
  const Seconds timeout = options.policy.gate.timeout;
  if (options.no_wait || timeout == 0s) return options.driver_timeout;
  return std::min(options.driver_timeout, std::max(timeout, least_patience));
}

Result<Admission> wait_at_gate(Supervisor& supervisor, Reservation& reservation, const Options& options,
                               const WaitOrder& order) {
  auto admission = Waiting{supervisor, reservation, options, order}.run();
  if (!admission || !admission->gate.ready) {
    reservation.want({});
    reservation.flag_as_wanted({});
  }
  return admission;
}

Admission skip_the_gate(Supervisor& supervisor, Reservation& reservation, const Options& options,
                        const std::vector<int>& candidates) {
  QueuePolicy policy{reservation, supervisor.node(), candidates, options.any};
  const auto is_with_a_sibling = [&](const std::string& gpu) {
    const auto* const holder = reservation.queue().holder(gpu);
    // A holder that has not yet published its ticket may be a sibling too.
    return holder == nullptr || reservation.siblings().is_sibling(*holder);
  };
  // Sibling tasks must still agree on who watches what.
  for (const Time deadline = after(BootClock::now(), options.driver_timeout);;
       supervisor.poll(after(BootClock::now(), 20ms))) {
    policy.survey();
    auto picked = policy.candidates();
    if (options.any) {
      std::ranges::sort(picked, {},
                        [&](int index) { return std::pair{policy.obstacles().contains(index), index}; });
      picked.resize(static_cast<std::size_t>(*options.any));
    }
    const auto gpus = supervisor.node().uuids(picked);
    const bool taken = reservation.take(gpus);
    if (!taken && reservation.lease().ticket().sibling_group &&
        std::ranges::all_of(gpus, is_with_a_sibling) && BootClock::now() < deadline && supervisor.can_go_on())
      continue;
    if (!taken) reservation.want({});
    return {{.skipped = true, .ready = true}, taken || options.any ? picked : candidates};
  }
}

}  // namespace gputare
