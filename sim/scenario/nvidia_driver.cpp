#include "sim/scenario/nvidia_driver.hpp"

#include <fmt/format.h>

#include "base/os/gvisor.hpp"
#include "sim/model/faults.hpp"

namespace gputare::sim {
namespace {

/// Branch, minor and patch: 580.105.08.
using Version = std::array<unsigned, 3>;

Result<Version> parse_version(std::string_view text) {
  const auto parts = split(text, '.');
  Version version{};
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const auto number = parse_integer<unsigned>(parts[index]);
    if (!number || parts.size() < 2 || parts.size() > version.size()) {
      return fail(fmt::format("'{}' is not a driver's version", printable(text)),
                  "write one such as \"580.105.08\"");
    }
    version[index] = *number;
  }
  return version;
}

/// A library that lacks the functions of `pattern`, as all did before `branch`.
struct Absence {
  std::string_view quirk;
  const char* pattern;
  unsigned branch;
};

constexpr auto absences = std::to_array<Absence>({
    {"old-process-calls", "*RunningProcesses_v2", 460},
    {"old-process-calls", "*RunningProcesses_v3", 510},
    {"memory-v1", "nvmlDeviceGetMemoryInfo_v2", 510},
    {"old-throttle-names", "*ClocksEventReasons", 535},
    {"wide-records", "nvmlDeviceGetRunningProcessDetailList", 535},
    {"", "nvmlGpm*", 520},
    {"", "nvmlDeviceGetConfComputeMemSizeInfo", 535},
    {"", "nvmlDeviceGetNumaNodeId", 550},
    {"", "nvmlDeviceGetClockOffsets", 560},
    {"", "nvmlDeviceGetTemperatureV", 570},
    {"", "nvmlDeviceGetMarginTemperature", 570},
});

constexpr auto quirk_words = std::to_array<std::string_view>(
    {"memory-v1", "old-process-calls", "old-throttle-names", "wide-records", "host-utilization-pids",
     "no-process-memory", "call-costs", "node-wide-vboost", "bare-uuids"});

PidStyle pid_style_of(const Version& version) {
  if (in_gvisor()) return PidStyle::sandbox;
  if (version < Version{535, 113}) return PidStyle::host;
  const bool fixed = version >= Version{575, 57} || (version[0] == 570 && version[1] >= 148);
  return fixed ? PidStyle::process : PidStyle::thread;
}

unsigned first_thermal_field_of(const Version& version) {
  if (version < Version{575}) return 0;
  return version < Version{580, 82} ? 251 : 269;
}

std::vector<std::string> read_quirks(Keys& keys, const Version& version) {
  std::vector<std::string> quirks;
  for (const std::string& word : keys.take("quirks", parse_list).value_or(std::vector<std::string>{})) {
    if (const auto known = parse_word(word, quirk_words); !known) keys.reject("quirks", known.error());
    quirks.push_back(lower_case(word));
  }
  if (version[0] == 535 && version[1] < 104) quirks.emplace_back("wide-records");
  if (version[0] == 560) quirks.emplace_back("host-utilization-pids");
  return quirks;
}

/// Returns whether any function matched.
bool remove_calls(Scenario& scenario, std::span<const std::string> calls, const char* pattern) {
  const std::size_t before = scenario.missing_calls.size();
  std::ranges::copy_if(calls, std::back_inserter(scenario.missing_calls),
                       [&](const std::string& call) { return matches(pattern, call); });
  return scenario.missing_calls.size() > before;
}

}  // namespace

void read_nvidia_driver(Keys& keys, std::span<const std::string> calls, Scenario& scenario) {
  Driver& driver = scenario.node.driver;
  const auto parsed = parse_version(driver.version.view());
  if (!parsed) keys.reject("driver", parsed.error());
  const Version version = parsed.value_or(Version{});
  driver.branch = version[0];

  const std::vector<std::string> quirks = read_quirks(keys, version);
  const auto has = [&](std::string_view quirk) { return std::ranges::find(quirks, quirk) != quirks.end(); };
  driver.wide_records = has("wide-records");
  driver.host_utilization_pids = has("host-utilization-pids");
  driver.no_process_memory = has("no-process-memory");
  driver.call_costs = has("call-costs");
  driver.node_wide_vboost = has("node-wide-vboost");
  driver.bare_uuids = has("bare-uuids");
  for (const Absence& absence : absences) {
    if (driver.branch < absence.branch || has(absence.quirk)) remove_calls(scenario, calls, absence.pattern);
  }
  for (const std::string& pattern : keys.take("missing", parse_list).value_or(std::vector<std::string>{})) {
    if (remove_calls(scenario, calls, pattern.c_str())) continue;
    keys.reject("missing", {fmt::format("the simulated NVML has no function '{}'", printable(pattern)), ""});
  }

  static constexpr auto pid_words = std::to_array<std::string_view>({"process", "thread", "host", "sandbox"});
  driver.pids = keys.take("pids", one_of<PidStyle>(pid_words)).value_or(pid_style_of(version));
  driver.no_memory_in_containers = driver.pids == PidStyle::thread && version < Version{565, 57};

  const auto parse_field = [](std::string_view text) {
    static constexpr auto ids = std::to_array<std::string_view>({"0", "251", "269"});
    return parse_word(text, ids).map(
        [](std::size_t index) { return parse_integer<unsigned>(ids[index]).value_or(0); });
  };
  driver.first_thermal_field =
      keys.take("thermal_fields", parse_field).value_or(first_thermal_field_of(version));
  driver.init_error = static_cast<int>(keys.take("init_error", number_between(1, 999)).value_or(0));
  static constexpr auto dcgm_words = std::to_array<std::string_view>({"none", "installed", "running"});
  driver.dcgm = keys.take("dcgm", one_of<Dcgm>(dcgm_words)).value_or(Dcgm::none);
  driver.mig_instances = keys.take("mig", number_between(0, max_mig_instances)).value_or(0);
  if (driver.mig_instances > 0 &&
      std::ranges::none_of(scenario.node.gpus, [](const Gpu& gpu) { return gpu.spec().mig; })) {
    keys.reject("mig", {"none of these GPUs has MIG", "use a100, h100, h200 or b200"});
  }
  const bool persistence = keys.flag("persistence", true);
  for (Gpu& gpu : scenario.node.gpus) gpu.settings.persistence = persistence;
}

}  // namespace gputare::sim
