#include "node/keeper/keeper.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <optional>
#include <thread>
#include <tuple>

#include "base/container_engine.hpp"
#include "base/os/child_process.hpp"
#include "base/os/signals.hpp"
#include "base/os/user.hpp"
#include "base/text.hpp"
#include "node/driver/changing.hpp"
#include "node/driver/driver_call.hpp"
#include "node/keeper/changes.hpp"
#include "node/keeper/daemon_link.hpp"
#include "node/keeper/epilog.hpp"
#include "node/keeper/minder.hpp"
#include "node/keeper/recovery.hpp"
#include "node/keeper/survey.hpp"
#include "record/codec/codec.hpp"

namespace gputare {
namespace {

/// Makes and undoes settings by whichever route has the privilege: the daemon, which outlives a killed job,
/// then this process's own, then `sudo -n nvidia-smi`.
class Routes {
 public:
  explicit Routes(Open setup) : node_(std::move(setup)) {}

  /// The failure is a denial if every route lacks the privilege. After any other failure, `release` reports
  /// what could not be undone.
  ChangeResult<Locked> lock(Lock request);
  Result<> release();
  Result<> recover(const Recover& request);

  [[nodiscard]] pollfd interest() const { return daemon_ ? daemon_->interest() : pollfd{.fd = -1}; }
  /// Returns true once, when the daemon that holds this keeper's lock has gone.
  bool notice_lost_daemon();

 private:
  ChangeResult<Locked> lock_by(Route route, const Lock& request);
  ChangeResult<Locked> lock_by_daemon(const Lock& request);
  Result<> release_by_daemon();
  [[nodiscard]] Result<> recover_by_daemon(const Recover& request, const std::vector<JournalFile>& due) const;
  [[nodiscard]] std::vector<JournalFile> entries_of_daemons_lock() const;
  /// The daemon starts the driver for each client, which takes it no longer than it took this process.
  [[nodiscard]] Seconds time_for_daemon() const {
    return node_.setup().driver_timeout * 3 + DriverStart::duration();
  }

  KeptNode node_;
  Changes changes_{node_};

