#pragma once

#include "model/journal_entry.hpp"
#include "model/message.hpp"
#include "model/ticket.hpp"

// The JSON keys of each type, once for both directions: `fields(f, value)` calls `f(key, member)` for each.
// A key may be absent only if its member is an optional or a reading, or is given to `f.defaulted`. So what
// a later version adds to a released format must be one of those.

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
  f("shares_host_memory", x.shares_host_memory);
  f("memory_includes_reserve", x.memory_includes_reserve);
  f("display_active", x.display_active);
  f("lists_host_pids", x.lists_host_pids);
  f("power_covers_twin", x.power_covers_twin);
  f("forbidden", x.forbidden);
  f("units", x.units);
  f.defaulted("watched_instances", x.watched_instances);
  f("speed_hint", x.speed_hint);
  f("remarks", x.remarks);
  f("error", x.error);
}

void fields(auto& f, DriverInfo& x) {
  f("vendor", x.vendor);
  f("version", x.version);
  f("installed", x.installed);
  f("error", x.error);
}

void fields(auto& f, Setting& x) {
  f("name", x.name);
  f("value", x.value);
  f("default", x.default_value);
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
  f("pid_is_local", x.pid_is_local);
  f.defaulted("mps_client", x.mps_client);
  f.defaulted("mig_instances", x.mig_instances);
  f.defaulted("partitions", x.partitions);
  f("lookup", x.lookup);
  f("facts", x.facts);
  f.defaulted("short_lived", x.short_lived);
}

void fields(auto& f, ProcessPattern& x) {
  f("pid", x.pid);
  f("name", x.name_glob);
  f("container", x.container);
}

void fields(auto& f, GatePolicy& x) {
  f("max_memory_bytes", x.max_memory.bytes);
  f("max_memory_ratio", x.max_memory.share);
  f("max_busy_ratio", x.max_busy);
  f("max_temperature_celsius", x.max_temperature);
  f("settle_seconds", x.settle);
  f("timeout_seconds", x.timeout);
}

// A threshold that a record lacks came with a later rule, and keeps its default.
void fields(auto& f, Thresholds& x) {
  Thresholds::for_each(x, [&](const char* key, auto& member) { f.defaulted(key, member); });
}

void fields(auto& f, Policy& x) {
  f("gate", x.gate);
  f("own", x.own);
  f("ignore", x.ignore);
  f("rules", x.effects);
  f("thresholds", x.thresholds);
  f("fail_on", x.fail_on);
  f("expected_clock_mhz", x.expected_clock);
}

void fields(auto& f, Blocker& x) {
  f("gpu", x.gpu);
  f("message", x.message);
  f("next_step", x.next_step);
  f("node", x.node);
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
}

void fields(auto& f, RunStarted& x) {
  f("format", x.format);
  f("gputare_version", x.gputare_version);
  f("run_id", x.run_id);
  f("command", x.command);
  f("directory", x.directory);
  f("git_commit", x.git_commit);
  f("unix_seconds", x.unix_time);
  f("lead", x.lead);
  f("lead_node", x.lead_node);
  f("lead_step", x.lead_step);
  f("job_id", x.job_id);
  f("policy", x.policy);
  f("sibling_group", x.sibling_group);
  f("sibling_count", x.sibling_count);
  f("sibling_rank", x.sibling_rank);
}

void fields(auto& f, Hello& x) {
  f("drivers", x.drivers);
  f("gpus", x.gpus);
  f("sees_host_pids", x.sees_host_pids);
  f("host_name", x.host_name);
  f("clock_offset_seconds", x.clock_offset);
}

void fields(auto& f, Selected& x) {
  f("gpus", x.gpus);
  f("named", x.named);
}

void fields(auto& f, Delegated& x) { f("gpus", x.gpus); }

void fields(auto& f, SiblingJudged& x) {
  f("gpus", x.gpus);
  f("run_id", x.run_id);
  f("verdict", x.verdict);
}

void fields(auto& f, GateEnded& x) {
  f("skipped", x.skipped);
  f("ready", x.ready);
  f("waited_seconds", x.waited);
  f("blockers", x.blockers);
  f("notes", x.notes);
}

void fields(auto& f, Locked& x) {
  f("locks", x.locks);
  f("route", x.route);
}

void fields(auto& f, Unlocked& x) {
  f("refused", x.refused);
  f("gpu", x.gpu);
  f("cause", x.cause);
}

