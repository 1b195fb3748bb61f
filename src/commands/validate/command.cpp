#include <fmt/format.h>

#include <array>

#include "base/os/user.hpp"
#include "commands/subcommand.hpp"
#include "commands/validate/output.hpp"
#include "commands/validate/validate.hpp"
#include "output/console.hpp"

namespace gputare {
namespace {

using validate::ProgressPrinter;

/// Where the text for people goes: standard output unless that is the JSON's, and --log-file.
class Transcript {
 public:
  static Result<Transcript> open(const validate::ValidateOptions& wanted, bool as_json) {
    Transcript transcript{as_json, wanted.logs_readings};
    if (!wanted.log_file) return transcript;
    auto log = open_for_output(output::place_of({"--log-file", wanted.log_file}));
    if (!log)
      return fail(fmt::format("cannot write the log {}: {}", wanted.log_file->native(), log.error().text()),
                  "name another file with --log-file");
    transcript.log_ = std::move(*log);
    return transcript;
  }

  /// With a log there is no colour, since the log and the terminal get the same text.
  [[nodiscard]] Style style() const { return log_ ? Style{} : as_json_ ? message_style() : output_style(); }

  void write(ProgressPrinter::LineKind line, std::string_view text) {
    as_json_ ? print_message(text) : void(print(text));
    if (line == ProgressPrinter::LineKind::result || logs_readings_) log(text);
  }

  void log(std::string_view text) {
    const auto written = log_ ? write_all(log_.get(), text) : SystemResult<>{};
    if (written) return;
    warn({"the log is cut short: " + written.error().text()});
    log_.reset();
  }

 private:
  Transcript(bool as_json, bool logs_readings) : as_json_(as_json), logs_readings_(logs_readings) {}

  bool as_json_;
  bool logs_readings_;
  UniqueFd log_;
};

Result<CommandResult> validate_telemetry(const Invocation& invocation) {
  auto options = resolve_options(invocation.flags);
  if (!options) return fail(options.error());
  const auto wanted = validate::parse_options(invocation.operands);
  if (!wanted) return fail(wanted.error());
  open_files_as_sudo_user();
  auto files = output_files(invocation, *options);
  files.others = {{"--log-file", wanted->log_file}};
  auto transcript = validate::adapt_options(*options, *wanted)
                        .and_then([&] { return output::check_output({"--record", options->record}, files); })
                        .and_then([&] { return output::prepare_outputs(files, "validate"); })
                        .and_then([&] { return Transcript::open(*wanted, options->json); });
  if (!transcript) return fail(transcript.error());
  for (const Error& warning : wanted->warnings) warn(warning);

  ProgressPrinter progress{transcript->style(), [&](ProgressPrinter::LineKind line, std::string_view text) {
                             transcript->write(line, text);
                           }};
  TimelineFold fold{output::detail_for(files)};
  const auto [validation, run] =
      validate::run_validation(*options, *wanted, progress, [&](const Event& event) { fold.observe(event); });
  const output::JudgedRun judged{run.summary, std::move(fold).finish(run.summary.record)};
  const std::string text =
      validation.checks.empty() ? "" : '\n' + render_validation(validation, run.summary, transcript->style());
  CommandResult result{.exit_code = exit_code_of(validation, run.summary),
                       .as_json = options->json,
                       .text = text,
                       .json = validation_json(validation, run.summary),
                       .written = output::write_outputs(files, validation_contents(validation, judged)),
                       .message = options->json ? text : "",
                       .errors = errors_of(validation, run.summary),
                       .needs_its_output = options->json,
                       .signal = run.signal};
  transcript->log(text);
  for (const auto& errors : {result.errors, result.written.errors})
    for (const Error& error : errors) transcript->log(render_error(error, {}));
  return result;
}

CommandResult failure_of_validation(const Invocation& invocation, const Error& error) {
  CommandResult result = failure(error, invocation.wants_json());
  result.json = validate::validation_json({}, summary_of_failure(error));
  export_error(result, invocation, "validate", error);
  return result;
}

}  // namespace

Subcommand validate_command() {
  return {.name = "validate",
          .purpose = "Apply known loads, and check that the GPUs' telemetry reports them",
          .example = "gputare validate -t busy,1004 -d 10 --junit validate.xml",
          .operands = "[FIELD FLAGS]",
          .shared_flags = {flag_set::driver, flag_set::gate, flag_set::lock, flag_set::exports,
                           "no-wait record trace"},
          .execute = validate_telemetry,
          .failure = failure_of_validation,
          .take_ordered_flags = validate::take_own_flags,
          .ordered_flag_docs = validate::own_flag_docs};
}

}  // namespace gputare
