#include "commands/monitor/page.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/version.hpp"
#include "commands/monitor/readings.hpp"
#include "record/model/health.hpp"

namespace gputare::monitor {
namespace {

constexpr std::string_view reasons_key = "throttle_reason_bits";

struct Ending {
  std::string_view ours;
  std::string_view theirs;
  double factor = 1;
};

// Prometheus wants base units, and keeps _count for histograms.
constexpr std::array endings{Ending{"_mhz", "_hertz", 1e6}, Ending{"ss_count", "sses"},
                             Ending{"_count", "s"}};

constexpr std::array<std::pair<std::string_view, std::uint64_t>, 7> reasons{
    {{"idle", ThrottleReasons::idle},
     {"power-cap", ThrottleReasons::power_cap},
     {"hardware-slowdown", ThrottleReasons::hardware_slowdown},
     {"sync-boost", ThrottleReasons::sync_boost},
     {"software-thermal", ThrottleReasons::software_thermal},
     {"hardware-thermal", ThrottleReasons::hardware_thermal},
     {"power-brake", ThrottleReasons::power_brake}}};

Reading<double> total_memory(const GpuState& gpu) { return scaled(gpu.info.memory_total); }
Reading<double> shares_memory(const GpuState& gpu) { return one_if(gpu.info.shares_host_memory); }
Reading<double> highest_clock(const GpuState& gpu) { return scaled(gpu.info.top_clock); }

Reading<double> needs_recovery(const GpuState& gpu) {
  return gpu.health.recovery_action.map([](const std::string& action) { return one_if(!action.empty()); });
}

// The second die of an MI250 has a limit of 0, since the first has the board's.
template <auto Member>
Reading<double> limit_of(const GpuState& gpu) {
  auto limit = of_health<Member>(gpu);
  if (limit && *limit <= 0) limit = Missing::not_supported;
  return limit;
}

using H = GpuHealth;

// clang-format off
constexpr std::array slow_metrics{
    GpuMetric{"memory_total_bytes", "Device memory in all", total_memory},
    GpuMetric{"memory_reserved_bytes", "Device memory that the driver keeps for itself", of_health<&H::memory_reserved>},
    GpuMetric{"shares_host_memory", "1 if the host uses its memory too, and so may keep pages in it", shares_memory},
    GpuMetric{"top_clock_hertz", "Highest clock of the compute units", highest_clock, 1e6},
    GpuMetric{"power_limit_watts", "Power limit in force", limit_of<&H::power_limit>},
    GpuMetric{"default_power_limit_watts", "Power limit by default", limit_of<&H::default_power_limit>},
    GpuMetric{"memory_temperature_celsius", "Temperature of the memory", of_health<&H::memory_temperature>},
    GpuMetric{"slowdown_temperature_celsius", "Temperature at which the GPU slows itself", of_health<&H::slowdown_temperature>},
    GpuMetric{"encoder_busy_ratio", "Share of time with the video encoder at work", of_health<&H::encoder_busy>},
    GpuMetric{"decoder_busy_ratio", "Share of time with the video decoder at work", of_health<&H::decoder_busy>},
    GpuMetric{"correctable_remapped_rows_total", "Memory rows remapped after corrected errors", of_health<&H::rows_remapped_correctable>},
    GpuMetric{"uncorrectable_remapped_rows_total", "Memory rows remapped after uncorrected errors", of_health<&H::rows_remapped_uncorrectable>},
    GpuMetric{"remap_pending", "1 if a row remap waits for a reset", of_health<&H::remap_pending>},
    GpuMetric{"remap_failed", "1 if a row could not be remapped", of_health<&H::remap_failed>},
    GpuMetric{"retired_pages_total", "Memory pages retired", of_health<&H::pages_retired>},
    GpuMetric{"retirement_pending", "1 if a page's retirement waits for a reset", of_health<&H::retirement_pending>},
    GpuMetric{"retirement_failed", "1 if a page could not be retired", of_health<&H::retirement_failed>},
    GpuMetric{"recovery_needed", "1 if the driver asks for a reset or a reboot", needs_recovery},
    GpuMetric{"pcie_generation", "Generation of the PCIe link now, which falls at idle", of_health<&H::pcie_generation>},
    GpuMetric{"pcie_top_generation", "Highest generation that the GPU and its slot can do", of_health<&H::pcie_top_generation>},
    GpuMetric{"pcie_lanes", "Width of the PCIe link now", of_health<&H::pcie_width>},
    GpuMetric{"pcie_top_lanes", "Greatest width that the GPU and its slot can do", of_health<&H::pcie_top_width>},
    GpuMetric{"pcie_replays_total", "PCIe packets that were sent again", of_health<&H::pcie_replays>},
};
// clang-format on

class OwnMetrics {
 public:
  OwnMetrics(Page& page, const PageData& data) : page_(page), data_(data) {
    labels_.reserve(data.gpus.size());
    for (const auto& gpu : data.gpus) {
      const GpuInfo& info = gpu.state->info;
      labels_.push_back(Labels{}.add("gpu", std::to_string(info.index)).add("uuid", info.uuid));
    }
  }

