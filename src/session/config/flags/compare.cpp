#include "session/config/flags/compare.hpp"

#include <array>
#include <limits>

#include "base/quantity_text.hpp"
#include "session/config/values.hpp"

namespace gputare {
namespace {

constexpr int most_rounds = 10'000;

Result<Ratio> parse_confidence(Text text) {
  return parse_share(text).and_then([&](Ratio level) -> Result<Ratio> {
    if (level >= percent(50) && level <= percent(99.9999)) return level;
    return fail(fmt::format("'{}' is not a confidence from 50% to 99.9999%", text), "write it like 95%");
  });
}

Result<> append_path(std::vector<Path>& paths, Text text) {
  return parse_text(text).map([&](const std::string& path) { paths.emplace_back(path); });
}

constexpr Text experiment_group = "The experiment";
constexpr unsigned compared = command::compare | command::report;

// clang-format off
constexpr std::array comparison_flags{
    Option{"runs", "N", experiment_group, "Runs that count, of each command or point (default: 10; in sweep, 4)",
           command::experiments, [](Options& o, Text t) { return store(o.compare.runs, parse_count(t, 1, most_rounds)); }},
    Option{"warmup", "N", experiment_group, "Runs before those, which do not count (default: 0; in sweep, 1)",
           command::experiments, [](Options& o, Text t) { return store(o.compare.warmup, parse_count(t, 0, most_rounds)); }},
    Option{"seed", "N", experiment_group, "For the order of the runs (default: a new one, which is recorded)",
           command::experiments, [](Options& o, Text t) { return store(o.compare.seed, parse_count(t, 0, std::numeric_limits<int>::max())); }},
    Option{"confidence", "PERCENT", experiment_group, "That the intervals hold the truth (default: 95%)",
           command::experiments | command::report, [](Options& o, Text t) { return store(o.compare.confidence, parse_confidence(t)); }},
    Option{"threshold", "PERCENT", experiment_group, "The smallest difference that matters to a comparison (default: 2%)",
           compared, [](Options& o, Text t) { return store(o.compare.threshold, parse_share(t)); }},
    Option{"records", "RECORD...", experiment_group, "In place of commands: the stored runs that are the baseline, or their folder",
           command::compare, [](Options& o, Text t) { return append_path(o.compare.records, t); }, Option::Kind::repeated},
    Option{"against", "RECORD...", experiment_group, "The stored runs to hold against those",
           command::compare, [](Options& o, Text t) { return append_path(o.compare.against, t); }, Option::Kind::repeated},
    Option{"export-json", "FILE", experiment_group, "Write a comparison's times here, as hyperfine does",
           compared, [](Options& o, Text t) { return store(o.compare.hyperfine_json, parse_text(t)); }, Option::Kind::path},
};
// clang-format on

}  // namespace

std::span<const Option> compare_flags() { return comparison_flags; }

}  // namespace gputare
