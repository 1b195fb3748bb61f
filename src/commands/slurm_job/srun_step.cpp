#include "commands/slurm_job/srun_step.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/os/child_process.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "commands/slurm_job/allocation.hpp"
#include "commands/slurm_job/protocol.hpp"
#include "node/process/squeue.hpp"

namespace gputare {
namespace {

constexpr std::size_t longest_srun_line = std::size_t{1} << 20U;
constexpr std::size_t most_unsent_orders = std::size_t{1} << 20U;
constexpr std::size_t messages_kept = 3;
constexpr std::size_t longest_message_kept = 300;
// A job that writes faster than the supervisor can read must not keep the supervisor from its signals.
constexpr Seconds longest_listen = 100ms;

std::vector<std::string> srun_words(const NodeGroup& group, const SrunStep::Launch& launch) {
  const auto count = std::to_string(group.nodes.size());
  std::vector<std::string> words{"srun", "--job-name=gputare", "--jobid=" + launch.job_id, "--nodes=" + count,
                                 "--ntasks=" + count, "--ntasks-per-node=1", "--export=ALL", "--mpi=none",
                                 // The step takes nothing from the job's other steps, and is not held to one
                                 // CPU.
                                 "--overlap", "--mem=0", "--whole",
                                 // When one node's task ends, the other nodes' tasks go on.
                                 "--kill-on-bad-exit=0", "--wait=0", "--no-kill"};
  if (!group.gres.empty()) words.push_back("--gres=" + group.gres);
  // With --nodelist instead, Slurm 22.05 refuses the step if a node that it does not use has fewer GPUs.
  if (!group.others.empty()) words.push_back("--exclude=" + join(group.others, ","));
  if (group.component) words.push_back(fmt::format("--het-group={}", *group.component));
  if (launch.copy) words.push_back("--bcast=" + launch.copy->native());

  // The link in /proc leads to this version even after an upgrade has replaced the file.
  const auto link = fmt::format("/proc/{}/exe", ::getpid());
  words.insert(words.end(), {launch.copy ? link : read_link("/proc/self/exe").value_or(link), "node-runner",
                             build_name()});
  return words;
}

// CMD's own srun is meant to inherit the job's task counts, bindings and containers, but this srun is not.
std::vector<std::string> srun_environment(const std::string& config) {
  auto unwanted = steering_variables();
  unwanted.emplace_back(runner_config_variable);
  std::vector<std::string> entries{fmt::format("{}={}", runner_config_variable, config)};
  for (char** entry = environ; *entry != nullptr; ++entry)
    if (std::ranges::count(unwanted, split(*entry, '=').front()) == 0) entries.emplace_back(*entry);
  return entries;
}

struct StreamEnds {
  UniqueFd ours;
  UniqueFd theirs;

  bool open() {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return false;
    ours = UniqueFd{ends[0]};
    theirs = UniqueFd{ends[1]};
    return ::fcntl(ours.get(), F_SETFL, O_NONBLOCK) == 0;
  }
};

// Passes each whole line to `take`. Returns false at the stream's end.
bool read_lines(LineReader& stream, const std::function<void(std::string_view)>& take) {
  const Time deadline = after(BootClock::now(), longest_listen);
  // A line that has been read but not taken would not end the next poll's wait.
  while (stream.rest().find('\n') != std::string_view::npos || BootClock::now() < deadline) {
    const auto line = stream.next();
    if (!line || !*line) return line && !stream.at_end();
    take(**line);
  }
  return true;
}

}  // namespace

std::string build_name() {
  std::error_code unknown;
  return fmt::format("{}-{}", version, std::filesystem::file_size("/proc/self/exe", unknown));
}

SrunStep::SrunStep(int pid, UniqueFd input, UniqueFd output, UniqueFd messages)
    : pid_(pid),
      input_(std::move(input)),
      output_(std::move(output), longest_srun_line),
      messages_(std::move(messages), longest_srun_line) {}

Result<SrunStep> SrunStep::start(const NodeGroup& group, const Launch& launch) {
  StreamEnds input;
  StreamEnds output;
  StreamEnds messages;
  const auto pid = input.open() && output.open() && messages.open()
                       ? start_detached(srun_words(group, launch), srun_environment(launch.config),
                                        {input.theirs.get(), output.theirs.get(), messages.theirs.get()})
                       : SystemResult<int>{last_error()};
  if (!pid)
    return fail("cannot start srun: " + pid.error().text(),
                "check the limits on processes and open files (ulimit -a)");
  return SrunStep{*pid, std::move(input.ours), std::move(output.ours), std::move(messages.ours)};
}

void SrunStep::send(std::string_view line) {
  if (!input_.closed() && input_.backlog() < most_unsent_orders) input_.send(line);
}

void SrunStep::drain(const Listener& listener) {
  input_.flush();
  output_ended_ = output_ended_ || !read_lines(output_, listener.on_output);
  messages_ended_ =
      messages_ended_ || !read_lines(messages_, [&](std::string_view line) { note(line, listener); });
}

void SrunStep::add_interests(std::vector<pollfd>& interests) const {
  if (input_.backlog() > 0) interests.push_back({.fd = input_.interest().fd, .events = POLLOUT});
  if (!output_ended_) interests.push_back({.fd = output_.fd(), .events = POLLIN});
  if (!messages_ended_) interests.push_back({.fd = messages_.fd(), .events = POLLIN});
}

// A task's end reads "srun: error: n[2-3]: tasks 1-2: Killed".
void SrunStep::note(std::string_view message, const Listener& listener) {
  const auto parts = split(message, ':');
  if (parts.size() >= 5 && parts[0] == "srun" && parts[3].starts_with(" task")) {
    for (const auto& node : expand_hostlist(trim(parts[2])).value_or(std::vector<std::string>{}))
      listener.on_task_failure(node, trim(parts[4]));
  } else if (!trim(message).empty()) {
    last_messages_.emplace_back(trim(message).substr(0, longest_message_kept));
    if (last_messages_.size() > messages_kept) last_messages_.pop_front();
  }
}

std::string SrunStep::with_last_messages(std::string what) const {
  if (last_messages_.empty()) return what;
  return fmt::format("{} ({})", what, join(std::vector(last_messages_.begin(), last_messages_.end()), "; "));
}

void SrunStep::abort() const {
  if (!has_ended()) ::kill(pid_, SIGKILL);
}

}  // namespace gputare
