#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "base/result.hpp"
#include "base/time.hpp"
#include "record/model/process.hpp"

// The prolog leaves a file for each job at STATE/journal-UID/jobs/ID, for the monitor to read. Other users
// cannot write there (see node/keeper/journal.hpp), and the monitor believes only root's files and its own
// user's.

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

/// Writes the job's file. It also removes the files of other boots, and those of day-old jobs on the same
/// GPUs that have no step.
Result<> write_job_file(const Path& state_dir, const JobFile& job);
void remove_job_file(const Path& state_dir, const std::string& id);

/// Reads the job files of this boot.
std::vector<JobFile> read_job_files(const Path& state_dir);

}  // namespace gputare::monitor
