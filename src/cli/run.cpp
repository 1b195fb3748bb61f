#include "run/run.hpp"

#include <fmt/format.h>

#include <tuple>

#include "cli/commands.hpp"
#include "os/signals.hpp"
#include "report/run_summary.hpp"
#include "run/console.hpp"

namespace gputare::cli {
namespace {

namespace fs = std::filesystem;

Error cannot_write(const Path& summary, SystemError error) {
  return {fmt::format("cannot write the summary {}: {}", summary.native(), error.text()),
          "name another file with --summary"};
}

std::string start_of(const Path& file) { return is_stream(file) ? "" : read_file(file, 4).value_or(""); }

// With a flag's value forgotten, or its shell variable empty, the next word is the benchmark.
Result<> check_not_a_program(std::string_view flag, const std::optional<Path>& file) {
  const auto start = file ? start_of(*file) : "";
  if (!start.starts_with("#!") && start != "\177ELF") return {};
  return fail(fmt::format("{} would overwrite the program {}", flag, file->native()), "name another file");
}

// Found out before an hour's run, not after. And if we are killed, no earlier "clean" is left to be read.
Result<> clear_summary(const Path& summary) {
  if (is_stream(summary)) return {};
  if (auto harmless = check_not_a_program("--summary", summary); !harmless) return harmless;
  if (const auto opened = open_for_output(summary); !opened)
    return fail(cannot_write(summary, opened.error()));
  std::error_code stays_empty;
  if (!fs::is_symlink(summary, stays_empty)) fs::remove(summary, stays_empty);
  return {};
}

bool same_file(const Path& a, const Path& b) {
  std::error_code unresolved;
  const auto resolve = [&](const Path& path) {
    return fs::weakly_canonical(fs::absolute(path, unresolved), unresolved);
  };
  return resolve(a) == resolve(b) && !unresolved && !is_stream(a);
}

int conclude(const Summary& summary, const std::optional<Path>& summary_file, bool as_json) {
  // The file first: a terminal may be gone, and a pipe may never be read.
  const auto written = summary_file ? replace_file(*summary_file, summary_json(summary)) : SystemResult<>{};
  tell(as_json ? summary_json(summary) : render_summary(summary, message_style()));
  if (written) return summary.exit_code;
  tell(cannot_write(*summary_file, written.error()));
  return summary.exit_code == exit_code::ok ? exit_code::error : summary.exit_code;
}

}  // namespace

int run(const Invocation& invocation) {
  const auto options = resolve_options(invocation.flags);
  if (!options) return refuse_run(invocation, options.error());
  if (options->summary) {
    const auto cleared = options->record && same_file(*options->record, *options->summary)
                             ? fail("--record and --summary name the same file", "give each its own")
                             : clear_summary(*options->summary);
    if (!cleared) return conclude(summary_of_failure(cleared.error()), std::nullopt, options->json);
  }
  if (const auto harmless = check_not_a_program("--record", options->record); !harmless)
    return conclude(summary_of_failure(harmless.error()), options->summary, options->json);
  const auto [summary, signal] = supervise(*options, invocation.operands);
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
  // The mistake may be that this was meant as the command, so only an earlier summary is replaced.
  const auto holds_something_else = [&] {
    return invocation.operands.empty() && !start_of(*file).empty() && !start_of(*file).starts_with('{');
  };
  if (file && (file->empty() || holds_something_else() || !clear_summary(*file))) file.reset();
  return conclude(summary_of_failure(error), file, invocation.flag("json").has_value());
}

}  // namespace gputare::cli
