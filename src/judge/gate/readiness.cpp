#include "judge/gate/readiness.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "judge/ownership/ownership.hpp"

namespace gputare {
namespace {

constexpr Seconds trend_window = 10s;
constexpr Seconds shortest_evidence = 400ms;
constexpr Bytes least_fall = mebibytes(8);

constexpr std::size_t most_processes_named = 8;

std::string_view explain(Missing why) {
  switch (why) {
    case Missing::no_permission: return "the driver does not permit it";
    case Missing::garbled: return "the driver's answer is garbled";
    case Missing::resetting: return "the GPU is being reset";
    case Missing::device_lost: return "the GPU is lost";
    default: return "the driver's call failed";
  }
}

class ReadinessCheck {
 public:
  ReadinessCheck(const GpuState& gpu, const MemoryTrend& trend, const Policy& policy, bool sees_host_pids,
                 const RunIdentity& identity)
      : gpu_(gpu),
        trend_(trend),
        policy_(policy),
        sees_all_processes_(sees_host_pids || gpu.info.listed_by_daemon),
        identity_(identity) {}

  Readiness run() && {
    check_processes();
    check_memory();
    check_busy();
    check_temperature();
    if (!saw_memory_ && gpu_.processes.is(Missing::not_supported)) {
      result_.obstacles.push_back({"blind",
                                   "it offers neither a memory figure to go by nor a process list, so "
                                   "nothing can show that it is free",
                                   "gputare run --no-wait skips the gate", true});
    }
    return std::move(result_);
  }

 private:
  void block(std::string kind, std::string message, std::string next_step, bool passing = false) {
    result_.obstacles.push_back({.kind = std::move(kind),
                                 .message = std::move(message),
                                 .next_step = std::move(next_step),
                                 .passing = passing});
  }

  void skip(std::string_view check, std::string_view why) {
    result_.notes.push_back(fmt::format("the {} check is skipped: {}", check, why));
  }

  template <class T>
  bool available(const Reading<T>& reading, std::string_view what) {
    if (reading) return true;
    if (reading.is(Missing::not_supported)) {
      skip(what, "this GPU does not offer that reading");
    } else if (reading.is(Missing::asleep)) {
      skip(what, "the GPU is asleep");
    } else {
      block(fmt::format("unread {}", what),
            fmt::format("its {} cannot be read: {}", what, explain(reading.error())),
            "an unread GPU never counts as ready; see gputare status, and dmesg");
    }
    return false;
  }

  void check_processes() {
    if (!available(gpu_.processes, "process list")) return;
    const bool screen = has_desktop(gpu_.info.display_active, *gpu_.processes);
    for (const auto& process : *gpu_.processes) {
      const Owner owner = owner_of(process, policy_, &identity_, screen);
      const bool is_caller = owner == Owner::ours && is_a_caller(process, identity_) &&
                             owner_of(process, policy_, nullptr, screen) != Owner::ours;
      if (is_caller)
        result_.notes.push_back(describe(process) + " is not waited for, since it has called gputare");
      const bool blocks = owner == Owner::foreign || owner == Owner::unknown;
      beside_desktop_ = beside_desktop_ || owner == Owner::desktop;
      // A caller that works beside CMD would slow it.
      beside_own_ = beside_own_ || (owner == Owner::ours && (!is_caller || identity_.callers_work));
      beside_caller_ = beside_caller_ || is_caller;
      if (blocks && ++blocking_count_ <= most_processes_named) name_process(process);
      if (process.memory) listed_memory_ += *process.memory;
      // A desktop process of unknown size does not excuse the memory in use, since on WSL2 every size is
      // unknown.
      unsized_ = unsized_ || (!process.memory && owner != Owner::desktop);
    }
    if (blocking_count_ > most_processes_named)
      block("more", fmt::format("held by {} more processes", blocking_count_ - most_processes_named),
            "see gputare who");
  }