  /// Set while the daemon holds settings for this keeper, or may hold some.
  std::optional<DaemonLink> daemon_;
  Lock daemons_lock_;
  /// The keeper shares the daemon's state folder, so an entry that has gone has been undone.
  bool sees_daemons_journal_ = false;
  bool loss_noticed_ = false;
};

constexpr std::array<std::pair<Route, std::string_view>, 3> routes_in_order{
    {{Route::daemon, "gputare daemon"}, {Route::own, "this process"}, {Route::sudo, "sudo nvidia-smi"}}};

ChangeResult<Locked> Routes::lock(Lock request) {
  request.owner_pid = node_.setup().supervisor_pid;
  request.uid = invoking_uid();
  std::string causes;
  std::string remedies;
  int tried = 0;
  for (const auto& [route, name] : routes_in_order) {
    const auto locked = lock_by(route, request);
    if (locked) return *locked;
    const auto& [error, changed, denied] = locked.error();
    if (!denied || changed) return final_failure(error);
    causes += fmt::format(" ({}) {}: {}.", ++tried, name, error.what);
    const bool is_no_way_for_a_pod =
        route == Route::sudo && own_container_engine() == ContainerEngine::kubernetes;
    if (!error.next_step.empty() && !is_no_way_for_a_pod)
      remedies += fmt::format("{}({}) {}", remedies.empty() ? "" : "; or ", tried, error.next_step);
  }
  const auto gpus = request.gpus.size() == 1 ? node_.name(request.gpus.front())
                                             : fmt::format("{} GPUs", request.gpus.size());
  causes.pop_back();
  return deny(fmt::format("cannot lock {} at {}: no route to the privilege works.{}", gpus,
                          to_text(request.settings), causes),
              remedies);
}

ChangeResult<Locked> Routes::lock_by(Route route, const Lock& request) {
  if (route == Route::daemon) return lock_by_daemon(request);
  if (route == Route::sudo && ::geteuid() == 0) return deny("it would add nothing to root's rights", "");
  const bool outlives_job = request.until == Until::job_ends && !epilog_restores(node_.setup().state_dir);
  if (outlives_job && !request.forced)
    return final_failure(
        {"a lock would outlive this Slurm job and slow the next one, since neither gputare daemon nor "
         "gputare's epilog would undo it here",
         "give the settings to gputare run or gputare start, or have an administrator set up either; "
         "--force locks all the same, and then the job must end with gputare restore"});
  auto locked = changes_.lock(request, route, {}, outlives_job);
  if (locked && locked->route && request.until != Until::run_ends &&
      (request.duration || request.longest_idle))
    start_minder({node_.setup(), changes_.lock_id()});
  return locked;
}

ChangeResult<Locked> Routes::lock_by_daemon(const Lock& request) {
  auto daemon = DaemonLink::connect(node_, request.gpus);
  if (!daemon) return tl::make_unexpected(daemon.error());
  const auto done = daemon->ask(request, time_for_daemon());
  const auto locked = daemon->locked();
  const bool holds = done ? locked && locked->route && request.until == Until::run_ends
                          : done.error().changed || (daemon->released() && daemon->released()->error);
  if (holds) {
    daemon_ = std::move(*daemon);
    daemons_lock_ = request;
    sees_daemons_journal_ = !done || !entries_of_daemons_lock().empty();
    loss_noticed_ = !done;
  }
  if (!done) return tl::make_unexpected(done.error());
  if (!locked) return final_failure({"the daemon is of another version", "have it restarted"});
  if (request.until == Until::run_ends ||
      std::ranges::count(list_journal(node_.setup().state_dir), request.gpus.front(), &JournalFile::gpu) > 0)
    return *locked;
  // Neither `restore` nor a run would find the lock from here, so it is undone at once.
  const auto undone = DaemonLink::connect(node_, request.gpus).and_then([&](DaemonLink&& again) {
    return again.ask(Recover{.gpus = request.gpus, .standing = true}, time_for_daemon());
  });
  return final_failure(
      {fmt::format("the daemon's journal is not in {}, so a lock could not be ended from here; {}",
                   node_.setup().state_dir,
                   undone ? "it has been undone" : "it stays: " + undone.error().error.what),
       in_host_user_namespace() ? "give the daemon's --state-dir, or mount that folder into this container"
                                : "give the settings to gputare run, or lock from the host"});
}

bool Routes::notice_lost_daemon() {
  if (!daemon_) return false;
  daemon_->listen();
  return daemon_->closed() && !std::exchange(loss_noticed_, true);
}

std::vector<JournalFile> Routes::entries_of_daemons_lock() const {
  auto files = list_journal(node_.setup().state_dir);
  std::erase_if(files, [&](const JournalFile& file) {
    return file.uid != 0 || file.stands || !file.entry || file.entry->run_id != daemons_lock_.run_id;
  });
  return files;
}

Result<> Routes::release() {
  Result<> outcome = changes_.restore();
  if (const auto released = daemon_ ? release_by_daemon() : Result<>{}; !released)
    add_failure(outcome, released.error());
  daemon_.reset();
  return outcome;
}

Result<> Routes::release_by_daemon() {
  const Time deadline = after(BootClock::now(), node_.setup().driver_timeout + 1s);
  if (!daemon_->released()) std::ignore = daemon_->ask(Release{}, deadline - BootClock::now());
  if (const auto& word = daemon_->released()) return word->error ? fail(*word->error) : Result<>{};

  const Error lost{"the daemon that held the settings has gone, or is stuck",
                   "have it restarted, which restores them"};
  while (std::ranges::any_of(entries_of_daemons_lock(), &JournalFile::held)) {
    if (BootClock::now() >= deadline) return fail(lost);
    std::this_thread::sleep_for(10ms);
  }
  if (!sees_daemons_journal_) return fail(lost);
  Recover left;
  for (const auto& file : entries_of_daemons_lock()) left.gpus.push_back(file.gpu);
  return recover(left).map_error(
      [&](const Error& error) { return Error{lost.what + ", and " + error.what, lost.next_step}; });
}

// The entries that this process can take over are undone before the daemon is asked, since the daemon would
// not believe the values in a user's own entries. The other entries come after, since only root can clear
// them for everybody.
Result<> Routes::recover(const Recover& request) {
  const auto due = [&] {
    return find_due(node_.setup().state_dir, request, {invoking_uid(), ::geteuid() == 0});
  };
  Result<> outcome;
  const EndCause occasion{request.standing ? "root ran gputare restore" : "", invoking_uid()};
  const auto undo = [&](bool in_reach) {
    auto files = due().files;
    std::erase_if(files, [&](const JournalFile& file) {
      return in_reach != (::geteuid() == 0 || file.uid == ::geteuid());
    });
    if (const auto undone = undo_entries(node_, files, {}, occasion); !undone)
      add_failure(outcome, undone.error());
  };
  undo(true);
  const auto by_daemon = recover_by_daemon(request, due().files);
  const Time deadline = after(BootClock::now(), node_.setup().driver_timeout);
  while (outcome && std::ranges::any_of(due().files, &JournalFile::being_undone) &&
         BootClock::now() < deadline)
    std::this_thread::sleep_for(10ms);
  undo(false);
  if (!by_daemon) add_failure(outcome, by_daemon.error());

  const auto left = due();
  if (left.files.empty()) outcome = {};
  if (!left.refusal) add_failure(outcome, left.refusal.error());
  return outcome;
}

Result<> Routes::recover_by_daemon(const Recover& request, const std::vector<JournalFile>& due) const {
  if (due.empty()) return {};
  std::vector<std::string> gpus;
  std::ranges::transform(due, std::back_inserter(gpus), &JournalFile::gpu);
  return DaemonLink::connect(node_, gpus)
      .and_then([&](DaemonLink&& daemon) { return daemon.ask(request, time_for_daemon()); })
      .map_error([](const ChangeFailure& failure) {
        return Error{"gputare daemon: " + failure.error.what, failure.error.next_step};
      });
}

class Keeper {
 public:
  explicit Keeper(Link link) : link_(std::move(link)) {}

