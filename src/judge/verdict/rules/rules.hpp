#pragma once

#include <memory>

#include "judge/verdict/rule.hpp"

namespace gputare::rules {

std::unique_ptr<Check> foreign_process(const GpuCase& gpu);
/// `clock-off-lock`, `lock-unverified`, `slow-clock` and `clock-moved`.
std::unique_ptr<Check> clock_rules(const GpuCase& gpu);
/// The part of `slow-clock` for the memory clock.
std::unique_ptr<Check> slow_memory_clock(const GpuCase& gpu);
std::unique_ptr<Check> throttled(const GpuCase& gpu);
std::unique_ptr<Check> device_error(const GpuCase& gpu);
/// `setting-changed` and `unusual-setting`.
std::unique_ptr<Check> settings(const GpuCase& gpu);
/// Also `presumed-ours`.
std::unique_ptr<Check> unknown_process(const GpuCase& gpu);
/// The part of `unknown-process` that goes by memory.
std::unique_ptr<Check> unaccounted_memory(const GpuCase& gpu);
std::unique_ptr<Check> host_starved(const GpuCase& gpu);
std::unique_ptr<Check> telemetry_gap(const GpuCase& gpu);
std::unique_ptr<Check> power_capped(const GpuCase& gpu);
std::unique_ptr<Check> unsupported(const GpuCase& gpu);
/// Also `foreign-process`, for a desktop's process that is a load.
std::unique_ptr<Check> display_active(const GpuCase& gpu);

std::unique_ptr<Check> telemetry_gap(const NodeCase& node);
std::unique_ptr<Check> gpu_unused(const NodeCase& node);
std::unique_ptr<Check> host_busy(const NodeCase& node);
std::unique_ptr<Check> unlocked(const NodeCase& node);
std::unique_ptr<Check> lingering_memory(const NodeCase& node);

}  // namespace gputare::rules
