#include "node/keeper/queue_service.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>

#include "node/keeper/journal.hpp"
#include "node/keeper/survey.hpp"
#include "node/lease/giving_way.hpp"
#include "node/lease/lease.hpp"
#include "record/codec/codec.hpp"

namespace gputare {
namespace {

constexpr Seconds hold_check_interval = 250ms;
/// Each change adds a line to a file on the host's disk, where no quota of the guest's applies.
constexpr int most_ticket_changes = 100'000;

class StandIn {
 public:
  StandIn(Link& link, const Path& state_dir, const QueueGuest& guest)
      : link_(link), state_dir_(state_dir), guest_(guest) {}

  /// Returns false if the guest is not to be served any longer.
  bool obey(const QueueCall& call) {
    if (call.step == QueueStep::share) return !call.ticket || share(vet_ticket(*call.ticket, guest_).so_far);
    if (call.ticket && !publish(vet_ticket(*call.ticket, guest_))) return false;
    if (call.step == QueueStep::want) waiter_flag_.set(guest_.own_among(call.gpus));
    if (call.step == QueueStep::let_go && lease_) lease_->let_go();
    if (call.step == QueueStep::survey) return tell(survey(call.known_runs));
    if (call.step != QueueStep::take) return true;
    const auto taken = lease_ ? lease_->take(guest_.own_among(call.gpus)) : tl::expected<void, std::string>{};
    return tell({.is_answer = true, .refused = taken ? std::nullopt : std::optional{taken.error()}});
  }

  /// A run publishes its ticket while it uses its GPUs, so the time since then is its idle time.
  bool check_hold() {
    if (!lease_) return true;
    const auto end =
        why_hold_ends(state_dir_, lease_->ticket(), BootClock::now() - published_at_, guest_.uid);
    const bool has_onlookers = lease_->ticket().holds() && has_waiter(state_dir_, verdicts_so_far);
    const bool is_news = end != hold_end_ || has_onlookers != has_onlookers_;
    hold_end_ = end;
    has_onlookers_ = has_onlookers;
    return !is_news || tell({});
  }

 private:
  bool publish(Ticket ticket) {
    if (!ticket.run_id.empty() && !is_plain_id(ticket.run_id)) return false;
    if (!lease_) lease_.emplace(state_dir_, ticket, Descent{}).give_ticket_to(guest_.uid);
    if (ticket.run_id != lease_->ticket().run_id) return false;
    if (ticket != lease_->ticket() && ++ticket_changes_ > most_ticket_changes) return false;
    lease_->ticket() = std::move(ticket);
    lease_->publish();
    published_at_ = BootClock::now();
    if (lease_->ticket().holds()) note_use_of_own_locks();
    return true;
  }

  bool share(std::optional<SoFar> so_far) {
    if (lease_) lease_->share(std::move(so_far));
    return ++ticket_changes_ <= most_ticket_changes;
  }

  void note_use_of_own_locks() const {
    for (const Hold& lock : survey_standing_locks(state_dir_))
      if (lock.uid == guest_.uid && std::ranges::count(lease_->ticket().gpus, lock.gpu) > 0)
        note_use(state_dir_, lock.gpu, lock.uid);
  }

  QueueNews survey(const std::vector<std::string>& known_runs) {
    if (lease_) lease_->refresh();
    const auto others = lease_ ? lease_->queue().others() : std::span<const SeenTicket>{};
    const auto locks = survey_locks(state_dir_, [&](const std::string& gpu, const auto& /*job_id*/) {
      return std::ranges::count(guest_.gpus, gpu) > 0;
    });
    return screen_.news({others.begin(), others.end()}, locks, known_runs);
  }

  bool tell(QueueNews news) {
    if (link_.backlog() > 0) return false;  // The guest asks without reading the answers.
    news.hold_end = hold_end_;
    news.has_onlookers = has_onlookers_;
    link_.send(encode(news));
    return true;
  }

  Link& link_;
  const Path& state_dir_;
  const QueueGuest& guest_;
  QueueScreen screen_{guest_};
  WaiterFlag waiter_flag_{state_dir_};
  /// It is made for the guest's first ticket.
  std::optional<Lease> lease_;
  Time published_at_;
  int ticket_changes_ = 0;
  std::optional<HoldEnd> hold_end_;
  bool has_onlookers_ = false;
};

}  // namespace

void stand_in_queue(Link& link, const Path& state_dir, const QueueGuest& guest, const SignalQueue& signals) {
  StandIn stand_in{link, state_dir, guest};
  while (!link.closed() && stand_in.check_hold()) {
    // One call is taken at a time, so that a guest that never pauses cannot keep a signal waiting.
    const auto line = link.receive();
    if (line) {
      const auto call = decode_queue_call(*line);
      if (!call || !stand_in.obey(*call)) return;
    }
    std::array wanted{link.interest(), signals.interest()};
    wait_for_any(wanted, after(BootClock::now(), line || link.closed() ? 0s : hold_check_interval));
    link.flush();
    if (wanted[1].revents != 0) return;
  }
}

}  // namespace gputare
