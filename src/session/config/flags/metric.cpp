#include "session/config/flags/metric.hpp"

#include <algorithm>
#include <array>

#include "base/date_text.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "session/config/values.hpp"

namespace gputare {
namespace {

// The command line's metric takes the place of a config file's of the same name.
Result<> apply_metric(Options& options, Text text) {
  return parse_metric(text).map([&](MetricSpec&& spec) {
    std::erase_if(options.metrics.specs, [&](const MetricSpec& earlier) {
      return earlier.name == spec.name && (!spec.name.empty() || earlier.file == spec.file);
    });
    options.metrics.specs.push_back(std::move(spec));
  });
}

std::string subject_of_metric(Text text) {
  const auto spec = parse_metric(text);
  return spec && !spec->name.empty() ? "metric " + spec->name : "";
}

template <Better Way>
Result<> apply_direction(Options& options, Text text) {
  return parse_text(trim(text)).map([&](const std::string& name) {
    options.metrics.directions.push_back({name, Way});
  });
}

std::string subject_of_direction(Text text) { return fmt::format("direction {}", trim(text)); }

Result<> apply_phases(Options& options, Text lines) {
  std::vector<std::string> names;
  for (const Text line : split(lines, '\n')) {
    const auto name = parse_text(trim(line));
    if (!name) return fail(name.error());
    if (std::ranges::count(names, *name) == 0) names.push_back(*name);
  }
  options.policy.part.phase = names.front();
  options.policy.part.other_phases.assign(names.begin() + 1, names.end());
  return {};
}

Result<> apply_window(Options& options, Text text) {
  return parse_window(text).map([&](const WindowSpec& /*valid*/) { options.policy.part.window = text; });
}

/// A bare number is a Unix time, so a time from the start needs its unit.
Result<> apply_bound(std::optional<Seconds>& on_the_clock, std::optional<Seconds>& elapsed, Text text) {
  const auto number = parse_real(text);
  on_the_clock = number && *number >= 0 ? Seconds{*number} : DateReader{}.read(trim(text));
  elapsed.reset();
  if (on_the_clock || store(elapsed, parse_duration(text))) return {};
  return fail(
      fmt::format("'{}' is not a time", text),
      "give a time from the start (30s), a date and time ('2026-08-03 20:44:30'), or a Unix time in seconds");
}

constexpr Text part_group = "The part that counts";
constexpr Text metric_group = "The benchmark's own figures";

// clang-format off
constexpr std::array metric_table{
    Option{"phase", "NAME", part_group, "Judge only the time that gputare mark NAME has marked; repeatable",
           command::judged, apply_phases, Option::Kind::several},
    Option{"window", "json:FILE:/START,/END", part_group, "Judge only the time between two Unix times that COMMAND writes to FILE",
           command::judged, apply_window},
    Option{"from", "TIME", part_group, "Judge only from this time: one from the start such as 30s, a date and time, or a Unix time",
           command::report, [](Options& o, Text t) { return apply_bound(o.policy.part.from, o.policy.part.from_elapsed, t); }},
    Option{"to", "TIME", part_group, "Judge only up to this time",
           command::report, [](Options& o, Text t) { return apply_bound(o.policy.part.to, o.policy.part.to_elapsed, t); }},
    Option{"whole-run", "", part_group, "Judge all of a stored run, though it was run with --phase or --window",
           command::report | command::compare, [](Options& o, Text t) { return store(o.metrics.whole_run, parse_toggle(t)); }, Option::Kind::toggle},
    Option{"end", "", "Options", "End the current phase, and start none",
           command::mark, [](Options& o, Text t) { return store(o.metrics.ends_phase, parse_toggle(t)); }, Option::Kind::toggle},

    Option{"metric", "NAME=regex:RE|NAME=json:FILE:/POINTER", metric_group,
           R"(Group 1 of the last match in COMMAND's output, as in 'ms=regex:(\d[\d.,eE+-]*) ms', or a number in a file that it writes. )"
           "json:FILE alone takes each case of Google Benchmark, nvbench, vLLM or SGLang; repeatable",
           command::judged, apply_metric, Option::Kind::repeated, nullptr, subject_of_metric},
    Option{"higher-is-better", "NAME", metric_group, "More of that metric is better (default: where its name or unit says that it is a rate); repeatable",
           command::judged, apply_direction<Better::higher>, Option::Kind::repeated, nullptr, subject_of_direction},
    Option{"lower-is-better", "NAME", metric_group, "Less of that metric is better, whatever its name or unit says; repeatable",
           command::judged, apply_direction<Better::lower>, Option::Kind::repeated, nullptr, subject_of_direction},
};
// clang-format on

}  // namespace

std::span<const Option> metric_flags() { return metric_table; }

}  // namespace gputare
