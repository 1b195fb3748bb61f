#pragma once

#include "record/model/journal_entry.hpp"
#include "record/model/ticket.hpp"

// The files in the state folder.

namespace gputare {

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
}

}  // namespace gputare
