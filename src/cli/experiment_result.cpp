#include "cli/experiment_result.hpp"

#include <array>

#include "base/os/user.hpp"
#include "base/text.hpp"
#include "cli/conclusion.hpp"
#include "output/console.hpp"

namespace gputare::cli {
namespace {

void tell_last_output(std::string_view output) {
  if (trim(output).empty()) return;
  print_message("gputare: the command's output ends:\n");
  for (const auto line : split(trim(output), '\n')) print_message("  | " + printable(line) + '\n');
}

}  // namespace

Result<> prepare_experiment(const Options& options, std::string_view kind,
                            const exports::Output& own_output) {
  return clear_summary(options).and_then(
      [&] { return exports::prepare_outputs(options, kind, std::array{own_output}); });
}

int conclude_experiment(const ExperimentResult& result, const Options& options) {
  // The files first: a terminal may be gone, and a pipe may never be read.
  exports::Written written;
  write_summary(options.summary, result.json, written);
  exports::write_exports(options, result.contents, written);
  exports::write_output(result.own_output, result.write_own_output, written);
  const bool printed = print(options.json ? result.json : result.text);
  const int code = tell_written(written, options.json, result.exit_code);
  if (result.failure) {
    tell_last_output(result.failure->output);
    print_message(result.failure->error);
  }
  return after_writing(code, printed);
}

Options options_for_refusal(const Invocation& invocation) {
  Options options = salvage_options(invocation.flags);
  open_files_as_sudo_user();
  // The mistake may be that one of these was meant as a command.
  if (invocation.operands.empty() || !exports::check_outputs(options)) options.exports = {};
  if (invocation.operands.empty() ||
      !exports::check_output({"--export-json", options.compare.hyperfine_json}, options))
    options.compare.hyperfine_json.reset();
  drop_unusable_outputs(options);
  return options;
}

}  // namespace gputare::cli
