#include "commands/health/check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "commands/health/check_output.hpp"
#include "commands/health/checks.hpp"
#include "node/keeper/survey.hpp"
#include "node/process/slurm_job.hpp"
#include "session/queue/holds.hpp"

namespace gputare::health {
namespace {

Answer answer_with(const Examination& examination, const std::vector<Finding>& findings,
                   const CheckOptions& options) {
  return {exit_code_of(worst_of(findings)),
          options.json ? check_json(examination, findings) : nagios_text(examination, findings, options)};
}

void look_and_judge(const CheckOptions& options, const Deadline& deadline, const Offer& offer) {
  NodeFacts facts;
  const auto begin = [&](std::string_view step) {
    auto findings = judge_node(facts, options);
    const auto milder =
        std::ranges::find_if(findings, [](const Finding& f) { return f.state <= State::unknown; });
    findings.insert(milder, {.state = State::unknown,
                             .text = {fmt::format("no answer in time from {}", step), "raise --timeout"}});
    offer(answer_with(facts.examination, findings, options));
  };

  begin("the drivers");
  facts.examination = examine(options, deadline, [&](const Hello& hello, const ExaminedGpu& gpu) {
    return is_occupied({hello, gpu, options});
  });
  begin("the PCI bus in sysfs");
  facts.sees_whole_node = facts.examination.hello.sees_host_pids && !own_slurm_step();
  facts.bus = list_pci_devices(options.sysfs);
  if (options.wants(HealthCheck::locks)) {
    begin("the state folder, or Slurm about a job's lock");
    facts.locks = survey_locks(options.state_dir);
    facts.holds = survey_holds(options.state_dir);
    if (const auto listed = list_folder(options.state_dir); !listed && listed.error().code != ENOENT)
      facts.unread_journal = listed.error();
  }
  offer(answer_with(facts.examination, judge_node(facts, options), options));
}

}  // namespace

Answer check_node(const CheckOptions& options, Time start) {
  if (std::ranges::none_of(names(HealthCheck{}),
                           [&](const auto& check) { return options.wants(check.value); }))
    return refuse_check({"--skip-checks leaves nothing to check",
                         "skip fewer, here or in the config file, or name more in --checks"},
                        options.json);
  auto answer = answer_by(start, options, [&](const Deadline& deadline, const Offer& offer) {
    look_and_judge(options, deadline, offer);
  });
  return answer ? std::move(*answer) : refuse_check(answer.error(), options.json);
}

Answer refuse_check(const Error& error, bool as_json) {
  CheckOptions options;
  options.json = as_json;
  return answer_with({}, {{.state = State::unknown, .text = error}}, options);
}

}  // namespace gputare::health
