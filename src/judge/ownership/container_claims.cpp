#include "judge/ownership/container_claims.hpp"

#include <algorithm>

namespace gputare {
namespace {

constexpr std::size_t most_claims = 256;

bool is_named_by(const ContainerClient& client, const Container& container) {
  return client.target && goes_by(container, *client.target);
}

bool names_another(const ContainerClient& client, const Container& container) {
  return client.target && container.name && !is_named_by(client, container);
}

bool may_have_started(const ContainerClient& client, const ProcessFacts& process, const RunIdentity& run) {
  const Container& container = *process.container;
  const std::uint64_t born = container.start_ticks.value_or(0);
  if (is_named_by(client, container)) return run.began_before(client.enters ? process.id.start_ticks : born);
  // No name tells, so the times must. The kubelet starts a pod's containers, whatever clients there are.
  if (names_another(client, container) || container.pod_uid) return false;
  if (client.enters) return container.entered_ticks >= client.start_ticks;
  // One that gives a name may be younger than its container, as `docker wait` is.
  return client.target ? run.began_before(born) : born >= client.start_ticks;
}

}  // namespace

bool ContainerClaims::covers(const ProcessFacts& process, std::span<const ContainerClient> clients,
                             const RunIdentity& run) {
  if (!process.container || !run.began_before(process.id.start_ticks)) return false;
  const Container& container = *process.container;
  // A name may come after the container has been claimed by its age.
  std::erase_if(claims_, [&](const Claim& claim) {
    return claim.container == container.id && names_another(claim.client, container);
  });
  if (std::ranges::any_of(claims_, [&](const Claim& claim) {
        return claim.container == container.id && may_have_started(claim.client, process, run);
      }))
    return true;

  const ContainerClient* chosen = nullptr;
  for (const ContainerClient& client : clients) {
    if (!may_have_started(client, process, run)) continue;
    const bool is_free = std::ranges::count(claims_, client, &Claim::client) == 0;
    if (is_named_by(client, container) || (is_free && chosen == nullptr)) chosen = &client;
  }
  if (chosen == nullptr) return false;
  if (claims_.size() == most_claims) claims_.pop_front();
  claims_.push_back({*chosen, container.id});
  return true;
}

}  // namespace gputare
