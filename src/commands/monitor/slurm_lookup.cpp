#include "commands/monitor/slurm_lookup.hpp"

#include <algorithm>

#include "node/keeper/job_state.hpp"
#include "node/process/procfs.hpp"
#include "node/process/slurm_job.hpp"
#include "node/process/squeue.hpp"

namespace gputare::monitor {
namespace {

std::optional<JobDetails> ask_squeue(const std::string& id, Seconds limit) {
  const bool is_sluid = id.find_first_not_of("0123456789") != std::string::npos;
  ProcessFacts member{.slurm = SlurmStep{.job = id, .sluid = is_sluid ? std::optional{id} : std::nullopt}};
  JobDirectory{limit}.complete(member);
  return std::move(member.job);
}

JobAnswer answer_for(const JobQuestion& question, bool has_a_step, Seconds limit) {
  using enum JobAnswer::Life;
  JobAnswer answer{.question = question, .life = has_a_step ? runs : unknown};
  const bool in_doubt = question.may_be_over && !has_a_step;
  if (limit <= 0s || (!in_doubt && !question.lacks_names)) return answer;
  if (in_doubt && job_is_over(question.id, question.owner)) return {.question = question, .life = over};
  // "Not over" is also what a controller that is out of reach gives.
  answer.details = ask_squeue(question.id, limit);
  if (in_doubt && answer.details) answer.life = runs;
  return answer;
}

}  // namespace

std::set<std::string> jobs_with_a_step(const Path& procfs) {
  std::set<std::string> jobs;
  for (const ProcessStat& process : read_all_stats(procfs)) {
    if (!process.name.starts_with("slurmstepd") || read_uid(procfs, process.id.pid) != 0U) continue;
    if (const auto step = parse_stepd_title(read_command(procfs, process.id.pid))) jobs.insert(step->job);
  }
  return jobs;
}

std::vector<JobAnswer> look_up_jobs(const std::vector<JobQuestion>& questions, const Path& procfs,
                                    Seconds limit) {
  const auto running = std::ranges::any_of(questions, &JobQuestion::may_be_over) ? jobs_with_a_step(procfs)
                                                                                 : std::set<std::string>{};
  const Time deadline = after(BootClock::now(), limit);
  std::vector<JobAnswer> answers;
  for (const JobQuestion& question : questions) {
    answers.push_back(answer_for(question, running.contains(question.id), limit));
    if (limit > 0s && BootClock::now() >= deadline) break;
  }
  return answers;
}

}  // namespace gputare::monitor