  void add_all() {
    add_monitor();
    add_presence();
    for (const TelemetryField& field : telemetry_fields)
      field.key == reasons_key ? add_reasons() : add_sampled(field);
    for (const GpuMetric& field : slow_metrics)
      add_readings(std::string{field.name}, field.help, field.read, field.factor);
    add_xids();
    add_jobs();
    add_groups("container", &GpuPageData::containers);
    add_groups("user", &GpuPageData::users);
    add_holds();
  }

 private:
  /// `add` gets each GPU with its labels.
  void for_gpus(const std::string& name, std::string_view help, const auto& add) {
    page_.begin("gputare_gpu_" + name, help);
    for (std::size_t at = 0; at < labels_.size(); ++at) add(data_.gpus[at], labels_[at]);
  }

  void add_readings(const std::string& name, std::string_view help, const auto& read, double factor) {
    for_gpus(name, help, [&](const GpuPageData& gpu, const Labels& labels) {
      if (gpu.is_up()) page_.add(labels, scaled(read(*gpu.state), factor));
    });
  }

  void add_one(std::string_view name, std::string_view help, double value, const Labels& labels = {}) {
    page_.begin(name, help);
    page_.add(labels, value);
  }

  void add_monitor() {
    add_one("gputare_build_info", "Always 1", 1, Labels{}.add("version", version));
    add_one("gputare_refresh_timestamp_seconds", "When this page was made", data_.to_unix(data_.time));
    add_one("gputare_refresh_interval_seconds", "Time between two pages", data_.refresh.count());
    add_one("gputare_agent_up", "1 if the process that reads the GPUs answers", one_if(data_.agent_up));
    add_one("gputare_agent_restarts_total", "Times that it died or fell silent", data_.agent_restarts);
    page_.begin("gputare_driver_up", "1 if this installed driver could be opened");
    for (const auto& driver : data_.hello.drivers)
      if (driver.installed) page_.add(Labels{}.add("vendor", name_of(driver.vendor)), one_if(!driver.error));
  }

  void add_presence() {
    for_gpus("info", "Always 1", [&](const GpuPageData& gpu, Labels labels) {
      const GpuInfo& info = gpu.state->info;
      labels.add("vendor", name_of(info.vendor))
          .add("model", info.name)
          .add("pci_bus_id", info.pci_address ? to_text(*info.pci_address) : "")
          .add("minor", info.minor ? std::to_string(*info.minor) : "")
          .add("driver_version", gpu.driver_version.value_or(""))
          .add("vbios", gpu.state->health.vbios.value_or(""))
          .add("power_covers_twin", info.power_covers_twin ? "true" : "");
      page_.add(labels, 1.0);
    });
    for_gpus("up", "1 if the GPU is there and answers. At 0 its readings are left out",
             [&](const GpuPageData& gpu, const Labels& labels) { page_.add(labels, one_if(gpu.is_up())); });
    for_gpus("stale", "1 if its last sample is too old, as under a hung driver",
             [&](const GpuPageData& gpu, const Labels& labels) { page_.add(labels, one_if(gpu.stale)); });
    for_gpus("sample_timestamp_seconds", "When it was last read",
             [&](const GpuPageData& gpu, const Labels& labels) {
               if (const auto& time = gpu.state->sampled_at) page_.add(labels, data_.to_unix(*time));
             });
  }

  void add_sampled(const TelemetryField& field) {
    const auto* const ending =
        std::ranges::find_if(endings, [&](const Ending& row) { return field.key.ends_with(row.ours); });
    const Ending change = ending == endings.end() ? Ending{} : *ending;
    std::string name{field.key.substr(0, field.key.size() - change.ours.size())};
    name.append(change.theirs).append(field.resolution.is_counter ? "_total" : "");
    add_readings(
        name, field.help, [&](const GpuState& gpu) { return field.get(gpu.readings); }, change.factor);
  }

