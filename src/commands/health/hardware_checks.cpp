#include <fmt/format.h>

#include <algorithm>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "commands/health/check.hpp"

namespace gputare::health {
namespace {

constexpr const char* reset_when_free = "reset the GPU once it is free, or reboot the node";
constexpr const char* replace_it = "take the GPU out of service, and ask its vendor to replace it";
constexpr const char* check_cooling = "check its fans, its heat sink and the air that it gets";

void check_count(const Reading<Count>& count, Count most, std::string_view thing, const char* next_step,
                 Notes& notes, HealthState state = HealthState::critical) {
  if (notes.has(count, fmt::format("count of {}s", thing)) && *count > most)
    notes.add(state, fmt::format("{} (the limit is {:.0f})", counted(count->value, thing), most.value),
              next_step);
}

struct LinkReading {
  /// The text before the number, such as "gen ".
  std::string_view prefix;
  Reading<Count> now;
  Reading<Count> top;
  std::optional<int> least;
  std::string_view flag;
  bool may_save_power = false;
};

void check_link(const LinkReading& reading, Notes& notes) {
  if (!notes.has(reading.now, "PCIe link")) return;
  const auto link = fmt::format("its PCIe link is {}{}", reading.prefix, reading.now->value);
  constexpr const char* reseat = "reseat the card and its riser, and check the slot in the BIOS";
  if (reading.least) {
    if (reading.now->value < *reading.least)
      notes.add(HealthState::critical, fmt::format("{}, below {}{}", link, reading.prefix, *reading.least),
                reseat);
  } else if (notes.has(reading.top, "PCIe link") && *reading.now < *reading.top) {
    if (reading.may_save_power)
      return notes.add(HealthState::skipped, "an idle GPU slows its link to save power");
    notes.add(HealthState::warning,
              fmt::format("{}, and could be {}{}", link, reading.prefix, reading.top->value),
              fmt::format("{}; if it is wired so, give {} {}", reseat, reading.flag, reading.now->value));
  }
}

/// Notes a temperature that is beyond a limit, and returns whether it is. The temperature must have been
/// read.
bool check_heat_limits(const GpuFacts& facts, Notes& notes) {
  const Celsius now = *facts.gpu.state.sample.temperature;
  const CheckOptions& options = facts.options;
  const auto alarm = [&](Celsius limit, HealthState state) {
    notes.add(state, fmt::format("it is at {} (the limit is {})", to_text(now), to_text(limit)),
              check_cooling);
    return true;
  };
  const auto critical = critical_temperature(facts.gpu.state.health, options);
  if (critical.is(Missing::not_supported)) {
    notes.add(HealthState::skipped, "it names no limit, so give --critical-temperature");
  } else if (notes.has(critical, "temperature limit")) {
    // A GPU slows itself so as not to pass its own limit.
    if (options.critical_temperature ? now > *critical : now >= *critical)
      return alarm(*critical, HealthState::critical);
  }
  const auto& warning = options.warning_temperature;
  return warning && now > *warning && alarm(*warning, HealthState::warning);
}

/// The most common VBIOS among the GPUs of this model. Of two that are equally common, the earlier GPU's
/// wins.
std::string usual_vbios(const GpuInfo& model, const std::vector<GpuSnapshot>& all) {
  std::vector<std::string> versions;
  for (const GpuSnapshot& gpu : all)
    if (gpu.state.info.name == model.name && gpu.state.health.vbios)
      versions.push_back(lower_case(*gpu.state.health.vbios));
  return *std::ranges::max_element(
      versions, {}, [&](const std::string& version) { return std::ranges::count(versions, version); });
}

}  // namespace

void check_recovery(const GpuFacts& facts, Notes& notes) {
  const auto& action = facts.gpu.state.health.recovery_action;
  if (notes.has(action, "recovery action") && !action->empty())
    notes.add(HealthState::critical, "the driver asks to " + *action, "do so; the Xids in dmesg say why");
}

void check_uncorrected_errors(const GpuFacts& facts, Notes& notes) {
  check_count(facts.gpu.state.health.uncorrected_errors, facts.options.uncorrected_errors,
              "uncorrected error", reset_when_free, notes);
}

void check_corrected_errors(const GpuFacts& facts, Notes& notes) {
  check_count(facts.gpu.state.health.corrected_errors, facts.options.corrected_errors, "corrected error",
              "reset the GPU; if they come back, have it replaced", notes);
}

void check_remap_failed(const GpuFacts& facts, Notes& notes) {
  const auto& failed = facts.gpu.state.health.remap_failed;
  if (notes.has(failed, "remapped rows") && *failed)
    notes.add(HealthState::critical, "a row of its memory could not be remapped", replace_it);
}

void check_remap_pending(const GpuFacts& facts, Notes& notes) {
  const auto& pending = facts.gpu.state.health.remap_pending;
  if (notes.has(pending, "remapped rows") && *pending)
    notes.add(HealthState::critical, "a row of its memory waits to be remapped", reset_when_free);
}

void check_retired_pages(const GpuFacts& facts, Notes& notes) {
  const GpuHealth& health = facts.gpu.state.health;
  const auto& chosen = facts.options.retired_pages;
  const Count most = chosen.value_or(Count{10});
  if (facts.gpu.state.info.vendor == Vendor::amd) {
    // The usual limit was chosen for NVIDIA's pages, and amdgpu's are smaller and go several at a time.
    check_count(health.pages_retired, most, "retired page",
                "watch whether they grow; --max-retired-pages sets the limit", notes,
                chosen ? HealthState::critical : HealthState::warning);
  } else {
    check_count(health.pages_retired_single_bit, most, "retired single-bit page", replace_it, notes);
    check_count(health.pages_retired_double_bit, most, "retired double-bit page", replace_it, notes);
  }
  if (notes.has(health.retirement_pending, "pending pages") && *health.retirement_pending)
    notes.add(HealthState::critical, "a page of its memory waits to be retired", reset_when_free);
  if (health.retirement_failed.value_or(false))
    notes.add(HealthState::critical, "a page of its memory could not be retired", replace_it);
}

Reading<Celsius> critical_temperature(const GpuHealth& health, const CheckOptions& options) {
  return options.critical_temperature ? *options.critical_temperature : health.slowdown_temperature;
}

void check_temperature(const GpuFacts& facts, Notes& notes) {
  const Sample& sample = facts.gpu.state.sample;
  const bool is_too_hot = notes.has(sample.temperature, "temperature") && check_heat_limits(facts, notes);

  const auto& reasons = sample.throttle_reasons;
  if (reasons.is(Missing::not_read) || reasons.is(Missing::stale) || reasons.is(Missing::not_supported))
    return notes.add(HealthState::skipped, "it does not say whether heat or a power brake slows it");
  if (!notes.has(reasons, "slowdown reasons")) return;
  if (reasons->any_of(ThrottleReasons::thermal) && !is_too_hot)
    notes.add(HealthState::warning,
              "heat slows it" + (sample.temperature ? ", at " + to_text(*sample.temperature) : ""),
              check_cooling);
  if (reasons->any_of(ThrottleReasons::power_brake))
    notes.add(HealthState::warning, "the power brake slows it",
              "check the node's power supplies and cables, and the BMC's log");
}

// At rest a desktop GPU may take any speed and width. A server's keeps its lanes, and saves power only by the
// two slowest generations.
void check_pcie(const GpuFacts& facts, Notes& notes) {
  const GpuHealth& health = facts.gpu.state.health;
  const CheckOptions& options = facts.options;
  if (facts.gpu.state.info.shares_host_memory && !options.pcie_generation && !options.pcie_width)
    return notes.add(HealthState::skipped, "it reaches the host's memory by another way");
  const auto& busy = facts.gpu.state.sample.busy;
  const bool rests = !busy || *busy < percent(80);
  const bool is_slow = health.pcie_generation && *health.pcie_generation <= Count{2};
  check_link({"gen ", health.pcie_generation, health.pcie_top_generation, options.pcie_generation,
              "--min-pcie-generation", rests && (is_slow || !is_for_servers(health))},
             notes);
  check_link({"x", health.pcie_width, health.pcie_top_width, options.pcie_width, "--min-pcie-width",
              rests && !is_for_servers(health)},
             notes);
}

void check_vbios(const GpuFacts& facts, const std::vector<GpuSnapshot>& all, Notes& notes) {
  const GpuHealth& health = facts.gpu.state.health;
  const CheckOptions& options = facts.options;
  if (!notes.has(health.vbios, "VBIOS")) return;
  const auto version = lower_case(*health.vbios);
  if (!options.vbios.empty()) {
    if (std::ranges::count(options.vbios, version, lower_case) == 0)
      notes.add(HealthState::critical,
                fmt::format("its VBIOS is {}, not {}", *health.vbios, join(options.vbios, " or ")),
                "update its firmware");
    return;
  }
  // Desktop cards of one model come from many makers, each with a VBIOS of its own.
  if ((options.same_vbios || is_for_servers(health)) && version != usual_vbios(facts.gpu.state.info, all))
    notes.add(options.same_vbios ? HealthState::critical : HealthState::warning,
              fmt::format("its VBIOS is {}, unlike that of the other GPUs of its model", *health.vbios),
              "update its firmware, or list the good versions in --expect-vbios");
}

}  // namespace gputare::health
