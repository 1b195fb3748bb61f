#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/text.hpp"
#include "commands/compare/command.hpp"
#include "commands/experiment/command.hpp"
#include "commands/report/stored_runs.hpp"
#include "commands/subcommand.hpp"
#include "commands/sweep/command.hpp"
#include "commands/validate/output.hpp"
#include "commands/validate/validate.hpp"
#include "judge/verdict/part.hpp"
#include "output/console.hpp"
#include "output/files/outputs.hpp"
#include "output/json.hpp"
#include "output/run/summary.hpp"
#include "record/codec/codec.hpp"
#include "record/codec/folders.hpp"
#include "record/codec/reader.hpp"
#include "record/logs/stored_run.hpp"
#include "record/model/event.hpp"
#include "session/rejudge.hpp"

namespace gputare {
namespace {

/// `report` takes the flags of a comparison too, since it may be given one.
struct ReportOptions : CompareOptions {
  /// The columns of a log that has no header.
  std::optional<std::string> columns;
};

/// Opens records and logs as the flags say. A config file's gpus, interval and record are for runs, and are
/// left out.
class ReportInputs {
 public:
  /// Refuses flags that would write over one of `files`, or over any log.
  static Result<ReportInputs> prepare(const Invocation& invocation, const ReportOptions& options,
                                      const std::vector<Path>& files);

  [[nodiscard]] Result<logs::StoredRun> open(const Path& file) const;
  /// The file of --record.
  [[nodiscard]] const std::optional<Path>& record() const { return record_; }

