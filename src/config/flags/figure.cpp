#include "config/flags/figure.hpp"

#include <algorithm>
#include <array>

#include "base/date_text.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "config/values.hpp"

namespace gputare {
namespace {

// As with any flag, the last word holds: the command line's over a config file's.
Result<> apply_metric(Options& options, Text text) {
  return parse_metric(text).map([&](MetricSpec&& metric) {
    std::erase_if(options.figures.metrics, [&](const MetricSpec& earlier) {
      return earlier.name == metric.name && (!metric.name.empty() || earlier.file == metric.file);
    });
    options.figures.metrics.push_back(std::move(metric));
  });
}

Result<> apply_window(Options& options, Text text) {
  return parse_window(text).map([&](const WindowSpec& /*valid*/) { options.policy.part.window = text; });
}

/// A bare number is a Unix time, so a time from the start needs its unit.
Result<> apply_bound(std::optional<Seconds>& on_the_clock, std::optional<Seconds>& elapsed, Text text) {
  const auto number = parse_figure(text);
  on_the_clock = number && *number >= 0 ? Seconds{*number} : DateReader{}.read(trim(text));
  elapsed.reset();
  if (on_the_clock || store(elapsed, parse_duration(text))) return {};
  return fail(
      fmt::format("'{}' is not a time", text),
      "give a time from the start (30s), a date and time ('2026-08-03 20:44:30'), or a Unix time in seconds");
}

constexpr Text part_group = "The part that counts";
constexpr Text figure_group = "The benchmark's own figures";

// clang-format off
constexpr std::array figure_table{
    Option{"phase", "NAME", part_group, "Judge only the time that gputare mark NAME has marked",
           command::judged, [](Options& o, Text t) { return store(o.policy.part.phase, parse_text(trim(t))); }},
    Option{"window", "json:FILE:/START,/END", part_group, "Judge only the time between two Unix times that COMMAND writes to FILE",
           command::judged, apply_window},
    Option{"from", "TIME", part_group, "Judge only from this time: one from the start such as 30s, a date and time, or a Unix time",
           command::report, [](Options& o, Text t) { return apply_bound(o.policy.part.from, o.policy.part.from_elapsed, t); }},
    Option{"to", "TIME", part_group, "Judge only up to this time",
           command::report, [](Options& o, Text t) { return apply_bound(o.policy.part.to, o.policy.part.to_elapsed, t); }},
    Option{"whole-run", "", part_group, "Judge all of a stored run, though it was run with --phase or --window",
           command::report | command::compare, [](Options& o, Text t) { return store(o.figures.whole_run, parse_toggle(t)); }, Option::Kind::toggle},
    Option{"end", "", "Options", "End the current phase, and start none",
           command::mark, [](Options& o, Text t) { return store(o.figures.ends_phase, parse_toggle(t)); }, Option::Kind::toggle},

    Option{"metric", "NAME=regex:RE|NAME=json:FILE:/POINTER", figure_group,
           "Group 1 of the last match in COMMAND's output, or a number in a file that it writes. json:FILE alone takes "
           "each case of Google Benchmark, nvbench or vllm bench serve; repeatable",
           command::judged, apply_metric, Option::Kind::repeated},
    Option{"higher-is-better", "NAME", figure_group, "That metric is a rate, say, and not a time; repeatable",
           command::judged, [](Options& o, Text t) { return append(o.figures.higher_is_better, parse_text(trim(t))); }, Option::Kind::repeated},
};
// clang-format on

}  // namespace

std::span<const Option> figure_flags() { return figure_table; }

}  // namespace gputare
