#include "base/container_engine.hpp"

#include "base/os/files.hpp"

namespace gputare {
namespace {

constexpr EngineWords docker_words{.gpu = "docker run --gpus all",
                                   .daemons_socket = "docker run -v /run/gputare:/run/gputare",
                                   .host_pids = "docker run --pid=host",
                                   .admin_capability = "docker run --cap-add SYS_ADMIN",
                                   .group = "docker run --group-add",
                                   .shared_pids = "docker run --pid=container:NAME"};

constexpr EngineWords podman_words{.gpu = "podman run --device nvidia.com/gpu=all",
                                   .daemons_socket = "podman run -v /run/gputare:/run/gputare",
                                   .host_pids = "podman run --pid=host",
                                   .admin_capability = "podman run --cap-add SYS_ADMIN",
                                   .group = "podman run --group-add",
                                   .shared_pids = "podman run --pid=container:NAME"};

constexpr EngineWords kubernetes_words{.gpu = "nvidia.com/gpu or amd.com/gpu in resources.limits",
                                       .daemons_socket = "a hostPath volume of /run/gputare",
                                       .host_pids = "hostPID: true",
                                       .admin_capability = "SYS_ADMIN in securityContext.capabilities.add",
                                       .group = "in securityContext.supplementalGroups, list",
                                       .shared_pids = "one pod, with shareProcessNamespace: true"};

}  // namespace

std::optional<ContainerEngine> own_container_engine() {
  // Kubernetes comes first, since CRI-O leaves podman's mark in a pod, and cri-dockerd leaves Docker's.
  if (environment_variable("KUBERNETES_SERVICE_HOST")) return ContainerEngine::kubernetes;
  if (file_exists("/run/.containerenv")) return ContainerEngine::podman;
  if (file_exists("/.dockerenv")) return ContainerEngine::docker;
  return std::nullopt;
}

const EngineWords& words_of(std::optional<ContainerEngine> engine) {
  if (engine == ContainerEngine::kubernetes) return kubernetes_words;
  return engine == ContainerEngine::podman ? podman_words : docker_words;
}

}  // namespace gputare
