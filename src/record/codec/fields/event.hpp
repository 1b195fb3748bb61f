#pragma once

#include "record/model/event.hpp"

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
}

void fields(auto& f, UnwatchedListed& x) { fields(f, x.list); }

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
  f("lost_to_others_seconds", x.lost_to_others);
  f("lost_to_steal_seconds", x.lost_to_steal);
  f("lost_to_quota_seconds", x.lost_to_quota);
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
}

}  // namespace gputare
