#include "commands/validate/validate.hpp"

#include <fmt/format.h>

#include <array>

#include "base/os/signals.hpp"
#include "base/os/user.hpp"
#include "cli/commands.hpp"
#include "cli/conclusion.hpp"
#include "commands/validate/exports.hpp"
#include "commands/validate/text.hpp"
#include "output/console.hpp"

namespace gputare::cli {
namespace {

using validate::Progress;

/// Where the text for people goes: standard output unless that is the JSON's, and --log-file.
class Transcript {
 public:
  static Result<Transcript> open(const validate::ValidateOptions& wanted, bool as_json) {
    Transcript transcript{as_json, wanted.logs_readings};
    if (!wanted.log_file) return transcript;
    auto log = open_for_output(exports::place_of({"--log-file", wanted.log_file}));
    if (!log)
      return fail(fmt::format("cannot write the log {}: {}", wanted.log_file->native(), log.error().text()),
                  "name another file with --log-file");
    transcript.log_ = std::move(*log);
    return transcript;
  }

  /// A log gets no colour, and there is only one text.
  [[nodiscard]] Style style() const { return log_ ? Style{} : as_json_ ? message_style() : output_style(); }

  void write(Progress::Line line, std::string_view text) {
    as_json_ ? print_message(text) : void(print(text));
    if (line == Progress::Line::result || logs_readings_) log(text);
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

}  // namespace

int validate_telemetry(const Invocation& invocation) {
  auto options = resolve_options(invocation.flags);
  const auto wanted = validate::parse_options(invocation.operands);
  if (!options || !wanted) return refuse_validate(invocation, options ? wanted.error() : options.error());
  open_files_as_sudo_user();
  const std::array log{exports::Output{"--log-file", wanted->log_file}};
  const auto ready =
      validate::adapt_options(*options, *wanted)
          .and_then([&] { return exports::check_output({"--record", options->record}, *options); })
          .and_then([&] { return exports::prepare_outputs(*options, "validate", log); });
  auto transcript = ready.and_then([&] { return Transcript::open(*wanted, options->json); });
  if (!transcript) return refuse_validate(invocation, transcript.error());
  for (const Error& warning : wanted->warnings) warn(warning);

  Progress progress{transcript->style(),
                    [&](Progress::Line line, std::string_view text) { transcript->write(line, text); }};
  TimelineFold fold{exports::detail_for(*options)};
  const auto [validation, run] =
      validate::run_validation(*options, *wanted, progress, [&](const Event& event) { fold.observe(event); });
  const exports::JudgedRun judged{run.summary, std::move(fold).finish(run.summary.record)};
  exports::Written written;
  exports::write_exports(*options, validation_contents(validation, judged), written);
  if (!validation.checks.empty())
    transcript->write(Progress::Line::result,
                      '\n' + render_validation(validation, run.summary, transcript->style()));
  auto errors = errors_of(validation, run.summary);
  errors.insert(errors.end(), written.errors.begin(), written.errors.end());
  print_message(written_text({written.files, written.warnings}, options->json, message_style()));
  for (const Error& error : errors) {
    print_message(error);
    transcript->log(render_error(error, {}));
  }
  const bool printed = !options->json || print(validation_json(validation, run.summary));
  if (run.signal) end_by_signal(*run.signal);
  return after_writing(exit_code_of(validation, run.summary), printed && written.errors.empty());
}

int refuse_validate(const Invocation& invocation, const Error& error) {
  print_message(error);
  open_files_as_sudo_user();
  export_refusal(invocation, "validate", error);
  if (invocation.flag("json")) print(validate::validation_json({}, summary_of_failure(error)));
  return exit_code::error;
}

}  // namespace gputare::cli