  void add_reasons() {
    for_gpus("throttled", "1 if this reason holds the clock down",
             [&](const GpuPageData& gpu, const Labels& labels) {
               const auto& now = gpu.state->readings.throttle_reasons;
               if (!gpu.is_up() || !now) return;
               for (const auto& [reason, bit] : reasons)
                 page_.add(labels.with("reason", reason), one_if(now->any_of(bit)));
             });
  }

  // A series starts at 1, which Prometheus's increase() cannot see, so alerts use the timestamp instead.
  void add_xids() {
    const auto each = [&](auto value) {
      return [this, value](const GpuPageData& gpu, const Labels& labels) {
        for (const auto& [xid, seen] : gpu.state->xids)
          page_.add(labels.with("xid", std::to_string(xid))
                        .add("cause", is_application_xid(xid) ? "program" : "gpu"),
                    value(seen));
      };
    };
    for_gpus("xid_errors_total", "Xid errors since the monitor started",
             each([](const XidCount& seen) { return static_cast<double>(seen.count); }));
    for_gpus("xid_timestamp_seconds", "When this Xid was last seen",
             each([&](const XidCount& seen) { return data_.to_unix(seen.last); }));
  }

  using Kind = std::vector<ProcessGroup> GpuPageData::*;

  void for_groups(const std::string& name, std::string_view help, Kind kind, const auto& value) {
    for_gpus(name, help, [&](const GpuPageData& gpu, const Labels& of_gpu) {
      for (const ProcessGroup& group : gpu.*kind) {
        Labels labels = of_gpu;
        for (const auto& [key, text] : group.attributes) labels.add(key, text);
        page_.add(labels, value(gpu, group));
      }
    });
  }

  void add_groups(const std::string& noun, Kind kind) {
    for_groups(noun + "_processes", "Its processes on the GPU", kind,
               [](const GpuPageData& /*gpu*/, const ProcessGroup& group) { return group.processes; });
    for_groups(noun + "_memory_bytes", "Device memory that its processes hold", kind,
               [](const GpuPageData& /*gpu*/, const ProcessGroup& group) { return group.memory; });
  }

  void add_jobs() {
    for_groups("job_info", "1 for each job that has the GPU, or a process on it", &GpuPageData::jobs,
               [](const GpuPageData& /*gpu*/, const ProcessGroup& /*job*/) { return 1.0; });
    for_groups("job_allocated", "1 if the prolog has seen Slurm give it the GPU", &GpuPageData::jobs,
               [](const GpuPageData& /*gpu*/, const ProcessGroup& job) { return one_if(job.allocated); });
    for_groups("job_share_ratio", "One over the number of the GPU's jobs, to split its figures by",
               &GpuPageData::jobs, [](const GpuPageData& gpu, const ProcessGroup& /*job*/) {
                 return 1 / static_cast<double>(gpu.jobs.size());
               });
    add_groups("job", &GpuPageData::jobs);
  }

  void add_holds() {
    const auto each = [&](auto time) {
      return [this, time](const GpuPageData& gpu, const Labels& of_gpu) {
        // A run inside a run has the labels of the outer one, which stands for both.
        std::set<std::string> seen;
        for (const Hold& hold : data_.holds) {
          if (hold.gpu != gpu.state->info.uuid) continue;
          const Labels labels = of_gpu.with("username", hold.user).add("kind", name_of(hold.kind));
          const std::optional<Seconds> value = hold.*time;
          if (seen.insert(labels.text()).second && value) page_.add(labels, std::floor(value->count()));
        }
      };
    };
    for_gpus("hold_age_seconds", "How long this user's lock, run or start has kept others off the GPU",
             each(&Hold::age));
    for_gpus("hold_idle_seconds", "How long ago anything of that user's was last seen on the GPU",
             each(&Hold::idle));
  }

  Page& page_;
  const PageData& data_;
  /// The labels of each GPU in `data_`, in the same order.
  std::vector<Labels> labels_;
};

}  // namespace

void add_own_metrics(Page& page, const PageData& data) { OwnMetrics{page, data}.add_all(); }

}  // namespace gputare::monitor
