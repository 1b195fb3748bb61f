#include "run/node_site.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/overloaded.hpp"
#include "base/text.hpp"
#include "keeper/survey.hpp"
#include "model/back_off.hpp"
#include "report/locks.hpp"
#include "run/adoption.hpp"
#include "run/choice.hpp"
#include "run/console.hpp"
#include "run/keeping.hpp"
#include "run/leftovers.hpp"
#include "run/profiling.hpp"
#include "run/waiting.hpp"

namespace gputare {
namespace {

constexpr Seconds hang_worth_recording = 2s;
constexpr Seconds time_for_last_look = 3s;
// Not every task need run gputare. One that comes later still finds us, unless our CMD has ended by then.
constexpr Seconds time_for_siblings_to_come = 2s;

}  // namespace

NodeSite::NodeSite(RunContext run) : run_(std::move(run)) {
  run_.lead.on_event = [this](const Event& event, const GpuState* /*sampled*/) { take(event); };
}

NodeSite::~NodeSite() {
  run_.lead.on_event = nullptr;
  // The next run in the queue may want the counters, so they go before the leases.
  if (run_.options.profiling) run_.lead.dismiss_agent();
}

// The gate's own samples stay out of the record: a long wait would outweigh the run.
void NodeSite::take(const Event& event) {
  const bool wanted =
      std::visit(Overloaded{[&](const Hello& /*hello*/) { return std::exchange(node_, event.node).empty(); },
                            [&](const Locked& locked) { return (lock_->note(locked), false); },
                            [&](const Released& released) { return (lock_->note(released), false); },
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

void NodeSite::record(Event::Body body) const { run_.record({BootClock::now(), node_, std::move(body)}); }

void NodeSite::record_selection() {
  if (!std::exchange(selection_recorded_, true))
    record(Selected{gpus_, run_.options.gpus || run_.options.any});
}

Result<> NodeSite::open() {
  // The place in the queue is taken first, since the driver may be slow to open.
  claim_.emplace(run_.options, ticket_for(run_.header, run_.options));
  if (auto opened = run_.lead.open(gate_patience(run_.options)); !opened) return opened;
  auto chosen = choose_gpus(run_.lead.node(), run_.options);
  if (!chosen) return fail(chosen.error());
  selection_ = std::move(*chosen);
  candidates_ = selection_.indexes;
  claim_->narrow_to(run_.lead.node().hello(), selection_.instances);
  gpus_ = run_.lead.node().uuids(candidates_);
  if (!run_.options.any && !run_.header.sibling_group) record_selection();
  return {};
}

Result<GateEnded> NodeSite::wait(Time start) {
  const auto& node = run_.lead.node();
  const auto admission = run_.options.no_wait ? skip_the_gate(run_.lead, *claim_, run_.options, candidates_)
                                              : wait_at_gate(run_.lead, *claim_, run_.options,
                                                             {candidates_, start, run_.on_progress});
  if (!admission) return fail(admission.error());
  if (!admission->gate.ready) return admission->gate;
  watched_ = admission->indexes;
  gpus_ = node.uuids(watched_);
  if (!run_.options.any) return admission->gate;
  return select_listed(node.hello().gpus, join(gpus_, ",")).map([&](const Selection& picked) {
    selection_ = picked;
    return admission->gate;
  });
}

Result<> NodeSite::prepare() {
  record_selection();
  if (auto delegated = claim_->siblings().delegated(); !delegated.empty())
    record(Delegated{std::move(delegated)});
  if (const auto& failure = claim_->lease().failure()) warn(*failure);
  recover_leftovers(run_.lead, run_.options, claim_->locks(), gpus_);
  if (auto locked = lock(); !locked) return locked;
  watching_ = true;
  return look(run_.options.driver_timeout, Lead::Interruptible::yes)
      .and_then([&] { return check_usable(run_.lead.node(), watched_); })
      .and_then([&] {
        if (!run_.options.profiling || run_.options.validating) return Result<>{};
        return start_profiling(run_.lead, run_.options, {gpus_, all_profiling_fields()});
      })
      .and_then([&] {
        pump_while([&] { return claim_->siblings().open_to_others(); },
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
  const auto& hello = run_.lead.node().hello();
  adopted_ = *adopt_locks(*claim_, hello, gpus_, {});
  auto others = gpus_;
  for (const auto& lock : adopted_) std::erase(others, lock.gpu);
  for (const auto& lock : survey_locks(options.state_dir))
    if (std::ranges::count(others, lock.gpu) > 0) record(as_setting(lock));

  auto locked = options.settings.any() ? make_settings(others) : Locked{};
  if (!locked) {
    // Going on is safe only once it is certain that nothing has stayed changed.
    if (!options.lock_optional || (lock_ && !lock_->release())) return fail(locked.error());
    lock_.reset();
    const Error cause{
        fmt::format("running {}: {}", adopted_.empty() ? "unlocked" : "under the lock that is there",
                    locked.error().what),
        locked.error().next_step};
    record(Unlocked{.refused = true, .cause = cause});
    warn(cause);
    locked = Locked{};
  }
  locked->locks.insert(locked->locks.end(), adopted_.begin(), adopted_.end());
  if (!locked->locks.empty()) record(std::move(*locked));
  return {};
}

Result<Locked> NodeSite::make_settings(const std::vector<std::string>& gpus) {
  const auto& node = run_.lead.node();
  const auto& wanted = run_.options.settings;
  if (const auto alike = adopt_locks(*claim_, node.hello(), node.uuids(selection_.indexes), wanted); !alike)
    return fail(alike.error());
  if (gpus.empty()) return Locked{};
  if (claim_->lease().ticket().holds())
    return lock_.emplace(run_.lead, run_.options, run_.header.run_id).lock(gpus);

  // --no-wait has gone on without the lease.
  Error cause{"another process has the lease", "leave out --no-wait to queue for it"};
  for (const auto& gpu : gpus_)
    if (const auto* const holder = claim_->queue().holder(gpu))
      cause.what = "it is held by " + describe(*holder);
  return failed_to(fmt::format("lock {} at {}", label_uuids(node.hello(), gpus), to_text(wanted)), cause);
}

std::vector<VariableChange> NodeSite::environment() const {
  auto variables = selection_.environment;
  variables.push_back({"GPUTARE_GPUS", join(run_.lead.node().uuids(selection_.indexes), ",")});
  return variables;
}

Result<> NodeSite::look(Seconds limit, Lead::Interruptible interruptible) {
  return run_.lead.ask(Watch{.gpus = gpus_,
                             .interval = run_.options.interval,
                             .list_interval = list_interval,
                             .nodes = run_.nodes,
                             .live = run_.options.validating},
                       limit, interruptible);
}

void NodeSite::tend() {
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
  claim_->siblings().close();
  check_adopted_locks();
  if (run_.lead.agent_loss()) return;
  const auto looked =
      look(std::min(time_for_last_look, run_.options.driver_timeout), Lead::Interruptible::no);
  if (!looked) return record(Trouble{.message = looked.error().what});
  watching_ = false;
  for (auto& lingered : lingering_.find(run_.lead, run_.options.policy.thresholds))
    record(std::move(lingered));
  auto identity = identity_on(node_, run_.header);
  note_command_start(identity, command, prepared_at_.time_since_epoch());
  settle_leftovers(run_, watched_, std::move(identity));
}

void NodeSite::check_adopted_locks() {
  if (adopted_.empty()) return;
  const auto now = survey_locks(run_.options.state_dir);
  for (const auto& before : claim_->locks()) {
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
  if (lock_) record(Released{error_of(lock_->release())});
  if (!claim_) return;
  pump_while([&] { return claim_->siblings().awaits_verdicts(); }, Time::max());
  for (auto& judged : claim_->siblings().verdicts()) record(std::move(judged));
}

void NodeSite::conclude(const Summary& summary) {
  if (claim_) claim_->siblings().give_verdict(summary.verdict);
}

std::unique_ptr<Site> make_node_site(const RunContext& run) { return std::make_unique<NodeSite>(run); }

}  // namespace gputare