  void name_process(const GpuProcess& process) {
    auto message = "held by " + describe(process);
    const auto age = age_of(process, gpu_);
    const auto started = age ? fmt::format("; started {} ago", to_text(*age)) : "";
    if (process.lookup == Lookup::exited) {
      const auto trend = process.memory && trend_.course() == MemoryTrend::Course::falling
                             ? trend_.describe(*process.memory)
                             : "";
      block(fmt::format("exiting {}", process.driver_pid),
            message + (trend.empty() ? "" : "; " + trend) + started, advice_on_a_vanished(process), true);
    } else {
      if (process.facts && !process.facts->command.empty())
        message += ": " + printable(process.facts->command);
      block(fmt::format("process {}", process.driver_pid), message + started, advice_on(process));
    }
    result_.obstacles.back().age = age;
  }

  // Inside a container, a driver that lists the host's PIDs shows even gputare's caller like this.
  [[nodiscard]] std::string advice_on_a_vanished(const GpuProcess& process) const {
    if (sees_all_processes_ || !gpu_.info.lists_host_pids)
      return "the driver is still tearing it down; wait longer with --wait-timeout";
    return fmt::format(
        "wait longer with --wait-timeout; or, if it is your own process under the host's PID, add --own "
        "pid:{}",
        process.driver_pid);
  }

  // A pattern also covers a process's descendants, so the advice offers none where those may be unrelated.
  [[nodiscard]] std::string advice_on(const GpuProcess& process) const {
    const int pid = process.facts ? process.facts->id.pid : process.driver_pid;
    if (process.anonymous)
      return "wait until it has gone, or pick another GPU; " + advice_on_anonymous(gpu_.info);
    if (process.lookup == Lookup::other_namespace)
      return way_to_see_all_processes(gpu_.info) + " to see whose it is" +
             (is_init_process(process) ? "" : fmt::format(", or allow it with --ignore pid:{}", pid));
    if (is_init_process(process))
      return "have it release the GPU; allowing it would allow every process that descends from it";
    return fmt::format(
        "end it, or allow it with --own {0} (part of the benchmark) or --ignore {0} (harmless)",
        process.facts && process.facts->container ? pattern_for(*process.facts) : fmt::format("pid:{}", pid));
  }

  void check_memory() {
    const auto& info = gpu_.info;
    if (info.vendor == Vendor::amd && info.shares_host_memory)
      return skip("memory", "an APU shares the host's memory");
    saw_memory_ = !gpu_.sample.memory_used.is(Missing::not_supported);
    if (!available(gpu_.sample.memory_used, "memory")) return;
    if (unsized_) {
      if (blocking_count_ == 0) skip("memory", "the driver does not say how much an allowed process holds");
      return;
    }
    const auto limit = memory_limit(policy_.gate.max_memory, info, !info.display_active && !beside_desktop_);
    if (!limit)
      return block("unread total", "its total memory cannot be read",
                   "give --max-memory as a size, such as 1GiB");
    if (info.memory_includes_reserve) {
      result_.notes.emplace_back(
          "used memory includes the driver's own reserve, so up to 1 GiB counts as empty");
    }
    // The memory of a blocking process is already named in that process's own obstacle.
    const Bytes unowned = *gpu_.sample.memory_used - listed_memory_;
    if (unowned <= *limit) return;
    if (may_be_kept_pages())
      return skip("memory", fmt::format("no process holds the {} in use, so the host has kept those pages",
                                        to_text(unowned)));
    name_unowned_memory(unowned, *limit);
  }

  [[nodiscard]] bool may_be_kept_pages() const {
    const MemoryLimit& chosen = policy_.gate.max_memory;
    return keeps_pages(gpu_.info) && gpu_.processes && (sees_all_processes_ || gpu_.info.lists_host_pids) &&
           !chosen.bytes && !chosen.share && trend_.course() != MemoryTrend::Course::falling;
  }

  void name_unowned_memory(Bytes unowned, Bytes limit) {
    auto message = fmt::format("{} is in use that no visible process owns (the limit is {})",
                               to_text(unowned), to_text(limit));
    if (const auto trend = trend_.describe(unowned - limit); !trend.empty()) message += "; " + trend;
    if (!sees_all_processes_) message += "; this PID namespace may hide processes";
    if (keeps_pages(gpu_.info))
      message += "; the host may have kept these pages, which `sysctl vm.drop_caches=3` frees";
    const auto course = trend_.course();
    const std::string next_step =
        course == MemoryTrend::Course::falling ? "wait longer with --wait-timeout"
        : gpu_.info.sandboxed                  ? "look from outside the gVisor sandbox with gputare who"
        : !sees_all_processes_
            ? "look from the host with gputare who, or " + way_to_see_all_processes(gpu_.info)
            : "another user's desktop may hold it, and then --max-memory raises the limit; if the driver has "
              "leaked it, the GPU needs a reset";
    block(fmt::format("memory {}", static_cast<int>(course)), std::move(message), next_step,
          course != MemoryTrend::Course::stuck);
  }

