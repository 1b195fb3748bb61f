#include "run/run.hpp"

#include <tuple>

#include "cli/commands.hpp"
#include "cli/conclusion.hpp"
#include "job/commands.hpp"
#include "os/signals.hpp"
#include "os/user.hpp"
#include "run/command.hpp"
#include "run/node_site.hpp"

namespace gputare::cli {

int run(const Invocation& invocation) {
  const auto options = resolve_options(invocation.flags);
  if (!options) return refuse_run(invocation, options.error());
  open_files_as_sudo_user();
  if (const auto code = refuse_outputs(*options)) return *code;
  const auto make_command = [&](Lead& lead, const RunStarted& header, const Path& /*record*/) {
    return std::make_unique<Command>(lead, header.command, options->time_limit);
  };
  const RunPlan plan{invocation.operands, make_node_site, make_command};
  const auto [summary, signal, was_told_to_end] =
      options->slurm ? supervise_job(*options, plan) : supervise(*options, plan);
  const int code = conclude(summary, options->summary, options->json);
  if (signal) end_by_signal(*signal);
  return code;
}

int refuse_run(const Invocation& invocation, const Error& error) {
  std::optional<Path> file = invocation.flag("summary");
  if (!file) {
    Options as_far_as_they_go;
    std::ignore = apply_user_layers(invocation.flags, as_far_as_they_go);
    file = as_far_as_they_go.summary;
  }
  open_files_as_sudo_user();
  // The mistake may be that this was meant as the command, so only an earlier summary is replaced.
  if (file &&
      (file->empty() || (invocation.operands.empty() && !may_be_a_summary(*file)) || !clear_summary(*file)))
    file.reset();
  return conclude(summary_of_failure(error), file, invocation.flag("json").has_value());
}

}  // namespace gputare::cli
