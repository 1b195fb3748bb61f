#include "node/agent/agent.hpp"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <map>

#include "base/os/helper_process.hpp"
#include "base/os/polled_attribute.hpp"
#include "base/os/scratch_file.hpp"
#include "base/overloaded.hpp"
#include "node/agent/keeper_link.hpp"
#include "node/agent/mig_focus.hpp"
#include "node/agent/sampler.hpp"
#include "node/agent/starvation_meter.hpp"
#include "node/agent/supervisor_waker.hpp"
#include "node/driver/crash_notice.hpp"
#include "node/driver/guarded.hpp"
#include "node/process/host.hpp"
#include "node/process/procfs.hpp"
#include "record/codec/codec.hpp"

namespace gputare {
namespace {

// Each beat wakes the supervisor. They come quickly only while it may be waiting to name a call that hangs.
constexpr Seconds quick_beat = 250ms;
constexpr Seconds calm_beat = 500ms;
constexpr Seconds calm_after_request = 1s;
constexpr Seconds host_interval = 1s;
constexpr Seconds bystander_interval = 1s;
// A real context takes longer than this to come and go.
constexpr Seconds unwatched_interval = 200ms;
constexpr Seconds slow_call = 100ms;

/// The main thread makes no driver call, so that it can always say which one hangs.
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
  /// It was killed in the middle of a run. Its link may close a moment before its other files do.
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
                          [&](const Profile& wanted) { profile(request.id, wanted); },
                          [&](const QueryHealth& wanted) { examine(request.id, wanted); },
                          [&](const auto& /*a change*/) { keeper_.forward(setup_, request); }},
               request.body);
  }

  [[nodiscard]] bool sees_host_pids() const { return setup_.procfs || in_host_pid_namespace(); }

  void open(int id, const Open& setup) {
    setup_ = setup;
    // A future would keep an exception, such as for a thread that cannot start, and the supervisor would wait
    // on.
    opening_ = std::async(std::launch::async, [this, id]() noexcept {
      OpenNode node = open_node(setup_);
      focus_on_instances(node, setup_);
      Hello hello{.drivers = node.drivers, .sees_host_pids = sees_host_pids(), .host_name = host_name()};
      for (const auto& gpu : node.gpus) hello.gpus.push_back(gpu.info);
      outbox_.post(BootClock::now(), std::move(hello));
      outbox_.reply({id});
      return node;
    });
  }

  void make_samplers(OpenNode node) {
    const OwnProcesses own{setup_.supervisor_pid, setup_.parent_pid};
    containers_.emplace(ContainerWatch::Orders{host_paths(setup_).procfs, setup_.needs_container_names,
                                               setup_.lookup_timeout},
                        own);
    for (auto& gpu : node.gpus) {
      if (!gpu.device) continue;
      const std::string uuid = gpu.info.uuid;
      std::optional<DeviceHolders> holders;
      if (!sees_host_pids()) holders.emplace(own, gpu.info.vendor);
      samplers_.try_emplace(uuid, GpuReader{std::move(gpu), host_paths(setup_).procfs, std::move(holders),
                                            *containers_, outbox_});
    }
  }

  std::optional<Error> find_samplers(const std::vector<std::string>& gpus) {
    if (opening_.valid()) make_samplers(opening_.get());
    for (const auto& gpu : gpus)
      if (!samplers_.contains(gpu)) return Error{gpu + " cannot be read", "see gputare status"};
    return std::nullopt;
  }

  /// Replies when it has been called `calls` times, on any thread.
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

  void examine(int id, const QueryHealth& wanted) {
    if (auto error = find_samplers(wanted.gpus)) return outbox_.reply({id, std::move(error)});
    const auto done = reply_after(id, wanted.gpus.size() + 1);
    for (const auto& gpu : wanted.gpus) samplers_.at(gpu).examine(id == 0 ? nullptr : done);
    done();
  }

  void watch(int id, const Watch& orders) {
    if (auto error = find_samplers(orders.gpus)) return outbox_.reply({id, std::move(error)});

    const Time now = BootClock::now();
    outbox_.start_watch(now, orders);
    const auto look_done = reply_after(id, orders.gpus.size() + 1);
    for (auto& [uuid, sampler] : samplers_) {
      if (std::ranges::count(orders.gpus, uuid) > 0) {
        sampler.watch({{now, orders.interval, orders.list_interval, orders.awaits_departures}, look_done});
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
    look_done();
  }

  /// The watch that follows a run's is its last look, whose host sample still has the run's total.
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
    // What hung while a driver or a GPU was opened has no UUID to go by.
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
