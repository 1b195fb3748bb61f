#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "commands/report/stored_runs.hpp"
#include "commands/subcommand.hpp"
#include "commands/top/job.hpp"
#include "commands/top/live_node.hpp"
#include "commands/top/playback.hpp"
#include "commands/top/terminal.hpp"
#include "output/console.hpp"
#include "record/logs/stored_run.hpp"
#include "session/rejudge.hpp"

namespace gputare::top {
namespace {

bool has_a_screen() {
  return ::isatty(STDOUT_FILENO) == 1 && environment_variable("TERM").value_or("dumb") != "dumb";
}

Result<CommandResult> print_once(Supervisor& supervisor, Feed& feed, Glyphs glyphs) {
  while (true) {
    supervisor.poll(feed.due());
    if (const auto sound = supervisor.can_go_on(); !sound) return fail(sound.error());
    if (BootClock::now() < feed.due()) continue;
    const Scene scene = feed.scene();
    if (std::ranges::any_of(scene.nodes, &NodeView::is_incomplete)) continue;
    CommandResult result;
    for (const Line& line : draw(scene, {}, {.glyphs = glyphs}))
      result.text += line.text(output_style()) + '\n';
    return result;
  }
}

Result<CommandResult> keep_showing(Supervisor& supervisor, Feed& feed, Glyphs glyphs) {
  const auto opened = Terminal::open();
  if (!opened) return fail(opened.error());
  Terminal& terminal = **opened;
  bool was_resized = false;
  const Subscription signals = supervisor.on_signal([&](const Signal& signal) {
    was_resized = was_resized || signal.number == SIGWINCH;
    return false;
  });
  for (Choices choices;;) {
    supervisor.poll(feed.due(), {terminal.interest()});
    if (const auto sound = supervisor.can_go_on(); !sound) return fail(sound.error());
    const auto keys = terminal.take_keys();
    if (std::ranges::count(keys, Key::quit) > 0) return CommandResult{};
    if (!std::exchange(was_resized, false) && keys.empty() && BootClock::now() < feed.due()) continue;
    for (const Key key : keys) feed.press(key);
    const Scene scene = feed.scene();
    const Canvas canvas = terminal.fit(glyphs);
    for (const Key key : keys) choices = after_key(key, scene, choices, canvas);
    terminal.show(draw(scene, choices, canvas));
  }
}

Result<CommandResult> show(Supervisor& supervisor, Feed& feed, const Result<>& opened) {
  const Glyphs glyphs = adopt_locale();
  auto shown = opened.and_then([&] {
    return has_a_screen() ? keep_showing(supervisor, feed, glyphs) : print_once(supervisor, feed, glyphs);
  });
  if (const auto signal = supervisor.interruption())
    return CommandResult{.exit_code = exit_code::after_signal(*signal), .signal = signal};
  return shown;
}

Result<Recording> read_recording(const Path& file, const Invocation& invocation, const Options& options) {
  logs::LogOptions log_options{.policy = options.policy};
  log_options.policy.part = {};
  if (invocation.flag("interval")) log_options.interval = options.interval;
  if (const auto columns = invocation.flag("columns")) {
    auto layout = logs::layout_of_list(*columns);
    if (!layout) return fail(layout.error());
    log_options.layout = std::move(*layout);
  }
  auto stored = logs::open_stored_run(file, std::move(log_options), /*keep=*/false);
  if (!stored) return fail(stored.error());
  if (const auto gpus = invocation.flag("gpus"))
    stored->read = with_chosen_gpus(std::move(stored->read), *gpus);
  Recording recording;
  auto summary = judge_input({file, stored->read, stored->can_be_read_again}, invocation.flags,
                             ResultFiles::leave, [&](const Event& event) { recording.observe(event); });
  if (!summary) return fail(summary.error());
  if (const auto finished = recording.finish(std::move(*summary)); !finished)
    return failed_to("play " + file.native(), finished.error());
  return recording;
}

Result<CommandResult> play_file(const Invocation& invocation, const Options& options) {
  if (invocation.operands.size() > 1 || invocation.flag("slurm") || invocation.flag("slurm-job"))
    return fail("top shows one thing at a time: this node, a job, or one file",
                "name one file, without --slurm");
  const Path file = invocation.operands.front();
  const auto recording = read_recording(file, invocation, options);
  if (!recording) return fail(recording.error());
  Supervisor supervisor{options};
  Playback playback{*recording, file == logs::standard_input ? "standard input" : file.filename().native(),
                    has_a_screen() ? 0s : recording->length()};
  return show(supervisor, playback, {});
}

Result<CommandResult> show_top(const Invocation& invocation) {
  const auto options = resolve_options(invocation.flags);
  if (!options) return fail(options.error());
  if (invocation.wants_json())
    return fail("top draws a view for people, and has no JSON",
                "use gputare status --json, or gputare wait --timeout 0 --json");
  if (!invocation.operands.empty()) return play_file(invocation, *options);
  Supervisor supervisor{*options};
  if (options->slurm) {
    LiveJob job{supervisor, *options};
    return show(supervisor, job, job.open());
  }
  LiveNode node{supervisor, *options, interval_of(options->typed)};
  return show(supervisor, node, node.open(LiveNode::Scope::all_gpus, has_a_screen()));
}

}  // namespace
}  // namespace gputare::top

namespace gputare {

Subcommand top_command() {
  return {.name = "top",
          .purpose = "Show the GPUs live, and whether a benchmark could start; or play a record or a log",
          .example = "gputare top --gpus 0-3",
          .operands = "[RECORD|LOG]",
          .takes = Subcommand::Operands::words,
          .shared_flags = {flag_set::driver, flag_set::slurm_job,
                           "gpus interval max-memory max-busy max-temperature own ignore container-names "
                           "lookup-timeout columns"},
          .execute = top::show_top};
}

}  // namespace gputare
