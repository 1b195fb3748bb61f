#include "commands/experiment/command.hpp"

#include <limits>

#include "base/text.hpp"

namespace gputare {
namespace {

constexpr int most_rounds = 10'000;

Result<Ratio> parse_confidence(Text text) {
  return parse_share(text).and_then([&](Ratio level) -> Result<Ratio> {
    if (level >= percent(50) && level <= percent(99.9999)) return level;
    return fail(fmt::format("'{}' is not a confidence from 50% to 99.9999%", text), "write it like 95%");
  });
}

}  // namespace

std::vector<Option> experiment_flags() {
  // clang-format off
  return {
    {"runs", "N", experiment_group, "Runs that count, of each command or point (default: 10; in sweep, 4)",
     [](ExperimentOptions& o, Text t) { return store(o.runs, parse_count(t, 1, most_rounds)); }},
    {"warmup", "N", experiment_group, "Runs before those, which do not count (default: 0; in sweep, 1)",
     [](ExperimentOptions& o, Text t) { return store(o.warmup, parse_count(t, 0, most_rounds)); }},
    {"seed", "N", experiment_group, "For the order of the runs (default: a new one, which is recorded)",
     [](ExperimentOptions& o, Text t) { return store(o.seed, parse_count(t, 0, std::numeric_limits<int>::max())); }},
    {"confidence", "PERCENT", experiment_group, "That the intervals hold the truth (default: 95%)",
     [](ExperimentOptions& o, Text t) { return store(o.confidence, parse_confidence(t)); }},
  };
  // clang-format on
}

void add_halt(CommandResult& result, const std::optional<Halt>& halt) {
  if (!halt) return;
  if (const auto output = trim(halt->output); !output.empty()) {
    result.message = "gputare: the command's output ends:\n";
    for (const auto line : split(output, '\n')) result.message += "  | " + printable(line) + '\n';
  }
  result.errors = {halt->error};
  result.signal = halt->signal;
}

}  // namespace gputare
