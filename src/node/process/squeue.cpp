#include "node/process/squeue.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <random>
#include <vector>

#include "base/os/child_process.hpp"
#include "base/text.hpp"

namespace gputare {
namespace {

// squeue prints a job's name raw, newlines and all. So it comes last, and each row stands between two copies
// of a mark that no name can foresee.
constexpr std::string_view squeue_columns = "%A|%i|%F|%K|%D|%u|%a|%P|%q|%j";

std::optional<JobDetails> parse_squeue_row(std::string_view row) {
  enum Column : std::size_t { number, id, array_job, array_task, nodes, user, account, partition, qos, name };
  const auto cells = split(row, '|');
  if (cells.size() <= name) return std::nullopt;
  const auto cell = [&](Column column) {
    const auto text = cells[column];
    return text.empty() || text == "(null)" || text == "N/A" ? std::nullopt
                                                             : std::optional<std::string>{text};
  };
  JobDetails details{
      .number = cell(number),
      .name = std::string{row.substr(static_cast<std::size_t>(cells[name].data() - row.data()))},
      .user = cell(user),
      .account = cell(account),
      .partition = cell(partition),
      .qos = cell(qos),
      .node_count = parse_integer<int>(cells[nodes]),
      .array_job = cell(array_task) ? cell(array_job) : std::nullopt,
      .array_task = cell(array_task)};
  if (const auto parts = split(cells[id], '+'); parts.size() == 2) {
    details.het_job = parts[0];
    details.het_offset = parse_integer<int>(parts[1]);
  }
  return details;
}

std::vector<std::string_view> rows_between(std::string_view text, const std::string& mark) {
  std::vector<std::string_view> rows;
  while (true) {
    const auto open = text.find(mark);
    const auto close = open == std::string_view::npos ? open : text.find(mark, open + mark.size());
    if (close == std::string_view::npos) return rows;
    rows.push_back(text.substr(open + mark.size(), close - open - mark.size()));
    text.remove_prefix(close + mark.size());
  }
}

constexpr Seconds controller_limit = 2s;
constexpr Seconds shortest_job_memory = 2s;
constexpr Seconds longest_job_memory = 30s;

// A job that is pending again has been requeued, and has lost its nodes.
constexpr std::array<std::string_view, 12> ended_job_states{
    "BOOT_FAIL", "CANCELLED", "COMPLETED",     "COMPLETING", "DEADLINE", "FAILED",
    "NODE_FAIL", "PENDING",   "OUT_OF_MEMORY", "PREEMPTED",  "REQUEUED", "TIMEOUT"};

bool controller_shows_others_jobs() {
  const auto config = controllers_config();
  for (const auto line : split(config, '\n'))
    if (line.starts_with("PrivateData")) return line.find("jobs") == std::string_view::npos;
  return false;
}

bool controller_says_over(const std::string& job_id, unsigned owner) {
  const auto answer = run_squeue(job_id, "%A %T", controller_limit, SlurmCluster::local);
  if (!answer) return false;
  if (!answer->exited_with(0) && answer->output.find("Invalid job id specified") == std::string::npos)
    return false;
  // An array's own number lists all of its tasks.
  if (const auto state = find_value(answer->output, job_id, ' '))
    return std::ranges::count(ended_job_states, *state) > 0;
  if (answer->exited_with(0) && !trim(answer->output).empty()) return false;
  return ::geteuid() == 0 || ::geteuid() == owner || controller_shows_others_jobs();
}

struct RememberedJobState {
  Time first_asked;
  Time good_until;
  bool over = false;
};

}  // namespace

std::vector<std::string> steering_variables() {
  constexpr auto prefixes = std::to_array<std::string_view>({"SLURM_", "SLURMD_", "SRUN_", "SQUEUE_"});
  constexpr auto kept =
      std::to_array<std::string_view>({"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS",
                                       "SLURM_WORKING_CLUSTER", "SLURM_JWT", "SLURM_SACK_SOCKET"});
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto name = split(*entry, '=').front();
    if (std::ranges::any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); }) &&
        std::ranges::count(kept, name) == 0)
      names.emplace_back(name);
  }
  return names;
}

SystemResult<ProgramResult> run_slurm_program(std::vector<std::string> words, Seconds limit,
                                              SlurmCluster cluster) {
  const auto program = find_program(words.front());
  if (!program) return tl::make_unexpected(SystemError{ENOENT});
  words.front() = *program;
  std::vector<std::string> command{"/usr/bin/env"};
  if (cluster == SlurmCluster::local) command.insert(command.end(), {"-u", "SLURM_CLUSTERS"});
  for (const auto& name : steering_variables()) command.insert(command.end(), {"-u", name});
  command.insert(command.end(), words.begin(), words.end());
  return run_program(std::move(command), limit);
}

SystemResult<ProgramResult> run_squeue(const std::string& job_id, std::string_view format, Seconds limit,
                                       SlurmCluster cluster) {
  return run_slurm_program({"squeue", "--noheader", "--all", "--states=all", "--jobs=" + job_id,
                            fmt::format("--format={}", format)},
                           limit, cluster);
}

void JobDirectory::complete(ProcessFacts& process) {
  if (!process.slurm || process.slurm->job.empty() || (process.job && process.job->name)) return;
  const auto [answer, is_new] = answers_.try_emplace(process.slurm->job);
  if (is_new) answer->second = ask(*process.slurm);
  if (answer->second) process.job = answer->second;
}

std::optional<JobDetails> JobDirectory::ask(const SlurmStep& step) {
  if (time_left_ <= 0s) return std::nullopt;
  std::random_device random;
  const std::string mark = fmt::format("@{:08x}{:08x}@", random(), random());
  const Time start = BootClock::now();
  const auto result =
      run_squeue(step.job, fmt::format("{0}{1}{0}", mark, squeue_columns), time_left_, SlurmCluster::local);
  time_left_ -= BootClock::now() - start;
  timed_out_ = timed_out_ || (result && !result->wait_status);
  if (!result || !result->exited_with(0)) return std::nullopt;

  // The first job of an array, or of a heterogeneous job, brings all the others along.
  for (const auto row : rows_between(result->output, mark))
    if (auto details = parse_squeue_row(row);
        details && (step.sluid == step.job || details->number == step.job))
      return details;
  return std::nullopt;
}

std::string controllers_config() {
  const auto config =
      run_slurm_program({"scontrol", "show", "config"}, controller_limit, SlurmCluster::local);
  return config ? config->output : "";
}

bool job_is_over(const std::string& job_id, unsigned owner) {
  if (environment_variable("SLURM_JOB_ID") == job_id) return false;
  static std::mutex mutex;
  static std::map<std::string, RememberedJobState> answers;
  const std::scoped_lock guard{mutex};
  const Time now = BootClock::now();
  std::erase_if(answers,
                [&](const auto& old) { return now > after(old.second.good_until, longest_job_memory); });
  RememberedJobState& answer = answers.try_emplace(job_id, RememberedJobState{now, now}).first->second;
  if (now < answer.good_until) return answer.over;
  answer.over = controller_says_over(job_id, owner);
  const bool slow = BootClock::now() - now >= controller_limit;
  const Seconds memory = slow ? longest_job_memory : Seconds{now - answer.first_asked} / 4;
  answer.good_until = after(BootClock::now(), std::clamp(memory, shortest_job_memory, longest_job_memory));
  return answer.over;
}

}  // namespace gputare
