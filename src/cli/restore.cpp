#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "keeper/journal.hpp"
#include "model/outcome.hpp"
#include "report/node_json.hpp"
#include "run/choice.hpp"
#include "run/clock_lock.hpp"
#include "run/console.hpp"

namespace gputare::cli {
namespace {

Result<std::vector<JournalFile>> entries_to_restore(Lead& lead, const Options& options) {
  auto files = list_journal(options.state_dir);
  if (files.empty() && !options.gpus) return files;
  if (const auto opened = lead.open(options.driver_timeout); !opened) return fail(opened.error());
  if (!options.gpus) return files;
  const auto& hello = lead.node().hello();
  return check_has_gpus(hello)
      .and_then([&] { return select_listed(hello.gpus, *options.gpus); })
      .map([&](const Selection& chosen) {
        const auto uuids = lead.node().uuids(chosen.indexes);
        std::erase_if(files,
                      [&](const JournalFile& file) { return std::ranges::count(uuids, file.gpu) == 0; });
        return files;
      });
}

}  // namespace

int restore(const Invocation& invocation) {
  const auto options = resolve_options(invocation.flags);
  if (!options) return refuse(invocation, options.error());
  Lead lead{*options};
  const auto files = entries_to_restore(lead, *options);
  if (!files) return refuse(invocation, files.error());

  std::vector<std::string> gpus;
  for (const auto& file : *files) {
    gpus.push_back(file.gpu);
    if (file.held && file.entry)
      tell(fmt::format("gputare: {} stays locked: its run (pid {}) is still going\n", printable(file.gpu),
                       file.entry->owner_pid));
  }
  const auto restored = recover_leftovers(lead, *options, gpus);
  if (!restored) tell(restored.error());
  if (files->empty()) tell("gputare: there is nothing to restore\n");
  if (options->json)
    print(restored ? restore_json(*restored, std::nullopt) : restore_json({}, restored.error()));
  return restored ? exit_code::ok : exit_code::restore_failed;
}

}  // namespace gputare::cli
