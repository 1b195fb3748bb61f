#include <fmt/format.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <functional>

#include "base/os/child_process.hpp"
#include "base/os/user.hpp"
#include "base/text.hpp"
#include "commands/report/stored_runs.hpp"
#include "commands/run/run.hpp"
#include "commands/run/stop_socket.hpp"
#include "commands/subcommand.hpp"
#include "node/process/own_processes.hpp"
#include "node/process/procfs.hpp"
#include "output/console.hpp"
#include "output/json.hpp"
#include "output/locks.hpp"
#include "output/run/summary.hpp"
#include "record/model/outcome.hpp"
#include "session/lock/run_lock.hpp"
#include "session/node_target.hpp"
#include "session/run.hpp"
#include "session/workload/workload.hpp"

namespace gputare {
namespace {

/// The lines of a script from `gputare start` until `gputare stop`, or until its shell ends. No signal is
/// sent, not even at the time limit, since gputare did not start the shell.
class ScriptSpan final : public Workload {
 public:
  /// Lets the script go on. It is given the variables that a benchmark's command would get.
  using LetGo = std::function<Result<>(const std::vector<VariableChange>&)>;

  ScriptSpan(Supervisor& supervisor, StopListener& stop, std::optional<Seconds> time_limit, LetGo let_go)
      : supervisor_(supervisor), stop_(stop), time_limit_(time_limit), let_go_(std::move(let_go)) {}

  tl::expected<ProcessId, NotStarted> start(const std::vector<VariableChange>& environment) override;
  bool over() override;
  [[nodiscard]] Time deadline() const override { return deadline_; }
  [[nodiscard]] Time end_time() const override { return end_time_; }
  [[nodiscard]] CommandEnded ending() const override { return ending_; }

