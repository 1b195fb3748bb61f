#include "node/agent/agent.hpp"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <future>
#include <map>
#include <optional>

#include "base/os/child_process.hpp"
#include "base/os/polled_attribute.hpp"
#include "base/os/scratch_file.hpp"
#include "base/os/user.hpp"
#include "base/overloaded.hpp"
#include "node/agent/gpu_reader.hpp"
#include "node/agent/host_lister.hpp"
#include "node/agent/keeper_link.hpp"
#include "node/agent/starvation_meter.hpp"
#include "node/driver/guarded.hpp"
#include "node/driver/node.hpp"
#include "node/lease/giving_way.hpp"
#include "node/lease/lease_files.hpp"
#include "node/process/host.hpp"
#include "node/process/procfs.hpp"
#include "node/selection/selection.hpp"
#include "record/codec/codec.hpp"
#include "record/model/message.hpp"

namespace gputare {
namespace {

/// Where CMD will get only some MIG instances of a GPU, this makes the agent read the GPU through those
/// instances alone.
void focus_on_instances(OpenNode& node, const Open& setup) {
  if (!setup.gpus && !setup.follows_visible_devices) return;
  // When a step has several tasks on a node, one task watches each GPU for them all, and so must see every
  // instance.
  if (environment_variable("SLURM_GTIDS").value_or("").find(',') != std::string::npos) return;
  std::vector<GpuInfo> gpus;
  gpus.reserve(node.gpus.size());
  for (const OpenGpu& gpu : node.gpus) gpus.push_back(gpu.info);
  // The supervisor makes the same choice from the hello, and reports any error in it.
  const auto selection =
      setup.gpus ? select_listed(gpus, *setup.gpus) : select_visible(gpus, environment_variable);
  if (!selection) return;
  for (OpenGpu& gpu : node.gpus) {
    std::vector<ComputeUnit> chosen = gpu.info.units;
    std::erase_if(chosen, [&](const ComputeUnit& unit) {
      return std::ranges::count(selection->instances, unit.uuid) == 0;
    });
    if (gpu.device && !chosen.empty()) gpu.device->narrow_to(chosen, gpu.info);
  }
}

/// A supervisor that is stopped, as by Ctrl-Z, cannot give up its GPUs. So when its hold seems to be over,
/// the agent continues the supervisor until it has given them up, and then stops it again. CMD is not
/// signalled.
class SupervisorWaker {
 public:
  void tick(const Open& setup, Time now);

 private:
  std::optional<Time> woken_at_;
};

// After this long the user may well have continued the supervisor too, so it is not stopped again.
constexpr Seconds longest_waking = 1min;

bool hold_seems_over(const Open& setup) {
  const auto tickets = TicketReader{leases_folder(setup.state_dir), {}}.read();
  return std::ranges::any_of(tickets, [&](const SeenTicket& seen) {
    return seen.ticket.pid == setup.supervisor_pid &&
           why_hold_ends(setup.state_dir, seen.ticket, seen.untouched_for, invoking_uid());
  });
}

void SupervisorWaker::tick(const Open& setup, Time now) {
  if (setup.supervisor_pid != ::getppid()) return;
  if (woken_at_ && now - *woken_at_ > longest_waking) woken_at_.reset();
  if (is_stopped(setup.supervisor_pid)) {
    woken_at_ = hold_seems_over(setup) ? std::optional{now} : std::nullopt;
    if (woken_at_) ::kill(setup.supervisor_pid, SIGCONT);
  } else if (woken_at_ && !hold_seems_over(setup)) {
    woken_at_.reset();
    ::kill(setup.supervisor_pid, SIGSTOP);
  }
}

// Each heartbeat wakes the supervisor. So heartbeats come quickly only while the supervisor may need to name
// a call that hangs.
constexpr Seconds quick_beat = 250ms;
constexpr Seconds calm_beat = 500ms;
constexpr Seconds calm_after_request = 1s;
constexpr Seconds host_interval = 1s;
constexpr Seconds bystander_interval = 1s;
constexpr Seconds slow_call = 100ms;

/// The agent's main thread. It makes no driver call, so that it can always say which call hangs.
class Agent {
 public:
  explicit Agent(Link link) : outbox_(std::move(link), node_name()) {}

