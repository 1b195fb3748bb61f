#include "commands/top/live_node.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "node/process/host.hpp"
#include "node/process/procfs.hpp"
#include "node/process/slurm_job.hpp"
#include "output/gpu_text.hpp"
#include "output/locks.hpp"
#include "session/client/choice.hpp"

namespace gputare::top {
namespace {

constexpr Seconds usual_interval = 500ms;
/// Listing takes the driver's lock from whoever is measuring. A process that comes or goes moves the used
/// memory, and the agent then lists at once.
constexpr Seconds least_list_interval = 2s;
/// The GPUs are sampled at nearly the same moment, and one scene shows them all.
constexpr Seconds time_to_gather = 30ms;
constexpr Seconds longest_call = 1s;
constexpr Seconds time_for_verdicts = 3s;
constexpr Seconds time_for_the_first_screen = 2s;
constexpr Seconds first_pause_before_reopening = 3s;
constexpr Seconds longest_pause_before_reopening = 10min;
constexpr std::size_t most_waiters_named = 3;

void stand(GpuView& row, Standing standing, std::string status) {
  row.standing = standing;
  row.status = std::move(status);
}

std::string describe_queue(const Queue& queue, const std::string& gpu, Time now) {
  std::vector<std::string> names;
  std::size_t count = 0;
  for (const SeenTicket& seen : queue.others()) {
    if (seen.ticket.holds() || std::ranges::count(seen.ticket.gpus, gpu) == 0) continue;
    if (++count <= most_waiters_named && seen.ticket.pid != 0)
      names.push_back(fmt::format("{}'s {} (pid {}, {})", seen.user, seen.ticket.command, seen.ticket.pid,
                                  short_age(now.time_since_epoch() - seen.ticket.place)));
  }
  if (count == 0) return {};
  if (names.empty()) return fmt::format("{} in the queue", count);
  return fmt::format("{} in the queue: {}{}", count, join(names, ", "), count > names.size() ? ", ..." : "");
}

std::string describe_findings(const SoFar& so_far, const Hello& hello, std::size_t gpu_count) {
  std::vector<int> blamed;
  for (const GpuInfo& gpu : hello.gpus)
    if (std::ranges::count(so_far.gpus, gpu.uuid) > 0) blamed.push_back(gpu.index);
  if (so_far.rules.empty()) return {};
  return fmt::format(": {}{}", join(so_far.rules, ", "),
                     blamed.empty() || blamed.size() == gpu_count ? "" : " on " + label_indexes(blamed));
}

/// The obstacle in a word or two. `Obstacle::kind` starts with a word that tells its sort.
std::string_view in_brief(const Obstacle& obstacle) {
  const std::string_view sort = split(obstacle.kind, ' ').front();
  if (sort == "exiting") return "draining";
  if (sort == "memory") return obstacle.passing ? "draining" : "memory in use";
  if (sort == "hot") return "too hot";
  return sort == "busy" ? "busy" : "cannot be checked";
}

const GpuProcess* process_of(const Obstacle& obstacle, const GpuState& gpu) {
  if (!gpu.processes) return nullptr;
  const auto found = std::ranges::find_if(*gpu.processes, [&](const GpuProcess& process) {
    return obstacle.kind == fmt::format("process {}", process.driver_pid);
  });
  return found == gpu.processes->end() ? nullptr : &*found;
}

}  // namespace

Seconds interval_of(const TypedOptions& typed) {
  const auto flag = std::ranges::find(typed.flags, "interval", &TypedFlag::name);
  return flag == typed.flags.end() ? usual_interval : parse_duration(flag->value).value_or(usual_interval);
}

Seconds column_for(Seconds interval) { return std::max<Seconds>(2s, 2 * interval); }

LiveNode::LiveNode(Supervisor& supervisor, const Options& options, Seconds interval)
    : supervisor_(supervisor),
      options_(options),
      interval_(interval),
      identity_{.supervisor_step = own_slurm_step(), .callers = own_lineage(), .callers_work = true},
      onlooker_(options, onlookers_ticket()),
      wish_for_verdicts_(options.state_dir),
      pause_before_reopening_(first_pause_before_reopening),
      events_(supervisor.on_event([this](const Event& event, const GpuState* sampled) {
        if (sampled != nullptr) take(*sampled);
        if (std::holds_alternative<Hello>(event.body) && std::exchange(is_reopening_, false))
          choice_error_ = error_of(watch_chosen_gpus());
      })) {}

Result<> LiveNode::open(Scope scope, bool is_in_a_hurry) {
  scope_ = scope;
  supervisor_.show_all_gpus();
  supervisor_.set_shows_all_arguments(true);
  const auto open_within = [&](Seconds patience) {
    return supervisor_.open(patience).and_then([&] { return watch_chosen_gpus(); });
  };
  if (is_in_a_hurry && options_.driver_timeout > time_for_the_first_screen)
    if (auto opened = open_within(time_for_the_first_screen); opened || supervisor_.interruption())
      return opened;
  return open_within(options_.driver_timeout);
}

Result<> LiveNode::watch_chosen_gpus() {
  auto earlier = std::exchange(followed_, {});
  opened_at_ = BootClock::now();
  due_ = after(opened_at_, longest_call);
  const Hello& hello = supervisor_.node().hello();
  const auto selection = check_has_gpus(hello).and_then([&] {
    return options_.gpus || scope_ == Scope::all_gpus
               ? select_listed(hello.gpus, options_.gpus.value_or("all"))
               : select_visible(hello.gpus, environment_variable);
  });
  if (!selection) return fail(selection.error());
  onlooker_.join_nodes_queue(hello);

  Watch watch{.interval = interval_,
              .list_interval = std::max(interval_, least_list_interval),
              .awaits_departures = true};
  for (const int index : selection->indexes) {
    followed_[index] = std::move(earlier[index]);
    if (const GpuInfo& gpu = supervisor_.node().at(index).info; !gpu.error) watch.gpus.push_back(gpu.uuid);
  }
  // Nobody waits for the reply, which one GPU that hangs would hold up.
  supervisor_.send(std::move(watch));
  return {};
}

// Only a new agent can open a GPU, or get the daemon's view. While a call hangs, the old one may be unable to
// end, and the new one would hang there too.
void LiveNode::reopen_if_due() {
  const bool lacks_something = choice_error_ || onlooker_.lease().has_lost_the_daemon() ||
                               std::ranges::any_of(followed_, [&](const auto& followed) {
                                 const GpuInfo& gpu = supervisor_.node().at(followed.first).info;
                                 return gpu.error && !gpu.forbidden;
                               });
  if (!lacks_something || is_reopening_ || supervisor_.has_slow_calls() ||
      BootClock::now() - opened_at_ < pause_before_reopening_)
    return;
  pause_before_reopening_ = std::min(2 * pause_before_reopening_, longest_pause_before_reopening);
  is_reopening_ = supervisor_.replace_agent().has_value();
}

void LiveNode::take(const GpuState& gpu) {
  const auto followed = followed_.find(gpu.info.index);
  if (followed == followed_.end()) return;
  remember(followed->second.history,
           point_of(*gpu.sampled_at, gpu.sample, power_limit_in_force(gpu.settings)), column_for(interval_));
  if (gpu.sample.memory_used) followed->second.trend.add(*gpu.sampled_at, *gpu.sample.memory_used);
  due_ = std::min(due_, std::max(after(BootClock::now(), time_to_gather),
                                 after(shown_at_, std::min(interval_, usual_interval) / 2)));
}

Scene LiveNode::scene() {
  const NodeState& state = supervisor_.node();
  NodeView node{.name = node_name(), .hardware = describe_hardware(state.hello()), .now = BootClock::now()};
  onlooker_.want({});
  reopen_if_due();
  if (choice_error_) node.trouble = choice_error_->what;
  // A run works out its verdict so far only while somebody wants it.
  const bool has_runs = std::ranges::any_of(onlooker_.queue().others(), &Ticket::holds, &SeenTicket::ticket);
  wish_for_verdicts_.set(has_runs ? std::vector<std::string>{verdicts_so_far} : std::vector<std::string>{});

  for (const auto& [index, followed] : followed_) {
    const GpuState& gpu = state.at(index);
    GpuView& row = node.gpus.emplace_back(view_of(gpu.info, followed.history));
    if (!tell_of_claims(gpu, row, node) && gpu.sampled_at && !unusable(gpu))
      tell_of_readiness(gpu, row, node);
    if (row.standing == Standing::ready && onlooker_.obstacle(gpu.info.uuid))
      stand(row, Standing::taken, "others are queued");
    if (const char* const fault = fault_of(row); fault != nullptr && row.standing == Standing::ready)
      node.add_remark(Standing::doubtful, index,
                      fmt::format("the clock is held down ({}), which would spoil a run", fault));
    row.is_frozen = tell_of_silence(gpu, row, node);
    node.add_processes(gpu);
  }
  for (const Error& warning : unbound_gpu_warnings(state.hello()))
    node.add_remark(Standing::blocked, {}, warning.what);
  for (const DriverInfo& driver : state.hello().drivers)
    if (driver.installed && driver.error) node.add_remark(Standing::blocked, {}, driver.error->what);
  if (!state.hello().sees_host_pids && !std::ranges::all_of(state.hello().gpus, &GpuInfo::listed_by_daemon))
    node.add_remark(Standing::ready, {}, "This PID namespace may hide processes.");

  shown_at_ = node.now;
  due_ = after(shown_at_, node.is_incomplete ? usual_interval : interval_ + 2 * time_to_gather);
  return {.nodes = {std::move(node)}, .column = column_for(interval_)};
}

bool LiveNode::tell_of_silence(const GpuState& gpu, GpuView& row, NodeView& node) const {
  if (const auto error = unusable(gpu)) {
    stand(row, Standing::unreadable, "cannot be read");
    node.add_remark(row.standing, row.index, error->what);
    return true;
  }
  const Seconds silence = node.now - gpu.sampled_at.value_or(opened_at_);
  const auto hung = supervisor_.hung_call({gpu.info.uuid}, longest_call);
  if (hung || silence > 2 * (interval_ + longest_call)) {
    stand(row, Standing::unreadable, "no answer for " + short_age(silence));
    if (hung) node.add_remark(row.standing, {}, hung->what);
    return true;
  }
  if (!gpu.sampled_at) {
    stand(row, Standing::blocked, "being read");
    node.is_incomplete = true;
  }
  return false;
}

bool LiveNode::tell_of_claims(const GpuState& gpu, GpuView& row, NodeView& node) const {
  const std::string& uuid = gpu.info.uuid;
  const SeenTicket* const holder = onlooker_.queue().holder(uuid);
  const auto obstacle = onlooker_.obstacle(uuid);
  if (obstacle && obstacle->permanent) {
    stand(row, Standing::blocked, "cannot be checked");
    node.add_remark(row.standing, {}, "gputare daemon has gone, and with it the queue.");
    return true;
  }
  // Those who queue for a GPU that nobody holds are waiting for something else, which says more.
  const bool is_claimed = obstacle && (holder != nullptr || !obstacle->kind.starts_with("queue"));
  if (is_claimed) stand(row, Standing::taken, "others are queued");
  for (const SeenLock& lock : onlooker_.locks()) {
    if (lock.gpu != uuid) continue;
    if (lock.settings.clock) row.lock = lock.settings.clock;
    if (is_claimed && !lock.abandoned && !onlooker_.can_adopt(lock))
      row.status = lock.user.empty() ? "locked outside" : "locked by " + lock.user;
    if (holder == nullptr || lock.run_id != holder->ticket.run_id)
      node.add_remark(Standing::taken, row.index, describe(lock));
  }
  if (holder != nullptr) tell_of_run(*holder, row, node);
  if (auto queue = describe_queue(onlooker_.queue(), uuid, node.now); !queue.empty())
    node.add_remark(Standing::undisturbed, row.index, std::move(queue));
  if (!is_claimed && gpu.info.forbidden) stand(row, Standing::taken, "not given to us");
  return is_claimed || gpu.info.forbidden;
}

void LiveNode::tell_of_run(const SeenTicket& run, GpuView& row, NodeView& node) const {
  const Ticket& ticket = run.ticket;
  // The daemon tells a container nothing of a run outside it.
  if (ticket.pid == 0) return stand(row, Standing::taken, "leased outside");
  std::string text = fmt::format("{}'s {} (pid {}, {})", run.user, ticket.command, ticket.pid,
                                 short_age(node.now.time_since_epoch() - ticket.held_since));
  if (is_stopped(ticket.pid)) {
    stand(row, Standing::blocked, "run: stopped");
    text += " has the lease, and is stopped";
  } else if (const auto& so_far = ticket.so_far) {
    const bool is_clean = so_far->verdict == Verdict::clean;
    stand(row, standing_of(so_far->verdict),
          fmt::format("run: {}{}", name_of(so_far->verdict), is_clean ? " so far" : ""));
    text += fmt::format(" is {}{}{}", name_of(so_far->verdict), is_clean ? " so far" : "",
                        describe_findings(*so_far, supervisor_.node().hello(), ticket.gpus.size()));
  } else {
    stand(row, Standing::taken, "leased by " + run.user);
    text += " has the lease";
    node.is_incomplete = node.is_incomplete || (!ticket.brief && node.now - opened_at_ < time_for_verdicts);
  }
  node.add_remark(row.standing, row.index, std::move(text));
}

void LiveNode::tell_of_readiness(const GpuState& gpu, GpuView& row, NodeView& node) const {
  const auto obstacles = check_readiness(gpu, followed_.at(row.index).trend, options_.policy,
                                         supervisor_.node().hello().sees_host_pids, identity_)
                             .obstacles;
  stand(row, Standing::ready, "ready");
  std::set<std::string> users;
  bool has_an_outsider = false;
  for (const Obstacle& obstacle : obstacles) {
    // The table of processes tells of those.
    if (const GpuProcess* const process = process_of(obstacle, gpu)) {
      const auto& facts = process->facts;
      users.insert(facts ? facts->user.value_or("?") : "?");
      const auto& ours = identity_.supervisor_step;
      has_an_outsider =
          has_an_outsider || (ours && !(facts && facts->slurm && facts->slurm->shares_job_with(*ours)));
    } else if (obstacle.kind != "more") {
      if (row.standing == Standing::ready) stand(row, Standing::blocked, std::string{in_brief(obstacle)});
      node.add_remark(Standing::blocked, row.index, obstacle.message);
    }
  }
  if (users.empty()) return;
  if (has_an_outsider) return stand(row, Standing::blocked, "used outside job");
  stand(row, std::max(row.standing, Standing::taken),
        users.contains("?")
            ? "in use"
            : "used by " + (users.size() == 1 ? *users.begin() : counted(users.size(), "user")));
}

}  // namespace gputare::top
