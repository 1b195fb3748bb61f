#include "session/config/flags/hook.hpp"

#include <array>
#include <set>

#include "base/text.hpp"
#include "session/config/values.hpp"

namespace gputare {
namespace {

Result<> apply_drain_on(Options& options, Text text) {
  std::set<HookCondition> conditions;
  for (const auto word : split(text, ',')) {
    const auto name = normal_name(word);
    if (name == "any") {
      for (const auto& row : names(HookCondition{})) conditions.insert(row.value);
    } else if (!name.empty() && name != "none") {
      const auto condition = parse_choice<HookCondition>(word, "a condition");
      if (!condition) return fail(condition.error().what, condition.error().next_step + ", any, none");
      conditions.insert(*condition);
    }
  }
  options.hooks.drain_on = std::move(conditions);
  return {};
}

Result<std::string> parse_gpu_numbers(Text text) {
  if (text.find_first_of("0123456789") != Text::npos) return std::string{text};
  const auto order = parse_choice<GpuOrder>(text, "an order of GPUs");
  if (!order)
    return fail(order.error().what, order.error().next_step + ", or list the GPUs as gres.conf does");
  return std::string{name_of(*order)};
}

// clang-format off
constexpr std::array hook_table{
    Option{"drain-on", "LIST", "The hooks",
           "Fail, so that Slurm drains the node, on: busy, leftovers, locked, restore-failed, timeout, error, or any (default: none)",
           command::slurm, apply_drain_on},
    Option{"kill", "", "The hooks", "In the epilog, end the job's processes that are still on its GPUs",
           command::slurm, [](Options& o, Text t) { return store(o.hooks.kill, parse_toggle(t)); }, Option::Kind::toggle},
    Option{"gpu-numbers", "ORDER|LIST", "The hooks",
           "What Slurm's GPU numbers count: index (AutoDetect), minor (device files), kfd (ROCm's order), or these GPUs",
           command::slurm, [](Options& o, Text t) { return store(o.hooks.gpu_numbers, parse_gpu_numbers(t)); }},
    Option{"prolog-timeout", "DURATION", "The hooks", "The prolog has ended after this long (default: 5s, plus the driver's start)",
           command::slurm, [](Options& o, Text t) { return store(o.hooks.prolog_timeout, parse_at_least(t, 1s)); }},
    Option{"epilog-timeout", "DURATION", "The hooks", "The epilog has ended after this long (default: 45s, plus the driver's start)",
           command::slurm, [](Options& o, Text t) { return store(o.hooks.epilog_timeout, parse_at_least(t, 1s)); }},
    Option{"log-file", "FILE", "The hooks", "Append the messages here too, since slurmd keeps only those of a hook that fails",
           command::slurm, [](Options& o, Text t) { return store(o.hooks.log_file, parse_text(t)); }, Option::Kind::path},
    Option{"syslog", "", "The hooks", "Send them to syslog too",
           command::slurm, [](Options& o, Text t) { return store(o.hooks.syslog, parse_toggle(t)); }, Option::Kind::toggle},
    Option{"dcgm-exporter-dir", "DIR", "The hooks", "Keep dcgm-exporter's job mapping here (its --hpc-job-mapping-dir)",
           command::slurm, [](Options& o, Text t) { return store(o.hooks.dcgm_exporter_dir, parse_text(t)); }, Option::Kind::path},
    Option{"amd-exporter-dir", "DIR", "The hooks", "Keep the job files of AMD's device metrics exporter here (/var/run/exporter)",
           command::slurm, [](Options& o, Text t) { return store(o.hooks.amd_exporter_dir, parse_text(t)); }, Option::Kind::path},
    Option{"jobstats-dir", "DIR", "The hooks", "Keep the job files of Jobstats here (/run/gpustat)",
           command::slurm, [](Options& o, Text t) { return store(o.hooks.jobstats_dir, parse_text(t)); }, Option::Kind::path},
};
// clang-format on

}  // namespace

std::span<const Option> hook_flags() { return hook_table; }

}  // namespace gputare
