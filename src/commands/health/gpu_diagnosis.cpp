#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "commands/health/diagnosis.hpp"
#include "commands/health/readings.hpp"
#include "node/selection/selection.hpp"
#include "record/model/gpu.hpp"

namespace gputare::health {
namespace {

/// "memory_used_bytes" becomes "memory-used".
std::string short_name(std::string_view key) {
  for (const std::string_view unit :
       {"_bytes", "_ratio", "_mhz", "_watts", "_celsius", "_joules", "_bits", "_count"})
    if (key.ends_with(unit)) key.remove_suffix(unit.size());
  if (key == "process") return "processes";
  const bool is_singular = key.ends_with("_error") || key.ends_with("_replay") || key.ends_with("_reason");
  return normal_name(key) + (is_singular ? "s" : "");
}

void diagnose_readings(const ExaminedGpu& gpu, Diagnosis& diagnosis) {
  std::vector<std::string> offered;
  std::vector<std::string> absent;
  std::vector<std::string> failed;
  for (const auto& [key, value] : readings_of(gpu)) {
    if (value || value.is(Missing::stale)) {
      offered.push_back(short_name(key));
    } else if (value.is(Missing::not_supported)) {
      absent.push_back(short_name(key));
    } else if (!value.is(Missing::asleep)) {
      failed.push_back(fmt::format("{} ({})", short_name(key), name_of(value.error())));
    }
  }
  // AMD's throttle reasons come from counters, and so only from the second sample on.
  if (gpu.state.sample.throttle_reasons.is(Missing::not_read)) offered.emplace_back("throttle-reasons");
  const std::vector gpus{gpu.state.info.index};

  if (!offered.empty()) diagnosis.add({"readings", Severity::fine, join(offered, ", "), "", gpus});
  if (!absent.empty()) diagnosis.add({"readings", Severity::absent, join(absent, ", "), "", gpus});
  if (gpu.state.sample.clock.is(Missing::asleep))
    diagnosis.add({"readings", Severity::absent, "the others, since it sleeps and is not woken", "", gpus});
  if (!failed.empty())
    diagnosis.add({"readings", Severity::lacking, join(failed, ", "),
                   "look for GPU errors in dmesg; no-permission needs root, or a job that has this GPU",
                   gpus});
}

constexpr const char* leave_mig =
    "use a GPU without MIG, or have root turn it off: nvidia-smi -i INDEX -mig 0";

bool is_about_mig(const std::string& remark) { return remark.starts_with("MIG:"); }

/// The next step for a driver's remark. It is empty where the hardware is simply built that way.
std::string mend_for(const std::string& remark) {
  constexpr auto by_opening = std::to_array<std::pair<std::string_view, const char*>>({
      {unheard_faults_remark, unheard_faults_mend},
      {"gpu_metrics version", "update gputare; if that does not help, report this version"},
      {"it is partitioned", "keep its other partitions idle, or have root set the SPX partition mode"},
      {"only KFD shows it", "give this container the host's /sys, or mount that and give --sysfs"},
      {"under gVisor", "run gputare outside the sandbox"},
  });
  if (is_about_mig(remark)) return fmt::format("keep its other instances idle; or {}", leave_mig);
  for (const auto& [opening, mend] : by_opening)
    if (remark.starts_with(opening)) return mend;
  return "";
}

void diagnose_verdict(const ExaminedGpu& gpu, Diagnosis& diagnosis) {
  const GpuInfo& info = gpu.state.info;
  const Sample& sample = gpu.state.sample;
  const std::vector gpus{info.index};
  const bool is_contained = !diagnosis.examination.hello.sees_host_pids;
  const bool hides_others = is_contained && !info.lists_host_pids;
  // Some readings exist only from the second sample on, or only while the GPU is awake.
  const auto works = [](const auto& reading) {
    return reading || reading.is(Missing::not_read) || reading.is(Missing::stale) ||
           reading.is(Missing::asleep);
  };
  const std::array<std::pair<const char*, bool>, 8> signs{{
      {hides_others ? "other processes in this PID namespace" : "other processes",
       works(gpu.state.processes)},
      {"memory that no process owns", works(sample.memory_used) && works(sample.unlisted_memory)},
      {"a clock that sags or leaves its lock", works(sample.clock) && works(sample.busy)},
      {"throttling", works(sample.throttle_reasons)},
      {"throttling between samples", works(sample.thermal_time)},
      {"uncorrected errors", works(sample.uncorrected_errors)},
      {"changed settings", !gpu.state.settings.empty() || sample.clock.is(Missing::asleep)},
      {"energy", works(sample.energy) || works(sample.power)},
  }};
  std::vector<std::string> seen;
  std::vector<std::string> unseen;
  for (const auto& [what, shows] : signs) (shows ? seen : unseen).emplace_back(what);
  if (!seen.empty()) diagnosis.add({"verdict", Severity::fine, "sees " + join(seen, ", "), "", gpus});
  if (!unseen.empty())
    diagnosis.add({"verdict", Severity::lacking, "cannot see " + join(unseen, ", "),
                   std::ranges::any_of(info.remarks, is_about_mig)
                       ? fmt::format("MIG takes readings away, so {}", leave_mig)
                       : "a reading that is absent has no mend here, but a newer driver may offer it",
                   gpus});

  const auto limit = [&](std::string what, std::string mend, Severity standing = Severity::lacking) {
    diagnosis.add({"verdict", standing, std::move(what), std::move(mend), gpus});
  };
  if (hides_others)
    limit("cannot see other processes outside this PID namespace: their memory only makes a run inconclusive",
          info.sandboxed ? "run gputare outside the sandbox" : "use the host's PID view");
  if (is_contained && info.lists_host_pids && !info.sandboxed)
    limit("a process that comes during the run is presumed the command's, without proof",
          "use the host's PID view");
  if (info.vendor == Vendor::amd && ::geteuid() != 0)
    limit("other users' graphics and video clients show only by their memory", "run gputare with sudo");
  if (info.vendor == Vendor::nvidia)
    limit("the driver does not show a clock lock that was made without gputare; give --expect-clocks for one",
          "", Severity::absent);
  for (const std::string& remark : info.remarks) {
    const std::string mend = mend_for(remark);
    limit(remark, mend, mend.empty() ? Severity::absent : Severity::lacking);
  }
}

void diagnose_visible(Diagnosis& diagnosis) {
  const auto visible = select_visible(diagnosis.examination.hello.gpus, environment_variable);
  if (!visible)
    return diagnosis.add({"selection", Severity::lacking, visible.error().what, visible.error().next_step});
  diagnosis.add(
      {"selection", Severity::fine, "without --gpus, a run takes " + label_indexes(visible->indexes)});
  for (const std::string& warning : visible->warnings)
    diagnosis.add({"selection", Severity::lacking, warning});
}

}  // namespace

void diagnose_gpus(Diagnosis& diagnosis) {
  const auto& gpus = diagnosis.examination.gpus;
  for (const ExaminedGpu& gpu : gpus) {
    const GpuInfo& info = gpu.state.info;
    if (gpu.unread) {
      diagnosis.add({"GPUs",
                     info.forbidden ? Severity::absent : Severity::broken,
                     gpu.unread->error.what,
                     gpu.unread->error.next_step,
                     {info.index}});
    } else {
      const auto vbios = gpu.health.vbios ? ", VBIOS " + *gpu.health.vbios : "";
      diagnosis.add({"GPUs",
                     Severity::fine,
                     info.name + vbios + (info.forbidden ? ", not ours to use" : ""),
                     "",
                     {info.index}});
    }
    if (const auto imposed = imposed_power_limit(gpu.state.settings))
      diagnosis.add({"power limit", Severity::lacking, imposed->what, imposed->next_step, {info.index}});
  }
  if (!gpus.empty()) diagnose_visible(diagnosis);
  for (const ExaminedGpu& gpu : gpus)
    if (!gpu.unread) diagnose_readings(gpu, diagnosis);
  for (const ExaminedGpu& gpu : gpus)
    if (!gpu.unread) diagnose_verdict(gpu, diagnosis);
}

}  // namespace gputare::health
