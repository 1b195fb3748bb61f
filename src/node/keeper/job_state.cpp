#include "node/keeper/job_state.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <vector>

#include "base/os/program.hpp"
#include "base/text.hpp"

namespace gputare {
namespace {

constexpr Seconds controller_limit = 2s;
constexpr Seconds shortest_memory = 2s;
constexpr Seconds longest_memory = 30s;

// A job that is pending again has been requeued, and has lost its nodes.
constexpr std::array<std::string_view, 12> ended_states{
    "BOOT_FAIL", "CANCELLED", "COMPLETED",     "COMPLETING", "DEADLINE", "FAILED",
    "NODE_FAIL", "PENDING",   "OUT_OF_MEMORY", "PREEMPTED",  "REQUEUED", "TIMEOUT"};

/// Without the user's defaults for squeue, which could hide the job.
std::optional<ProgramResult> ask_controller(std::string_view program, const std::vector<std::string>& words) {
  const auto env = find_program("env");
  const auto file = find_program(program);
  if (!env || !file) return std::nullopt;
  std::vector<std::string> command{*env, "-u", "SLURM_CLUSTERS"};
  for (char** variable = environ; *variable != nullptr; ++variable)
    if (const std::string_view text = *variable; text.starts_with("SQUEUE_"))
      command.insert(command.end(), {"-u", std::string{split(text, '=').front()}});
  command.push_back(*file);
  command.insert(command.end(), words.begin(), words.end());
  auto result = run_program(std::move(command), controller_limit);
  return result ? std::optional{std::move(*result)} : std::nullopt;
}

bool controller_shows_others_jobs() {
  const auto config = controllers_config();
  for (const auto line : split(config, '\n'))
    if (line.starts_with("PrivateData")) return line.find("jobs") == std::string_view::npos;
  return false;
}

bool controller_says_over(const std::string& job_id, unsigned owner) {
  const auto answer = ask_controller("squeue", {"-h", "--all", "--states=all", "-o", "%A %T", "-j", job_id});
  if (!answer) return false;
  if (!answer->exited_with(0) && answer->output.find("Invalid job id specified") == std::string::npos)
    return false;
  // An array's own number lists all of its tasks.
  if (const auto state = find_value(answer->output, job_id, ' '))
    return std::ranges::count(ended_states, *state) > 0;
  if (answer->exited_with(0) && !trim(answer->output).empty()) return false;
  return ::geteuid() == 0 || ::geteuid() == owner || controller_shows_others_jobs();
}

struct JobAnswer {
  Time first_asked;
  Time good_until;
  bool over = false;
};

}  // namespace

std::string controllers_config() {
  const auto config = ask_controller("scontrol", {"show", "config"});
  return config ? config->output : "";
}

bool job_is_over(const std::string& job_id, unsigned owner) {
  if (environment_variable("SLURM_JOB_ID") == job_id) return false;
  static std::mutex mutex;
  static std::map<std::string, JobAnswer> answers;
  const std::scoped_lock guard{mutex};
  const Time now = BootClock::now();
  std::erase_if(answers, [&](const auto& old) { return now > after(old.second.good_until, longest_memory); });
  JobAnswer& answer = answers.try_emplace(job_id, JobAnswer{now, now}).first->second;
  if (now < answer.good_until) return answer.over;
  answer.over = controller_says_over(job_id, owner);
  const bool slow = BootClock::now() - now >= controller_limit;
  const Seconds memory = slow ? longest_memory : Seconds{now - answer.first_asked} / 4;
  answer.good_until = after(BootClock::now(), std::clamp(memory, shortest_memory, longest_memory));
  return answer.over;
}

}  // namespace gputare
