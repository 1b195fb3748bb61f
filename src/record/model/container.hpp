#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace gputare {

/// The container that a process is in, by its cgroup.
struct Container {
  /// Nearly always 64 hex digits. Empty for a process of a pod that is in none of its containers.
  std::string id;
  /// "docker", "podman", "containerd" or "cri-o", where the cgroup tells.
  std::optional<std::string> runtime;
  std::optional<std::string> name;
  std::optional<std::string> pod_uid;
  std::optional<std::string> pod;
  std::optional<std::string> pod_namespace;
  /// When the process came into it: its own start, or that of its oldest ancestor in there.
  std::uint64_t entered_ticks = 0;
  /// The start of its oldest process. Looked for only while CMD runs a container client.
  std::optional<std::uint64_t> start_ticks;

  bool operator==(const Container&) const = default;
};

/// A `docker run`, `podman exec` or the like among CMD's processes.
struct ContainerClient {
  int pid = 0;
  std::uint64_t start_ticks = 0;
  /// It starts a process in a container that is up already.
  bool enters = false;
  /// The name or id that its arguments give.
  std::optional<std::string> target;

  bool operator==(const ContainerClient&) const = default;
};

/// Whether `text` is its name, or the start of its id.
bool goes_by(const Container& container, const std::string& text);

/// Its name, or else the 12 digits of its id that `docker ps` shows.
std::string short_name(const Container& container);

}  // namespace gputare
