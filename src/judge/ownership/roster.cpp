#include "judge/ownership/roster.hpp"

#include <algorithm>

namespace gputare {
namespace {

bool same_process(const GpuProcess& a, const GpuProcess& b) {
  return a.driver_pid == b.driver_pid && (!a.facts || !b.facts || a.facts->id == b.facts->id);
}

bool waits(const Occupant& occupant) {
  return !occupant.presumed_ours && occupant.is_unresolved_newcomer() && occupant.can_work();
}

}  // namespace

void Roster::update(const Listing& listing, const Policy& policy, const RunIdentity& run) {
  const bool beside_desktop = has_desktop(listing.display_active, listing.processes);
  std::vector<Occupant> next;
  for (const GpuProcess& process : listing.processes) {
    const auto known = std::ranges::find_if(
        occupants_, [&](const Occupant& occupant) { return same_process(occupant.process, process); });
    Occupant occupant = known != occupants_.end()
                            ? *known
                            : Occupant{.predates_command = listing.opening, .first_seen = listing.at};
    auto earlier_facts = std::move(occupant.process.facts);
    occupant.process = process;
    if (!process.facts) occupant.process.facts = std::move(earlier_facts);
    occupant.owner = owner_of(occupant.process, policy, &run, beside_desktop);
    // Ranks that draw as well as compute share the GPU's time, so each may be as light as a desktop's
    // process.
    if (occupant.owner == Owner::desktop && process.compute && !occupant.process.facts &&
        !occupant.predates_command && process.busy && *process.busy >= policy.thresholds.desktop_busy)
      occupant.owner = Owner::unknown;
    if (occupant.owner != Owner::unknown || !occupant.could_work) occupant.presumed_ours.reset();
    occupant.could_work = occupant.could_work || occupant.can_work();
    occupant.met_a_holder = occupant.met_a_holder || listing.device_holders > 0;
    next.push_back(std::move(occupant));
  }
  std::ranges::sort(next, {},
                    [](const Occupant& one) { return std::pair{one.first_seen, one.process.driver_pid}; });
  occupants_ = std::move(next);
  lists_the_dead_ = lists_the_dead_ || listing.ended_holders.has_value();
  const auto queued = std::ranges::count_if(occupants_, [](const Occupant& one) {
    return one.is_unresolved_newcomer() && one.process.has_queue.value_or(false);
  });
  is_crowded_ = listing.device_holders > 0 && queued > listing.device_holders;
  holders_ = std::ptrdiff_t{listing.device_holders} + listing.ended_holders.value_or(0);
  presume_by_open_devices(listing.newcomers_elsewhere);
  presume_by_company(listing, run);
}

bool Roster::lacks_places() const { return std::ranges::any_of(occupants_, waits); }

void Roster::presume_by_company(const Listing& listing, const RunIdentity& run) {
  for (Occupant& occupant : occupants_) {
    if (occupant.owner != Owner::foreign || occupant.predates_command) continue;
    if (claims_.covers(*occupant.process.facts, listing.clients, run)) {
      occupant.presumed_ours = Presumption::container;
    } else if (joined_our_task(*occupant.process.facts, run)) {
      occupant.presumed_ours = Presumption::same_task;
    }
  }
}

// One that can work keeps its presumption, since the driver goes on listing a process after it has closed the
// device. A GPU's only newcomer needs just one holder: if it is not ours, then we are not on this GPU.
void Roster::presume_by_open_devices(int newcomers_elsewhere) {
  if (holders_ <= 0) return;
  const auto taken = std::ranges::count_if(occupants_, [](const Occupant& occupant) {
    return occupant.presumed_ours == Presumption::open_device && occupant.can_work();
  });
  auto places = place_workers(std::max<std::ptrdiff_t>(1, holders_ - newcomers_elsewhere) - taken);
  // One that has only ever held memory gets a place for as long as no other needs it.
  for (Occupant& occupant : occupants_)
    if (!occupant.could_work && occupant.is_unresolved_newcomer())
      occupant.presumed_ours = places-- > 0 ? std::optional{Presumption::open_device} : std::nullopt;
}

// A new place comes with a new process of ours, so it goes to the last to arrive. If too many arrived
// together, none is favoured: the one that leaves first may be ours or not.
std::ptrdiff_t Roster::place_workers(std::ptrdiff_t places) {
  // NOLINTNEXTLINE(modernize-loop-convert): older clangs cannot read libstdc++ 12's reverse view
  for (auto latest = occupants_.rbegin(); latest != occupants_.rend(); ++latest) {
    if (!waits(*latest)) continue;
    const auto together = std::ranges::count_if(occupants_, [&](const Occupant& other) {
      return waits(other) && other.first_seen == latest->first_seen;
    });
    if (together > places) return 0;
    latest->presumed_ours = Presumption::open_device;
    --places;
  }
  return places;
}

}  // namespace gputare
