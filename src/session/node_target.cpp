#include "session/node_target.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "base/overloaded.hpp"
#include "base/text.hpp"
#include "node/keeper/survey.hpp"
#include "output/console.hpp"
#include "output/locks.hpp"
#include "record/model/back_off.hpp"
#include "session/client/choice.hpp"
#include "session/client/profiling.hpp"
#include "session/leftovers.hpp"
#include "session/lock/adoption.hpp"
#include "session/lock/earlier_locks.hpp"
#include "session/lock/keeping.hpp"
#include "session/lock/other_users.hpp"
#include "session/queue/waiting.hpp"

namespace gputare {
namespace {

constexpr Seconds hang_worth_recording = 2s;
constexpr Seconds time_for_last_look = 3s;
// Not every task need run gputare. One that comes later still finds us, unless our CMD has ended by then.
constexpr Seconds time_for_siblings_to_come = 2s;

}  // namespace

NodeSite::NodeSite(RunContext run, Tenure* shared)
    : run_(std::move(run)), tenure_(shared != nullptr ? *shared : own_tenure_) {
  run_.lead.on_event = [this](const Event& event, const GpuState* /*sampled*/) { take(event); };
}

NodeSite::~NodeSite() {
  run_.lead.on_event = nullptr;
  // The next run in the queue may want the counters, so they go before the leases.
  if (run_.options.profiling && !is_shared()) run_.lead.dismiss_agent();
}

// The gate's own samples stay out of the record: a long wait would outweigh the run.
void NodeSite::take(const Event& event) {
  const bool wanted = std::visit(
      Overloaded{[&](const Hello& /*hello*/) { return std::exchange(tenure_.node, event.node).empty(); },
                 [](const Locked& /*locked*/) { return false; },
                 [](const Released& /*released*/) { return false; },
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

void NodeSite::record(Event::Body body) const {
  run_.record({BootClock::now(), tenure_.node, std::move(body)});
}

void NodeSite::record_selection() {
  if (!std::exchange(selection_recorded_, true))
    record(Selected{gpus_, run_.options.gpus || run_.options.any});
}

Result<> NodeSite::choose() {
  // The place in the queue is taken first, since the driver may be slow to open.
  if (!tenure_.claim) tenure_.claim.emplace(run_.options, ticket_for(run_.header, run_.options));
  if (auto opened = run_.lead.open(gate_patience(run_.options)); !opened) return opened;
  return choose_gpus(run_.lead.node(), run_.options).map([&](const Selection& chosen) {
    tenure_.selection = chosen;
    tenure_.claim->narrow_to(run_.lead.node().hello(), chosen.instances);
  });
}

Result<> NodeSite::open() {
  if (tenure_.selection) record(run_.lead.node().hello());
  if (auto opened = tenure_.selection ? run_.lead.can_go_on() : choose(); !opened) return opened;
  gpus_ = run_.lead.node().uuids(tenure_.selection->indexes);
  if (!run_.options.any && !run_.header.sibling_group) record_selection();
  return {};
}

Result<GateEnded> NodeSite::wait(Time start) {
  const auto& node = run_.lead.node();
  const auto& candidates = tenure_.selection->indexes;
  const auto admission =
      run_.options.no_wait
          ? skip_the_gate(run_.lead, *tenure_.claim, run_.options, candidates)
          : wait_at_gate(run_.lead, *tenure_.claim, run_.options, {candidates, start, run_.on_progress});
  if (!admission) return fail(admission.error());
  if (!admission->gate.ready) return admission->gate;
  if (is_shared()) tenure_.claim->keep();
  watched_ = admission->indexes;
  gpus_ = node.uuids(watched_);
  if (!run_.options.any) return admission->gate;
  return select_listed(node.hello().gpus, join(gpus_, ",")).map([&](const Selection& picked) {
    tenure_.selection = picked;
    return admission->gate;
  });
}

Result<> NodeSite::prepare() {
  record_selection();
  if (auto delegated = tenure_.claim->siblings().delegated(); !delegated.empty())
    record(Delegated{std::move(delegated)});
  if (const auto& failure = tenure_.claim->lease().failure();
      failure && !std::exchange(tenure_.has_warned, true))
    warn(*failure);
  if (auto locked = lock(); !locked) return locked;
  hold_.emplace(*tenure_.claim, run_.options);
  watching_ = true;
  return run_.lead.ask(run_watch(), run_.options.driver_timeout, Lead::Interruptible::yes)
      .and_then([&] { return check_usable(run_.lead.node(), watched_); })
      .and_then([&] {
        if (!run_.options.profiling || run_.options.validating) return Result<>{};
        return start_profiling(run_.lead, run_.options, {gpus_, all_profiling_fields()});
      })
      .and_then([&] {
        pump_while([&] { return tenure_.claim->siblings().open_to_others(); },
                   after(BootClock::now(), time_for_siblings_to_come));
        prepared_at_ = BootClock::now();
        lingering_.note_opening(run_.lead.node(), watched_);
        return run_.lead.can_go_on();
      });
}

void NodeSite::pump_while(const std::function<bool()>& condition, Time deadline) {
  while (condition() && !run_.lead.interruption() && BootClock::now() < deadline)
    run_.lead.pump(after(BootClock::now(), 20ms));
}

Result<> NodeSite::lock() {
  const auto& options = run_.options;
  auto journal = tenure_.claim->locks();
  if (std::ranges::any_of(journal, &SeenLock::abandoned)) {
    recover_leftovers(run_.lead, options, journal, gpus_);
    journal = survey_locks(options.state_dir);
  }
  for (const auto& ended : take_ended_locks(options, run_.lead.node().hello())) {
    if (!options.json) warn(ended);
    if (options.json || !options.settings.any()) record(Unlocked{.refused = true, .cause = ended});
  }
  adopted_ = *adopt_locks(*tenure_.claim, run_.lead.node().hello(), gpus_, {});
  auto others = gpus_;
  for (const auto& lock : adopted_) std::erase(others, lock.gpu);
  for (const auto& lock : journal)
    if (std::ranges::count(others, lock.gpu) > 0 && lock.run_id != tenure_.claim->lease().ticket().run_id)
      record(as_setting(lock));

  auto locked = options.settings.any() ? lock_or_go_without(others) : Locked{};
  if (!locked) return fail(locked.error());
  remark_on_earlier_locks(locked->locks);
  locked->locks.insert(locked->locks.end(), adopted_.begin(), adopted_.end());
  if (!locked->locks.empty()) record(std::move(*locked));
  return {};
}

// With --json the summary is all that goes to standard error, so a sign of such a lock becomes a note in it.
void NodeSite::remark_on_earlier_locks(std::vector<AppliedLock> locks) const {
  const bool as_note = run_.options.json;
  if (as_note)
    std::erase_if(locks, [](const AppliedLock& lock) { return lock.earlier_lock == EarlierLock::unseen; });
  for (auto& remark : remarks_on_earlier_locks(run_.options.state_dir, run_.lead.node().hello(), locks))
    as_note ? record(Unlocked{.refused = true, .cause = std::move(remark)})
            : run_.warn_later(std::move(remark));
}

Result<Locked> NodeSite::lock_or_go_without(const std::vector<std::string>& gpus) {
  if (!tenure_.refusal) {
    auto locked = make_settings(gpus);
    // Going on is safe only once it is certain that nothing has stayed changed.
    if (locked || !run_.options.lock_optional || (tenure_.lock && !tenure_.lock->release())) return locked;
    tenure_.lock.reset();
    tenure_.refusal =
        Error{fmt::format("running {}: {}", adopted_.empty() ? "unlocked" : "under the lock that is there",
                          locked.error().what),
              locked.error().next_step};
    warn(*tenure_.refusal);
  }
  record(Unlocked{.refused = true, .cause = *tenure_.refusal});
  return Locked{};
}

Result<Locked> NodeSite::make_settings(const std::vector<std::string>& gpus) {
  const auto& node = run_.lead.node();
  const auto& wanted = run_.options.settings;
  if (const auto alike =
          adopt_locks(*tenure_.claim, node.hello(), node.uuids(tenure_.selection->indexes), wanted);
      !alike)
    return fail(alike.error());
  if (!tenure_.lock) {
    const bool is_ungated = run_.options.no_wait && tenure_.claim->lease().ticket().holds();
    const auto renewed =
        (is_ungated ? check_nobody_else_works(run_.lead, run_.options, gpus) : Result<>{}).and_then([&] {
          return renew_own_locks(run_.lead, run_.options, *tenure_.claim, gpus_);
        });
    if (!renewed) return fail(renewed.error());
  }
  if (gpus.empty()) return Locked{};
  if (tenure_.lock) return tenure_.lock->still_held(gpus);
  if (const auto& ticket = tenure_.claim->lease().ticket(); ticket.holds())
    return tenure_.lock.emplace(run_.lead, run_.options, ticket.run_id).lock(gpus);

  // --no-wait has gone on without the lease.
  Error cause{"another process has the lease", "leave out --no-wait to queue for it"};
  for (const auto& gpu : gpus_)
    if (const auto* const holder = tenure_.claim->queue().holder(gpu))
      cause.what = "it is held by " + describe(*holder);
  return failed_to(fmt::format("lock {} at {}", label_uuids(node.hello(), gpus), to_text(wanted)), cause);
}

std::vector<VariableChange> NodeSite::environment() const {
  auto variables = tenure_.selection->environment;
  variables.push_back({"GPUTARE_GPUS", join(run_.lead.node().uuids(tenure_.selection->indexes), ",")});
  return variables;
}

Watch NodeSite::plain_watch() const {
  return {.gpus = gpus_,
          .interval = run_.options.interval,
          .list_interval = list_interval,
          .nodes = run_.nodes,
          .live = run_.options.validating};
}

Watch NodeSite::run_watch() const {
  Watch watch = plain_watch();
  // A validation's loads are our own, and copy to other GPUs on purpose.
  if (run_.options.validating) return watch;
  watch.times_threads = !gpus_.empty();
  watch.own = run_.options.policy.own;
  watch.has_siblings = run_.header.sibling_group.has_value();
  // The selection includes the GPUs that sibling tasks watch.
  for (const GpuInfo& gpu : run_.lead.node().hello().gpus)
    if (!gpu.error && !gpu.forbidden && std::ranges::count(tenure_.selection->indexes, gpu.index) == 0)
      watch.unwatched.push_back(gpu.uuid);
  return watch;
}

void NodeSite::give_way(const Error& cause) {
  hold_.reset();
  record(Unlocked{.cause = cause});
  // A failure is reported at the run's end, when the release is repeated.
  if (tenure_.lock) std::ignore = tenure_.lock->release();
  tenure_.claim->give_way();
}

void NodeSite::tend() {
  if (const auto cause = hold_ ? hold_->check(run_.lead.node(), watched_) : std::nullopt) give_way(*cause);
  if (const auto& loss = run_.lead.agent_loss()) {
    if (!std::exchange(loss_recorded_, true)) record(Trouble{.message = loss->what});
    return;
  }
  for (const auto& gpu : gpus_) {
    const auto hung = run_.lead.hung_call({gpu}, hang_worth_recording);
    if (!hung) hung_gpus_.erase(gpu);
    if (hung && hung_gpus_.insert(gpu).second) record(Trouble{gpu, hung->what});
  }
}

void NodeSite::look_again(ProcessId command) {
  hold_.reset();
  tenure_.claim->siblings().close();
  check_adopted_locks();
  if (run_.lead.agent_loss()) return;
  const auto looked = run_.lead.ask(plain_watch(), std::min(time_for_last_look, run_.options.driver_timeout),
                                    Lead::Interruptible::no);
  if (!looked) return record(Trouble{.message = looked.error().what});
  watching_ = false;
  for (auto& lingered : lingering_.find(run_.lead, run_.options.policy.thresholds))
    record(std::move(lingered));
  auto identity = identity_on(tenure_.node, run_.header);
  note_command_start(identity, command, prepared_at_.time_since_epoch());
  settle_leftovers(run_, watched_, std::move(identity));
}

void NodeSite::check_adopted_locks() {
  if (adopted_.empty()) return;
  const auto now = survey_locks(run_.options.state_dir);
  for (const auto& before : tenure_.claim->locks()) {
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

void NodeSite::release() {
  watching_ = false;
  if (!gpus_.empty()) record_selection();
  if (tenure_.lock && !is_shared()) record(Released{error_of(tenure_.lock->release())});
  if (!tenure_.claim) return;
  pump_while([&] { return tenure_.claim->siblings().awaits_verdicts(); }, Time::max());
  for (auto& judged : tenure_.claim->siblings().verdicts()) record(std::move(judged));
}

void NodeSite::conclude(const Summary& summary) {
  if (tenure_.claim) tenure_.claim->siblings().give_verdict(summary.verdict);
}

std::unique_ptr<Site> make_node_site(const RunContext& run) { return std::make_unique<NodeSite>(run); }

}  // namespace gputare
