#pragma once

#include "record/model/host_view.hpp"
#include "record/model/message.hpp"

// What supervisor, agent and keeper say to each other.

namespace gputare {

void fields(auto& f, Profile& x) {
  f("gpus", x.gpus);
  f("fields", x.fields);
  f("interval_seconds", x.interval);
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
  f("start_timeout_seconds", x.start_timeout);
  f("lead_pid", x.supervisor_pid);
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
  f.defaulted("times_threads", x.times_threads);
  f.defaulted("own", x.own);
  f.defaulted("has_siblings", x.has_siblings);
  f.defaulted("unwatched", x.unwatched);
  f("interval_seconds", x.interval);
  f("list_interval_seconds", x.list_interval);
}

void fields(auto& f, LookNow& x) { f("is_awaited", x.is_awaited); }

void fields(auto& f, QueryHealth& x) { f("gpus", x.gpus); }

void fields(auto& f, Lock& x) {
  f("gpus", x.gpus);
  f("settings", x.settings);
  f("run_id", x.run_id);
  f("until", x.until);
  f("job_id", x.job_id);
  f("duration_seconds", x.duration);
  f("longest_idle_seconds", x.longest_idle);
  f.defaulted("forced", x.forced);
  f.defaulted("owner_pid", x.owner_pid);
  f("uid", x.uid);
}

void fields(auto& /*f*/, Release& /*x*/) {}

void fields(auto& f, Recover& x) {
  f("gpus", x.gpus);
  f("standing", x.standing);
  f("job_id", x.job_id);
}

void fields(auto& f, Mind& x) {
  f("setup", x.setup);
  f("lock_id", x.lock_id);
}

void fields(auto& f, OpenView& x) { f("gpus", x.gpus); }

void fields(auto& f, JoinQueue& x) {
  f("gpus", x.gpus);
  f("leases_id", x.leases_id);
}

void fields(auto& f, HostList& x) {
  f("count", x.count);
  f("processes", x.processes);
  f("managed_memory_bytes", x.managed_memory);
}

void fields(auto& f, QueueCall& x) {
  f("step", x.step);
  f("ticket", x.ticket);
  f.defaulted("gpus", x.gpus);
  f.defaulted("known_runs", x.known_runs);
}

void fields(auto& f, SeenLock& x) {
  f("gpu", x.gpu);
  f("until", x.until);
  f("abandoned", x.abandoned);
  f("uid", x.uid);
  f("user", x.user);
  f("run_id", x.run_id);
  f("job_id", x.job_id);
  f("since_unix_seconds", x.since);
  f("expires_unix_seconds", x.expires);
  f("requested", x.requested);
  f("settings", x.settings);
  f("changed_settings", x.changed_settings);
}

void fields(auto& f, QueueNews& x) {
  f("is_answer", x.is_answer);
  f.defaulted("tickets", x.tickets);
  f.defaulted("locks", x.locks);
  f("refused", x.refused);
  f("hold_end", x.hold_end);
  f.defaulted("has_onlookers", x.has_onlookers);
}

void fields(auto& f, Reply& x) {
  f("reply", x.id);
  f.defaulted("denied", x.denied);
  f("error", x.error);
  f("locked", x.locked);
  f("released", x.released);
  f("missing_group", x.missing_group);
}

void fields(auto& f, SlowCall& x) {
  f("gpu", x.gpu);
  f("call", x.call);
  f("age_seconds", x.age);
}

void fields(auto& f, Heartbeat& x) { f("heartbeat", x.slow_calls); }

void fields(auto& f, Crashed& x) { f("crashed_in", x.call); }

}  // namespace gputare
