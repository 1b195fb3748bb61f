#pragma once

#include "record/model/load.hpp"
#include "record/model/validation.hpp"

// Known loads and their validation.

namespace gputare {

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
