#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "base/result.hpp"
#include "base/time.hpp"
#include "record/model/slurm.hpp"

// What the prolog leaves for the monitor: STATE/journal-UID/jobs/ID. That folder is proof against other users
// (node/keeper/journal_folder.hpp), and only root's and the reader's own are believed.

namespace gputare::monitor {

struct JobFile {
  std::string id;
  std::optional<std::string> sluid;
  std::optional<unsigned> uid;
  JobDetails details;
  /// UUIDs of whole GPUs, also where the job has a slice of one.
  std::vector<std::string> gpus;
  Time written;

  [[nodiscard]] bool shares_a_gpu_with(const JobFile& other) const;
};

/// Also removes the notes of other boots, and those on the same GPUs that are a day old and have no step.
Result<> write_job_file(const Path& state_dir, const JobFile& job);
void remove_job_file(const Path& state_dir, const std::string& id);

/// Those of this boot.
std::vector<JobFile> read_job_files(const Path& state_dir);

}  // namespace gputare::monitor
