#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "base/time.hpp"
#include "commands/monitor/job_files.hpp"
#include "commands/monitor/readings.hpp"
#include "record/model/process.hpp"

// Which Slurm jobs have this node's GPUs. Asking Slurm is slow, so the monitor calls `look_up_jobs` on
// another thread.

namespace gputare::monitor {

/// The jobs that have a slurmstepd on this node.
std::set<std::string> jobs_with_a_step(const Path& procfs);

struct JobQuestion {
  std::string id;
  unsigned owner = 0;
  bool lacks_names = false;
  /// Only the prolog's file shows the job, so the job may have ended without its epilog.
  bool may_be_over = false;
};

struct JobAnswer {
  enum class Life { unknown, runs, over };

  JobQuestion question;
  std::optional<JobDetails> details;
  Life life = Life::unknown;
};

/// Slurm's controller is asked only for what the node cannot tell, and never with a `limit` of 0. The
/// questions that are left when the limit has passed get no answer.
std::vector<JobAnswer> look_up_jobs(const std::vector<JobQuestion>& questions, const Path& procfs,
                                    Seconds limit);

/// The jobs on this node's GPUs, known from their processes and from the prolog's files. A job is forgotten
/// once neither shows it. The cache reads no file and no clock.
class JobCache {
 public:
  /// A job that only its file shows is dropped when nothing has confirmed it for this long.
  static constexpr Seconds longest_doubt = 24h;

  /// `recheck` is the time between two questions to Slurm about one job.
  explicit JobCache(Seconds recheck) : recheck_(recheck) {}

  void update(Time now, std::span<const JobFile> files, std::span<const GpuState> gpus);
  [[nodiscard]] std::vector<JobQuestion> questions(Time now) const;
  void take(Time now, const JobAnswer& answer);

  /// Returns the id of the process's job, as a number where a file maps the job's SLUID to one.
  [[nodiscard]] std::optional<std::string> job_of(const GpuProcess& process) const;
  [[nodiscard]] std::vector<std::string> allocated(const std::string& gpu) const;
  [[nodiscard]] JobDetails details(const std::string& id) const;

 private:
  struct Known {
    /// A detail never changes once it is known, so that the job's labels stay the same.
    JobDetails details;
    std::optional<JobFile> file;
    bool has_a_process = false;
    int times_asked = 0;
    Time next_question;
    Time confirmed;
    Time next_check;
    bool over = false;
  };

  void take_files(Time now, std::span<const JobFile> files);

  Seconds recheck_;
  std::map<std::string, Known> jobs_;
};

}  // namespace gputare::monitor
