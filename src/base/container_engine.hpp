#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "base/names.hpp"

namespace gputare {

/// What has started the container that gputare runs in.
enum class ContainerEngine { docker, podman, kubernetes };

constexpr auto names(ContainerEngine /*tag*/) {
  return std::to_array<Named<ContainerEngine>>({{ContainerEngine::docker, "docker"},
                                                {ContainerEngine::podman, "podman"},
                                                {ContainerEngine::kubernetes, "kubernetes"}});
}

/// Goes by the marks that each engine leaves in its containers.
std::optional<ContainerEngine> own_container_engine();

/// How an engine's user gives something to a container, for use in advice.
struct EngineWords {
  std::string_view gpu;
  std::string_view daemons_socket;
  std::string_view host_pids;
  std::string_view admin_capability;
  /// The group's number follows this.
  std::string_view group;
  /// How two containers come to have one PID namespace.
  std::string_view shared_pids;
};

/// An unknown engine gets Docker's words, which are the best known.
const EngineWords& words_of(std::optional<ContainerEngine> engine);

}  // namespace gputare
