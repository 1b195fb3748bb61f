#pragma once

#include "base/result.hpp"
#include "record/model/gpu.hpp"
#include "record/model/hold.hpp"
#include "record/model/lock.hpp"
#include "record/model/policy.hpp"
#include "record/model/process.hpp"
#include "record/model/thresholds.hpp"

// GPUs, processes, settings and the policy: the parts that events are made of.

namespace gputare {

void fields(auto& f, Error& x) {
  f("what", x.what);
  f("next_step", x.next_step);
}

void fields(auto& f, ComputeUnit& x) {
  f("order", x.order);
  f("uuid", x.uuid);
  f("gpu_instance", x.gpu_instance);
  f("compute_instance", x.compute_instance);
}

void fields(auto& f, GpuInfo& x) {
  f("index", x.index);
  f("uuid", x.uuid);
  f("vendor", x.vendor);
  f("name", x.name);
  f("pci_bus_id", x.pci_address);
  f("minor", x.minor);
  f("memory_total_bytes", x.memory_total);
  f("top_clock_mhz", x.top_clock);
  f("clock_step_mhz", x.clock_step);
  f("temperature_limit_celsius", x.temperature_limit);
  f("top_memory_clock_mhz", x.top_memory_clock);
  f("shared_memory_total_bytes", x.shared_memory_total);
  f("shared_memory_used_bytes", x.shared_memory_used);
  f("shares_host_memory", x.shares_host_memory);
  f("memory_includes_reserve", x.memory_includes_reserve);
  f("display_active", x.display_active);
  f("lists_host_pids", x.lists_host_pids);
  f("power_covers_twin", x.power_covers_twin);
  f("forbidden", x.forbidden);
  f.defaulted("sandboxed", x.sandboxed);
  f("container_engine", x.engine);
  f.defaulted("listed_by_daemon", x.listed_by_daemon);
  f("why_no_daemon", x.why_no_daemon);
  f("units", x.units);
  f.defaulted("watched_instances", x.watched_instances);
  f("speed_hint", x.speed_hint);
  f("remarks", x.remarks);
  f("error", x.error);
}

void fields(auto& f, Setting& x) {
  f("name", x.name);
  f("value", x.value);
  f("default", x.default_value);
  f("power_watts", x.power);
  f("clock_mhz", x.clock);
}

void fields(auto& f, ProcessId& x) {
  f("pid", x.pid);
  f("start_ticks", x.start_ticks);
}

void fields(auto& f, Ancestor& x) {
  fields(f, x.id);
  f("name", x.name);
  f("run_id", x.run_id);
}

void fields(auto& f, MigInstance& x) {
  f("gpu_instance", x.gpu_instance);
  f("compute_instance", x.compute_instance);
}

void fields(auto& f, ProcessFacts& x) {
  fields(f, x.id);
  f("name", x.name);
  f("command", x.command);
  f("uid", x.uid);
  f("user", x.user);
  f("run_id", x.run_id);
  f("ancestors", x.ancestors);
  f("slurm", x.slurm);
  f("job", x.job);
  f("container", x.container);
}

void fields(auto& f, GpuProcess& x) {
  f("driver_pid", x.driver_pid);
  f("compute", x.compute);
  f("graphics", x.graphics);
  f("memory_bytes", x.memory);
  f("busy_ratio", x.busy);
  f("evicted_seconds", x.evicted_time);
  f("has_queue", x.has_queue);
  f("pid_is_local", x.pid_is_local);
  f.defaulted("mps_client", x.mps_client);
  f.defaulted("mig_instances", x.mig_instances);
  f.defaulted("partitions", x.partitions);
  f("lookup", x.lookup);
  f("facts", x.facts);
  f.defaulted("short_lived", x.short_lived);
  f.defaulted("anonymous", x.anonymous);
  f.defaulted("harmless", x.harmless);
}

void fields(auto& f, SlurmStep& x) {
  f("job", x.job);
  f("sluid", x.sluid);
  f("step", x.step);
  f("component", x.component);
  f("task", x.task);
  f("start_ticks", x.start_ticks);
}

void fields(auto& f, JobDetails& x) {
  f("number", x.number);
  f("name", x.name);
  f("user", x.user);
  f("account", x.account);
  f("partition", x.partition);
  f("qos", x.qos);
  f("node_count", x.node_count);
  f("array_job", x.array_job);
  f("array_task", x.array_task);
  f("het_job", x.het_job);
  f("het_offset", x.het_offset);
}

void fields(auto& f, Container& x) {
  f("id", x.id);
  f("runtime", x.runtime);
  f("name", x.name);
  f("pod_uid", x.pod_uid);
  f("pod", x.pod);
  f("namespace", x.pod_namespace);
  f("entered_ticks", x.entered_ticks);
  f("start_ticks", x.start_ticks);
}

void fields(auto& f, ContainerClient& x) {
  f("pid", x.pid);
  f("start_ticks", x.start_ticks);
  f("enters", x.enters);
  f("target", x.target);
}

void fields(auto& f, ProcessPattern& x) {
  f("pid", x.pid);
  f("name", x.name_glob);
  f("container", x.container);
  f("user", x.user);
  f("port", x.port);
}

void fields(auto& f, GatePolicy& x) {
  f("max_memory_bytes", x.max_memory.bytes);
  f("max_memory_ratio", x.max_memory.share);
  f("max_busy_ratio", x.max_busy);
  f("max_temperature_celsius", x.max_temperature);
  f("settle_seconds", x.settle);
  f("timeout_seconds", x.timeout);
}

void fields(auto& f, Policy& x) {
  f("gate", x.gate);
  f("own", x.own);
  f("ignore", x.ignore);
  f("rules", x.effects);
  f("thresholds", x.thresholds);
  f("fail_on", x.fail_on);
  f("expected_clock_mhz", x.expected_clock);
  f("uid", x.uid);
  f("phase", x.part.phase);
  f.defaulted("other_phases", x.part.other_phases);
  f("from_unix_seconds", x.part.from);
  f("to_unix_seconds", x.part.to);
  f("from_elapsed_seconds", x.part.from_elapsed);
  f("to_elapsed_seconds", x.part.to_elapsed);
  f("window", x.part.window);
}

// A threshold that a record lacks came with a later rule, and keeps its default.
void fields(auto& f, Thresholds& x) {
  Thresholds::for_each(x, [&](const char* key, auto& member) { f.defaulted(key, member); });
}

void fields(auto& f, GpuSettings& x) {
  f("clock_mhz", x.clock);
  f("named_clock", x.named_clock);
  f("memory_clock_mhz", x.memory_clock);
  f("power_limit_watts", x.power_limit);
  f("vboost", x.vboost);
}

void fields(auto& f, AppliedLock& x) {
  f("gpu", x.gpu);
  f.defaulted("requested", x.requested);
  fields(f, x.settings);
  f("changed_settings", x.changed_settings);
  f("mend", x.mend);
  f.defaulted("adopted", x.adopted);
  f.defaulted("earlier_lock", x.earlier_lock);
  f("earlier_clock_mhz", x.earlier_clock);
}

void fields(auto& f, SettingsUndo& x) {
  f("performance_level", x.performance_level);
  f("floor_mhz", x.floor);
  f("ceiling_mhz", x.ceiling);
  f("locked_clock_mhz", x.locked_clock);
  f("power_limit_watts", x.power_limit);
  f("vboost", x.vboost);
  f.defaulted("persistence_was_off", x.persistence_was_off);
}

// The files in the state folder.

void fields(auto& f, JournalEntry& x) {
  f("format", x.format);
  f("gpu", x.gpu);
  f("boot_id", x.boot_id);
  f("run_id", x.run_id);
  f("owner_pid", x.owner_pid);
  f("uid", x.uid);
  f("job_id", x.job_id);
  f.defaulted("route", x.route);
  f.defaulted("until", x.until);
  f.defaulted("lock_id", x.lock_id);
  f("unix_seconds", x.unix_time);
  f("duration_seconds", x.duration);
  f("expires_boot_seconds", x.expires);
  f("longest_idle_seconds", x.longest_idle);
  f.defaulted("outlives_job", x.outlives_job);
  f("requested", x.requested);
  fields(f, x.settings);
  f.defaulted("changed_settings", x.changed_settings);
  f("undo", x.undo);
}

void fields(auto& f, Slice& x) {
  f("gpu", x.gpu);
  f("instance", x.instance);
}

void fields(auto& f, SoFar& x) {
  f("verdict", x.verdict);
  f("rules", x.rules);
  f("gpus", x.gpus);
}

void fields(auto& f, Ticket& x) {
  f("run_id", x.run_id);
  f("pid", x.pid);
  f("command", x.command);
  f("brief", x.brief);
  f.defaulted("kind", x.kind);
  f("root", x.root);
  f("place_seconds", x.place);
  f("stage", x.stage);
  f("gpus", x.gpus);
  f("slices", x.slices);
  f.defaulted("held_since_seconds", x.held_since);
  f("longest_hold_seconds", x.longest_hold);
  f("longest_idle_seconds", x.longest_idle);
  f("sibling_group", x.sibling_group);
  f("relies_on", x.relies_on);
  f("verdict", x.verdict);
  f("so_far", x.so_far);
}

}  // namespace gputare
