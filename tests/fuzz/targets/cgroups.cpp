// /proc/PID/cgroup. A user may name the folders of a delegated subtree as they like.

#include <fmt/format.h>

#include "fuzz/target.hpp"
#include "node/process/cgroup.hpp"

namespace gputare::fuzz {
namespace {

void check_cgroups(std::string_view text) {
  const auto occurs = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  const auto [slurm, job_uid, container] = parse_membership(text);
  if (slurm) {
    require(occurs("slurm") && occurs(slurm->job) && occurs(slurm->step.value_or("")), "no job is invented");
    require(slurm->sluid || slurm->job.find_first_not_of("0123456789") == std::string::npos,
            "a job is a number or a SLUID");
  }
  require(!job_uid || (slurm && occurs("uid_")), "an owner comes with a job, and root is no default");
  if (container) {
    require(occurs(container->id), "no container is invented");
    require(!container->id.empty() || container->pod_uid, "a container has an id, or is a pod");
    require(container->pod_uid.value_or("").find_first_not_of("0123456789abcdef-") == std::string::npos,
            "a pod's UID is safe in a file's name");
  }

  const auto twice = parse_membership(fmt::format("{0}\n{0}\n", text));
  require(twice.slurm == slurm && twice.container == container, "controllers that agree change nothing");
  const auto line = text.substr(0, text.find('\n'));
  require(!parse_membership(fmt::format("0::/user.slice/user@1000.service/{}", line)).slurm,
          "a user cannot forge a job");
}

Texts cgroup_seeds() {
  const std::string id(64, 'a');
  return {
      "0::/system.slice/slurmstepd.scope/job_4242/step_0+1/user/task_3\n",
      "0::/system.slice/n1_slurmstepd.scope/sEKNKTV3WPV500/step_batch/user\n",
      "7:freezer:/slurm/uid_1000/job_17\n4:memory:/slurm_n1/uid_1000/job_17/step_extern\n",
      "0::/system.slice/docker-" + id + ".scope\n",
      "3:cpu:/docker/" + id + "\n2:pids:/docker/" + id + "/libpod-" + id + "\n",
      "0::/kubepods.slice/kubepods-burstable-pod0a1b2c3d_0000_1111_2222_333344445555.slice:cri-containerd:" +
          id,
      "0::/default/trainer\n"};
}

const Registration cgroups{[] {
  return Target{
      "cgroups",
      check_cgroups,
      cgroup_seeds,
      {"/", ":/", "user@0.service", "system", "pod", "-pod", "crio-", "nerdctl-", "conmon-", ".scope"}};
}};

}  // namespace
}  // namespace gputare::fuzz