void fields(auto& f, WatchStarted& x) {
  f("interval_seconds", x.interval);
  f("list_interval_seconds", x.list_interval);
}

void fields(auto& f, Profile& x) {
  f("gpus", x.gpus);
  f("fields", x.fields);
  f("interval_seconds", x.interval);
}

void fields(auto& f, ProfilingOpened& x) {
  f("gpu", x.gpu);
  f("source", x.source);
  f("error", x.error);
}

void fields(auto& f, Trial& x) {
  f("field", x.field);
  f("named", x.named);
  f("gpus", x.gpus);
  f("duration_seconds", x.duration);
  f("stretch_seconds", x.stretch);
  f("warm_up_ratio", x.warm_up);
  f("at_maximum", x.at_maximum);
  f("fast", x.fast);
  f("batch", x.batch);
  f("loads", x.loads);
  f("reads", x.reads);
  f("judges", x.judges);
  f("reports", x.reports);
  f("prints_tags", x.prints_tags);
  f("tolerance_ratio", x.tolerance);
  f("absolute_tolerance", x.absolute_tolerance);
  f("least", x.least);
  f("most", x.most);
  f("max_lag_seconds", x.max_lag);
  f("retries", x.retries);
}

void fields(auto& f, ValidationPlanned& x) { f("trials", x.trials); }

void fields(auto& f, StepOrdered& x) {
  f("step", x.step);
  f("trial", x.trial);
  f("role", x.role);
  f("gpus", x.gpus);
  f("kind", x.kind);
  f("level_ratio", x.level);
  f("stretch_seconds", x.stretch);
  f("stretches", x.stretches);
  f("unjudged", x.unjudged);
}

void fields(auto& f, TrialEnded& x) { f("trial", x.trial); }

void fields(auto& f, ValidationStopped& x) { f("error", x.error); }

void fields(auto& f, Sampled& x) {
  f("gpu", x.gpu);
  f.metrics(x.sample);
}

void fields(auto& f, SampleWindow& x) {
  f("gpu", x.gpu);
  f("count", x.count);
  f("gaps_us", x.gaps);
  for (std::size_t row = 0; row < metrics.size(); ++row)
    f.unless_empty(metrics.at(row).key, x.columns.at(row));
}

void fields(auto& f, ProcessesListed& x) {
  f("gpu", x.gpu);
  f("processes", x.processes);
  f("own_device_holders", x.own_device_holders);
  f.defaulted("own_clients", x.own_clients);
}

void fields(auto& f, SettingsRead& x) {
  f("gpu", x.gpu);
  f("settings", x.settings);
}

void fields(auto& f, Fault& x) {
  f("gpu", x.gpu);
  f("xid", x.xid);
  f("uncorrectable_error", x.uncorrectable_error);
}

void fields(auto& f, HostSampled& x) {
  f("cpu_count", x.cpus);
  f("cpu_busy_seconds", x.cpu_busy_time);
  f("cpu_throttled_seconds", x.cpu_throttled_time);
  f("suspended_seconds", x.suspended_time);
}

void fields(auto& f, Trouble& x) {
  f("gpu", x.gpu);
  f("message", x.message);
}

void fields(auto& f, CommandStarted& x) { fields(f, x.process); }

void fields(auto& f, Marked& x) { f("phase", x.phase); }

void fields(auto& f, CommandEnded& x) {
  f("exit_code", x.exit_code);
  f("signal", x.signal);
  f("passed_time_limit", x.passed_time_limit);
  f("cpu_seconds", x.cpu_time);
}

void fields(auto& f, Lingered& x) {
  f("gpu", x.gpu);
  f("memory_bytes", x.memory);
  f("lasted_seconds", x.lasted);
}

void fields(auto& f, Released& x) { f("error", x.error); }

void fields(auto& f, RunEnded& x) {
  f("error", x.error);
  f("exit_code", x.exit_code);
}

void fields(auto& f, SettingsUndo& x) {
  f("performance_level", x.performance_level);
  f("floor_mhz", x.floor);
  f("ceiling_mhz", x.ceiling);
  f("power_limit_watts", x.power_limit);
  f("vboost", x.vboost);
  f.defaulted("persistence_was_off", x.persistence_was_off);
}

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
  f("requested", x.requested);
  fields(f, x.settings);
  f.defaulted("changed_settings", x.changed_settings);
  f("undo", x.undo);
}

void fields(auto& f, Slice& x) {
  f("gpu", x.gpu);
  f("instance", x.instance);
}

