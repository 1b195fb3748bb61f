#pragma once

#include <deque>
#include <span>
#include <string>

#include "judge/ownership/ownership.hpp"

namespace gputare {

/// Which containers on one GPU are the work of CMD's clients. An engine starts a container's processes
/// itself, so ancestry cannot tell. Each client accounts for one container.
class ContainerClaims {
 public:
  bool covers(const ProcessFacts& process, std::span<const ContainerClient> clients, const RunIdentity& run);

 private:
  struct Claim {
    ContainerClient client;
    std::string container;
  };

  /// Oldest first. A claim outlasts its client, as a container can.
  std::deque<Claim> claims_;
};

}  // namespace gputare
