#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "commands/monitor/job_files.hpp"
#include "commands/monitor/latest_state.hpp"
#include "commands/monitor/slurm_lookup.hpp"

namespace gputare::monitor {

/// The jobs on this node's GPUs, by their processes and by the prolog's files. A job is forgotten once
/// neither shows it. It reads no file and no clock.
class JobCache {
 public:
  /// A job that only its file speaks for is given up when nothing has confirmed it for this long.
  static constexpr Seconds longest_doubt = 24h;

  /// Such a job is asked about once in `recheck`.
  explicit JobCache(Seconds recheck) : recheck_(recheck) {}

  void update(Time now, std::span<const JobFile> files, std::span<const Watched> gpus);
  [[nodiscard]] std::vector<JobQuestion> questions(Time now) const;
  void take(Time now, const JobAnswer& answer);

  /// The job's number, where its SLUID can be turned into one.
  [[nodiscard]] std::optional<std::string> job_of(const GpuProcess& process) const;
  [[nodiscard]] std::vector<std::string> allocated(const std::string& gpu) const;
  [[nodiscard]] JobDetails details(const std::string& id) const;

 private:
  struct Known {
    /// What is learned first stays, so that the job's labels do.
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
