#include "session/lock/keeping.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/os/user.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "node/keeper/notices.hpp"
#include "output/console.hpp"
#include "output/locks.hpp"

namespace gputare {

// The keeper gives up on a call after --driver-timeout by itself.
Seconds time_to_restore(const Options& options) { return options.driver_timeout + 2s; }

Result<> ask_keeper(Supervisor& supervisor, const Options& options, Request::Body request) {
  const Seconds limit =
      std::holds_alternative<Release>(request) ? time_to_restore(options) : options.driver_timeout * 4 + 2s;
  return supervisor.ask(std::move(request), limit, Supervisor::Interruptible::no);
}

void recover_leftovers(Supervisor& supervisor, const Options& options, const std::vector<SeenLock>& locks,
                       const std::vector<std::string>& gpus) {
  std::vector<std::string> abandoned;
  for (const auto& gpu : gpus)
    if (std::ranges::any_of(locks, [&](const SeenLock& lock) { return lock.abandoned && lock.gpu == gpu; }))
      abandoned.push_back(gpu);
  if (abandoned.empty()) return;
  if (const auto recovered = ask_keeper(supervisor, options, Recover{abandoned}); !recovered)
    return warn(
        {"an earlier run left a setting changed: " + recovered.error().what, recovered.error().next_step});
  print_message(fmt::format("gputare: restored {}, which an earlier run left locked\n",
                            label_uuids(supervisor.node().hello(), abandoned)));
}

std::vector<Error> take_ended_locks(const Options& options, const Hello& hello) {
  std::map<std::string, std::vector<std::string>> gpus_by_text;
  for (const auto& [gpu, text] : take_notices(options.state_dir, invoking_uid()))
    gpus_by_text[text].push_back(gpu);
  std::vector<Error> ended;
  ended.reserve(gpus_by_text.size());
  for (const auto& [text, gpus] : gpus_by_text)
    ended.push_back({fmt::format("{}: {}", label_uuids(hello, gpus), text),
                     "if you still need it, make it again with gputare lock"});
  return ended;
}

void tell_of_rounding(const Hello& hello, const std::vector<AppliedLock>& locks) {
  std::map<std::string, std::vector<std::string>> gpus_by_remark;
  for (const auto& lock : locks) {
    const auto compare = [&](const auto& asked, const auto& made, std::string_view what) {
      if (asked && made && asked != made)
        gpus_by_remark[fmt::format("{} is the supported {} nearest to {}", to_text(*made), what,
                                   to_text(*asked))]
            .push_back(lock.gpu);
    };
    compare(lock.requested.clock, lock.settings.clock, "clock");
    compare(lock.requested.memory_clock, lock.settings.memory_clock, "memory clock");
    compare(lock.requested.power_limit, lock.settings.power_limit, "power limit");
  }
  for (const auto& [remark, gpus] : gpus_by_remark)
    print_message(fmt::format("gputare: {}: {}\n", label_uuids(hello, gpus), remark));
}

std::string restore_command(const Options& options) {
  std::vector<std::string> words{"gputare", "restore"};
  if (options.state_dir != Options{}.state_dir) words.insert(words.end(), {"--state-dir", options.state_dir});
  return shell_words(words);
}

}  // namespace gputare
