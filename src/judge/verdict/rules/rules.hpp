#pragma once

#include <memory>

#include "judge/verdict/rule.hpp"

namespace gputare::rules {

std::unique_ptr<Rule> foreign_process(const GpuContext& gpu);
/// `clock-off-lock`, `lock-unverified`, `slow-clock` and `clock-moved`.
std::unique_ptr<Rule> clock_rules(const GpuContext& gpu);
/// The part of `slow-clock` for the memory clock.
std::unique_ptr<Rule> slow_memory_clock(const GpuContext& gpu);
std::unique_ptr<Rule> throttled(const GpuContext& gpu);
std::unique_ptr<Rule> device_error(const GpuContext& gpu);
/// `setting-changed` and `unusual-setting`.
std::unique_ptr<Rule> settings(const GpuContext& gpu);
/// Also `presumed-ours`.
std::unique_ptr<Rule> unknown_process(const GpuContext& gpu);
/// The part of `unknown-process` that goes by memory.
std::unique_ptr<Rule> unaccounted_memory(const GpuContext& gpu);
std::unique_ptr<Rule> host_starved(const GpuContext& gpu);
std::unique_ptr<Rule> telemetry_gap(const GpuContext& gpu);
std::unique_ptr<Rule> power_capped(const GpuContext& gpu);
std::unique_ptr<Rule> unsupported(const GpuContext& gpu);
/// Also `foreign-process`, for a desktop's process that is a load.
std::unique_ptr<Rule> display_active(const GpuContext& gpu);

std::unique_ptr<Rule> telemetry_gap(const NodeContext& node);
std::unique_ptr<Rule> gpu_unused(const NodeContext& node);
std::unique_ptr<Rule> host_busy(const NodeContext& node);
std::unique_ptr<Rule> unlocked(const NodeContext& node);
std::unique_ptr<Rule> lingering_memory(const NodeContext& node);

}  // namespace gputare::rules
