#include "commands/slurm_hooks/logs.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <syslog.h>

#include <ctime>

#include "base/os/deadline.hpp"
#include "base/os/files.hpp"

namespace gputare::hooks {
namespace {

// In one write, so that two jobs' lines do not mix. They hold users' command lines, so others cannot read it.
SystemResult<> append_to(const std::string& file, const std::vector<LogLine>& lines) {
  const auto now = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)));
  std::string text;
  for (const auto& line : lines) text += fmt::format("{} {}\n", now, line.text);
  const UniqueFd log{
      ::open(file.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC, 0640)};
  return log ? write_all(log.get(), text) : last_error();
}

void send_to_syslog(const std::vector<LogLine>& lines) {
  ::openlog("gputare", 0, LOG_DAEMON);
  for (const auto& line : lines) ::syslog(line.is_warning ? LOG_WARNING : LOG_INFO, "%s", line.text.c_str());
}

}  // namespace

Result<> write_logs(const std::vector<LogLine>& lines, const HookOptions& options, Time deadline) {
  if (lines.empty() || (!options.syslog && !options.log_file)) return {};
  const auto write = [&](const TakeLine& complain) {
    if (const auto written = options.log_file ? append_to(*options.log_file, lines) : SystemResult<>{};
        !written)
      complain(written.error().text());
    if (options.syslog) send_to_syslog(lines);
  };
  Result<> outcome;
  const auto in_time = do_by(deadline, write, [&](std::string_view cause) {
    outcome = failed_to("write to " + *options.log_file, {std::string{cause}, "check log-file"});
  });
  if (!in_time) return fail(in_time.error());
  return *in_time ? outcome : fail("the log did not take these lines in time");
}

}  // namespace gputare::hooks
