#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "commands/load/load_result.hpp"
#include "commands/load/load_session.hpp"
#include "commands/subcommand.hpp"
#include "output/console.hpp"
#include "record/model/outcome.hpp"

namespace gputare {
namespace {

struct LoadOptions : Options {
  std::optional<Ratio> level;
  std::optional<Seconds> duration;
  std::optional<Bytes> size;
};

constexpr Text load_group =
    "The load (idle, duty-cycle, sm-count, occupancy, tensor, dram, fp64, fp32, fp16, pcie-tx, pcie-rx,\n"
    "nvlink-tx, nvlink-rx, memory; or a DCGM field from 1001 to 1012)";

std::vector<Option> load_flags() {
  // clang-format off
  return {
    {"level", "PERCENT", load_group,
     "Of the SMs for sm-count, of their threads for occupancy, of the free memory for memory, else of the time "
     "(default: 100%; for memory 50%)",
     [](LoadOptions& o, Text t) { return store(o.level, parse_share(t)); }},
    {"duration", "DURATION", load_group, "How long each load runs; also -d (default: until interrupted)",
     [](LoadOptions& o, Text t) { return store(o.duration, parse_at_least(t, 10ms)); }},
    {"size", "SIZE", load_group, "How much the memory load holds, in place of --level",
     [](LoadOptions& o, Text t) { return store(o.size, parse_bytes(t)); }},
  };
  // clang-format on
}

// Taking all of the memory would leave none for the host where the GPU shares it.
constexpr Ratio usual_memory_level = percent(50);

Error unknown_load(std::string what) {
  return {std::move(what),
          fmt::format("choose from {}, or give a DCGM field from 1001 to 1012", all_names<LoadKind>())};
}

/// Finds a load by its own name, or by the number or the name of its DCGM field.
Result<LoadKind> parse_load(std::string_view text) {
  std::string name = normal_name(text);
  for (const std::string_view prefix : {"dcgm-fi-prof-", "pipe-"})
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  for (const std::string_view suffix : {"-active", "-bytes"})
    if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
  if (name == "gr-engine") return LoadKind::duty_cycle;
  if (name == "sm") return LoadKind::sm_count;
  if (name == "sm-occupancy") return LoadKind::occupancy;
  const auto field = parse_integer<int>(name);
  if (const auto kind = field ? load_for_field(*field) : from_name<LoadKind>(name)) return *kind;
  return fail(unknown_load(fmt::format("'{}' is not a load", text)));
}

Result<std::vector<ApplyLoad>> plan_loads(const std::vector<std::string>& operands,
                                          const LoadOptions& options) {
  std::vector<ApplyLoad> plan;
  const std::string list = join(operands, ",");
  if (operands.empty()) return fail(unknown_load("no load was named"));
  for (const auto word : split(list, ',')) {
    const auto kind = parse_load(word);
    if (!kind) return fail(kind.error());
    plan.push_back(
        {.step = static_cast<int>(plan.size()),
         .kind = *kind,
         .level = options.level.value_or(*kind == LoadKind::memory ? usual_memory_level : Ratio{1}),
         .duration = options.duration,
         .bytes = options.size,
         .report_interval = load_report_interval});
  }
  if (plan.size() > 1 && !options.duration)
    return fail("several loads run in turn, and the first would never end",
                "give --duration, which is for each");
  if (options.size && std::ranges::count(plan, LoadKind::memory, &ApplyLoad::kind) == 0)
    return fail("--size is only for the memory load", "use --level for the others");
  return plan;
}

Result<CommandResult> load_gpus(const Invocation& invocation) {
  const auto options = resolve_options<LoadOptions>(invocation.flags);
  if (!options) return fail(options.error());
  const auto plan = plan_loads(invocation.operands, *options);
  if (!plan) return fail(plan.error());
  Supervisor supervisor{*options};
  const auto setup = find_gpus_to_load(supervisor, *options);
  if (const auto signal = supervisor.interruption()) return CommandResult{.signal = signal};
  if (!setup) return fail(setup.error());

  const auto [totals, error] = apply_loads(supervisor, *setup, *plan);
  return CommandResult{.exit_code = error ? exit_code::error : exit_code::ok,
                       .as_json = options->json,
                       .text = render_loads(totals, output_style()),
                       .json = loads_json(totals, error, is_simulated(supervisor.node().hello())),
                       .errors = error ? std::vector{*error} : std::vector<Error>{},
                       .signal = supervisor.interruption()};
}

}  // namespace

Subcommand load_command() {
  return {.name = "load",
          .purpose = "Apply a known load, and print the throughput that it reaches",
          .example = "gputare load tensor dram --gpus 0 --duration 10s",
          .operands = "LOAD...",
          .takes = Subcommand::Operands::words,
          .shared_flags = {flag_set::driver, "gpus"},
          .own_flags = load_flags(),
          .execute = load_gpus};
}

}  // namespace gputare
