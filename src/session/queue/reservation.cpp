#include "session/queue/reservation.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/os/user.hpp"
#include "base/text.hpp"
#include "node/keeper/daemon_link.hpp"
#include "node/keeper/site_limits.hpp"
#include "node/keeper/survey.hpp"
#include "node/process/procfs.hpp"
#include "node/process/slurm_job.hpp"
#include "output/console.hpp"
#include "output/locks.hpp"
#include "session/client/supervisor.hpp"
#include "session/header.hpp"

namespace gputare {
namespace {

constexpr std::size_t longest_program_name = 64;
constexpr Seconds pause_after_refusal = 100ms;
constexpr const char* wait_or_move = "wait longer with --wait-timeout, or take a free GPU with --any 1";

Descent own_descent() { return {environment_variable("GPUTARE_RUN_ID"), own_lineage()}; }

// Every user can read a ticket, so it names only the program. A shell's line, or the title that a process has
// given itself, is one word with the arguments in it.
std::string name_for_everybody(const std::vector<std::string>& command) {
  if (command.empty()) return {};
  if (command.size() > 1 && command[0] == "gputare" && (command[1] == "compare" || command[1] == "sweep"))
    return "gputare " + command[1];
  const std::string_view line = command.front();
  const auto first = line.substr(0, line.find_first_of(" \t\n"));
  if (first.find('=') != std::string_view::npos) return "a command";
  return std::string{first.substr(first.rfind('/') + 1).substr(0, longest_program_name)};
}

Obstacle behind(const SeenTicket* holder, const std::vector<const SeenTicket*>& ahead) {
  const SeenTicket& first = holder != nullptr ? *holder : *ahead.front();
  const std::size_t more = ahead.size() - (holder != nullptr ? 0 : 1);
  return {fmt::format("queue {} {}", first.ticket.run_id, more),
          fmt::format("queued behind {}{}", describe(first),
                      more == 0 ? "" : fmt::format("; {} more ahead of us", more)),
          wait_or_move};
}

Obstacle under(const SeenLock& lock) {
  return {"lock " + lock.run_id, describe(lock),
          lock.until == Until::run_ends ? wait_or_move : "its owner, or root, ends it with gputare restore"};
}

}  // namespace

Ticket ticket_for(const RunStarted& header, const Options& options) {
  return {.run_id = header.run_id,
          .pid = ::getpid(),
          .command = name_for_everybody(header.command),
          .kind = options.parent ? HoldKind::start : HoldKind::run,
          .root = identify(options.parent.value_or(::getpid())),
          .place = BootClock::now().time_since_epoch(),
          // With --any, each task wants GPUs of its own.
          .sibling_group = options.any ? std::nullopt : header.sibling_group};
}

Ticket brief_ticket(std::string_view subcommand) {
  return {.run_id = new_run_id(),
          .pid = ::getpid(),
          .command = fmt::format("gputare {}", subcommand),
          .brief = true,
          .root = identify(::getpid()),
          .place = BootClock::now().time_since_epoch()};
}

Ticket onlookers_ticket() { return {.place = Seconds::max()}; }

std::optional<std::string> own_job_id() {
  // In a heterogeneous job SLURM_JOB_ID names the leader, while the cgroup and the epilog name this process's
  // component.
  static const auto step = own_slurm_step();
  if (step && !step->job.empty()) return step->job;
  auto id = environment_variable("SLURM_JOB_ID");
  return id && !id->empty() ? id : std::nullopt;
}

bool is_own_standing_lock(const SeenLock& lock) {
  if (lock.abandoned || lock.until == Until::run_ends) return false;
  if (lock.until == Until::restore) return lock.uid == invoking_uid();
  return lock.job_id == own_job_id() && (lock.uid == invoking_uid() || lock.uid == 0);
}

void join_nodes_queue(Lease& lease, const Hello& hello, const Options& options) {
  std::vector<GpuInfo> gpus = hello.gpus;
  const bool has_view = std::ranges::any_of(gpus, &GpuInfo::listed_by_daemon);
  std::erase_if(gpus, [&](const GpuInfo& gpu) {
    // A container that has the host's PIDs needs no view, and may still lack the node's state folder.
    const bool has_hosts_pids = gpu.engine && in_host_pid_namespace();
    return !gpu.listed_by_daemon && (!has_hosts_pids || gpu.error || gpu.forbidden || has_mig_instances(gpu));
  });
  if (gpus.empty()) return;
  JoinQueue request{.leases_id = leases_id(options.state_dir)};
  for (const GpuInfo& gpu : gpus) request.gpus.push_back(gpu.uuid);
  auto link = DaemonLink::open_service(host_setup(options), gpus, request);
  if (link) return lease.extend_to({std::move(*link), options.driver_timeout});
  if (link.error().what == JoinQueue::needless && !in_host_user_namespace()) {
    // The daemon tells of the locks only to a client whose leases are not the node's.
    request.leases_id = "none";
    link = DaemonLink::open_service(host_setup(options), gpus, request);
    if (link) return lease.hear_of_locks_from({std::move(*link), options.driver_timeout});
  }
  if (has_view && link.error().what != JoinQueue::needless)
    warn(
        {"this command does not queue with those outside its container: gputare daemon: " + link.error().what,
         link.error().next_step});
}

Reservation::Reservation(const Options& options, Ticket ticket)
    : options_(options), lease_(options.state_dir, std::move(ticket), own_descent()) {}

void Reservation::narrow_to(const Hello& hello, const std::vector<std::string>& instances) {
  // A setting, and the watch that one task keeps for its siblings, cover the whole GPU.
  if (options_.settings.any() || lease_.ticket().sibling_group) return;
  for (const auto& gpu : hello.gpus)
    for (const auto& unit : gpu.units)
      if (std::ranges::count(instances, unit.uuid) > 0)
        lease_.ticket().slices.push_back({gpu.uuid, unit.uuid});
}

void Reservation::want(std::vector<std::string> gpus, bool stand_aside) {
  if (!keeps_) lease_.let_go();
  locks_ = read_locks();
  if (keeps_) return lease_.refresh();
  // The run does not queue for a reserved GPU, since the lock's owner must get past those who wait for the
  // lock's end.
  std::erase_if(gpus, [&](const std::string& gpu) { return is_reserved(gpu); });
  lease_.ticket().gpus = std::move(gpus);
  lease_.ticket().stage = stand_aside ? Stage::standing_aside : Stage::waiting;
  lease_.refresh();
  siblings_.join(lease_.ticket().gpus);
  if (BootClock::now() - refused_at_ >= pause_after_refusal) refused_gpus_.clear();
}

void Reservation::flag_as_wanted(const std::vector<std::string>& gpus) {
  waiter_flag_.set(gpus);
  if (RemoteQueue* const node = lease_.remote()) node->tell({.step = QueueStep::want, .gpus = gpus});
}

std::vector<SeenLock> Reservation::read_locks() {
  auto locks = survey_locks(options_.state_dir);
  if (lease_.remote() == nullptr) return locks;
  lease_.refresh();
  locks.insert(locks.end(), lease_.remote_locks().begin(), lease_.remote_locks().end());
  return locks;
}

bool Reservation::can_adopt(const SeenLock& lock) const {
  return is_own_standing_lock(lock) ||
         (!lock.abandoned && (queue().is_around_us(lock.run_id) || siblings_.is_relied_on(lock.run_id)));
}

bool Reservation::is_kept(const std::string& gpu) const {
  return keeps_ && std::ranges::count(lease_.ticket().gpus, gpu) > 0;
}

const SeenLock* Reservation::others_lock(const std::string& gpu) const {
  // An enclosing run, or an earlier run of the series, has already dealt with whatever lock there is.
  if (queue().is_lent(gpu) || is_kept(gpu)) return nullptr;
  const auto found = std::ranges::find_if(
      locks_, [&](const SeenLock& lock) { return lock.gpu == gpu && !lock.abandoned && !can_adopt(lock); });
  return found == locks_.end() ? nullptr : &*found;
}

bool Reservation::is_reserved(const std::string& gpu) const {
  const auto* const lock = others_lock(gpu);
  return lock != nullptr && lock->until != Until::run_ends;
}

std::optional<Obstacle> Reservation::obstacle(const std::string& gpu) const {
  // The place in the queue, the lease and the host's view have gone with the daemon. To go on would be to
  // jump the queue, or to make the rest of a series under other conditions than its start.
  if (lease_.has_lost_the_daemon())
    return Obstacle{"daemon",
                    "gputare daemon has gone or does not answer, and this command's turn went with it",
                    "run again once the daemon is back", /*permanent=*/true};
  if (is_kept(gpu)) return std::nullopt;
  const auto* const holder = queue().holder(gpu);
  if (const auto* const lock = others_lock(gpu); lock != nullptr && (holder == nullptr || is_reserved(gpu)))
    return under(*lock);
  if (const auto ahead = queue().ahead(gpu); holder != nullptr || !ahead.empty())
    return behind(holder, ahead);
  if (refused_gpus_.contains(gpu))
    return Obstacle{"leased", "leased by a process that does not say who it is", wait_or_move};
  return std::nullopt;
}

bool Reservation::take(const std::vector<std::string>& gpus) {
  if (keeps_) return true;
  if (const auto taken = lease_.take(gpus); !taken) {
    refused_gpus_.insert(taken.error());
    refused_at_ = BootClock::now();
    lease_.refresh();
    return false;
  }
  // The journal is read again, since only under the lease can nobody else make a lock.
  locks_ = read_locks();
  lease_.ticket().gpus = gpus;
  lease_.ticket().stage = Stage::preparing;
  const HoldLimits limits = limits_in_force(options_.socket, options_.daemon.holds);
  lease_.ticket().held_since = BootClock::now().time_since_epoch();
  lease_.ticket().longest_hold = limits.longest;
  lease_.ticket().longest_idle = limits.longest_idle;
  lease_.publish();
  return true;
}

void Reservation::note_use() {
  lease_.publish();
  for (const auto& lock : locks_)
    if (is_own_standing_lock(lock) && std::ranges::count(lease_.ticket().gpus, lock.gpu) > 0)
      gputare::note_use(options_.state_dir, lock.gpu, lock.uid);
}

std::optional<HoldEnd> Reservation::why_hold_ends(Seconds idle) {
  const Ticket& ticket = lease_.ticket();
  const auto end = gputare::why_hold_ends(options_.state_dir, ticket, idle, invoking_uid());
  if (end || lease_.remote() == nullptr || ticket.gpus.empty()) return end;
  // The daemon hears of the GPUs' use only now and then, so it may take them for idle a little early.
  const auto nodes_end = lease_.remote()->hold_end();
  const bool is_idle = ticket.longest_idle && idle >= *ticket.longest_idle;
  return nodes_end == HoldEnd::ordered || (nodes_end == HoldEnd::idle && is_idle) ? nodes_end : std::nullopt;
}

bool Reservation::has_onlookers() const {
  return lease_.has_remote_onlookers() || has_waiter(options_.state_dir, verdicts_so_far);
}

void Reservation::give_way() {
  keeps_ = false;
  lease_.let_go();
  lease_.ticket().gpus.clear();
  // The next run of a series queues behind those who have waited.
  lease_.ticket().place = BootClock::now().time_since_epoch();
  lease_.publish();
}

}  // namespace gputare
