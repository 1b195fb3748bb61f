#include <fmt/format.h>

#include <array>

#include "base/os/background.hpp"
#include "base/os/user.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/run_outputs.hpp"
#include "commands/run/script_span.hpp"
#include "node/process/calling_shell.hpp"
#include "output/console.hpp"
#include "output/node_json.hpp"
#include "output/run_summary.hpp"
#include "session/lock/keeping.hpp"
#include "session/node_target.hpp"
#include "session/run.hpp"

namespace gputare::cli {
namespace {

Result<> write_variables(const Path& file, const std::vector<VariableChange>& variables) {
  std::string script;
  for (const auto& [name, value] : variables)
    script +=
        value ? fmt::format("export {}={}\n", name, shell_words(std::array{*value})) : "unset " + name + '\n';
  const auto written = replace_file(exports::place_of({"--env-file", file}), script);
  if (written) return {};
  return fail(fmt::format("cannot write {}: {}", file.native(), written.error().text()),
              "name another file with --env-file");
}

std::vector<std::string> gpus_in(const std::vector<VariableChange>& variables) {
  const auto found = std::ranges::find(variables, "GPUTARE_GPUS", &VariableChange::name);
  const auto uuids = found == variables.end() ? std::vector<std::string_view>{} : split(*found->value, ',');
  return {uuids.begin(), uuids.end()};
}

/// The supervisor, in the background once the script may go on.
int supervise_script(const Options& options, StopListener& stop, Background& background) {
  const auto make_span = [&](Supervisor& supervisor, const RunStarted& header, const Path& record) {
    const auto let_go = [&, record](const std::vector<VariableChange>& variables) {
      return (options.env_file ? write_variables(*options.env_file, variables) : Result<>{}).map([&] {
        options.json ? void(print(start_json(header.run_id, gpus_in(variables), record)))
                     : print_message(fmt::format("gputare: watching {} until gputare stop\n",
                                                 label_uuids(supervisor.node().hello(), gpus_in(variables))));
        background.detach();
      });
    };
    return std::make_unique<ScriptSpan>(supervisor, stop, options.time_limit, let_go);
  };
  const auto command = read_file(fmt::format("/proc/{}/cmdline", *options.parent), 4096).value_or("");
  const auto words = split(std::string_view{command}.substr(0, command.find_last_not_of('\0') + 1), '\0');
  TimelineFold fold{exports::detail_for(options)};
  const RunResult result =
      supervise(options, {{words.begin(), words.end()}, make_node_target, make_span, [&](const Event& event) {
                            fold.observe(event);
                          }});
  const Summary& summary = result.summary;
  const auto signal = result.signal;
  const exports::JudgedRun run{summary, std::move(fold).finish(summary.record)};

  const auto json = summary_json(summary);
  const auto written = write_run_outputs(options, run);
  const int code = after_writing(summary.exit_code, written.errors.empty());
  const auto text = [&](Style style) {
    return render_summary(summary, style, run.timeline) + written_text({written.files}, false, style);
  };
  tell_written({{}, written.warnings, written.errors}, options.json, code);
  if (background.is_detached()) {
    // Past the time limit the run is over, and the script has yet to hear of it.
    if (!signal) stop.await_stop();
    std::error_code no_folder;
    stop.answer({code, json, Background::messages(), text(Style{false}), text(Style{true}),
                 std::filesystem::absolute(summary.record, no_folder)});
  } else {
    options.json ? void(print(json)) : print_message(render_summary(summary, message_style()));
  }
  if (signal) end_by_signal(*signal);
  return code;
}

/// Only by `stop`'s flags, since the supervisor has written those of a config file.
void export_after_stop(const Invocation& invocation, const Result<StopResult>& word,
                       exports::Written& written) {
  Options wanted = exports_of_flags(invocation);
  if (!wanted.exports.any()) return;
  wanted.summary = invocation.flag("summary");
  if (const auto usable = exports::check_outputs(wanted); !usable)
    return written.errors.push_back(usable.error());
  if (!word) return exports::write_exports(wanted, exports::contents_of_error("run", word.error()), written);
  const auto run =
      is_stream(word->record)
          ? fail("the record is a stream", "give the exports' flags to gputare start")
          : judge_with_timeline({word->record}, {}, ResultFiles::leave, exports::detail_for(wanted));
  run ? exports::write_exports(wanted, contents_of(*run), written) : written.errors.push_back(run.error());
}

}  // namespace

int start(const Invocation& invocation) {
  auto options = resolve_options(invocation.flags);
  if (!options) return refuse_run(invocation, options.error());
  options->parent = options->parent.value_or(calling_shell());
  options->retries = 0;  // A config file may have it, for `run`.
  // Before anything is cleared: --summary may be that of the run that is still going.
  auto stop = StopListener::open(*options->parent);
  if (!stop) return refuse(invocation, stop.error());
  open_files_as_sudo_user();
  if (const auto code = refuse_outputs(*options)) return *code;
  const std::array others{exports::Output{"--env-file", options->env_file}};
  if (const auto ready = exports::prepare_outputs(*options, "run", others); !ready)
    return refuse_run(invocation, ready.error());
  auto background = Background::fork();
  return background ? supervise_script(*options, *stop, *background)
                    : refuse_run(invocation, background.error());
}

int stop(const Invocation& invocation) {
  const auto resolved = resolve_despite_config(invocation.flags);
  if (!resolved) return refuse(invocation, resolved.error());
  const auto& [options, mistake] = *resolved;
  if (mistake) warn(*mistake);
  // The run is ended whatever becomes of the files, since the settings depend on it.
  const auto word = call_stop(options.parent, time_to_restore(options) * 10);
  open_files_as_sudo_user();
  const auto json = word ? word->json : summary_json(summary_of_failure(word.error()));
  exports::Written written;
  const auto usable = exports::check_output({"--summary", options.summary}, options);
  usable ? write_summary(options.summary, json, written) : written.errors.push_back(usable.error());
  export_after_stop(invocation, word, written);
  if (options.json) print(json);
  if (!word) print_message(word.error());
  if (word)
    print_message(word->warnings + (options.json             ? ""
                                    : message_style().colour ? word->coloured
                                                             : word->plain));
  return tell_written(written, options.json, word ? word->exit_code : exit_code::error);
}

}  // namespace gputare::cli
