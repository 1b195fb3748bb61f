#include <csignal>
#include <limits>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "commands/health/check.hpp"
#include "commands/health/doctor.hpp"
#include "commands/health/options.hpp"
#include "commands/subcommand.hpp"
#include "output/console.hpp"
#include "record/model/outcome.hpp"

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

Result<> apply_vbios(CheckOptions& options, Text text) {
  options.vbios.clear();
  options.same_vbios = normal_name(text) == "same";
  if (options.same_vbios) return {};
  for (const auto version : split(text, ','))
    if (auto added = append(options.vbios, parse_text(trim(version))); !added) return added;
  return {};
}

std::vector<Option> check_flags() {
  // clang-format off
  return {
    {"check-timeout", "DURATION", "The deadline", "Answer by then, whatever hangs; also --timeout (default: 30s, plus the driver's start)",
     [](CheckOptions& o, Text t) { o.timeout_is_given = true; return store(o.timeout, parse_at_least(t, 1s)); }},

    {"checks", "LIST", "The checks",
     "Only these of: count, bus, recovery, uncorrected-errors, corrected-errors, remap-failed, remap-pending, retired-pages, "
     "temperature, pcie, vbios, clocks, locks, processes, memory (default: all)",
     [](CheckOptions& o, Text t) { return store(o.only, parse_checks(t, "all")); }},
    {"skip-checks", "LIST", "The checks", "Leave these out (default: none)",
     [](CheckOptions& o, Text t) { return store(o.skipped, parse_checks(t, "none")); }},
    {"expect-gpus", "N", "The checks", "How many GPUs the node has (default: at least one)",
     [](CheckOptions& o, Text t) { return store(o.gpu_count, parse_count(t, 0, 1024)); }},
    {"expect-empty", "", "The checks", "No process, memory or lock may be left on a GPU, as between two jobs",
     [](CheckOptions& o, Text t) { return store(o.empty, parse_toggle(t)); }, Option::Kind::toggle},
    {"empty-within", "DURATION", "The checks", "How long processes and memory may take to go (default: 0s)",
     [](CheckOptions& o, Text t) { return store(o.empty_within, parse_duration(t)); }},
    {"expect-vbios", "LIST|same", "The checks", "The versions that are allowed, or the same one on all GPUs of a model",
     apply_vbios},
    {"max-uncorrected-errors", "N", "The checks", "Most since the driver was loaded (default: 0)",
     [](CheckOptions& o, Text t) { return store(o.uncorrected_errors, parse_most(t)); }},
    {"max-corrected-errors", "N", "The checks", "Most since the driver was loaded (default: 50000000)",
     [](CheckOptions& o, Text t) { return store(o.corrected_errors, parse_most(t)); }},
    {"max-retired-pages", "N", "The checks", "Most for each cause (default: 10, which on AMD is only a warning)",
     [](CheckOptions& o, Text t) { return store(o.retired_pages, parse_most(t)); }},
    {"warning-temperature", "CELSIUS", "The checks", "Warn above this (default: only when heat slows the GPU)",
     [](CheckOptions& o, Text t) { return store(o.warning_temperature, parse_temperature(t)); }},
    {"critical-temperature", "CELSIUS", "The checks", "Critical above this (default: the GPU's own slowdown temperature)",
     [](CheckOptions& o, Text t) { return store(o.critical_temperature, parse_temperature(t)); }},
    {"min-application-clock", "MHZ", "The checks", "Lowest application clock (default: a warning below the GPU's default)",
     [](CheckOptions& o, Text t) { return store(o.application_clock, parse_clock(t)); }},
    {"min-application-memory-clock", "MHZ", "The checks", "The same for the memory",
     [](CheckOptions& o, Text t) { return store(o.application_memory_clock, parse_clock(t)); }},
    {"min-pcie-generation", "N", "The checks", "Lowest, also at rest (default: a warning below what GPU and slot can do)",
     [](CheckOptions& o, Text t) { return store(o.pcie_generation, parse_count(t, 1, 7)); }},
    {"min-pcie-width", "LANES", "The checks", "The same for the link's width",
     [](CheckOptions& o, Text t) { return store(o.pcie_width, parse_count(t, 1, 32)); }},
  };
  // clang-format on
}

// The exit status is the node's state, also where nobody reads the text.
CommandResult result_of_check(const health::HealthReport& answer) {
  std::signal(SIGPIPE, SIG_IGN);
  return {.exit_code = answer.exit_code, .text = answer.text, .needs_its_output = false};
}

Result<CommandResult> check_health(const Invocation& invocation) {
  const Time start = BootClock::now();
  return resolve_options<CheckOptions>(invocation.flags).map([&](const CheckOptions& options) {
    return result_of_check(health::check_node(options, start));
  });
}

CommandResult failure_of_check(const Invocation& invocation, const Error& error) {
  return result_of_check(health::refuse_check(error, invocation.wants_json()));
}

Result<CommandResult> diagnose_host(const Invocation& invocation) {
  return health::diagnose(invocation.flags, output_style(), BootClock::now())
      .map([](const health::HealthReport& answer) {
        return CommandResult{.exit_code = answer.exit_code, .text = answer.text};
      });
}

}  // namespace

Subcommand check_command() {
  return {.name = "check",
          .purpose = "Check the health of the node's GPUs, as a Nagios plugin",
          .example = "gputare check --expect-gpus 8",
          .shared_flags = {flag_set::driver, "gpus max-memory ignore"},
          .own_flags = check_flags(),
          .timeout_flag = "check-timeout",
          .execute = check_health,
          .failure = failure_of_check};
}

Subcommand doctor_command() {
  return {.name = "doctor",
          .purpose = "Say what works on this host, what does not, and how to fix it",
          .example = "gputare doctor --json > doctor.json",
          .shared_flags = {flag_set::driver, "gpus check-timeout"},
          .timeout_flag = "check-timeout",
          .execute = diagnose_host};
}

}  // namespace gputare