  [[noreturn]] void serve() {
    while (true) {
      while (const auto line = outbox_.receive())
        if (const auto request = decode_request(*line)) handle(*request);
      if (outbox_.closed()) break;
      if (const Time now = BootClock::now(); now >= next_heartbeat_) beat(now);
      std::array wanted{keeper_.relay(), outbox_.flush()};
      wait_for_any(wanted, next_heartbeat_);
    }
    keeper_.hang_up();
    if (is_in_a_run_) clear_up_after_supervisor();
    if (has_profiled_)
      std::ignore = Guarded{[] { return (nvidia::shut_down_dcgm(), true); }}.wait(setup_.driver_timeout);
    ::_exit(0);  // Other threads may be inside the driver, so nothing is torn down.
  }

 private:
  /// Removes the marks file of a supervisor that was killed during a run. The link may close a moment before
  /// the supervisor's other files do, so this waits for the process to end.
  void clear_up_after_supervisor() const {
    const UniqueFd supervisor = open_process(setup_.supervisor_pid);
    std::array ended{pollfd{.fd = supervisor.get(), .events = POLLIN}};
    if (supervisor) wait_for_any(ended, after(BootClock::now(), quick_beat));
    remove_abandoned_scratch_files(marks_file_prefix);
  }

  void handle(const Request& request) {
    last_request_ = BootClock::now();
    next_heartbeat_ = std::min(next_heartbeat_, after(last_request_, quick_beat));
    std::visit(Overloaded{[&](const Open& setup) { open(request.id, setup); },
                          [&](const Watch& orders) { watch(request.id, orders); },
                          [&](const LookNow& look) {
                            for (auto& [uuid, sampler] : samplers_) sampler.look(look);
                          },
                          [&](const Profile& wanted) { profile(request.id, wanted); },
                          [&](const QueryHealth& wanted) { query_health(request.id, wanted); },
                          [&](const auto& /*a change*/) { keeper_.forward(setup_, request); }},
               request.body);
  }

  [[nodiscard]] bool sees_host_pids() const { return setup_.procfs || in_host_pid_namespace(); }

  void open(int id, const Open& setup) {
    setup_ = setup;
    // The lambda is noexcept because a future would swallow an exception, such as for a thread that cannot
    // start, and the supervisor would go on waiting.
    opening_ = std::async(std::launch::async, [this, id]() noexcept {
      OpenNode node = open_node(setup_);
      focus_on_instances(node, setup_);
      if (!sees_host_pids()) host_view_ = ask_for_host_view(node, setup_);
      Hello hello{.drivers = node.drivers, .sees_host_pids = sees_host_pids(), .host_name = host_name()};
      for (const auto& gpu : node.gpus) hello.gpus.push_back(gpu.info);
      outbox_.post(BootClock::now(), std::move(hello));
      outbox_.reply({id});
      return node;
    });
  }

  void make_samplers(OpenNode node) {
    const OwnProcesses own{setup_.supervisor_pid, setup_.parent_pid};
    containers_.emplace(ContainerWatch::Config{host_paths(setup_).procfs, setup_.needs_container_names,
                                               setup_.lookup_timeout},
                        own);
    for (auto& gpu : node.gpus) {
      if (!gpu.device) continue;
      const std::string uuid = gpu.info.uuid;
      std::optional<DeviceHolders> holders;
      if (!sees_host_pids()) holders.emplace(own, gpu.info.vendor);
      std::optional<HostLister> host;
      if (auto lister = host_view_.listers.extract(uuid)) host = std::move(lister.mapped());
      samplers_.try_emplace(uuid, GpuReader{std::move(gpu), host_paths(setup_).procfs, std::move(holders),
                                            std::move(host), *containers_, outbox_});
    }
  }

  std::optional<Error> find_samplers(const std::vector<std::string>& gpus) {
    if (opening_.valid()) make_samplers(opening_.get());
    for (const auto& gpu : gpus)
      if (!samplers_.contains(gpu)) return Error{gpu + " cannot be read", "see gputare status"};
    return std::nullopt;
  }

  /// Returns a function that sends the reply once it has been called `calls` times, from any threads.
  std::function<void()> reply_after(int id, std::size_t calls) {
    return [this, id, left = std::make_shared<std::atomic<std::size_t>>(calls)] {
      if (--*left == 0) outbox_.reply({id});
    };
  }

  void profile(int id, const Profile& wanted) {
    if (auto error = find_samplers(wanted.gpus)) return outbox_.reply({id, std::move(error)});
    has_profiled_ = true;
    const auto done = reply_after(id, wanted.gpus.size() + 1);
    for (const auto& gpu : wanted.gpus) samplers_.at(gpu).profile(wanted, done);
    done();
  }