void fields(auto& f, Ticket& x) {
  f("run_id", x.run_id);
  f("pid", x.pid);
  f("command", x.command);
  f("brief", x.brief);
  f("root", x.root);
  f("place_seconds", x.place);
  f("stage", x.stage);
  f("gpus", x.gpus);
  f("slices", x.slices);
  f("sibling_group", x.sibling_group);
  f("relies_on", x.relies_on);
  f("verdict", x.verdict);
}

void fields(auto& f, Open& x) {
  f("sysfs", x.sysfs);
  f("procfs", x.procfs);
  f("state_dir", x.state_dir);
  f("socket", x.socket);
  f("devfs", x.devfs);
  f("baseline", x.baseline);
  f("driver_timeout_seconds", x.driver_timeout);
  f("open_timeout_seconds", x.open_timeout);
  f("lead_pid", x.lead_pid);
  f("parent_pid", x.parent_pid);
  f("gpus", x.gpus);
  f("follows_visible_devices", x.follows_visible_devices);
  f("needs_container_names", x.needs_container_names);
  f("lookup_timeout_seconds", x.lookup_timeout);
}

void fields(auto& f, Watch& x) {
  f("gpus", x.gpus);
  f("bystanders", x.bystanders);
  f("awaits_departures", x.awaits_departures);
  f.defaulted("nodes", x.nodes);
  f.defaulted("live", x.live);
  f("interval_seconds", x.interval);
  f("list_interval_seconds", x.list_interval);
}

void fields(auto& f, Lock& x) {
  f("gpus", x.gpus);
  f("settings", x.settings);
  f("run_id", x.run_id);
  f("until", x.until);
  f("job_id", x.job_id);
  f("duration_seconds", x.duration);
  f.defaulted("owner_pid", x.owner_pid);
  f("uid", x.uid);
}

void fields(auto& /*f*/, Release& /*x*/) {}

void fields(auto& f, Recover& x) {
  f("gpus", x.gpus);
  f("standing", x.standing);
  f("job_id", x.job_id);
}

void fields(auto& f, OpenLoad& x) {
  f("gpus", x.gpus);
  f("peers", x.peers);
  f("driver_timeout_seconds", x.driver_timeout);
}

void fields(auto& f, ApplyLoad& x) {
  f("step", x.step);
  f("gpus", x.gpus);
  f("kind", x.kind);
  f("level_ratio", x.level);
  f("duration_seconds", x.duration);
  f("bytes", x.bytes);
  f("report_interval_seconds", x.report_interval);
}

void fields(auto& /*f*/, EndLoad& /*x*/) {}

void fields(auto& f, UnsupportedLoad& x) {
  f("kind", x.kind);
  f("reason", x.reason);
}

void fields(auto& f, LoadOpened& x) {
  f("gpu", x.gpu);
  f("pid", x.pid);
  f("sm_count", x.sm_count);
  f("threads_per_sm", x.threads_per_sm);
  f("compute_capability", x.compute_capability);
  f("gfx_name", x.gfx_name);
  f("memory_clock_mhz", x.memory_clock);
  f("memory_bus_bits", x.memory_bus_bits);
  f("nvlink_peer", x.nvlink_peer);
  f("part", x.part);
  f("unsupported", x.unsupported);
  f("error", x.error);
}

void fields(auto& f, LoadApplied& x) {
  f("step", x.step);
  f("gpu", x.gpu);
  f("kind", x.kind);
  f("level_ratio", x.level);
  f("start_us", x.start);
  f("end_us", x.end);
  f("busy_ratio", x.busy);
  f("sm_ratio", x.sm_share);
  f("occupancy_ratio", x.occupancy);
  f("held_bytes", x.held);
  f("flop", x.flop);
  f("moved_bytes", x.moved);
  f("cycles", x.cycles);
  f("cycles_seconds", x.cycles_time);
  f("method", x.method);
  f("remark", x.remark);
  f("error", x.error);
}

void fields(auto& f, Reply& x) {
  f("reply", x.id);
  f.defaulted("denied", x.denied);
  f("error", x.error);
}

void fields(auto& f, SlowCall& x) {
  f("gpu", x.gpu);
  f("call", x.call);
  f("age_seconds", x.age);
}

void fields(auto& f, Heartbeat& x) { f("heartbeat", x.slow_calls); }

void fields(auto& f, Crashed& x) { f("crashed_in", x.call); }

}  // namespace gputare