 private:
  Supervisor& supervisor_;
  StopListener& stop_;
  std::optional<Seconds> time_limit_;
  LetGo let_go_;
  Time deadline_ = Time::max();
  Time end_time_;
  Seconds cpu_time_at_start_{0};
  CommandEnded ending_;
  Subscription descriptors_;
};

Seconds cpu_time_of_family(int pid) {
  auto family = descendants(pid, [](const ProcessId& /*child*/) { return true; });
  family.push_back({.pid = pid});
  Seconds total{0};
  for (const auto& member : family)
    if (const auto stat = read_stat("/proc", member.pid)) total += stat->cpu_time;
  return total;
}

tl::expected<ProcessId, Workload::NotStarted> ScriptSpan::start(
    const std::vector<VariableChange>& environment) {
  cpu_time_at_start_ = cpu_time_of_family(stop_.shell().pid);
  if (const auto gone_on = let_go_(environment); !gone_on)
    return tl::make_unexpected(NotStarted{gone_on.error(), exit_code::error});
  if (time_limit_ && *time_limit_ > 0s) deadline_ = after(BootClock::now(), *time_limit_);
  descriptors_ = supervisor_.also_wait_for([this] { return stop_.interests(); });
  return stop_.shell();
}

bool ScriptSpan::over() {
  end_time_ = BootClock::now();
  const auto signal = supervisor_.interruption();
  if (!signal && !stop_.is_stopped() && end_time_ < deadline_) return false;
  descriptors_.end();
  ending_ = {.exit_code = signal ? exit_code::after_signal(*signal) : exit_code::ok,
             .signal = signal,
             .passed_time_limit = end_time_ >= deadline_,
             .cpu_time = std::max(cpu_time_of_family(stop_.shell().pid) - cpu_time_at_start_, Seconds{0})};
  return true;
}

struct StartOptions : Options {
  std::optional<Path> env_file;
};

std::vector<Option> start_flags() {
  // clang-format off
  return {
    {"env-file", "FILE", "The run", "Write the variables that COMMAND would get here, for the shell to source",
     [](StartOptions& o, Text t) { return store(o.env_file, parse_text(t)); }, Option::Kind::path},
  };
  // clang-format on
}

Result<> write_variables(const Path& file, const std::vector<VariableChange>& variables) {
  std::string script;
  for (const auto& [name, value] : variables)
    script +=
        value ? fmt::format("export {}={}\n", name, shell_words(std::array{*value})) : "unset " + name + '\n';
  const auto written = replace_file(output::place_of({"--env-file", file}), script);
  if (written) return {};
  return fail(fmt::format("cannot write {}: {}", file.native(), written.error().text()),
              "name another file with --env-file");
}

std::vector<std::string> gpus_in(const std::vector<VariableChange>& variables) {
  const auto found = std::ranges::find(variables, "GPUTARE_GPUS", &VariableChange::name);
  const auto uuids = found == variables.end() ? std::vector<std::string_view>{} : split(*found->value, ',');
  return {uuids.begin(), uuids.end()};
}

std::string start_json(const std::string& run_id, const std::vector<VariableChange>& variables,
                       const std::string& record) {
  auto values = output::Json::object();
  for (const auto& [name, value] : variables) values.add(name, output::or_null(value));
  return output::document({{"run_id", run_id},
                           {"gpus", gpus_in(variables)},
                           {"record", record},
                           {"variables", values},
                           {"error", nullptr}});
}

/// Supervises the script's run, and moves to the background once the script may go on.
CommandResult supervise_script(const StartOptions& options, const output::OutputFiles& files,
                               StopListener& stop, Background& background) {
  const auto make_span = [&](Supervisor& supervisor, const RunStarted& header, const Path& record) {
    const auto let_go = [&, record](const std::vector<VariableChange>& variables) {
      return (options.env_file ? write_variables(*options.env_file, variables) : Result<>{}).map([&] {
        options.json ? void(print(start_json(header.run_id, variables, record.native())))
                     : print_message(fmt::format("gputare: watching {} until gputare stop\n",
                                                 label_uuids(supervisor.node().hello(), gpus_in(variables))));
        background.detach();
      });
    };
    return std::make_unique<ScriptSpan>(supervisor, stop, options.time_limit, let_go);
  };
  const auto command = read_file(fmt::format("/proc/{}/cmdline", *options.parent), 4096).value_or("");
  const auto words = split(std::string_view{command}.substr(0, command.find_last_not_of('\0') + 1), '\0');
  TimelineFold fold{output::detail_for(files)};
  const RunResult result =
      supervise(options, {{words.begin(), words.end()}, make_node_target, make_span, [&](const Event& event) {
                            fold.observe(event);
                          }});
  const output::JudgedRun run{result.summary, std::move(fold).finish(result.summary.record)};
  const output::Written written = write_run_outputs(files, run);
  if (!background.is_detached()) {
    CommandResult ending = result_of(run, options.json);
    ending.json_stream = Stream::standard_output;
    ending.written = written;
    ending.signal = result.signal;
    return ending;
  }

  // The script hears the result from `gputare stop`, with what this process has printed meanwhile.
  const int code =
      emit({.exit_code = run.summary.exit_code, .written = {{}, written.warnings, written.errors}});
  const auto text = [&](Style style) {
    return render_summary(run.summary, style, run.timeline) + written_text({written.files}, style);
  };
  // Past the time limit the run is over, and the script has yet to hear of it.
  if (!result.signal) stop.await_stop();
  std::error_code no_folder;
  stop.answer({code, summary_json(run.summary), Background::messages(), text(Style{false}), text(Style{true}),
               std::filesystem::absolute(run.summary.record, no_folder)});
  return {.exit_code = code, .signal = result.signal};
}

// Unlike `run`, `start` has no command that standard output would belong to.
CommandResult failure_of_start(const Invocation& invocation, const Error& error) {
  CommandResult result = failure_of_run(invocation, error);
  result.json_stream = Stream::standard_output;
  return result;
}

Result<CommandResult> start_run(const Invocation& invocation) {
  auto options = resolve_options<StartOptions>(invocation.flags);
  if (!options) return fail(options.error());
  options->parent = options->parent.value_or(calling_shell());
  // A config file may have these, for `run`.
  options->retries = 0;
  options->metrics.suite.reset();
  auto stop = StopListener::open(*options->parent);
  // This error must clear no file, since --summary may be that of the run that is still going.
  if (!stop) return failure(stop.error(), invocation.wants_json());
  auto files = output_files(invocation, *options);
  files.others = {{"--env-file", options->env_file}};
  if (const auto ready = prepare_run_outputs(files); !ready) return fail(ready.error());
  // A caller that is killed during the wait must leave nothing in the queue.
  if (*options->parent == ::getppid()) ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  auto background = Background::fork();
  if (!background) return fail(background.error());
  return supervise_script(*options, files, *stop, *background);
}

output::Written write_after_stop(const output::OutputFiles& files, const Result<StopResult>& stopped,
                                 const std::string& json) {
  output::Written written;
  const output::Output summary{"--summary", files.summary};
  const auto usable = output::check_output(summary, files);
  usable ? output::write_output(summary, output::text_of([&] { return json; }), written)
         : written.errors.push_back(usable.error());
  output::OutputFiles exports = files;
  exports.summary.reset();
  if (std::ranges::none_of(output::result_files,
                           [&](const auto& file) { return (exports.*file.second).has_value(); }))
    return written;

  const auto exported =
      (usable ? output::check_outputs(files) : output::check_outputs(exports))
          .and_then([&]() -> Result<output::Written> {
            if (!stopped)
              return output::write_outputs(exports, output::contents_of_error("run", stopped.error()));
            if (is_stream(stopped->record))
              return fail("the record is a stream", "give the exports' flags to gputare start");
            return judge_with_timeline({stopped->record}, {}, ResultFiles::leave, output::detail_for(exports))
                .map([&](const output::JudgedRun& run) {
                  return output::write_outputs(exports, contents_of(run));
                });
          });
  exported ? written.add(*exported) : written.errors.push_back(exported.error());
  return written;
}

Result<CommandResult> stop_run(const Invocation& invocation) {
  Options options;
  if (const auto applied = apply_despite_config(invocation.flags, options); !applied)
    return fail(applied.error());
  // The run is ended whatever becomes of the files, since the settings depend on it.
  const auto stopped = call_stop(options.parent, time_to_restore(options) * 10);
  open_files_as_sudo_user();
  CommandResult result{.exit_code = stopped ? stopped->exit_code : exit_code::error,
                       .as_json = options.json,
                       .json = stopped ? stopped->json : summary_json(summary_of_failure(stopped.error())),
                       .text_stream = Stream::standard_error,
                       .needs_its_output = false};
  // The supervisor has written the exports that a config file names, so only those of this command's flags
  // are left.
  auto files = output_files(invocation, options);
  for (const auto& [flag, member] : output::result_files)
    if (flag != "--summary" && !invocation.flag(flag.substr(2))) (files.*member).reset();
  result.written = write_after_stop(files, stopped, result.json);
  if (!stopped) result.errors = {stopped.error()};
  if (stopped)
    result.text = stopped->warnings + (message_style().colour ? stopped->coloured : stopped->plain);
  if (stopped && options.json) result.message = stopped->warnings;
  return result;
}

}  // namespace

Subcommand start_command() {
  return {.name = "start",
          .purpose = "Wait for the GPUs, lock their clocks, and watch a script's lines until gputare stop",
          .example = "gputare start -lgc 1410 || exit; ./server & ./client; kill $!; gputare stop",
          .shared_flags = {flag_set::driver, flag_set::gate, flag_set::lock, flag_set::run, flag_set::verdict,
                           flag_set::exports, "parent trace"},
          .own_flags = start_flags(),
          .execute = start_run,
          .failure = failure_of_start};
}

Subcommand stop_command() {
  return {.name = "stop",
          .purpose = "End the run that gputare start began: restore, and judge it",
          .example = "gputare stop --summary result.json",
          .shared_flags = {flag_set::driver, flag_set::exports, "summary parent trace"},
          .execute = stop_run};
}

}  // namespace gputare
