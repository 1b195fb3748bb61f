#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/names.hpp"
#include "base/result.hpp"
#include "record/model/gpu.hpp"
#include "record/model/process.hpp"

namespace gputare::hooks {

enum class Hook { prolog, epilog };

constexpr auto names(Hook /*tag*/) {
  return std::to_array<Named<Hook>>({{Hook::prolog, "prolog"}, {Hook::epilog, "epilog"}});
}

/// One of the job's GPUs, as Slurm names it.
struct GpuEntry {
  /// A UUID where Slurm gives one, and otherwise a number. The text has not been checked.
  std::string text;
  std::optional<unsigned> number;

  [[nodiscard]] bool is_uuid() const {
    return text.starts_with("GPU-") || text.starts_with("MIG-") || is_bare_uuid(text);
  }
};

/// What Slurm tells a hook about its job.
struct Job {
  /// The job's number, in digits only.
  std::string id;
  std::optional<std::string> sluid;
  /// The leader of a heterogeneous job. Its id is the SLURM_JOB_ID of every component's tasks.
  std::optional<std::string> leader_id;
  std::optional<unsigned> uid;
  std::string user;
  std::string partition;
  std::string cluster;
  /// The details are for the monitor's labels. Which of them a hook gets depends on Slurm's version.
  JobDetails details;

  std::vector<GpuEntry> gpus;
  /// The variable that `gpus` was read from.
  std::string gpu_variable;
  /// Slurm has set AMD's visibility variable, and not NVIDIA's.
  bool is_for_amd = false;
  /// The job has a share of a GPU through gres/mps.
  bool uses_mps = false;
};

/// Whether Slurm has started this process as one of its hooks, so that a failure would drain the node or hold
/// the job.
bool is_called_by_slurm();

/// Reads the job from the environment. It fails where there is no job, or where Slurm has called another hook
/// than `hook`.
Result<Job> read_job(Hook hook);

}  // namespace gputare::hooks
