#include "judge/gate/gate.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/quantity_text.hpp"

namespace gputare {
namespace {

// Sampling backs off to once a second, plus the time that the calls take.
constexpr Seconds sample_lifetime = 2s;

}  // namespace

void Gate::observe(const GpuState& gpu) {
  auto& watched = watched_[gpu.info.index];
  const Time time = *gpu.sampled_at;
  if (gpu.sample.memory_used) watched.trend.add(time, *gpu.sample.memory_used);
  watched.readiness = check_readiness(gpu, watched.trend, policy_, sees_host_pids_, identity_);
  if (!watched.readiness.obstacles.empty()) {
    watched.ready_since.reset();
  } else if (!watched.ready_since || time > watched.fresh_until) {
    watched.ready_since = time;
  }
  watched.sampled_at = time;
  watched.fresh_until =
      after(time, sample_lifetime + (gpu.sample.driver_time ? *gpu.sample.driver_time * 2 : 0s));
}

std::vector<Obstacle> Gate::obstacles(int index, Time now) const {
  const auto found = watched_.find(index);
  if (found == watched_.end() || now > found->second.fresh_until)
    return {{"silent", "the driver does not answer", "look for GPU errors in dmesg"}};
  const auto& watched = found->second;
  if (!watched.ready_since) return watched.readiness.obstacles;
  const Seconds calm = watched.sampled_at - *watched.ready_since;
  if (calm >= policy_.gate.settle) return {};
  return {{"settling",
           fmt::format("settling: ready for {} of {}", to_text(calm), to_text(policy_.gate.settle)),
           "give --wait-timeout more time than --settle", false, true}};
}

GateStatus Gate::status(const NodeState& node, Time now, const std::map<int, Obstacle>& claims) const {
  GateStatus status;
  for (const auto& gpu : node.gpus()) {
    const auto& info = gpu.info;
    const auto claim = claims.find(info.index);
    const auto in_the_way = claim != claims.end() ? std::vector{claim->second} : obstacles(info.index, now);
    if (in_the_way.empty()) status.ready_gpus.push_back(info.index);
    if (std::ranges::count(chosen_, info.index) == 0) continue;
    for (const auto& obstacle : in_the_way) {
      status.blockers.push_back({.gpu = info.uuid,
                                 .message = fmt::format("{}: {}", label(info), obstacle.message),
                                 .next_step = obstacle.next_step,
                                 .age = obstacle.age});
      status.fingerprint += fmt::format("{} {};", info.index, obstacle.kind);
      status.hopeless = status.hopeless || obstacle.permanent;
      status.lasting = status.lasting || (claim == claims.end() && !obstacle.passing);
    }
    if (const auto watched = watched_.find(info.index); watched != watched_.end())
      for (const auto& note : watched->second.readiness.notes) status.notes.push_back({info.uuid, note});
  }
  return status;
}

}  // namespace gputare
