#include "node/process/squeue.hpp"

#include <fmt/format.h>

#include <random>

#include "base/os/program.hpp"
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

}  // namespace

void JobDirectory::complete(ProcessFacts& process) {
  if (!process.slurm || process.slurm->job.empty() || (process.job && process.job->name)) return;
  const auto [answer, is_new] = answers_.try_emplace(process.slurm->job);
  if (is_new) answer->second = ask(*process.slurm);
  if (answer->second) process.job = answer->second;
}

std::optional<JobDetails> JobDirectory::ask(const SlurmStep& step) {
  const auto squeue = time_left_ > 0s ? find_program("squeue") : std::nullopt;
  if (!squeue) return std::nullopt;
  std::random_device random;
  const std::string mark = fmt::format("@{:08x}{:08x}@", random(), random());
  const Time start = BootClock::now();
  const auto result = run_program({*squeue, "--noheader", "--all", "--states=all", "--jobs=" + step.job,
                                   fmt::format("--format={0}{1}{0}", mark, squeue_columns)},
                                  time_left_);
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

}  // namespace gputare
