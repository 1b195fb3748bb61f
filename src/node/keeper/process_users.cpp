#include "node/keeper/process_users.hpp"

#include <algorithm>

namespace gputare {
namespace {

constexpr unsigned first_ordinary_uid = 1000;

std::optional<unsigned> uid_of(const GpuProcess& process) {
  return process.facts ? process.facts->uid : std::nullopt;
}

bool only_draws(const GpuProcess& process) { return process.graphics && !process.compute; }

}  // namespace

bool is_another_users(const GpuProcess& process, unsigned uid) {
  const auto owner = uid_of(process);
  const bool display_server = only_draws(process) && owner && *owner < first_ordinary_uid;
  return process.lookup != Lookup::exited && owner != uid && !display_server;
}

bool may_be_in_use_by(const Reading<std::vector<GpuProcess>>& processes, unsigned uid) {
  if (!processes) return !processes.is(Missing::asleep);
  return std::ranges::any_of(*processes, [&](const GpuProcess& process) {
    const bool is_theirs = uid_of(process).value_or(uid) == uid || process.facts->container;
    return process.lookup != Lookup::exited && is_theirs;
  });
}

}  // namespace gputare
