#include "output/locks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <map>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "output/json.hpp"
#include "record/model/outcome.hpp"

namespace gputare {
namespace {

using namespace output;

std::string local_time(Seconds unix_time) {
  const auto whole = static_cast<std::time_t>(std::clamp(unix_time.count(), 0.0, 1e11));
  std::tm parts{};
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%F %T %Z", ::localtime_r(&whole, &parts))};
}

std::string ending_of(const SeenLock& lock) {
  if (lock.abandoned) return "left behind: gputare restore, or the next run, puts it back";
  if (lock.until == Until::run_ends && lock.pid == 0) return "until its run ends";
  if (lock.until == Until::run_ends) return fmt::format("until its run (pid {}) ends", lock.pid);
  const auto job = lock.job_id.value_or("?");
  const auto event = lock.until == Until::restore ? "gputare restore"
                     : lock.outlives_job
                         ? fmt::format("gputare restore, as nothing undoes it when job {} ends", job)
                         : fmt::format("job {} ends", job);
  return fmt::format("until {}{}", lock.expires ? local_time(*lock.expires) + " or " : "", event);
}

std::vector<Error> errors_of(const auto& result) {
  std::vector<Error> errors;
  for (const auto& error : {result.error, result.restore_error})
    if (error) errors.push_back(*error);
  return errors;
}

int exit_code_after(const std::optional<Error>& error, const std::optional<Error>& restore_error) {
  return restore_error ? exit_code::restore_failed : error ? exit_code::error : exit_code::ok;
}

/// A line for each set of GPUs that are locked alike. Each line starts with `before`.
std::string render_locks(const Hello& hello, const std::vector<SeenLock>& locks,
                         std::string_view before = "") {
  struct Alike {
    const SeenLock* first;
    std::vector<std::string> gpus;
  };
  std::vector<Alike> groups;
  for (const auto& lock : locks) {
    auto group = std::ranges::find_if(groups, [&](const Alike& known) {
      return known.first->run_id == lock.run_id && known.first->settings == lock.settings &&
             known.first->abandoned == lock.abandoned;
    });
    if (group == groups.end()) group = groups.insert(group, {&lock});
    group->gpus.push_back(lock.gpu);
  }
  std::string text;
  for (const auto& [first, gpus] : groups)
    text += fmt::format("{}{}: {}\n", before, label_uuids(hello, gpus), describe(*first));
  return text;
}

/// A line for each run, between `before` and `after`.
std::string render_holds(const Hello& hello, const std::vector<Hold>& holds, std::string_view before,
                         std::string_view after) {
  std::map<std::string, std::vector<std::string>> gpus_by_run;
  for (const auto& hold : holds) gpus_by_run[hold.run_id].push_back(hold.gpu);
  std::string text;
  for (const auto& [run_id, gpus] : gpus_by_run)
    text += fmt::format("{}{}: {}{}\n", before, label_uuids(hello, gpus),
                        describe(*std::ranges::find(holds, run_id, &Hold::run_id)), after);
  return text;
}

std::string lock_json(const LockResult& result) {
  return document({{"locks", array_of(result.locks, seen_lock_json)},
                   {"route", or_null(result.route)},
                   {"error", or_null(result.restore_error ? result.restore_error : result.error)}});
}

std::string restore_json(const RestoreResult& result) {
  return document({{"restored", result.restored},
                   {"kept", array_of(result.kept, seen_lock_json)},
                   {"ended_holds", array_of(result.ended_holds, hold_json)},
                   {"kept_holds", array_of(result.kept_holds, hold_json)},
                   {"error", or_null(result.restore_error ? result.restore_error : result.error)}});
}

}  // namespace

Json seen_lock_json(const SeenLock& lock) {
  return {{"gpu", lock.gpu},
          {"clock_mhz", number_or_null(lock.settings.clock)},
          {"named_clock", or_null(lock.settings.named_clock)},
          {"memory_clock_mhz", number_or_null(lock.settings.memory_clock)},
          {"power_limit_watts", number_or_null(lock.settings.power_limit)},
          {"vboost", or_null(lock.settings.vboost)},
          {"user", or_null(lock.user)},
          {"uid", lock.uid == SeenLock::anonymous_uid ? Json() : Json(lock.uid)},
          {"pid", lock.until == Until::run_ends && lock.pid > 0 ? Json(lock.pid) : Json()},
          {"job_id", or_null(lock.job_id)},
          {"until", name_of(lock.until)},
          {"since_unix_seconds", number_or_null(lock.since, 3)},
          {"expires_unix_seconds", number_or_null(lock.expires, 3)},
          {"abandoned", lock.abandoned}};
}

Json hold_json(const Hold& hold) {
  return {{"gpu", hold.gpu},
          {"kind", name_of(hold.kind)},
          {"user", hold.user},
          {"uid", hold.uid},
          {"pid", or_null(hold.pid)},
          {"stopped", hold.stopped},
          {"age_seconds", number_or_null(std::optional{hold.age}, 1)},
          {"idle_seconds", number_or_null(hold.idle, 1)}};
}

std::string describe(const Hold& hold) {
  // A run notes its use of a GPU only twice a minute, so a shorter idle time means nothing.
  const bool is_idle = hold.is_forgotten() || hold.idle >= Seconds{1min};
  const auto whole = [](Seconds time) {
    return time < 2min ? fmt::format("{} s", static_cast<int>(time.count())) : to_text(time);
  };
  return printable(
      fmt::format("held by user {}'s gputare {}{} for {}{}", hold.user, name_of(hold.kind),
                  hold.pid ? fmt::format(" (pid {}{})", *hold.pid, hold.stopped ? ", stopped" : "") : "",
                  whole(hold.age), is_idle ? ", idle for " + whole(*hold.idle) : ""));
}

std::string describe(const SeenLock& lock) {
  return printable(fmt::format(
      "locked at {} by {}{}, {}", to_text(lock.settings),
      lock.uid == SeenLock::anonymous_uid ? "somebody outside this container" : "user " + lock.user,
      lock.since ? " since " + local_time(*lock.since) : "", ending_of(lock)));
}

int LockResult::exit_code() const { return exit_code_after(error, restore_error); }

int RestoreResult::exit_code() const { return exit_code_after(error, restore_error); }

std::string label_uuids(const Hello& hello, const std::vector<std::string>& uuids) {
  std::vector<int> indexes;
  for (const auto& gpu : hello.gpus)
    if (std::ranges::count(uuids, gpu.uuid) > 0) indexes.push_back(gpu.index);
  return indexes.size() == uuids.size() ? label_indexes(indexes) : printable(join(uuids, ", "));
}

CommandResult result_of(const LockResult& lock, bool as_json) {
  return {.exit_code = lock.exit_code(),
          .as_json = as_json,
          .text = render_locks(lock.hello, lock.locks),
          .json = lock_json(lock),
          .errors = errors_of(lock),
          .needs_its_output = false};
}

CommandResult result_of(const RestoreResult& restore, bool as_json) {
  std::string text = render_locks(restore.hello, restore.kept, "gputare: left alone ");
  text += render_holds(restore.hello, restore.kept_holds, "gputare: left alone ",
                       "; its owner or root ends that with --force");
  text += render_holds(restore.hello, restore.ended_holds, "gputare: freed ", "");
  if (!restore.restored.empty())
    text += fmt::format("gputare: restored {}\n", label_uuids(restore.hello, restore.restored));
  if (text.empty() && restore.exit_code() == exit_code::ok) text = "gputare: there is nothing to restore\n";
  return {.exit_code = restore.exit_code(),
          .as_json = as_json,
          .json = restore_json(restore),
          .message = text,
          .errors = errors_of(restore),
          .needs_its_output = false};
}

}  // namespace gputare
