#include "sim/work/work.hpp"

#include <fmt/format.h>
#include <getopt.h>

#include "base/quantity_text.hpp"
#include "sim/cli/commands.hpp"
#include "sim/scenario/keys.hpp"

namespace gputare::sim {
namespace {

constexpr auto flags = std::to_array<option>({
    {"seconds", required_argument},
    {"gpus", required_argument},
    {"memory", required_argument},
    {"managed", required_argument},
    {"busy", required_argument},
    {"burst", required_argument},
    {"rest-clock", required_argument},
    {"type", required_argument},
    {"log", required_argument},
    {"heavy", no_argument},
    {"hold", no_argument},
    {"thread", no_argument},
    {},
});

Result<WorkOptions::Burst> parse_burst(std::string_view text) {
  const auto parts = split(text, ',');
  const auto on = parse_seconds(parts.front());
  const auto off = parse_seconds(parts.back());
  if (parts.size() == 2 && on && off && *on > 0) return WorkOptions::Burst{*on, *off};
  return fail(fmt::format("'{}' is not two durations", printable(text)), "write them as in 300ms,200ms");
}

Result<WorkOptions> read_options(Words words) {
  Keys keys;
  const int count = static_cast<int>(words.size());
  const auto misplaced = [&](int index) {
    return fail(fmt::format("'{}' is not a flag of work, or lacks its value",
                            printable(words[static_cast<std::size_t>(index)])),
                "see gputare-sim --help");
  };
  opterr = 0;
  while (optind < count) {
    const int word = optind;
    int index = 0;
    if (::getopt_long(count, words.data(), "+", flags.data(), &index) != 0) return misplaced(word);
    keys.add(fmt::format("--{}", flags[static_cast<std::size_t>(index)].name),
             optarg != nullptr ? optarg : "true");
  }

  WorkOptions options;
  options.seconds = keys.take("--seconds", parse_seconds);
  const auto as_typed = [](std::string_view text) { return Result<std::string>(text); };
  options.gpus = keys.take("--gpus", as_typed).value_or(options.gpus);
  options.log = keys.take("--log", as_typed);
  options.memory_bytes = keys.take("--memory", parse_size).value_or(options.memory_bytes);
  options.managed_bytes = keys.take("--managed", parse_size).value_or(options.managed_bytes);
  options.busy = keys.take("--busy", parse_share).value_or(options.busy);
  options.burst = keys.take("--burst", parse_burst);
  if (const auto clock = keys.take("--rest-clock", parse_clock)) options.rest_clock_mhz = clock->value;
  options.type = keys.take("--type", one_of<ClientType>(client_type_words)).value_or(options.type);
  options.heavy = keys.flag("--heavy");
  options.hold = keys.flag("--hold");
  options.from_second_thread = keys.flag("--thread");
  return keys.finish().map([&] { return options; });
}

}  // namespace

int work_command(Words words) {
  const auto options = read_options(words);
  if (!options) return report(options.error());
  const auto connection = Connection::open();
  if (!connection) return report(connection.error());
  const auto done = work(*connection, *options);
  return done ? 0 : report(done.error(), exit_work_failed);
}

}  // namespace gputare::sim