  [[noreturn]] void serve() {
    for (bool supervisor_died = false; !supervisor_died && !link_.closed() && !signals_.take();) {
      std::array wanted{link_.interest(), signals_.interest(),
                        routes_ ? routes_->interest() : pollfd{.fd = -1},
                        pollfd{.fd = supervisor_.get(), .events = POLLIN}};
      wait_for_any(wanted, Time::max());
      // The keeper watches the supervisor itself, since a stopped or stuck agent would never close the link.
      supervisor_died = wanted.back().revents != 0;
      link_.flush();
      if (routes_ && routes_->notice_lost_daemon()) post(Trouble{.message = daemon_has_gone});
      while (const auto line = link_.receive())
        if (const auto request = decode_request(*line)) answer(*request);
    }
    const bool restored = !routes_ || routes_->release();
    ::_exit(restored ? 0 : 1);  // An abandoned thread may be inside the driver, so nothing is torn down.
  }

 private:
  void post(Event::Body body) {
    link_.send(encode(Event{.time = BootClock::now(), .body = std::move(body)}));
  }

  void answer(const Request& request) {
    if (const auto* const orders = std::get_if<Mind>(&request.body); orders != nullptr && !routes_) {
      mind_lock(*orders, signals_);
      ::_exit(0);
    }
    Reply reply = routes_ || std::holds_alternative<Open>(request.body)
                      ? std::visit([&](const auto& body) { return handle(body); }, request.body)
                      : Reply{.error = Error{"the keeper has not been opened"}};
    reply.id = request.id;
    link_.send(encode(Message{std::move(reply)}));
  }

  Reply handle(const Open& setup) {
    if (routes_) return {.error = Error{"the keeper is open already"}};
    supervisor_ = open_process(setup.supervisor_pid);
    routes_.emplace(setup);
    return {};
  }

  Reply handle(const Lock& request) {
    auto locked = routes_->lock(request);
    if (!locked) return {.error = locked.error().error, .denied = locked.error().denied};
    return {.locked = std::move(*locked)};
  }

  Reply handle(const Release& /*request*/) { return {.released = Released{error_of(routes_->release())}}; }
  Reply handle(const Recover& request) { return {.error = error_of(routes_->recover(request))}; }
  static Reply handle(const auto& /*request*/) { return {.error = Error{"that request is for an agent"}}; }

  SignalQueue signals_{keepers_ending_signals};
  Link link_;
  UniqueFd supervisor_;
  std::optional<Routes> routes_;
};

}  // namespace

void serve_as_keeper(Link link) { Keeper{std::move(link)}.serve(); }

}  // namespace gputare
