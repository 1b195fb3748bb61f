#include "node/process/cgroup.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "base/text.hpp"

namespace gputare {
namespace {

constexpr std::size_t longest_cgroup_file = 65536;

/// The folders of one cgroup's path, outermost first.
using Levels = std::span<const std::string_view>;

bool consists_of(std::string_view text, std::string_view alphabet) {
  return !text.empty() && text.find_first_not_of(alphabet) == std::string_view::npos;
}

std::optional<std::string_view> after_prefix(std::string_view text, std::string_view prefix) {
  return text.starts_with(prefix) ? std::optional{text.substr(prefix.size())} : std::nullopt;
}

bool is_sluid(std::string_view level) {
  return level.size() == 14 && level.front() == 's' &&
         consists_of(level.substr(1), "0123456789ABCDEFGHJKMNPQRSTVWXYZ");
}

// Where several slurmd may share a host, the node's name is part of the folder's name.
bool is_slurm_root(std::string_view level) {
  return level == "slurm" || level.starts_with("slurm_") || level.ends_with("slurmstepd.scope");
}

// systemd hands this subtree to its user, who may call a folder in it whatever they like.
bool is_delegated(std::string_view level) {
  return level.starts_with("user@") && level.ends_with(".service");
}

void read_step(Levels below_job, SlurmStep& slurm) {
  const auto step = below_job.empty() ? std::nullopt : after_prefix(below_job.front(), "step_");
  if (!step) return;
  const auto parts = split(*step, '+');
  slurm.step = parts.front();
  if (parts.size() > 1) slurm.component = parse_integer<int>(parts[1]);
}

bool read_job(Levels below_root, bool in_scope, Membership& found) {
  std::optional<unsigned> uid;
  if (const auto number = below_root.empty() ? std::nullopt : after_prefix(below_root.front(), "uid_")) {
    uid = parse_integer<unsigned>(*number);
    below_root = below_root.subspan(1);
  }
  if (below_root.empty() || below_root.front() == "system") return false;
  const auto level = below_root.front();
  SlurmStep slurm;
  if (const auto job = after_prefix(level, "job_"); job && consists_of(*job, "0123456789")) {
    slurm.job = *job;
  } else if (in_scope && is_sluid(level)) {
    slurm.sluid = slurm.job = level;
  } else if (!in_scope) {  // In the scope it is some job, whatever a later Slurm calls it.
    return false;
  }
  read_step(below_root.subspan(1), slurm);
  // On cgroup v1 the controllers' paths go to different depths.
  if (!found.slurm || (!found.slurm->step && slurm.step)) found.slurm = slurm;
  if (uid) found.job_uid = uid;
  return true;
}

void find_job(Levels levels, Membership& found) {
  for (std::size_t at = 0; at < levels.size() && !is_delegated(levels[at]); ++at)
    if (is_slurm_root(levels[at]) && read_job(levels.subspan(at + 1), levels[at].ends_with(".scope"), found))
      return;
}

bool is_container_id(std::string_view text) {
  return text.size() == 64 && consists_of(text, "0123456789abcdef");
}

/// Finds a pod's UID in "podUID", "kubepods-burstable-podUID.slice", or the latter followed by
/// ":cri-containerd:ID".
std::optional<std::string> pod_uid_in(std::string_view level) {
  level = level.substr(0, level.find(".slice"));
  const auto start = level.starts_with("pod") ? 0 : level.rfind("-pod");
  if (start == std::string_view::npos) return std::nullopt;
  std::string uid{level.substr(level.find("pod", start) + 3)};
  std::ranges::replace(uid, '_', '-');
  // A static pod's UID has no dashes.
  if ((uid.size() != 36 && uid.size() != 32) || !consists_of(uid, "0123456789abcdef-")) return std::nullopt;
  return uid;
}

/// Recognises "ID" below "docker", "docker-ID.scope" and "...:cri-containerd:ID". A monitor's
/// "libpod-conmon-ID" is not a container.
std::optional<Container> container_in(std::string_view parent, std::string_view level) {
  constexpr auto runtimes =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"docker", "docker"},
                                                                    {"libpod", "podman"},
                                                                    {"crio", "cri-o"},
                                                                    {"containerd", "containerd"},
                                                                    {"nerdctl", "containerd"}});
  if (level.ends_with(".scope")) level.remove_suffix(std::string_view{".scope"}.size());
  const auto cut = level.find_last_of("-:");
  const bool bare = cut == std::string_view::npos;
  const auto id = bare ? level : level.substr(cut + 1);
  if (!is_container_id(id)) return std::nullopt;
  const auto prefix = bare ? parent : level.substr(0, cut);
  for (const auto& [word, runtime] : runtimes)
    if (prefix.ends_with(word)) return Container{.id = std::string{id}, .runtime = std::string{runtime}};
  return bare ? std::optional{Container{.id = std::string{id}}} : std::nullopt;
}

// With containers inside containers the innermost counts, and keeps the pod around it.
std::optional<Container> find_container(Levels levels) {
  std::optional<Container> container;
  std::optional<std::string> pod_uid;
  std::string_view parent;
  for (const auto level : levels) {
    if (auto uid = pod_uid_in(level)) pod_uid = std::move(uid);
    if (auto inner = container_in(parent, level)) container = std::move(inner);
    parent = level;
  }
  // ctr takes any name for an id, and puts it in containerd's namespace "default".
  if (!container && levels.size() == 3 && levels[1] == "default" && !levels[2].empty())
    container = Container{.id = std::string{levels[2]}, .runtime = "containerd"};
  if (!container && pod_uid) container = Container{};
  if (container) container->pod_uid = pod_uid;
  return container;
}

}  // namespace

Membership parse_membership(std::string_view text) {
  Membership found;
  std::size_t container_depth = 0;
  for (const auto line : split(text, '\n')) {
    const auto path = line.find(":/");
    if (path == std::string_view::npos) continue;
    const auto levels = split(line.substr(path + 1), '/');
    find_job(levels, found);
    // An inner engine may use only some of cgroup v1's controllers, and the others show the outer container.
    if (auto container = levels.size() > container_depth ? find_container(levels) : std::nullopt) {
      found.container = std::move(container);
      container_depth = levels.size();
    }
  }
  return found;
}

Membership read_membership(const Path& procfs, int pid) {
  return parse_membership(
      read_file(procfs / std::to_string(pid) / "cgroup", longest_cgroup_file).value_or(""));
}

}  // namespace gputare