  void query_health(int id, const QueryHealth& wanted) {
    if (auto error = find_samplers(wanted.gpus)) return outbox_.reply({id, std::move(error)});
    const auto done = reply_after(id, wanted.gpus.size() + 1);
    for (const auto& gpu : wanted.gpus) samplers_.at(gpu).query_health(id == 0 ? nullptr : done);
    done();
  }

  void watch(int id, const Watch& orders) {
    if (auto error = find_samplers(orders.gpus)) return outbox_.reply({id, std::move(error)});

    const Time now = BootClock::now();
    outbox_.start_watch(now, orders);
    const auto snapshot_done = reply_after(id, orders.gpus.size() + 1);
    for (auto& [uuid, sampler] : samplers_) {
      if (std::ranges::count(orders.gpus, uuid) > 0) {
        sampler.watch(
            {{now, orders.interval, orders.list_interval, orders.awaits_departures}, snapshot_done});
      } else if (std::ranges::count(orders.bystanders, uuid) > 0) {
        sampler.watch({{now, bystander_interval, bystander_interval}});
      } else if (std::ranges::count(orders.unwatched, uuid) > 0) {
        sampler.watch({{now, unwatched_interval, unwatched_interval, false, true}});
      } else {
        sampler.pause();
      }
    }
    is_in_a_run_ = orders.times_threads;
    time_threads(orders, now);
    post_host_sample(now);
    snapshot_done();
  }

  /// The watch after a run's watch takes the last snapshot, whose host sample must still have the run's
  /// total.
  void time_threads(const Watch& orders, Time now) {
    if (meter_ && !orders.times_threads) meter_->read(now);
    times_threads_ = orders.times_threads && ThreadTimes::are_kept() && identify(::getpid()).start_ticks > 0;
    if (times_threads_) meter_.emplace(setup_, orders, host_paths(setup_), now);
  }

  void post_host_sample(Time now) {
    const auto paths = host_paths(setup_);
    HostSampled host = sample_host(paths.procfs, paths.sysfs);
    if (meter_) meter_->add_to(host);
    if (!times_threads_) meter_.reset();
    outbox_.post(now, host);
    next_host_sample_ = after(now, host_interval);
  }

  void beat(Time now) {
    const bool host_sample_is_due = next_host_sample_ && after(now, quick_beat / 2) >= *next_host_sample_;
    if (meter_) {
      for (const auto& [gpu, listed] : outbox_.take_lists()) meter_->consider(listed);
      meter_->tick(now, host_sample_is_due);
    }
    if (host_sample_is_due) post_host_sample(now);
    waker_.tick(setup_, now);
    Heartbeat heartbeat;
    for (const auto& [uuid, sampler] : samplers_)
      if (const auto pending = sampler.pending_call(); pending && pending->age >= slow_call)
        heartbeat.slow_calls.push_back({uuid, std::string{pending->call}, pending->age});
    // A call that hung while a driver or a GPU was being opened has no GPU's UUID.
    for (const auto& [call, age] : abandoned_calls())
      heartbeat.slow_calls.push_back({"unopened", std::string{call}, age});
    if (const auto start = DriverStart::pending())
      heartbeat.slow_calls.push_back({"unopened", std::string{driver_start_call}, *start});
    const bool is_calm = heartbeat.slow_calls.empty() && now - last_request_ >= calm_after_request;
    outbox_.beat(std::move(heartbeat));
    next_heartbeat_ = after(now, is_calm ? calm_beat : quick_beat);
  }

  Outbox outbox_;
  KeeperLink keeper_{outbox_};
  SupervisorWaker waker_;
  Open setup_;
  std::future<OpenNode> opening_;
  /// The thread of `opening_` sets it.
  HostView host_view_;
  std::optional<ContainerWatch> containers_;
  std::map<std::string, Sampler> samplers_;
  std::optional<StarvationMeter> meter_;
  bool is_in_a_run_ = false;
  bool times_threads_ = false;
  bool has_profiled_ = false;
  Time last_request_;
  Time next_heartbeat_;
  std::optional<Time> next_host_sample_;
};

}  // namespace

void serve_as_agent(Link link) {
  report_driver_crashes_to(link.interest().fd);
  make_room_for_polled_attributes();
  // The threads sleep most of the time, and an arena for each is slow to make and stays resident.
  ::mallopt(M_ARENA_MAX, 1);
  Agent{std::move(link)}.serve();
}

}  // namespace gputare
