#include "commands/monitor/agent_watch.hpp"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "output/console.hpp"
#include "record/model/remarks.hpp"
#include "session/client/choice.hpp"

namespace gputare::monitor {
namespace {

constexpr Seconds least_silence = 5s;
constexpr Seconds longest_pause = 1min;
// On AMD, reading the error counters queries the hardware.
constexpr int refreshes_for_an_examination = 15;
constexpr int refreshes_for_a_reopening = 30;

bool is_broken(const DriverInfo& driver) { return driver.installed && driver.error; }

}  // namespace

AgentWatch::~AgentWatch() {
  // It may have a DCGM engine to stop.
  if (agent_) agent_->dismiss(options_.profiling ? options_.driver_timeout : 0s);
}

Result<> AgentWatch::step(Time now) {
  // Beyond one wait's length we were frozen ourselves, and the agent most likely with us.
  const auto waited = std::min<Seconds>(now - std::exchange(last_step_, now), 1s);
  std::erase_if(dying_pids_, [&](int pid) { return reap(pid, now).has_value(); });
  if (!agent_ && (dying_pids_.empty() || !loss_) && now >= next_start_) start(now);
  if (!agent_) return {};

  Result<> outcome;
  const bool heard = agent_->drain([&](const Event& event) {
    if (const auto* const hello = std::get_if<Hello>(&event.body)) outcome = begin_watching(*hello);
    latest_.observe(event);
  });
  std::erase_if(requests_, [&](int id) { return agent_->take_reply(id).has_value(); });
  if (const auto age = time_in_start(agent_->slow_calls())) {
    start_time_ = std::min(*age, options_.driver_start_timeout);
    if (can_print_message()) start_notice_.note(*age);
  }
  silence_ = heard ? 0s : silence_ + waited;
  if (agent_->closed()) {
    retire(now, agent_->explain_loss());
  } else if (silence_ >= least_silence) {
    retire(now, Error{"gputare's agent has fallen silent",
                      "it is stopped, or stuck in the kernel: look for GPU errors in dmesg"});
  } else if (should_reopen(now)) {
    retire(now, std::nullopt);
  } else {
    examine(now);
  }
  return outcome;
}

void AgentWatch::start(Time now) {
  auto agent = Peer::start("agent");
  if (!agent) {
    loss_ = agent.error();
    next_start_ = after(now, longest_pause);
    return;
  }
  agent_ = std::move(*agent);
  started_ = now;
  silence_ = 0s;
  requests_ = {agent_->send(Open{.sysfs = options_.sysfs,
                                 .procfs = options_.procfs,
                                 .devfs = options_.devfs,
                                 .driver_timeout = options_.driver_timeout,
                                 .open_timeout = options_.driver_timeout,
                                 .start_timeout = options_.driver_start_timeout,
                                 .supervisor_pid = ::getpid(),
                                 .needs_container_names = options_.container_names,
                                 .lookup_timeout = options_.lookup_timeout})};
}

void AgentWatch::retire(Time now, std::optional<Error> loss) {
  const int pid = agent_->pid();
  agent_->hang_up();
  agent_.reset();
  // explain_loss may have reaped it, and then the number is no longer ours to signal.
  if (siginfo_t child{}; ::waitid(P_PID, static_cast<id_t>(pid), &child, WEXITED | WNOHANG | WNOWAIT) == 0) {
    if (!reap(pid, after(now, loss ? 0ms : 500ms))) {
      ::kill(pid, SIGKILL);
      dying_pids_.push_back(pid);
    }
  }
  examinations_.clear();
  if (loss && now - started_ > longest_pause) pause_ = 0s;
  next_start_ = after(now, loss ? pause_ : 0s);
  pause_ = std::clamp(2 * pause_, std::min(options_.monitor.refresh, longest_pause), longest_pause);
  if (loss) ++restarts_;
  loss_ = std::move(loss);
}

Result<> AgentWatch::begin_watching(const Hello& hello) {
  const bool is_first = !std::exchange(has_had_a_hello_, true);
  const bool may_be_mended = std::ranges::any_of(hello.drivers, is_broken);
  hello_ = hello;
  loss_.reset();
  if (auto found = check_has_gpus(hello); !found && is_first && !may_be_mended) return found;

  std::vector<GpuInfo> chosen = hello.gpus;
  if (options_.gpus) {
    const auto selection = select_listed(hello.gpus, *options_.gpus);
    if (!selection && is_first && !may_be_mended) return fail(selection.error());
    // Indexes shift when a GPU goes, so the first choice stands.
    std::erase_if(chosen, [&](const GpuInfo& gpu) {
      if (latest_.gpus().empty()) return !selection || std::ranges::count(selection->indexes, gpu.index) == 0;
      return std::ranges::none_of(latest_.gpus(), [&](const Watched& known) {
        return known.info.uuid == gpu.uuid || (gpu.pci_address && known.info.pci_address == gpu.pci_address);
      });
    });
  }
  latest_.seat(chosen);

  const Seconds refresh = options_.monitor.refresh;
  Watch watch{.interval = refresh, .list_interval = refresh, .live = true};
  for (const GpuInfo& gpu : chosen)
    if (!gpu.error) watch.gpus.push_back(gpu.uuid);
  for (const auto& uuid : watch.gpus) examinations_[uuid] = {};
  if (options_.profiling)
    requests_.push_back(agent_->send(Profile{watch.gpus, all_profiling_fields(), refresh}));
  requests_.push_back(agent_->send(std::move(watch)));
  return {};
}

void AgentWatch::examine(Time now) {
  for (auto& [uuid, examination] : examinations_) {
    if (examination.request && agent_->take_reply(*examination.request)) {
      examination.request.reset();
      examination.done_once = true;
    }
    if (examination.request || now < examination.due) continue;
    examination.request = agent_->send(QueryHealth{{uuid}});
    examination.due = after(now, options_.monitor.refresh * refreshes_for_an_examination);
  }
}

bool AgentWatch::should_reopen(Time now) const {
  // An agent with a hung call may be unable to end, and the next would hang there too. Meanwhile this one
  // reads the other GPUs.
  if (!agent_ || !agent_->slow_calls().empty() || !dying_pids_.empty()) return false;
  const bool lacks_something = std::ranges::any_of(hello_.drivers, is_broken) ||
                               !std::ranges::all_of(latest_.gpus(), &Watched::is_present);
  return lacks_something &&
         now - started_ >= options_.monitor.refresh * refreshes_for_a_reopening + 4 * pause_;
}

bool AgentWatch::has_read_all_since(Time time) const {
  return has_had_a_hello_ &&
         std::ranges::all_of(latest_.gpus(),
                             [&](const Watched& gpu) { return gpu.info.error || gpu.sampled_at > time; }) &&
         std::ranges::all_of(examinations_, [](const auto& gpu) { return gpu.second.done_once; });
}

std::vector<Error> AgentWatch::problems() const {
  std::vector<Error> found;
  if (loss_) found.push_back(*loss_);
  if (!agent_ && !dying_pids_.empty() && last_step_ >= after(next_start_, 1s))
    found.push_back({"the last agent is stuck in the kernel, so no GPU is read",
                     "look for GPU errors in dmesg; a hung driver needs a reset or a reboot"});
  for (const auto& driver : hello_.drivers)
    if (is_broken(driver)) found.push_back(*driver.error);
  for (const Watched& gpu : latest_.gpus()) {
    if (const auto why = gpu.why_absent())
      found.push_back(failed_to("read " + label(gpu.info), *why).value());
    if (gpu.info.vendor == Vendor::nvidia && !gpu.hears_of_xids())
      found.push_back({fmt::format("{}: {}", label(gpu.info), unheard_faults_remark), unheard_faults_mend});
    if (gpu.profiling_error)
      found.push_back(failed_to("profile " + label(gpu.info), *gpu.profiling_error).value());
    if (!agent_) continue;
    for (const SlowCall& call : agent_->slow_calls())
      if (call.gpu == gpu.info.uuid && call.age >= options_.driver_timeout)
        found.push_back(
            hung_call_error(fmt::format("{} on {}", call.call, label(gpu.info)), options_.driver_timeout));
  }
  return found;
}

}  // namespace gputare::monitor
