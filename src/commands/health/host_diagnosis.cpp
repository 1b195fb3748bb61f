// What `doctor` says of the host, and of the route by which clocks would be locked.

#include <fcntl.h>
#include <fmt/format.h>
#include <gnu/libc-version.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/container_engine.hpp"
#include "base/os/child_process.hpp"
#include "base/os/gvisor.hpp"
#include "base/os/user.hpp"
#include "base/text.hpp"
#include "commands/health/doctor.hpp"
#include "node/keeper/probe.hpp"
#include "node/keeper/survey.hpp"
#include "node/process/procfs.hpp"
#include "node/process/slurm_job.hpp"
#include "output/locks.hpp"

namespace gputare::health {
namespace {

// The environment also holds secrets, so no name is matched by a pattern.
constexpr std::array telling_variables{"CUDA_VISIBLE_DEVICES",
                                       "CUDA_DEVICE_ORDER",
                                       "CUDA_MPS_PIPE_DIRECTORY",
                                       "NVIDIA_VISIBLE_DEVICES",
                                       "NVIDIA_DRIVER_CAPABILITIES",
                                       "ROCR_VISIBLE_DEVICES",
                                       "HIP_VISIBLE_DEVICES",
                                       "ROCM_PATH",
                                       "LD_LIBRARY_PATH",
                                       "LD_PRELOAD",
                                       "SLURM_JOB_ID",
                                       "SLURM_JOB_GPUS",
                                       "SLURM_STEP_GPUS",
                                       "GPUTARE_CONFIG"};

std::string distribution() {
  for (const char* const file : {"/etc/os-release", "/usr/lib/os-release"}) {
    const std::string text = read_attribute(file).value_or("");
    std::string name{find_value(text, "PRETTY_NAME", '=').value_or("")};
    std::erase(name, '"');
    if (!name.empty()) return name;
  }
  return "an unknown distribution";
}

Item state_folder_item(const Path& folder) {
  const std::string next_step =
      fmt::format("as root: install -d -m 1777 {}; or give every user the same --state-dir",
                  shell_words(std::array{folder.native()}));
  const auto unusable = [&](const std::string& why) {
    return Item{"state folder", Severity::lacking,
                fmt::format("{} {}, so runs cannot take turns or lock clocks", folder.native(), why),
                next_step};
  };
  const auto may_write = [](const Path& path) {
    return ::faccessat(AT_FDCWD, path.c_str(), W_OK | X_OK, AT_EACCESS) == 0;
  };
  struct stat status{};
  if (::stat(folder.c_str(), &status) != 0) {
    if (errno != ENOENT) return unusable("cannot be reached: " + SystemError{errno}.text());
    std::error_code ignored;
    Path above = std::filesystem::absolute(folder, ignored);
    while (above.has_relative_path() && !file_exists(above)) above = above.parent_path();
    if (!may_write(above)) return unusable("does not exist and cannot be made");
    return {"state folder", Severity::fine, folder.native() + " will be made by the first run"};
  }
  if (!S_ISDIR(status.st_mode)) return unusable("is not a folder");
  if (!may_write(folder)) return unusable("cannot be written");
  const bool is_shared = (status.st_mode & S_IWOTH) != 0;
  return {
      "state folder", Severity::fine,
      fmt::format("{}, which {} can write", folder.native(), is_shared ? "every user" : "not every user")};
}

/// Tries the routes to privilege in the order in which a lock does. The daemon reveals its rules only by
/// refusing a lock.
Item route_item(const GpuInfo& gpu, const Result<>& daemon, const Path& sysfs) {
  const auto works = [&](std::string_view route) {
    return Item{"privilege", Severity::fine,
                fmt::format("clocks would be locked by {}{}",
                            daemon ? "the daemon, or where its rules refuse, by " : "", route)};
  };
  const auto own = probe_own_privilege(gpu, sysfs);
  if (own) return works("this process");
  const auto sudo = probe_sudo(gpu);
  if (sudo) return works("sudo nvidia-smi");
  if (daemon)
    return {"privilege", Severity::fine,
            "only the daemon could lock clocks; whether its rules allow that is not known here",
            "to find out: gputare run --lock-clocks MHZ -- true"};

  std::string next_step = "for the daemon, " + daemon.error().next_step;
  for (const Error& denial : {own.error(), sudo.error()})
    if (!denial.next_step.empty()) next_step += ". Or " + denial.next_step;
  return {"privilege", Severity::lacking,
          fmt::format("clocks cannot be locked: no daemon; {}; {}", own.error().what, sudo.error().what),
          next_step};
}

Item container_view_item(const Hello& hello) {
  const std::string place = "a PID namespace, as in a container";
  const auto refused =
      std::ranges::find_if(hello.gpus, [](const GpuInfo& gpu) { return gpu.why_no_daemon.has_value(); });
  if (refused != hello.gpus.end())
    return {"PID view", Severity::lacking,
            fmt::format("{}: processes outside it cannot be named; gputare daemon: {}", place,
                        refused->why_no_daemon->what),
            way_to_see_all_processes(*refused)};
  if (std::ranges::any_of(hello.gpus, &GpuInfo::listed_by_daemon))
    return {"PID view", Severity::fine, place + ", with the host's view of its GPUs from gputare daemon"};
  return {"PID view", Severity::lacking, place + ": processes outside it cannot be named",
          way_to_see_all_processes(false, own_container_engine())};
}

}  // namespace

void Diagnosis::add(Item item) {
  const auto same = std::ranges::find_if(items, [&](const Item& other) {
    return !item.gpus.empty() && !other.gpus.empty() && other.topic == item.topic &&
           other.found == item.found && other.next_step == item.next_step;
  });
  if (same == items.end()) return items.push_back(std::move(item));
  same->gpus.insert(same->gpus.end(), item.gpus.begin(), item.gpus.end());
}

void describe_system(Diagnosis& diagnosis) {
  utsname system{};
  ::uname(&system);
  diagnosis.kernel = fmt::format("{} {} {}", system.sysname, system.release, system.machine);
  diagnosis.distribution = distribution();
  diagnosis.libc = fmt::format("glibc {}", ::gnu_get_libc_version());
  diagnosis.user = user_name(::geteuid());
  for (const char* const name : telling_variables)
    if (const auto value = environment_variable(name)) diagnosis.variables.emplace_back(name, *value);
}

void diagnose_pid_view(const CheckOptions& options, Diagnosis& diagnosis) {
  const Path procfs = options.procfs.value_or("/proc");
  if (in_gvisor())
    return diagnosis.add({"PID view", Severity::lacking,
                          "a gVisor sandbox: processes outside it cannot be named",
                          "run gputare outside the sandbox"});
  if (!options.procfs && !in_host_pid_namespace())
    return diagnosis.add(container_view_item(diagnosis.snapshot.hello));
  if (!read_stat(procfs, 1))
    return diagnosis.add({"PID view", Severity::lacking,
                          procfs.native() + " does not show other users' processes, so they cannot be named",
                          "check --procfs; under hidepid, join the group that the mount's gid= names"});
  diagnosis.add({"PID view", Severity::fine,
                 options.procfs ? procfs.native() + ", which was given as the host's" : "the host's"});
}

void diagnose_state_folder(const CheckOptions& options, Diagnosis& diagnosis) {
  diagnosis.add(state_folder_item(options.state_dir));
  for (const SeenLock& lock : survey_locks(options.state_dir))
    diagnosis.add({"lock", lock.abandoned ? Severity::lacking : Severity::fine,
                   fmt::format("{}: {}", lock.gpu, describe(lock)), lock.abandoned ? "gputare restore" : ""});
}

void diagnose_slurm(Diagnosis& diagnosis) {
  std::vector<std::string> found;
  std::vector<std::string> lacking;
  for (const char* const name : {"srun", "squeue", "scontrol"}) {
    const auto file = find_program(name);
    (file ? found : lacking).push_back(file ? file->native() : name);
  }
  const auto step = own_slurm_step();
  const std::string place =
      step ? fmt::format("this process is in job {}", step->job) : "this process is in no job";
  if (lacking.empty()) return diagnosis.add({"Slurm", Severity::fine, join(found, ", ") + "; " + place});
  if (found.empty() && !step && !environment_variable("SLURM_JOB_ID"))
    return diagnosis.add({"Slurm", Severity::absent, "srun, squeue and scontrol are not on PATH"});
  diagnosis.add(
      {"Slurm", Severity::lacking, fmt::format("not on PATH: {}; {}", join(lacking, ", "), place),
       "add Slurm's programs to PATH: --slurm needs them, and so do the names of other users' jobs"});
}

void diagnose_privilege(const CheckOptions& options, Diagnosis& diagnosis) {
  const auto daemon =
      probe_daemon(options.socket, std::min<Seconds>(options.driver_timeout, options.timeout / 5));
  diagnosis.add({"daemon", daemon ? Severity::fine : Severity::absent,
                 daemon ? fmt::format("it listens at {}, and admits this user", options.socket.native())
                        : daemon.error().what});
  // The answer is the same for all GPUs of a vendor, and sudo is slow to ask.
  for (const auto& [vendor, name] : names(Vendor{})) {
    std::vector<int> gpus;
    for (const GpuSnapshot& gpu : diagnosis.snapshot.gpus)
      if (gpu.state.info.vendor == vendor && !gpu.unread) gpus.push_back(gpu.state.info.index);
    if (gpus.empty()) continue;
    const GpuInfo& gpu = diagnosis.snapshot.hello.gpus.at(static_cast<std::size_t>(gpus.front()));
    Item route = route_item(gpu, daemon, options.sysfs);
    route.gpus = std::move(gpus);
    diagnosis.add(std::move(route));
  }
}

}  // namespace gputare::health
