#include "judge/ownership/roster.hpp"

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
  // No name matches, so the start times must decide. A pod's containers are started by the kubelet, never by
  // a client.
  if (names_another(client, container) || container.pod_uid) return false;
  if (client.enters) return container.entered_ticks >= client.start_ticks;
  // A client that gives a name may be younger than its container, as `docker wait` is.
  return client.target ? run.began_before(born) : born >= client.start_ticks;
}

bool same_process(const GpuProcess& a, const GpuProcess& b) {
  return a.driver_pid == b.driver_pid && (!a.facts || !b.facts || a.facts->id == b.facts->id);
}

bool waits(const RosterEntry& entry) {
  return !entry.presumed_ours && entry.is_new_and_unresolved() && entry.can_work();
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
  if (claims_.size() == most_claims) claims_.erase(claims_.begin());
  claims_.push_back({*chosen, container.id});
  return true;
}

void Roster::update(const Listing& listing, const Policy& policy, const RunIdentity& run) {
  const bool beside_desktop = has_desktop(listing.display_active, listing.processes);
  std::vector<RosterEntry> next;
  for (const GpuProcess& process : listing.processes) {
    const auto known = std::ranges::find_if(
        entries_, [&](const RosterEntry& entry) { return same_process(entry.process, process); });
    RosterEntry entry = known != entries_.end()
                            ? *known
                            : RosterEntry{.predates_command = listing.opening, .first_seen = listing.at};
    auto earlier_facts = std::move(entry.process.facts);
    entry.process = process;
    if (!process.facts) entry.process.facts = std::move(earlier_facts);
    entry.owner = owner_of(entry.process, policy, &run, beside_desktop);
    // Ranks that draw as well as compute share the GPU's time, so each may be as light as a desktop's
    // process.
    if (entry.owner == Owner::desktop && process.compute && !entry.process.facts && !entry.predates_command &&
        process.busy && *process.busy >= policy.thresholds.desktop_busy)
      entry.owner = Owner::unknown;
    if (entry.owner != Owner::unknown || !entry.could_work) entry.presumed_ours.reset();
    entry.could_work = entry.could_work || entry.can_work();
    entry.met_a_holder = entry.met_a_holder || listing.device_holders > 0;
    next.push_back(std::move(entry));
  }
  std::ranges::sort(next, {},
                    [](const RosterEntry& one) { return std::pair{one.first_seen, one.process.driver_pid}; });
  entries_ = std::move(next);
  lists_the_dead_ = lists_the_dead_ || listing.ended_holders.has_value();
  const auto queued = std::ranges::count_if(entries_, [](const RosterEntry& one) {
    return one.is_new_and_unresolved() && one.process.has_queue.value_or(false);
  });
  is_crowded_ = listing.device_holders > 0 && queued > listing.device_holders;
  holders_ = std::ptrdiff_t{listing.device_holders} + listing.ended_holders.value_or(0);
  presume_by_open_devices(listing.new_processes_elsewhere);
  presume_by_company(listing, run);
}

bool Roster::lacks_places() const { return std::ranges::any_of(entries_, waits); }

void Roster::presume_by_company(const Listing& listing, const RunIdentity& run) {
  for (RosterEntry& entry : entries_) {
    if (entry.owner != Owner::foreign || entry.predates_command) continue;
    if (claims_.covers(*entry.process.facts, listing.clients, run)) {
      entry.presumed_ours = Presumption::container;
    } else if (joined_our_task(*entry.process.facts, run)) {
      entry.presumed_ours = Presumption::same_task;
    }
  }
}

// Each of our processes that holds the device open accounts for one new process whose PID cannot be looked
// up, which is called giving it a place. A process that can work keeps its place, since the driver goes on
// listing it after it has closed the device. A GPU's only new process needs just one holder: if that process
// is not ours, then we are not on this GPU.
void Roster::presume_by_open_devices(int new_processes_elsewhere) {
  if (holders_ <= 0) return;
  const auto taken = std::ranges::count_if(entries_, [](const RosterEntry& entry) {
    return entry.presumed_ours == Presumption::open_device && entry.can_work();
  });
  auto places = place_workers(std::max<std::ptrdiff_t>(1, holders_ - new_processes_elsewhere) - taken);
  // A process that has only ever held memory gets a place for as long as no other needs it.
  for (RosterEntry& entry : entries_)
    if (!entry.could_work && entry.is_new_and_unresolved())
      entry.presumed_ours = places-- > 0 ? std::optional{Presumption::open_device} : std::nullopt;
}

// A new place comes with a new process of ours, so it goes to the process that arrived last. If too many
// arrived together, none gets a place, since nothing tells which of them is ours.
std::ptrdiff_t Roster::place_workers(std::ptrdiff_t places) {
  // NOLINTNEXTLINE(modernize-loop-convert): older clangs cannot read libstdc++ 12's reverse view
  for (auto latest = entries_.rbegin(); latest != entries_.rend(); ++latest) {
    if (!waits(*latest)) continue;
    const auto together = std::ranges::count_if(entries_, [&](const RosterEntry& other) {
      return waits(other) && other.first_seen == latest->first_seen;
    });
    if (together > places) return 0;
    latest->presumed_ours = Presumption::open_device;
    --places;
  }
  return places;
}

}  // namespace gputare