  void check_busy() {
    const auto& busy = gpu_.sample.busy;
    if (!available(busy, "utilization") || *busy <= policy_.gate.max_busy || blocking_count_ > 0) return;
    const auto& used = gpu_.sample.memory_used;
    if (beside_desktop_ || gpu_.info.display_active) return skip("utilization", "a desktop uses this GPU");
    if (beside_own_)
      return skip("utilization", beside_caller_ ? "the caller uses this GPU"
                                                : "an --own process or a sibling task uses this GPU");
    if (used && saw_memory_ && *used < idle_memory(gpu_.info))
      return skip(
          "utilization",
          fmt::format("it reads {} with its memory at the idle level, as idle GPUs can", to_text(*busy)));
    block("busy",
          fmt::format("it is {} busy (the limit is {})", to_text(*busy), to_text(policy_.gate.max_busy)),
          beside_caller_ ? "the process that called gputare would slow the command: have it finish its work "
                           "first, or have it call gputare start and stop, which take it for the benchmark"
                         : "see gputare who; --max-busy raises the limit");
  }

  void check_temperature() {
    const auto& limit = policy_.gate.max_temperature;
    const auto& temperature = gpu_.sample.temperature;
    if (!limit || !available(temperature, "temperature") || *temperature <= *limit) return;
    block("hot", fmt::format("it is at {} (the limit is {})", to_text(*temperature), to_text(*limit)),
          "wait longer with --wait-timeout, or raise --max-temperature", true);
  }

  const GpuState& gpu_;
  const MemoryTrend& trend_;
  const Policy& policy_;
  bool sees_all_processes_;
  const RunIdentity& identity_;

  Readiness result_;
  std::size_t blocking_count_ = 0;
  Bytes listed_memory_{0};
  bool unsized_ = false;
  bool beside_desktop_ = false;
  bool beside_own_ = false;
  bool beside_caller_ = false;
  bool saw_memory_ = false;
};

}  // namespace

void MemoryTrend::add(Time time, Bytes used) {
  if (!level_ || *level_ - used >= least_fall) {
    level_ = used;
    flat_since_ = time;
  } else if (used - *level_ >= least_fall) {
    level_ = used;
    recent_.clear();  // What it did before this rise says nothing of a drain.
  }
  recent_.push_back({time, used});
  while (time - recent_.front().time > trend_window) recent_.pop_front();
}

MemoryTrend::Course MemoryTrend::course() const {
  if (recent_.empty()) return Course::too_soon;
  const auto& [now, used] = recent_.back();
  if (recent_.front().used - used >= least_fall)
    return now - recent_.front().time >= shortest_evidence ? Course::falling : Course::too_soon;
  return now - flat_since_ >= shortest_evidence ? Course::stuck : Course::too_soon;
}

std::string MemoryTrend::describe(Bytes excess) const {
  switch (course()) {
    case Course::too_soon: return {};
    case Course::stuck:
      return "stuck: it has not fallen for " + to_text(Seconds{recent_.back().time - flat_since_});
    case Course::falling: break;
  }
  const Seconds span = recent_.back().time - recent_.front().time;
  const Bytes each_second = (recent_.front().used - recent_.back().used) * (1 / span.count());
  const Seconds left{std::max(excess / each_second, 0.0)};
  return fmt::format("falling by {}/s, ready in about {}", to_text(each_second), to_text(left));
}

Readiness check_readiness(const GpuState& gpu, const MemoryTrend& trend, const Policy& policy,
                          bool sees_host_pids, const RunIdentity& identity) {
  return ReadinessCheck{gpu, trend, policy, sees_host_pids, identity}.run();
}

}  // namespace gputare
