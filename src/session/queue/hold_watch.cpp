#include "session/queue/hold_watch.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/os/user.hpp"
#include "base/quantity_text.hpp"
#include "judge/ownership/ownership.hpp"
#include "node/keeper/occupants.hpp"

namespace gputare {
namespace {

constexpr Seconds check_interval = 250ms;
// After a longer pause we have been stopped, and the agent's news has yet to be read.
constexpr Seconds longest_pause = 2s;

Error explain_end(HoldEnd end, const Ticket& ticket) {
  const auto gave_up = [](const std::string& cause) {
    return "the run gave up its GPUs and their settings before its end, since " + cause;
  };
  if (end == HoldEnd::ordered) return {gave_up("gputare restore told it to"), "run again"};
  if (end == HoldEnd::too_long)
    return {gave_up("this site allows no hold longer than " + to_text(*ticket.longest_hold)),
            "make the run shorter, or have an administrator raise max-lock-time"};
  return {gave_up(fmt::format("nothing of yours had used them for {}, and somebody was waiting",
                              to_text(*ticket.longest_idle))),
          "run again, and do what needs no GPU before the run or after it"};
}

}  // namespace

HoldWatch::HoldWatch(Reservation& reservation, const Options& options)
    : reservation_(reservation), options_(options) {
  reservation_.note_use();
  reservation_.knock({});
}

bool HoldWatch::is_in_use(const GpuState& gpu) const {
  const auto is_named = [&](const GpuProcess& process) {
    return owner_of(process, options_.policy, nullptr, false) == Owner::ours;
  };
  return may_be_in_use_by(gpu.processes, invoking_uid()) ||
         (gpu.processes && std::ranges::any_of(*gpu.processes, is_named));
}

std::optional<Error> HoldWatch::check(const NodeState& node, const std::vector<int>& indexes) {
  const Time now = BootClock::now();
  if (now - checked_at_ < check_interval || now - std::exchange(checked_at_, now) > longest_pause)
    return std::nullopt;
  const Ticket& ticket = reservation_.lease().ticket();
  if (std::ranges::any_of(indexes, [&](int index) { return is_in_use(node.at(index)); })) used_at_ = now;
  if (used_at_ == now && now - noted_at_ >= use_interval(ticket.longest_idle)) {
    noted_at_ = now;
    reservation_.note_use();
  }
  const auto end = why_hold_ends(options_.state_dir, ticket, now - used_at_);
  return end ? std::optional{explain_end(*end, ticket)} : std::nullopt;
}

}  // namespace gputare
