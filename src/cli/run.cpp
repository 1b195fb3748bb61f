#include "run/run.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include "cli/commands.hpp"
#include "os/signals.hpp"
#include "os/unique_fd.hpp"
#include "report/run_summary.hpp"
#include "run/console.hpp"

namespace gputare::cli {
namespace {

namespace fs = std::filesystem;

Error cannot_write(const Path& summary, SystemError error) {
  return {fmt::format("cannot write the summary {}: {}", summary.native(), error.text()),
          "name another file with --summary"};
}

// Found out before an hour's run, not after. And if we are killed, no earlier run's "clean" is left to be
// read.
Result<> clear_summary(const Path& summary) {
  std::error_code found_when_opened;
  if (summary.has_parent_path()) fs::create_directories(summary.parent_path(), found_when_opened);
  if (summary.native().starts_with("/dev/") || fs::is_other(summary, found_when_opened)) return {};
  if (!UniqueFd{::open(summary.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)})
    return fail(cannot_write(summary, {errno}));
  if (!fs::is_symlink(summary, found_when_opened)) fs::remove(summary, found_when_opened);
  return {};
}

bool same_file(const Path& a, const Path& b) {
  std::error_code unresolved;
  const auto resolve = [&](const Path& path) {
    return fs::weakly_canonical(fs::absolute(path, unresolved), unresolved);
  };
  return resolve(a) == resolve(b) && !unresolved && !fs::is_other(a, unresolved);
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
  const auto [summary, signal] = supervise(*options, invocation.operands);
  const int code = conclude(summary, options->summary, options->json);
  if (signal) end_by_signal(*signal);
  return code;
}

int refuse_run(const Invocation& invocation, const Error& error) {
  std::optional<Path> file = invocation.flag("summary");
  if (file && (file->empty() || !clear_summary(*file))) file.reset();
  return conclude(summary_of_failure(error), file, invocation.flag("json").has_value());
}

}  // namespace gputare::cli
