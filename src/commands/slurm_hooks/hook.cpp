#include "commands/slurm_hooks/hook.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <syslog.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <iterator>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/os/child_process.hpp"
#include "base/os/files.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "commands/slurm_hooks/job.hpp"
#include "commands/slurm_hooks/report.hpp"
#include "commands/slurm_hooks/steps.hpp"
#include "output/json.hpp"
#include "record/model/outcome.hpp"
#include "session/client/agent_client.hpp"

namespace gputare::hooks {
namespace {

/// How a hook ends.
struct Conclusion {
  /// The hook and the job are unknown after bad usage, or when there is no job.
  std::optional<Hook> hook;
  std::optional<std::string> job_id;
  HookReport report;
  Seconds duration{0};
  /// The conditions of the report that make the hook fail, and so drain the node.
  std::set<HookCondition> drains_for;

  [[nodiscard]] int exit_code() const;
};

struct LogLine {
  std::string text;
  bool is_warning = false;
};

std::vector<std::string> names_of(const std::set<HookCondition>& conditions) {
  std::vector<std::string> words;
  words.reserve(conditions.size());
  for (const auto condition : conditions) words.emplace_back(name_of(condition));
  return words;
}

std::string summary_line(const Conclusion& conclusion) {
  const auto& report = conclusion.report;
  const auto took = to_text(conclusion.duration);
  if (report.conditions().empty())
    return fmt::format("ok after {}{}", took, report.place.empty() ? "" : ", on " + report.place);
  return fmt::format("{} after {}; {}", join(names_of(report.conditions()), ", "), took,
                     conclusion.drains_for.empty()
                         ? "the node stays in service"
                         : "failing, as drain-on has " + join(names_of(conclusion.drains_for), ", "));
}

output::Json finding_json(const HookFinding& finding) {
  return {{"condition", output::or_null(finding.condition)},
          {"gpus", finding.gpus},
          {"message", finding.message()},
          {"next_step", output::or_null(finding.text.next_step)}};
}

int Conclusion::exit_code() const {
  if (drains_for.empty()) return exit_code::ok;
  switch (*drains_for.begin()) {
    case HookCondition::restore_failed: return exit_code::restore_failed;
    case HookCondition::timeout: return exit_code::time_limit;
    case HookCondition::error: return exit_code::error;
    default: return exit_code::not_ready;
  }
}

/// Returns printable lines. Each names the hook and the job, since the lines of several jobs meet in one log.
std::vector<LogLine> conclusion_lines(const Conclusion& conclusion) {
  const auto& report = conclusion.report;
  std::vector<LogLine> lines;
  const auto opening = fmt::format("{}{}", conclusion.hook ? name_of(*conclusion.hook) : "slurm",
                                   conclusion.job_id ? " of job " + *conclusion.job_id : "");
  const auto add = [&](const std::string& text, bool is_warning) {
    lines.push_back({printable(fmt::format("{}: {}", opening, text)), is_warning});
  };
  for (const auto& finding : report.findings)
    add(fmt::format("{}{}{}", finding.condition ? fmt::format("{}: ", name_of(*finding.condition)) : "",
                    finding.message(),
                    finding.text.next_step.empty() ? "" : "; next: " + finding.text.next_step),
        finding.condition.has_value());
  if (!lines.empty() || !report.gpus.empty()) add(summary_line(conclusion), !report.conditions().empty());
  return lines;
}

std::string conclusion_json(const Conclusion& conclusion) {
  const auto& report = conclusion.report;
  const auto conditions = names_of(report.conditions());
  return output::document({{"hook", output::or_null(conclusion.hook)},
                           {"job_id", output::or_null(conclusion.job_id)},
                           {"result", conditions.empty() ? "ok" : conditions.front()},
                           {"conditions", conditions},
                           {"drain", !conclusion.drains_for.empty()},
                           {"exit_code", conclusion.exit_code()},
                           {"duration_seconds", output::number(conclusion.duration.count(), 3)},
                           {"gpus", report.gpus},
                           {"findings", output::array_of(report.findings, finding_json)}});
}

// The lines go in one write, so that two jobs' lines do not mix. They hold users' command lines, so other
// users may not read the file.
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

/// Writes to syslog and to the log file, where those are turned on. slurmd keeps what a hook prints only if
/// the hook fails.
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

constexpr Seconds usual_prolog_timeout = 5s;
constexpr Seconds usual_epilog_timeout = 45s;

/// Each stage of a hook has an earlier deadline than the next, so that the next still has time if that stage
/// overruns.
struct Deadlines {
  Time for_waiting;
  Time for_the_steps;
  Time for_the_logs;
};

/// A timeout that the site has configured holds whatever happens. The default timeouts do not count the
/// driver's start.
Deadlines share_out(Time start, std::optional<Hook> hook, const HookOptions& options, Seconds start_time) {
  const Seconds limit = hook == Hook::epilog
                            ? options.epilog_timeout.value_or(usual_epilog_timeout + start_time)
                            : options.prolog_timeout.value_or(usual_prolog_timeout + start_time);
  const Seconds margin = std::min<Seconds>(limit / 20, 500ms);
  return {after(start, limit - 4 * margin), after(start, limit - 2 * margin), after(start, limit - margin)};
}

HookReport inspect_node(Hook hook, const Job& job, const HookOptions& options, Time start) {
  Deadlines deadlines = share_out(start, hook, options, 0s);
  const auto work = [&](const TakeLine& send) {
    ReportBuilder progress{[&](const HookReport& so_far) {
      deadlines = share_out(start, hook, options, so_far.start_time);
      send(encode_report(so_far));
    }};
    take_steps(hook, job, options, deadlines.for_waiting, progress);
  };
  HookReport report;
  StartNotice notice;
  const auto in_time = do_by(deadlines.for_the_steps, work, [&](std::string_view line) {
    report = decode_report(line).value_or(report);
    deadlines = share_out(start, hook, options, report.start_time);
    notice.note(report.start_time);
  });
  if (!in_time) {
    report.findings.push_back({HookCondition::error, in_time.error()});
  } else if (!report.stage.empty()) {
    report.findings.push_back(
        {*in_time ? HookCondition::error : HookCondition::timeout,
         {fmt::format("{} while {}", *in_time ? "its worker died" : "time ran out", report.stage),
          "look in dmesg for GPU errors, hung tasks or a lack of memory"}});
  }
  return report;
}

CommandResult announce(const Conclusion& conclusion, const HookOptions& options, Time deadline) {
  const auto lines = conclusion_lines(conclusion);
  // A failed write must not change the exit code, or Slurm would drain the node.
  CommandResult result{.exit_code = conclusion.exit_code(),
                       .as_json = options.json,
                       .json = conclusion_json(conclusion),
                       .needs_its_output = false};
  for (const auto& line : lines) result.message += fmt::format("gputare: {}\n", line.text);
  if (const auto logged = write_logs(lines, options, deadline); !logged) result.warnings = {logged.error()};
  return result;
}

}  // namespace

CommandResult run_hook(std::optional<Hook> hook, HookOptions options, const std::optional<Error>& misuse,
                       Time start) {
  std::signal(SIGPIPE, SIG_IGN);  // Death by a signal would drain the node.
  if (misuse) {
    options.kill = false;
    std::erase_if(options.drain_on,
                  [](HookCondition condition) { return condition != HookCondition::error; });
  }

  Conclusion conclusion{.hook = hook};
  auto& findings = conclusion.report.findings;
  if (const auto job = hook ? std::optional{read_job(*hook)} : std::nullopt; job && *job) {
    conclusion.job_id = (*job)->id;
    conclusion.report = inspect_node(*hook, **job, options, start);
  } else if (job) {
    findings.push_back({HookCondition::error, job->error()});
  }
  if (misuse) findings.insert(findings.begin(), {HookCondition::error, *misuse});
  conclusion.duration = BootClock::now() - start;
  std::ranges::set_intersection(conclusion.report.conditions(), options.drain_on,
                                std::inserter(conclusion.drains_for, conclusion.drains_for.end()));
  return announce(conclusion, options,
                  share_out(start, hook, options, conclusion.report.start_time).for_the_logs);
}

}  // namespace gputare::hooks
