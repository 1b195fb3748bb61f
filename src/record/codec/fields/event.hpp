#pragma once

#include "record/model/event.hpp"
#include "record/model/health.hpp"
#include "record/model/load.hpp"
#include "record/model/metric.hpp"
#include "record/model/validation.hpp"

// The events of a run.

namespace gputare {

void fields(auto& f, DriverInfo& x) {
  f("vendor", x.vendor);
  f("version", x.version);
  f("installed", x.installed);
  f("error", x.error);
  f.defaulted("unbound_gpus", x.unbound_gpus);
}

void fields(auto& f, Blocker& x) {
  f("gpu", x.gpu);
  f("message", x.message);
  f("next_step", x.next_step);
  f("node", x.node);
  f("age_seconds", x.age);
}

void fields(auto& f, LogSource& x) {
  f("tool", x.tool);
  f("has_times", x.has_times);
  f("has_some_reasons", x.has_some_reasons);
}

void fields(auto& f, EarlierAttempt& x) {
  f("run_id", x.run_id);
  f("record", x.record);
}

void fields(auto& f, RunStarted& x) {
  f("format", x.format);
  f("gputare_version", x.gputare_version);
  f("run_id", x.run_id);
  f("command", x.command);
  f("directory", x.directory);
  f("git_commit", x.git_commit);
  f("unix_seconds", x.unix_time);
  f("lead", x.supervisor);
  f.defaulted("callers", x.callers);
  f("lead_node", x.supervisor_node);
  f("lead_step", x.supervisor_step);
  f("job_id", x.job_id);
  f("caller_job_id", x.caller_job_id);
  f("policy", x.policy);
  f("sibling_group", x.sibling_group);
  f("sibling_count", x.sibling_count);
  f("sibling_rank", x.sibling_rank);
  f("sibling_outputs", x.sibling_outputs);
  f("log", x.log);
  f("suite", x.suite);
  f("earlier_attempts", x.earlier_attempts);
  f("labels", x.labels);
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

void fields(auto& f, ProfilingOpened& x) {
  f("gpu", x.gpu);
  f("source", x.source);
  f("error", x.error);
}

void fields(auto& f, Sampled& x) {
  f("gpu", x.gpu);
  f.readings(x.sample);
}

void fields(auto& f, SampleWindow& x) {
  f("gpu", x.gpu);
  f("count", x.count);
  f("gaps_us", x.gaps);
  for (std::size_t row = 0; row < telemetry_fields.size(); ++row)
    f.unless_empty(telemetry_fields.at(row).key, x.columns.at(row));
}

void fields(auto& f, ProcessesListed& x) {
  f("gpu", x.gpu);
  f("processes", x.processes);
  f("own_device_holders", x.own_device_holders);
  f.defaulted("own_clients", x.own_clients);
  f("own_ended_holders", x.own_ended_holders);
  f("managed_memory_bytes", x.managed_memory);
  f("lost_daemon", x.lost_daemon);
}

void fields(auto& f, UnwatchedListed& x) { fields(f, x.list); }

void fields(auto& f, SettingsRead& x) {
  f("gpu", x.gpu);
  f("settings", x.settings);
  f("since_last_read_seconds", x.since_last_read);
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
  f("lost_to_others_seconds", x.lost_to_others);
  f("lost_to_steal_seconds", x.lost_to_steal);
  f("lost_to_quota_seconds", x.lost_to_quota);
}

void fields(auto& f, Trouble& x) {
  f("gpu", x.gpu);
  f("message", x.message);
}

void fields(auto& f, CommandStarted& x) { fields(f, x.process); }

void fields(auto& f, Marked& x) {
  f("phase", x.phase);
  f("again", x.is_again);
  f("edge", x.edge);
}

void fields(auto& f, CommandEnded& x) {
  f("exit_code", x.exit_code);
  f("signal", x.signal);
  f("passed_time_limit", x.passed_time_limit);
  f("cpu_seconds", x.cpu_time);
  f("system_seconds", x.system_time);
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
  f("dirty", x.dirty);
}

void fields(auto& f, Metric& x) {
  f("name", x.name);
  f("value", x.value);
  f.unless_empty("unit", x.unit);
  f("better", x.better);
  f("error", x.error);
  f.defaulted("grounds", x.grounds);
  f("flaw", x.flaw);
  f("completed_requests", x.completed_requests);
  f("named", x.is_named);
}

void fields(auto& f, MetricsRead& x) { f("metrics", x.metrics); }

void fields(auto& f, WindowRead& x) {
  f("from_unix_seconds", x.from);
  f("to_unix_seconds", x.to);
  f("error", x.error);
  f.defaulted("basis", x.basis);
  f("output_tokens", x.output_tokens);
}

void fields(auto& f, GpuHealth& x) {
  f("vbios", x.vbios);
  f("corrected_error_count", x.corrected_errors);
  f("uncorrected_error_count", x.uncorrected_errors);
  f("rows_remapped_correctable_count", x.rows_remapped_correctable);
  f("rows_remapped_uncorrectable_count", x.rows_remapped_uncorrectable);
  f("remap_pending", x.remap_pending);
  f("remap_failed", x.remap_failed);
  f("pages_retired_count", x.pages_retired);
  f("pages_retired_single_bit_count", x.pages_retired_single_bit);
  f("pages_retired_double_bit_count", x.pages_retired_double_bit);
  f("retirement_pending", x.retirement_pending);
  f("retirement_failed", x.retirement_failed);
  f("recovery_action", x.recovery_action);
  f("pcie_generation", x.pcie_generation);
  f("pcie_top_generation", x.pcie_top_generation);
  f("pcie_width", x.pcie_width);
  f("pcie_top_width", x.pcie_top_width);
  f("pcie_replay_count", x.pcie_replays);
  f("application_clock_mhz", x.application_clock);
  f("application_memory_clock_mhz", x.application_memory_clock);
  f("power_limit_watts", x.power_limit);
  f("default_power_limit_watts", x.default_power_limit);
  f("memory_temperature_celsius", x.memory_temperature);
  f("slowdown_temperature_celsius", x.slowdown_temperature);
  f("memory_reserved_bytes", x.memory_reserved);
  f("encoder_busy_ratio", x.encoder_busy);
  f("decoder_busy_ratio", x.decoder_busy);
}

void fields(auto& f, HealthRead& x) {
  f("gpu", x.gpu);
  fields(f, x.health);
}

// Known loads and their validation.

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

}  // namespace gputare
