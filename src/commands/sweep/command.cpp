#include "commands/sweep/command.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "base/os/user.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "commands/subcommand.hpp"
#include "commands/sweep/driver.hpp"
#include "commands/sweep/output.hpp"
#include "output/console.hpp"
#include "output/files/outputs.hpp"

namespace gputare {
namespace {

// This is more than the steps of any GPU's clock table.
constexpr std::size_t most_swept_values = 512;
constexpr int values_in_a_bare_range = 5;

struct SweptKind {
  Text examples;
  Result<double> (*parse)(Text);
  GpuSettings (*setting)(double);
  bool has_named_clocks;
};

constexpr SweptKind swept_clocks{
    "write it like 1200,1410,max or FIRST-LAST:STEP, as in 900-1800:150; or give auto",
    [](Text text) { return parse_clock(text).map([](Megahertz clock) { return clock.value; }); },
    [](double value) { return GpuSettings{.clock = Megahertz{value}}; }, true};

constexpr SweptKind swept_power_limits{
    "write it like 300,500,700 or FIRST-LAST:STEP, as in 300-700:100",
    [](Text text) { return parse_power(text).map([](Watts limit) { return limit.value; }); },
    [](double value) { return GpuSettings{.power_limit = Watts{value}}; }, false};

auto too_many_values() { return fail(fmt::format("it has over {} values", most_swept_values)); }

/// FIRST, LAST and STEP, as far as they are given, whichever of - .. : / stands between them.
std::vector<std::string> range_parts(Text text) {
  std::vector<std::string> parts(1);
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool dots = text.substr(at).starts_with("..");
    if (dots || (at > 0 && Text{"-:/"}.find(text[at]) != Text::npos)) {
      parts.emplace_back();
    } else {
      parts.back() += text[at];
    }
    if (dots) ++at;
  }
  return parts;
}

Result<std::vector<double>> range_numbers(Text text, const SweptKind& kind) {
  const auto parts = range_parts(text);
  if (parts.size() > 3) return fail(fmt::format("'{}' has more parts than a range", text));
  const Text last = trim(parts[std::min<std::size_t>(1, parts.size() - 1)]);
  const Text unit = last.substr(last.find_last_of("0123456789") + 1);
  std::vector<double> numbers;
  for (const auto& part : parts) {
    auto number = kind.parse(part);
    // In 1.2-1.8GHz:0.2 the unit is meant for all three.
    if (number && *number < 10) number = kind.parse(part + std::string{unit}).value_or(*number);
    if (!number) return fail(number.error().what);
    if (*number < 1) return fail(fmt::format("'{}' is too small", trim(part)));
    numbers.push_back(*number);
  }
  return numbers;
}

Result<std::vector<double>> values_of(Text text, const SweptKind& kind) {
  auto numbers = range_numbers(text, kind);
  if (!numbers || numbers->size() == 1) return numbers;
  const double first = numbers->front();
  const double span = (*numbers)[1] - first;
  const double step = numbers->size() == 3 ? numbers->back() : std::abs(span) / (values_in_a_bare_range - 1);
  if (span == 0 || step > std::abs(span))
    return fail(fmt::format("'{}' has no room for a step between its first and its last value", text));
  const double steps = std::floor(std::abs(span) / step + 1e-9);
  if (steps >= most_swept_values) return too_many_values();
  numbers->clear();
  for (int taken = 0; taken <= steps; ++taken)
    numbers->push_back(std::round(first + std::copysign(step, span) * taken));
  return numbers;
}

Result<> add_swept_item(std::vector<GpuSettings>& list, Text item, const SweptKind& kind) {
  const auto add = [&](const GpuSettings& setting) {
    if (std::ranges::count(list, setting) == 0) list.push_back(setting);
  };
  if (const auto named = from_name<NamedClock>(normal_name(item)); named && kind.has_named_clocks) {
    add({.named_clock = named});
    return {};
  }
  const auto values = values_of(item, kind);
  if (!values) return fail(values.error());
  for (const double value : *values) add(kind.setting(value));
  return list.size() > most_swept_values ? too_many_values() : Result<>{};
}

/// Blanks separate the values of "$(seq 900 150 1800)", but not the parts of "1410 MHz" or "900 - 1800".
std::string with_commas_for_blanks(Text text) {
  constexpr Text blanks = " \t\r\n";
  std::string list;
  for (std::size_t at = text.find_first_not_of(blanks); at != Text::npos;) {
    const Text word = text.substr(at, text.find_first_of(blanks, at) - at);
    const bool starts_a_value = Text{"0123456789"}.find(word.front()) != Text::npos ||
                                from_name<NamedClock>(normal_name(split(word, ',').front()));
    if (starts_a_value && !list.empty() && Text{"-.:/"}.find(list.back()) == Text::npos) list += ',';
    list += word;
    at = text.find_first_not_of(blanks, at + word.size());
  }
  return list;
}

Result<std::vector<GpuSettings>> parse_swept_list(Text text, const SweptKind& kind) {
  if (const auto given = parse_text(text); !given) return fail(given.error());
  const auto items = with_commas_for_blanks(text);
  std::vector<GpuSettings> list;
  for (const Text item : split(items, ','))
    if (const auto added = item.empty() ? Result<>{} : add_swept_item(list, item, kind); !added)
      return fail(added.error().what, std::string{kind.examples});
  if (list.empty()) return fail(fmt::format("'{}' has no value", text), std::string{kind.examples});
  return list;
}

Result<> apply_swept_clocks(SweepOptions& options, Text text) {
  options.clocks.clear();
  options.searches = normal_name(text) == "auto";
  if (options.searches) return {};
  return store(options.clocks, parse_swept_list(text, swept_clocks));
}

std::vector<Option> sweep_flags() {
  // clang-format off
  return {
    {"clocks", "LIST|auto", "The sweep",
     "Clocks to lock at in turn, such as 1200,1410,max or 900-1800:150; auto searches for the highest that COMMAND holds",
     apply_swept_clocks},
    {"power-limits", "LIST", "The sweep", "Power limits to set in turn, such as 300,500,700 or 300-700:100",
     [](SweepOptions& o, Text t) { return store(o.power_limits, parse_swept_list(t, swept_power_limits)); }},
  };
  // clang-format on
}

/// Refuses flags that contradict the sweep. A config file may have the same keys for `run`, and the sweep's
/// values then win.
Result<> check_sweep_flags(const Invocation& invocation, const SweepOptions& swept) {
  if (invocation.flag("lock-optional"))
    return fail("a sweep cannot go on without its settings", "leave out --lock-optional");
  const auto* const fixed = swept.power_limits.empty() ? "lock-clocks" : "power-limit";
  if (!invocation.flag(fixed) || (swept.power_limits.empty() && swept.clocks.empty() && !swept.searches))
    return {};
  return fail(fmt::format("--{} would hold still what is swept", fixed), "leave it out");
}

CommandResult result_of(const sweep::Study& study, bool as_json, const output::OutputFiles& files) {
  CommandResult result{.exit_code = study.exit_code,
                       .as_json = as_json,
                       .text = sweep::study_text(study, output_style()),
                       .json = sweep::study_json(study)};
  result.written =
      output::write_outputs(files, {.summary = output::text_of([&] { return result.json; }),
                                    .document = [&] { return sweep::study_document(study); },
                                    .junit = [&] { return sweep::study_junit(study); },
                                    .csv = output::text_of([&] { return sweep::study_csv(study); })});
  add_halt(result, study.failure);
  return result;
}

CommandResult failure_of_sweep(const Invocation& invocation, const Error& error) {
  return result_of(sweep::study_of_failure(error), invocation.wants_json(), files_after_an_error(invocation));
}

Result<CommandResult> sweep_setting(const Invocation& invocation) {
  Flags flags = invocation.flags;
  const auto named = take_metric_names(flags);
  const auto options = resolve_options<SweepOptions>(flags);
  if (!options) return fail(options.error());
  // A sweep shows gputare's own figures anyway, and they may be named as in compare.
  for (const std::string& name : named)
    if (const auto known = check_own_figure(name, *options); !known) return fail(known.error());
  open_files_as_sudo_user();
  const auto files = output_files(invocation, *options);
  return check_sweep_flags(invocation, *options)
      .and_then([&] { return output::prepare_outputs(files, "sweep"); })
      .and_then([&] { return sweep::run_sweep(*options, invocation.operands); })
      .map([&](const Experiment& experiment) { return report_sweep(experiment, *options, files); });
}

}  // namespace

CommandResult report_sweep(const Experiment& experiment, const ExperimentOptions& options,
                           const output::OutputFiles& files) {
  return result_of(sweep::study_of(experiment, options), options.json, files);
}

Subcommand sweep_command() {
  return {.name = "sweep",
          .purpose = "Measure COMMAND against clock or power limit, or find the highest clock that it holds",
          .example = "gputare sweep --clocks 900-1800:150 --html sweep.html -- ./bench_gemm",
          .operands = "-- COMMAND...",
          .takes = Subcommand::Operands::command_line,
          .shared_flags = {flag_set::driver, flag_set::gate, flag_set::lock, flag_set::run, flag_set::verdict,
                           flag_set::exports, "retries suite runs warmup seed confidence"},
          .own_flags = sweep_flags(),
          .execute = sweep_setting,
          .failure = failure_of_sweep};
}

}  // namespace gputare
