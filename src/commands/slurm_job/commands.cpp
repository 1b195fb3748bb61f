#include "commands/slurm_job/commands.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/node_list.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "commands/slurm_job/job_target.hpp"
#include "commands/slurm_job/node_outputs.hpp"
#include "output/gate.hpp"
#include "output/result.hpp"
#include "output/run/places.hpp"
#include "record/model/outcome.hpp"
#include "session/header.hpp"

namespace gputare {
namespace {

CommandResult refuse_job(const Options& options, const Error& error, const Supervisor* supervisor = nullptr) {
  CommandResult result = failure(error, options.json);
  if (supervisor != nullptr) result.signal = supervisor->interruption();
  return result;
}

/// A node that did not answer is given the exit code `unreached`.
std::vector<NamedOutput> outputs_of(const NodeRunners& node_runners, const Options& options, int unreached) {
  std::vector<NamedOutput> outputs;
  for (const auto& runner : node_runners.runners()) {
    if (!runner.answer) continue;
    const Error error = runner.answer->error.value_or(Error{});
    outputs.push_back({runner.node, runner.answer->output.value_or(
                                        NodeOutput{unreached, options.json ? failure(error, true).json : "",
                                                   render_error(error, {})})});
  }
  return outputs;
}

CommandResult result_of(const std::vector<NamedOutput>& outputs, const Options& options, int exit_code) {
  ByNode texts;
  ByNode messages;
  for (const auto& [node, output] : outputs) {
    if (!options.json) texts.add(node, output.out);
    messages.add_messages(node, output.err);
  }
  return {.exit_code = exit_code,
          .as_json = options.json,
          .text = texts.as_sections(),
          .json = options.json ? merged_json(outputs) : "",
          .message = messages.as_messages()};
}

int exit_code_of(const NamedOutput& node) { return node.output.exit_code; }

int gravest_exit_code(const std::vector<NamedOutput>& outputs) {
  if (std::ranges::count(outputs, exit_code::restore_failed, exit_code_of) > 0)
    return exit_code::restore_failed;
  return exit_code_of(std::ranges::max(outputs, {}, exit_code_of));
}

CommandResult run_everywhere(std::string_view subcommand, const Options& options, int unreached,
                             int (*conclude)(const std::vector<NamedOutput>&)) {
  const auto job = find_allocation(options, /*needs_its_own_gpus=*/subcommand == "restore");
  if (!job) return refuse_job(options, job.error());
  Supervisor supervisor{options};
  std::optional<NodeRunners> node_runners{std::in_place, supervisor, options};
  const RunnerConfig config{
      .mode = RunnerMode::command, .subcommand = std::string{subcommand}, .typed = options.typed};
  auto done = node_runners->start(*job, config, options.slurm_timeout);
  if (done) {
    node_runners->await_answers(
        {.gives_up = false, .is_enough = [&] { return supervisor.interruption().has_value(); }});
    done = supervisor.can_go_on();
  }
  const auto outputs = outputs_of(*node_runners, options, unreached);
  node_runners.reset();
  if (!done) return refuse_job(options, done.error(), &supervisor);
  return result_of(outputs, options, conclude(outputs));
}

/// Returns the nodes that may have stayed locked.
std::vector<std::string> undo_locks(NodeRunners& node_runners) {
  node_runners.ask({Verb::release}, {.gives_up = false});
  std::vector<std::string> left;
  for (const auto& runner : node_runners.runners())
    if (runner.answer->error) left.push_back(runner.node);
  return left;
}

// `seen` has the nodes and their GPUs.
std::string render_job_gate(const GateEnded& gate, const Summary& seen, const Style& style) {
  const auto outcome = gate.ready
                           ? fmt::format("{} {}", node_list(seen.nodes), style.paint(Tone::good, "ready"))
                           : "gputare: " + style.paint(Tone::bad, "not ready");
  auto text =
      fmt::format("{} after {}{}\n{}", outcome, to_text(gate.waited), seen.simulated ? " (simulated)" : "",
                  render_run_blockers(gate.blockers, Places{seen}));
  ByNode notes;
  for (const auto& note : gate.notes) notes.add(*note.node, note.message);
  for (const auto& note : notes.groups())
    text +=
        style.paint(Tone::faint, fmt::format("  note: {}: {}", node_list(note.nodes), printable(note.text))) +
        '\n';
  return text;
}

}  // namespace

RunResult supervise_job(const Options& options, RunPlan plan) {
  const auto job = find_allocation(options);
  if (!job) return {summary_of_failure(job.error())};
  plan.job_id = job->job_id;
  plan.make_target = [&](const TargetContext& run) {
    return std::make_unique<JobTarget>(run, *job, JobTarget::Purpose::run);
  };
  return supervise(options, plan);
}

CommandResult wait_for_job(const Options& options) {
  const Time start = BootClock::now();
  const auto job = find_allocation(options);
  Supervisor supervisor{options};
  Summary seen;
  const auto gate = job.and_then([&](const Allocation& found) {
    auto header = make_header({"gputare", "wait"}, options.policy);
    header.job_id = found.job_id;
    const auto keep_hello = [&](const Event& event) {
      const auto* const hello = std::get_if<Hello>(&event.body);
      if (hello == nullptr) return;
      seen.nodes.push_back(event.node);
      seen.known_gpus[event.node] = hello->gpus;
      seen.simulated = seen.simulated || is_simulated(*hello);
    };
    JobTarget target{{.supervisor = supervisor, .options = options, .header = header, .record = keep_hello},
                     found,
                     JobTarget::Purpose::wait};
    auto ended = target.open().and_then([&] { return target.wait(start); });
    target.release();
    return ended;
  });

  if (gate)
    return result_of_wait(*gate, {}, options.json,
                          [&](const Style& style) { return render_job_gate(*gate, seen, style); });
  CommandResult result = failure_of_wait(gate.error(), BootClock::now() - start, options.json);
  result.signal = supervisor.interruption();
  return result;
}

CommandResult lock_job(const Options& options) {
  const auto job = find_allocation(options);
  if (!job) return refuse_job(options, job.error());
  Supervisor supervisor{options};
  std::optional<NodeRunners> node_runners{std::in_place, supervisor, options};
  const auto linked =
      node_runners->start(*job, {.mode = RunnerMode::lock, .typed = options.typed}, options.slurm_timeout)
          .and_then([&] { return node_runners->synchronise(); });
  if (!linked) {
    node_runners.reset();
    return refuse_job(options, linked.error(), &supervisor);
  }
  node_runners->ask({Verb::prepare}, {.gives_up = false});
  auto outputs = outputs_of(*node_runners, options, exit_code::error);
  if (gravest_exit_code(outputs) == exit_code::ok) {
    node_runners->ask({Verb::keep}, {.gives_up = false});
    // A node runner that did not receive the order to keep its lock undoes that lock.
    const auto kept = node_runners->all_well();
    if (!kept && !supervisor.interruption())
      return refuse_job(options, {"not every node has confirmed its lock: " + kept.error().what,
                                  "lock again, or undo the others with gputare restore --slurm"});
    CommandResult locked = result_of(outputs, options, exit_code::ok);
    locked.needs_its_output = false;
    return locked;
  }

  const auto left = undo_locks(*node_runners);
  std::erase_if(outputs, [](const NamedOutput& node) { return exit_code_of(node) == exit_code::ok; });
  CommandResult result =
      result_of(outputs, options, left.empty() ? gravest_exit_code(outputs) : exit_code::restore_failed);
  if (!left.empty())
    result.errors = {{node_list(left) + " may have stayed locked", "run gputare restore --slurm"}};
  return result;
}

CommandResult show_job(std::string_view subcommand, const Options& options) {
  return run_everywhere(subcommand, options, exit_code::error, [](const std::vector<NamedOutput>& outputs) {
    return exit_code_of(std::ranges::min(outputs, {}, exit_code_of));
  });
}

CommandResult restore_job(const Options& options) {
  return run_everywhere("restore", options, exit_code::restore_failed, gravest_exit_code);
}

}  // namespace gputare
