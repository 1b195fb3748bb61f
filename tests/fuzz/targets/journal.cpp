// The files of the state folder, which any user may write and root reads: journal entries and tickets.

#include "node/keeper/journal.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fuzz/target.hpp"
#include "node/keeper/survey.hpp"
#include "output/locks.hpp"
#include "record/codec/codec.hpp"

namespace gputare::fuzz {
namespace {

void check_state_file(auto decode, std::string_view text) {
  const auto value = decode(text);
  if (!value) {
    require_printable(value.error().what);
    return;
  }
  const auto again = decode(encode(*value));
  require(again && encode(*again) == encode(*value), "a file reads back as it was written");
}

void check_journal(std::string_view text) {
  check_state_file(decode_ticket, text);
  check_state_file(decode_journal_entry, text);

  const Path path = scratch_file(fmt::format("state/journal-{}/GPU-a.json", ::geteuid()), text);
  ::chmod(path.parent_path().c_str(), 0755);
  const auto files = list_journal(scratch_folder() / "state");
  if (files.empty()) {
    const auto entry = decode_journal_entry(text);
    require(entry && !entry->boot_id.empty(), "only another boot's entry is passed over");
    return;
  }
  const JournalFile& file = files.front();
  require(file.gpu == "GPU-a", "the file's name says which GPU it is about");
  require(file.entry || is_abandoned(file), "a corrupt entry is due to be undone");
  require_printable(describe_owner(file));
  require(file.stands || !time_left(file), "only a standing lock has an end");
  if (file.entry && file.entry->job_id)
    require(is_plain_id(*file.entry->job_id), "a job's id is safe as an argument of squeue");
  // For such an entry a survey would ask Slurm.
  if (file.entry && file.entry->until == Until::job_ends) return;
  for (const SeenLock& lock : survey_locks(scratch_folder() / "state")) require_printable(describe(lock));
}

Texts journal_seeds() {
  const GpuSettings settings{Megahertz{1410}, NamedClock::base, Megahertz{1593}, Watts{300}, 1};
  JournalEntry entry{.gpu = "GPU-a",
                     .run_id = "r1",
                     .owner_pid = 4100,
                     .uid = 1000,
                     .job_id = "7",
                     .until = Until::restore,
                     .lock_id = "l1",
                     .unix_time = 1798182127s,
                     .duration = 1h,
                     .expires = 99999999s,
                     .requested = settings,
                     .settings = settings,
                     .changed_settings = {"power-limit"},
                     .undo = {"auto", Megahertz{500}, Megahertz{1800}, Megahertz{1755}, Watts{700}, 0, true}};
  return {test_file("samples/journal-1.json"), encode(entry),
          encode(Ticket{.run_id = "r1", .pid = 7, .gpus = {"GPU-a"}, .slices = {{"GPU-a", "MIG-b"}}})};
}

const Registration journal{[] {
  return Target{
      "journal", check_journal, journal_seeds, {"job-ends", "run-ends", "daemon", "sudo", "max"}, 500};
}};

}  // namespace
}  // namespace gputare::fuzz
