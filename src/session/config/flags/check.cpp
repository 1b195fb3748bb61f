#include "session/config/flags/check.hpp"

#include <limits>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "session/config/values.hpp"

namespace gputare {
namespace {

Result<std::set<HealthCheck>> parse_checks(Text text, Text word_for_no_list) {
  std::set<HealthCheck> checks;
  if (normal_name(text) == word_for_no_list) return checks;
  for (const auto word : split(text, ',')) {
    const auto check = parse_choice<HealthCheck>(word, "a check");
    if (!check) return fail(check.error());
    checks.insert(*check);
  }
  return checks;
}

Result<Count> parse_most(Text text) {
  return parse_count(text, 0, std::numeric_limits<int>::max()).map([](int most) {
    return Count{static_cast<double>(most)};
  });
}

Result<> apply_vbios(Options& options, Text text) {
  options.check.vbios.clear();
  options.check.same_vbios = normal_name(text) == "same";
  if (options.check.same_vbios) return {};
  for (const auto version : split(text, ','))
    if (auto added = append(options.check.vbios, parse_text(trim(version))); !added) return added;
  return {};
}

// clang-format off
constexpr std::array flags_of_check{
    Option{"check-timeout", "DURATION", "The deadline", "Answer by then, whatever hangs; also --timeout (default: 30s, plus the driver's start)",
           command::check | command::doctor, [](Options& o, Text t) { o.check.timeout_is_given = true; return store(o.check.timeout, parse_at_least(t, 1s)); }},

    Option{"checks", "LIST", "The checks",
           "Only these of: count, bus, recovery, uncorrected-errors, corrected-errors, remap-failed, remap-pending, retired-pages, "
           "temperature, pcie, vbios, clocks, locks, processes, memory (default: all)",
           command::check, [](Options& o, Text t) { return store(o.check.only, parse_checks(t, "all")); }},
    Option{"skip-checks", "LIST", "The checks", "Leave these out (default: none)",
           command::check, [](Options& o, Text t) { return store(o.check.skipped, parse_checks(t, "none")); }},
    Option{"expect-gpus", "N", "The checks", "How many GPUs the node has (default: at least one)",
           command::check, [](Options& o, Text t) { return store(o.check.gpu_count, parse_count(t, 0, 1024)); }},
    Option{"expect-empty", "", "The checks", "No process, memory or lock may be left on a GPU, as between two jobs",
           command::check, [](Options& o, Text t) { return store(o.check.empty, parse_toggle(t)); }, Option::Kind::toggle},
    Option{"empty-within", "DURATION", "The checks", "How long processes and memory may take to go (default: 0s)",
           command::check, [](Options& o, Text t) { return store(o.check.empty_within, parse_duration(t)); }},
    Option{"expect-vbios", "LIST|same", "The checks", "The versions that are allowed, or the same one on all GPUs of a model",
           command::check, apply_vbios},
    Option{"max-uncorrected-errors", "N", "The checks", "Most since the driver was loaded (default: 0)",
           command::check, [](Options& o, Text t) { return store(o.check.uncorrected_errors, parse_most(t)); }},
    Option{"max-corrected-errors", "N", "The checks", "Most since the driver was loaded (default: 50000000)",
           command::check, [](Options& o, Text t) { return store(o.check.corrected_errors, parse_most(t)); }},
    Option{"max-retired-pages", "N", "The checks", "Most for each cause (default: 10, which on AMD is only a warning)",
           command::check, [](Options& o, Text t) { return store(o.check.retired_pages, parse_most(t)); }},
    Option{"warning-temperature", "CELSIUS", "The checks", "Warn above this (default: only when heat slows the GPU)",
           command::check, [](Options& o, Text t) { return store(o.check.warning_temperature, parse_temperature(t)); }},
    Option{"critical-temperature", "CELSIUS", "The checks", "Critical above this (default: the GPU's own slowdown temperature)",
           command::check, [](Options& o, Text t) { return store(o.check.critical_temperature, parse_temperature(t)); }},
    Option{"min-application-clock", "MHZ", "The checks", "Lowest application clock (default: a warning below the GPU's default)",
           command::check, [](Options& o, Text t) { return store(o.check.application_clock, parse_clock(t)); }},
    Option{"min-application-memory-clock", "MHZ", "The checks", "The same for the memory",
           command::check, [](Options& o, Text t) { return store(o.check.application_memory_clock, parse_clock(t)); }},
    Option{"min-pcie-generation", "N", "The checks", "Lowest, also at rest (default: a warning below what GPU and slot can do)",
           command::check, [](Options& o, Text t) { return store(o.check.pcie_generation, parse_count(t, 1, 7)); }},
    Option{"min-pcie-width", "LANES", "The checks", "The same for the link's width",
           command::check, [](Options& o, Text t) { return store(o.check.pcie_width, parse_count(t, 1, 32)); }},
};
// clang-format on

}  // namespace

std::span<const Option> check_flags() { return flags_of_check; }

}  // namespace gputare
