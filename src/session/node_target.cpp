#include "session/node_target.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "base/overloaded.hpp"
#include "base/text.hpp"
#include "node/keeper/survey.hpp"
#include "output/console.hpp"
#include "output/locks.hpp"
#include "record/model/sample.hpp"
#include "session/client/choice.hpp"
#include "session/client/profiling.hpp"
#include "session/leftovers.hpp"
#include "session/lock/adoption.hpp"
#include "session/lock/remarks.hpp"
#include "session/lock/run_lock.hpp"
#include "session/queue/waiting.hpp"

namespace gputare {
namespace {

constexpr Seconds hang_worth_recording = 2s;
constexpr Seconds time_for_last_snapshot = 3s;
// Not every task need run gputare, so the wait is short. A task that comes later still finds this run, unless
// CMD has ended by then.
constexpr Seconds time_for_siblings_to_come = 2s;

}  // namespace

NodeTarget::NodeTarget(TargetContext run, NodeSession* shared)
    : run_(std::move(run)),
      node_session_(shared != nullptr ? *shared : own_node_session_),
      events_(run_.supervisor.on_event(
          [this](const Event& event, const GpuState* /*sampled*/) { take(event); })) {}

NodeTarget::~NodeTarget() {
  // The next run in the queue may want the profiling counters, so they are freed before the leases.
  if (run_.options.profiling && !is_shared()) run_.supervisor.dismiss_agent();
}

// The gate's own samples stay out of the record: a long wait would outweigh the run.
void NodeTarget::take(const Event& event) {
  const bool wanted = std::visit(Overloaded{[&](const Hello& /*hello*/) {
                                              return std::exchange(node_session_.node, event.node).empty();
                                            },
                                            [&](const Trouble& /*trouble*/) { return watching_; },
                                            [&](const auto& body) {
                                              if constexpr (requires { body.gpu; })
                                                return watching_ && std::ranges::count(gpus_, body.gpu) > 0;
                                              return watching_;
                                            }},
                                 event.body);
  if (const auto* const listed = std::get_if<ProcessesListed>(&event.body)) lingering_.note(*listed);
  if (wanted) run_.record(event);
}

void NodeTarget::record(Event::Body body) const {
  run_.record({BootClock::now(), node_session_.node, std::move(body)});
}

void NodeTarget::record_selection() {
  if (!std::exchange(selection_recorded_, true))
    record(Selected{gpus_, run_.options.gpus || run_.options.any});
}

Result<> NodeTarget::choose() {
  // The place in the queue is taken first, since the driver may be slow to open.
  if (!node_session_.reservation)
    node_session_.reservation.emplace(run_.options, ticket_for(run_.header, run_.options));
  if (auto opened = run_.supervisor.open(gate_patience(run_.options)); !opened) return opened;
  return choose_gpus_of_benchmark(run_.supervisor, run_.options).map([&](const Selection& chosen) {
    node_session_.selection = chosen;
    node_session_.reservation->join_nodes_queue(run_.supervisor.node().hello());
    node_session_.reservation->narrow_to(run_.supervisor.node().hello(), chosen.instances);
  });
}

Result<> NodeTarget::open() {
  if (node_session_.selection) record(run_.supervisor.node().hello());
  if (auto opened = node_session_.selection ? run_.supervisor.can_go_on() : choose(); !opened) return opened;
  gpus_ = run_.supervisor.node().uuids(node_session_.selection->indexes);
  if (!run_.options.any && !run_.header.sibling_group) record_selection();
  return {};
}

Result<GateEnded> NodeTarget::wait(Time start) {
  const auto& node = run_.supervisor.node();
  const auto& candidates = node_session_.selection->indexes;
  const auto admission =
      run_.options.no_wait
          ? skip_the_gate(run_.supervisor, *node_session_.reservation, run_.options, candidates)
          : wait_at_gate(run_.supervisor, *node_session_.reservation, run_.options,
                         {candidates, start, run_.on_progress});
  if (!admission) return fail(admission.error());
  if (!admission->gate.ready) return admission->gate;
  if (is_shared()) node_session_.reservation->keep();
  watched_ = admission->indexes;
  gpus_ = node.uuids(watched_);
  if (!run_.options.any) return admission->gate;
  return select_listed(node.hello().gpus, join(gpus_, ",")).map([&](const Selection& picked) {
    node_session_.selection = picked;
    return admission->gate;
  });
}

Result<> NodeTarget::prepare() {
  record_selection();
  if (auto delegated = node_session_.reservation->siblings().delegated(); !delegated.empty())
    record(Delegated{std::move(delegated)});
  if (const auto& failure = node_session_.reservation->lease().failure();
      failure && !std::exchange(node_session_.has_warned, true))
    warn(*failure);
  if (auto locked = lock(); !locked) return locked;
  hold_.emplace(*node_session_.reservation, run_.options);
  watching_ = true;
  return run_.supervisor.ask(run_watch(), run_.options.driver_timeout, Supervisor::Interruptible::yes)
      .and_then([&] { return check_usable(run_.supervisor.node(), watched_); })
      .and_then([&] {
        if (!run_.options.profiling || run_.is_a_validation) return Result<>{};
        return start_profiling(run_.supervisor, run_.options, {gpus_, all_profiling_fields()});
      })
      .and_then([&] {
        poll_while([&] { return node_session_.reservation->siblings().open_to_others(); },
                   after(BootClock::now(), time_for_siblings_to_come));
        prepared_at_ = BootClock::now();
        lingering_.note_opening(run_.supervisor.node(), watched_);
        return run_.supervisor.can_go_on();
      });
}

void NodeTarget::poll_while(const std::function<bool()>& condition, Time deadline) {
  while (condition() && !run_.supervisor.interruption() && BootClock::now() < deadline)
    run_.supervisor.poll(after(BootClock::now(), 20ms));
}

Result<> NodeTarget::lock() {
  const auto& options = run_.options;
  auto journal = node_session_.reservation->locks();
  if (std::ranges::any_of(journal, &SeenLock::abandoned)) {
    // What a container hears of through the daemon is for the daemon to undo.
    recover_leftovers(run_.supervisor, options, survey_locks(options.state_dir), gpus_);
    journal = node_session_.reservation->read_locks();
  }
  for (const auto& ended : take_ended_locks(options, run_.supervisor.node().hello())) {
    if (!options.json) warn(ended);
    if (options.json || !options.settings.any()) record(Unlocked{.refused = true, .cause = ended});
  }
  adopted_ = *adopt_locks(*node_session_.reservation, run_.supervisor.node().hello(), gpus_, {});
  auto others = gpus_;
  for (const auto& lock : adopted_) std::erase(others, lock.gpu);
  for (const auto& lock : journal)
    if (std::ranges::count(others, lock.gpu) > 0 &&
        lock.run_id != node_session_.reservation->lease().ticket().run_id)
      record(as_setting(lock));

  auto locked = options.settings.any() ? lock_or_go_without(others) : Locked{};
  if (!locked) return fail(locked.error());
  remark_on_earlier_locks(locked->locks);
  locked->locks.insert(locked->locks.end(), adopted_.begin(), adopted_.end());
  if (!locked->locks.empty()) record(std::move(*locked));
  return {};
}

// With --json the summary is all that goes to standard error, so a remark becomes a note in the summary.
void NodeTarget::remark_on_earlier_locks(std::vector<AppliedLock> locks) const {
  const bool as_note = run_.options.json;
  if (as_note)
    std::erase_if(locks, [](const AppliedLock& lock) { return lock.earlier_lock == EarlierLock::unseen; });
  for (auto& remark : remarks_on_earlier_locks(run_.options.state_dir, run_.supervisor.node().hello(), locks))
    as_note ? record(Unlocked{.refused = true, .cause = std::move(remark)})
            : run_.warn_later(std::move(remark));
}

Result<Locked> NodeTarget::lock_or_go_without(const std::vector<std::string>& gpus) {
  if (!node_session_.refusal) {
    auto locked = make_settings(gpus);
    // Going on is safe only once it is certain that nothing has stayed changed.
    if (locked || !run_.options.lock_optional || (node_session_.lock && !node_session_.lock->release()))
      return locked;
    node_session_.lock.reset();
    node_session_.refusal =
        Error{fmt::format("running {}: {}", adopted_.empty() ? "unlocked" : "under the lock that is there",
                          locked.error().what),
              locked.error().next_step};
    warn(*node_session_.refusal);
  }
  record(Unlocked{.refused = true, .cause = *node_session_.refusal});
  return Locked{};
}

Result<Locked> NodeTarget::make_settings(const std::vector<std::string>& gpus) {
  const auto& node = run_.supervisor.node();
  const auto& wanted = run_.options.settings;
  if (const auto alike = adopt_locks(*node_session_.reservation, node.hello(),
                                     node.uuids(node_session_.selection->indexes), wanted);
      !alike)
    return fail(alike.error());
  if (!node_session_.lock) {
    const bool is_ungated = run_.options.no_wait && node_session_.reservation->lease().ticket().holds();
    const auto renewed =
        (is_ungated ? check_nobody_else_works(run_.supervisor, run_.options, gpus) : Result<>{})
            .and_then([&] {
              return renew_own_locks(run_.supervisor, run_.options, *node_session_.reservation, gpus_);
            });
    if (!renewed) return fail(renewed.error());
  }
  if (gpus.empty()) return Locked{};
  if (node_session_.lock) return node_session_.lock->still_held(gpus);
  if (const auto& ticket = node_session_.reservation->lease().ticket(); ticket.holds())
    return node_session_.lock.emplace(run_.supervisor, run_.options, ticket.run_id).lock(gpus);

  // --no-wait has gone on without the lease.
  Error cause{"another process has the lease", "leave out --no-wait to queue for it"};
  for (const auto& gpu : gpus_)
    if (const auto* const holder = node_session_.reservation->queue().holder(gpu))
      cause.what = "it is held by " + describe(*holder);
  return failed_to(fmt::format("lock {} at {}", label_uuids(node.hello(), gpus), to_text(wanted)), cause);
}

std::vector<VariableChange> NodeTarget::environment() const {
  auto variables = node_session_.selection->environment;
  variables.push_back(
      {"GPUTARE_GPUS", join(run_.supervisor.node().uuids(node_session_.selection->indexes), ",")});
  return variables;
}

Watch NodeTarget::plain_watch() const {
  return {.gpus = gpus_,
          .interval = run_.options.interval,
          .list_interval = list_interval,
          .nodes = run_.nodes,
          .live = run_.is_a_validation};
}

Watch NodeTarget::run_watch() const {
  Watch watch = plain_watch();
  // A validation's loads are gputare's own, and copy to other GPUs on purpose.
  if (run_.is_a_validation) return watch;
  watch.times_threads = !gpus_.empty();
  watch.own = run_.options.policy.own;
  watch.has_siblings = run_.header.sibling_group.has_value();
  // The selection includes the GPUs that sibling tasks watch.
  for (const GpuInfo& gpu : run_.supervisor.node().hello().gpus)
    if (!gpu.error && !gpu.forbidden && std::ranges::count(node_session_.selection->indexes, gpu.index) == 0)
      watch.unwatched.push_back(gpu.uuid);
  return watch;
}

void NodeTarget::give_way(const Error& cause) {
  hold_.reset();
  record(Unlocked{.cause = cause});
  // A failure is reported at the run's end, when the release is repeated.
  if (node_session_.lock) std::ignore = node_session_.lock->release();
  node_session_.reservation->give_way();
}

void NodeTarget::on_tick() {
  if (const auto cause = hold_ ? hold_->check(run_.supervisor.node(), watched_) : std::nullopt)
    give_way(*cause);
  if (const auto& loss = run_.supervisor.agent_loss()) {
    if (!std::exchange(loss_recorded_, true)) record(Trouble{.message = loss->what});
    return;
  }
  for (const auto& gpu : gpus_) {
    const auto hung = run_.supervisor.hung_call({gpu}, hang_worth_recording);
    if (!hung) hung_gpus_.erase(gpu);
    if (hung && hung_gpus_.insert(gpu).second) record(Trouble{gpu, hung->what});
  }
}

RunIdentity NodeTarget::identity_of(ProcessId command) const {
  auto identity = identity_on(node_session_.node, run_.header);
  note_command_start(identity, command, prepared_at_.time_since_epoch());
  return identity;
}

GateEnded NodeTarget::check_gate(ProcessId command) const {
  const NodeState& node = run_.supervisor.node();
  Policy policy = run_.options.policy;
  policy.gate.settle = 0s;
  RunIdentity identity = identity_of(command);
  identity.callers_work = true;
  Gate gate{watched_, std::move(policy), node.hello().sees_host_pids, std::move(identity)};
  for (const int index : watched_)
    if (node.at(index).sampled_at) gate.observe(node.at(index));
  auto blockers = gate.status(node, BootClock::now(), {}).blockers;
  return {.ready = blockers.empty(), .blockers = std::move(blockers)};
}

void NodeTarget::take_last_snapshot(ProcessId command) {
  hold_.reset();
  node_session_.reservation->siblings().close();
  check_adopted_locks();
  if (run_.supervisor.agent_loss()) return;
  const auto sampled =
      run_.supervisor.ask(plain_watch(), std::min(time_for_last_snapshot, run_.options.driver_timeout),
                          Supervisor::Interruptible::no);
  if (!sampled) return record(Trouble{.message = sampled.error().what});
  watching_ = false;
  for (auto& lingered : lingering_.find(run_.supervisor, run_.options.policy.thresholds))
    record(std::move(lingered));
  settle_leftovers(run_, watched_, identity_of(command));
}

void NodeTarget::check_adopted_locks() {
  if (adopted_.empty()) return;
  const auto now = node_session_.reservation->read_locks();
  for (const auto& before : node_session_.reservation->locks()) {
    const auto is_the_same = [&](const SeenLock& lock) {
      return lock.gpu == before.gpu && lock.run_id == before.run_id;
    };
    if (std::ranges::count(adopted_, before.gpu, &AppliedLock::gpu) > 0 && !before.abandoned &&
        std::ranges::none_of(now, is_the_same))
      record(Unlocked{
          .gpu = before.gpu,
          .cause = {"the lock that the run had adopted ended before the run did",
                    "keep gputare restore until after the run, or give gputare lock a longer --for"}});
  }
}

void NodeTarget::release() {
  watching_ = false;
  if (!gpus_.empty()) record_selection();
  if (node_session_.lock && !is_shared()) record(Released{error_of(node_session_.lock->release())});
  if (!node_session_.reservation) return;
  poll_while([&] { return node_session_.reservation->siblings().awaits_verdicts(); }, Time::max());
  for (auto& judged : node_session_.reservation->siblings().verdicts()) record(std::move(judged));
}

void NodeTarget::conclude(const Summary& summary) {
  if (node_session_.reservation) node_session_.reservation->siblings().give_verdict(summary.verdict);
}

std::unique_ptr<Target> make_node_target(const TargetContext& run) {
  return std::make_unique<NodeTarget>(run);
}

}  // namespace gputare
