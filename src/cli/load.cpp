#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "commands/load/load_result.hpp"
#include "commands/load/load_session.hpp"
#include "output/console.hpp"
#include "record/model/outcome.hpp"

namespace gputare::cli {
namespace {

// All of it would leave nothing for the host where the GPU shares its memory.
constexpr Ratio usual_memory_level = percent(50);

Error unknown_load(std::string what) {
  return {std::move(what),
          fmt::format("choose from {}, or give a DCGM field from 1001 to 1012", all_names<LoadKind>())};
}

/// By its own name, or by the number or the name of its DCGM field.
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

Result<std::vector<ApplyLoad>> plan_loads(const std::vector<std::string>& operands, const Options& options) {
  std::vector<ApplyLoad> plan;
  const std::string list = join(operands, ",");
  if (operands.empty()) return fail(unknown_load("no load was named"));
  for (const auto word : split(list, ',')) {
    const auto kind = parse_load(word);
    if (!kind) return fail(kind.error());
    plan.push_back(
        {.step = static_cast<int>(plan.size()),
         .kind = *kind,
         .level = options.load.level.value_or(*kind == LoadKind::memory ? usual_memory_level : Ratio{1}),
         .duration = options.load.duration,
         .bytes = options.load.size,
         .report_interval = load_report_interval});
  }
  if (plan.size() > 1 && !options.load.duration)
    return fail("several loads run in turn, and the first would never end",
                "give --duration, which is for each");
  if (options.load.size && std::ranges::count(plan, LoadKind::memory, &ApplyLoad::kind) == 0)
    return fail("--size is only for the memory load", "use --level for the others");
  return plan;
}

}  // namespace

int load(const Invocation& invocation) {
  const auto options = resolve_options(invocation.flags);
  if (!options) return refuse(invocation, options.error());
  const auto plan = plan_loads(invocation.operands, *options);
  if (!plan) return refuse(invocation, plan.error());
  Supervisor supervisor{*options};
  const auto setup = find_gpus_to_load(supervisor, *options);
  if (const auto signal = supervisor.interruption()) end_by_signal(*signal);
  if (!setup) return refuse(invocation, setup.error());

  const auto [totals, error] = apply_loads(supervisor, *setup, *plan);
  const bool printed =
      print(options->json ? loads_json(totals, error, is_simulated(supervisor.node().hello()))
                          : render_loads(totals, output_style()));
  if (error) print_message(*error);
  if (const auto signal = supervisor.interruption()) end_by_signal(*signal);
  return printed && !error ? exit_code::ok : exit_code::error;
}

}  // namespace gputare::cli
