#include "commands/monitor/job_cache.hpp"

#include <algorithm>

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
  // `job_is_over` also returns false when the controller is out of reach, so only details prove that the job
  // runs.
  answer.details = ask_squeue(question.id, limit);
  if (in_doubt && answer.details) answer.life = runs;
  return answer;
}

// Every node of a job asks the same controller, so each node asks only a few times.
constexpr int most_questions_for_names = 3;

void fill_in(JobDetails& details, const JobDetails& more) {
  for (const auto member :
       {&JobDetails::number, &JobDetails::name, &JobDetails::user, &JobDetails::account,
        &JobDetails::partition, &JobDetails::qos, &JobDetails::array_job, &JobDetails::array_task})
    if (!(details.*member)) details.*member = more.*member;
  if (!details.node_count) details.node_count = more.node_count;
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

void JobCache::take_files(Time now, std::span<const JobFile> files) {
  for (auto& [id, job] : jobs_)
    if (std::ranges::count(files, id, &JobFile::id) == 0) job.file.reset();
  for (const JobFile& file : files) {
    Known& job = jobs_[file.id];
    if (job.file && job.file->written == file.written) continue;
    // A requeued job keeps its id, so its entry starts anew. The prolog's details override those from an
    // environment.
    job = {.details = file.details,
           .file = file,
           .confirmed = file.written,
           .next_check = after(file.written, recheck_)};
    for (auto& [id, other] : jobs_)
      if (other.file && other.file->written < file.written && other.file->shares_a_gpu_with(file))
        other.next_check = now;
    // The file that has just appeared may be the older of two on one GPU.
    for (const JobFile& other : files)
      if (other.written > file.written && other.shares_a_gpu_with(file)) job.next_check = now;
  }
}

void JobCache::update(Time now, std::span<const JobFile> files, std::span<const GpuState> gpus) {
  take_files(now, files);
  for (auto& [id, job] : jobs_) job.has_a_process = false;
  for (const GpuState& gpu : gpus) {
    // The last list of a GPU that has gone would confirm a job for ever.
    if (!is_present(gpu) || !gpu.processes) continue;
    for (const GpuProcess& process : *gpu.processes) {
      const auto id = job_of(process);
      if (!id) continue;
      Known& job = jobs_[*id];
      job.has_a_process = true;
      job.confirmed = now;
      if (process.facts->job) fill_in(job.details, *process.facts->job);
    }
  }
  std::erase_if(jobs_, [](const auto& job) { return !job.second.file && !job.second.has_a_process; });
}

std::vector<JobQuestion> JobCache::questions(Time now) const {
  std::vector<JobQuestion> asked;
  for (const auto& [id, job] : jobs_) {
    if (job.over) continue;
    JobQuestion question{.id = id,
                         .owner = job.file ? job.file->uid.value_or(0) : 0,
                         .lacks_names = !job.details.name && job.times_asked < most_questions_for_names &&
                                        now >= job.next_question,
                         .may_be_over = !job.has_a_process && now >= job.next_check};
    if (question.lacks_names || question.may_be_over) asked.push_back(std::move(question));
  }
  return asked;
}

void JobCache::take(Time now, const JobAnswer& answer) {
  const auto found = jobs_.find(answer.question.id);
  if (found == jobs_.end()) return;
  Known& job = found->second;
  if (answer.details) fill_in(job.details, *answer.details);
  if (answer.question.lacks_names) {
    ++job.times_asked;
    job.next_question = after(now, recheck_);
  }
  if (!answer.question.may_be_over || now < job.next_check) return;
  if (answer.life == JobAnswer::Life::runs) job.confirmed = now;
  job.over = answer.life == JobAnswer::Life::over || now - job.confirmed > longest_doubt;
  job.next_check = after(now, recheck_);
}

std::optional<std::string> JobCache::job_of(const GpuProcess& process) const {
  if (!process.facts || !process.facts->slurm) return std::nullopt;
  if (const auto& sluid = process.facts->slurm->sluid)
    for (const auto& [id, job] : jobs_)
      if (job.file && job.file->sluid == sluid) return id;
  return job_id_of(*process.facts);
}

std::vector<std::string> JobCache::allocated(const std::string& gpu) const {
  std::vector<std::string> ids;
  for (const auto& [id, job] : jobs_)
    if (job.file && !job.over && std::ranges::count(job.file->gpus, gpu) > 0) ids.push_back(id);
  return ids;
}

JobDetails JobCache::details(const std::string& id) const {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? JobDetails{} : found->second.details;
}

}  // namespace gputare::monitor