 private:
  logs::LogOptions log_options_;
  std::optional<std::string> gpus_;
  std::optional<Path> record_;
  bool reads_twice_ = false;
};

Result<> check_inputs_are_spared(const Options& options, const std::optional<Path>& record,
                                 const std::vector<Path>& files) {
  std::vector<output::Output> outputs{{"--record", record}};
  for (const auto& [flag, member] : output::result_files)
    if (flag != "--summary") outputs.push_back({flag, options.files.*member});
  for (const output::Output& output : outputs) {
    const auto is_the_output = [&](const Path& input) {
      return output::are_one_file(output.file, input == logs::standard_input ? "/dev/stdin" : input);
    };
    if (output.file && !read_record_header(*output.file) &&
        (logs::is_a_log(*output.file) || std::ranges::any_of(files, is_the_output)))
      return fail(fmt::format("{} would overwrite the log {}", output.flag, output.file->native()),
                  fmt::format("give {} a file of its own, and name the log after it", output.flag));
  }
  return output::check_replaceable({"--record", record});
}

Result<ReportInputs> ReportInputs::prepare(const Invocation& invocation, const ReportOptions& options,
                                           const std::vector<Path>& files) {
  ReportInputs inputs;
  inputs.gpus_ = invocation.flag("gpus");
  inputs.record_ = invocation.flag("record");
  inputs.reads_twice_ =
      inputs.record_ || options.files.csv || options.files.trace || is_a_part(options.policy.part);
  inputs.log_options_.policy = options.policy;
  // A config file's phase and window are those of commands, and a log has none.
  inputs.log_options_.policy.part.phase.reset();
  inputs.log_options_.policy.part.window.reset();
  if (invocation.flag("interval")) inputs.log_options_.interval = options.interval;
  if (options.columns) {
    auto layout = logs::layout_of_list(*options.columns);
    if (!layout) return fail(layout.error());
    inputs.log_options_.layout = std::move(*layout);
  }
  if (inputs.record_ && files.size() > 1)
    return fail("--record saves one log, and several files are named", "save each by itself");
  if (std::ranges::count(files, logs::standard_input) > 1)
    return fail("standard input is named twice", "give - once");
  return check_inputs_are_spared(options, inputs.record_, files).map([&] { return std::move(inputs); });
}

Result<logs::StoredRun> ReportInputs::open(const Path& file) const {
  auto run = logs::open_stored_run(file, log_options_, reads_twice_);
  if (run && record_ && !run->is_log)
    return fail(fmt::format("--record saves a log as a record, and {} is no log", file.native()),
                "leave out --record");
  if (run && gpus_) run->read = with_chosen_gpus(std::move(run->read), *gpus_);
  return run;
}

Result<> save_as_record(const EventSource& log, const Path& file) {
  const auto saved = output::produce_file(output::place_of({"--record", file}), [&](output::Sink& sink) {
    return log([&](const Event& event) { sink.write(encode(event) + '\n'); });
  });
  if (saved) return {};
  return fail(fmt::format("cannot write the record {}: {}", file.native(), saved.error().what),
              "name another file with --record");
}

/// Whether something is being piped in, or arrives within a second.
bool standard_input_has_data() {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  int waiting = 0;
  return ::isatty(STDIN_FILENO) == 0 && ::poll(&input, 1, 1000) > 0 &&
         ::ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting != 0;
}

std::vector<Option> report_flags() {
  // clang-format off
  return {
    {"columns", "LIST", "The run", "The columns of a log that has no header, by nvidia-smi's field names; - passes one over",
     [](ReportOptions& o, Text t) { return store(o.columns, parse_text(t)); }},
  };
  // clang-format on
}

using output::JudgedRun;

struct Judged {
  std::vector<JudgedRun> runs;
  /// The validations, by the name of their record, for the records that `gputare validate` wrote.
  std::map<std::string, validate::Validation> validations;
  /// Why --record could not be written.
  std::optional<Error> unsaved;
};

/// Judges each record. The records of sibling tasks become one run.
Result<Judged> judge_records(const std::vector<Path>& records, const ReportInputs& inputs, const Flags& flags,
                             Detail detail) {
  Judged judged;
  for (const Path& record : records) {
    if (is_experiment(record))
      return fail(fmt::format("{} is a comparison or a sweep", record.native()),
                  "give it to gputare report alone");
    validate::StoredValidation stored;
    const auto input = inputs.open(record);
    if (!input) return fail(input.error());
    auto run = judge_with_timeline({record, input->read, input->can_be_read_again}, flags, ResultFiles::read,
                                   detail.shared_by(records.size()),
                                   [&](const Event& event) { stored.observe(event); });
    if (!run) return fail(run.error());
    if (const auto& copy = inputs.record()) {
      judged.unsaved = error_of(save_as_record(input->read, *copy));
      if (!judged.unsaved) run->summary.record = *copy;
    }
    if (auto validation = stored.finish()) judged.validations.emplace(record, std::move(*validation));
    judged.runs.push_back(std::move(*run));
  }
  std::vector<const Summary*> all;
  all.reserve(judged.runs.size());
  for (const JudgedRun& run : judged.runs) all.push_back(&run.summary);
  if (const auto named = check_metric_flags(flags, all); !named) return fail(named.error());
  drop_earlier_attempts(judged.runs);
  judged.runs = merge_sibling_runs(std::move(judged.runs));
  return judged;
}

Result<Judged> judge_newest(const Path& newest, const ReportInputs& inputs, const Flags& flags,
                            Detail detail) {
  auto judged = judge_records(with_sibling_records(newest), inputs, flags, detail);
  // The step's tasks may have made earlier runs too.
  if (judged && judged->runs.size() > 1)
    std::erase_if(judged->runs, [&](const JudgedRun& run) { return !is_of_record(run, newest); });
  return judged;
}

int exit_code_of(const Summary& summary) {
  // A run whose command never started has no verdict, and ends as it did then.
  return summary.verdict || !summary.complete ? summary.verdict_exit_code : summary.exit_code;
}

struct RunReport {
  std::string text;
  int exit_code;
  output::Contents contents;
};

RunReport report_of(const JudgedRun& run, const Options& options) {
  const Summary& summary = run.summary;
  return {options.json ? summary_json(summary) : render_summary(summary, output_style(), run.timeline),
          exit_code_of(summary), contents_of(run)};
}

RunReport report_of(const validate::Validation& validation, const JudgedRun& run, const Options& options) {
  const Summary& summary = run.summary;
  std::string text = render_validation(validation, summary, output_style());
  for (const Error& error : errors_of(validation, summary)) text += render_error(error, output_style());
  return {options.json ? validation_json(validation, summary) : text,
          validate::exit_code_of(validation, summary), validation_contents(validation, run)};
}

int graver(int a, int b) {
  const auto rank = [](int code) {
    return code == exit_code::ok             ? 0
           : code == exit_code::inconclusive ? 1
           : code == exit_code::contaminated ? 2
                                             : 3;
  };
  return rank(b) > rank(a) ? b : a;
}

/// The summaries of several records, under the gravest of their exit codes.
std::string reports_json(const std::vector<std::string>& summaries, int exit_code) {
  return output::document(
      {{"exit_code", exit_code}, {"runs", output::array_of(summaries, output::Json::from_text)}});
}

CommandResult report_runs(const Judged& judged, const Options& options, const output::OutputFiles& files) {
  const auto& [runs, validations, unsaved] = judged;
  int code = exit_code::ok;
  std::vector<std::string> texts;
  std::vector<output::Contents> each;
  texts.reserve(runs.size());
  each.reserve(runs.size());
  for (const JudgedRun& run : runs) {
    const auto validation = validations.find(run.summary.record);
    RunReport report = validation == validations.end() ? report_of(run, options)
                                                       : report_of(validation->second, run, options);
    code = graver(code, report.exit_code);
    texts.push_back(std::move(report.text));
    each.push_back(std::move(report.contents));
  }
  CommandResult result{.exit_code = code,
                       .written = output::write_outputs(
                           files, each.size() == 1 ? each.front() : contents_of_several(runs, each))};
  if (unsaved) result.written.errors.insert(result.written.errors.begin(), *unsaved);
  // Here the files are named with the result, on standard output.
  const std::string wrote = written_text({std::exchange(result.written.files, {})}, {});
  result.text = options.json && texts.size() > 1 ? reports_json(texts, code)
                                                 : join(texts, "\n") + (options.json ? "" : wrote);
  return result;
}

tl::unexpected<Error> export_json_needs_a_comparison() {
  return fail("--export-json writes a comparison's times, and this is no comparison",
              "for JSON of any result, add --json");
}

tl::unexpected<Error> only_a_comparison_picks(const std::string& name) {
  return fail(
      fmt::format("--metric: '{}' does not give a name and where its figure is", name),
      "a bare name picks a metric of a comparison; to read one, write it like ms=json:out.json:/mean_ms");
}

Result<CommandResult> report_experiment(const Invocation& invocation, const Path& folder,
                                        std::vector<std::string> picked) {
  for (const char* const flag : {"gpus", "record"})
    if (invocation.flag(flag))
      return fail(fmt::format("--{} is not for a comparison or a sweep", flag), "leave it out");
  if (invocation.flag("trace"))
    return fail(fmt::format("--trace is of runs, and {} is a comparison or a sweep", folder.native()),
                "name its records, as in gputare report FOLDER/*.jsonl --trace FILE");
  const auto experiment = read_experiment(folder, invocation.flags);
  if (!experiment) return fail(experiment.error());
  const std::string& kind = experiment->plan.kind;
  if (kind != "compare" && kind != "sweep")
    return fail(fmt::format("{} is an experiment of an unknown kind, '{}'", folder.native(), kind),
                "read it with the version of gputare that wrote it");
  if (kind != "compare" && invocation.flag("export-json")) return export_json_needs_a_comparison();
  if (kind != "compare" && !picked.empty()) return only_a_comparison_picks(picked.front());
  CompareOptions options;
  options.compared = std::move(picked);
  if (const auto applied = apply_stored_options(experiment->plan, invocation.flags, options); !applied)
    return fail(applied.error());
  auto files = output_files(invocation, options);
  if (kind == "compare") files.others = {{"--export-json", options.hyperfine_json}};
  if (const auto usable = output::check_outputs(files); !usable) return fail(usable.error());
  CommandResult result = kind == "compare" ? report_comparison(*experiment, options, files)
                                           : report_sweep(*experiment, options, files);
  // The signal that interrupted the experiment was not sent to this process.
  result.signal.reset();
  return result;
}

Result<CommandResult> report_stored(const Invocation& typed) {
  Invocation invocation = typed;
  auto picked = take_metric_names(invocation.flags);
  const auto options = resolve_options<ReportOptions>(invocation.flags);
  if (!options) return fail(options.error());
  for (const char* const part : {"phase", "window", "from", "to"})
    if (options->metrics.whole_run && invocation.flag("whole-run") && invocation.flag(part))
      return fail(contradiction_between("--whole-run", fmt::format("--{}", part)));
  std::vector<Path> records{invocation.operands.begin(), invocation.operands.end()};
  const auto newest = records.empty() ? newest_record() : Result<Path>{};
  // A script's standard input may be anything, so unless it is named it counts only where no record is meant.
  if (records.empty() && (!newest || invocation.flag("columns") || invocation.flag("record")) &&
      standard_input_has_data())
    records.emplace_back(logs::standard_input);
  const auto files = output_files(invocation, *options);
  const auto inputs = ReportInputs::prepare(invocation, *options, records);
  if (!inputs) return fail(inputs.error());
  if (const auto usable = output::check_outputs(files); !usable) return fail(usable.error());
  const bool means_newest = records.empty();
  if (means_newest && !newest) return fail(newest.error());
  if (means_newest) records.push_back(*newest);
  if (records.size() == 1 && is_experiment(records.front()))
    return report_experiment(invocation, records.front(), std::move(picked));
  if (!picked.empty()) return only_a_comparison_picks(picked.front());
  if (invocation.flag("export-json")) return export_json_needs_a_comparison();

  const bool draws = !options->json || files.html || files.markdown || files.csv || files.trace;
  const Detail detail = draws ? output::detail_for(files) : no_detail;
  const auto judged = means_newest ? judge_newest(*newest, *inputs, invocation.flags, detail)
                                   : judge_records(records, *inputs, invocation.flags, detail);
  return judged.map([&](const Judged& all) { return report_runs(all, *options, files); });
}

}  // namespace

Subcommand report_command() {
  return {.name = "report",
          .purpose = "Judge records, or logs of nvidia-smi, dcgmi and amd-smi (default: the newest record)",
          .example = "gputare report --rule power-capped=contaminated",
          .operands = "[RECORD|LOG|-]...",
          .takes = Subcommand::Operands::words,
          .shared_flags =
              {flag_set::verdict, flag_set::exports,
               "gpus interval record from to whole-run trace confidence threshold rename export-json"},
          .own_flags = report_flags(),
          .execute = report_stored};
}

}  // namespace gputare
