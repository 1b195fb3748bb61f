#include "commands/monitor/monitor.hpp"

#include "cli/commands.hpp"
#include "output/exports/own_files.hpp"
#include "record/model/outcome.hpp"

namespace gputare::cli {

int monitor_gpus(const Invocation& invocation) {
  const auto served = resolve_options(invocation.flags).and_then([&](const Options& options) -> Result<> {
    if (options.monitor.once && invocation.flag("listen"))
      return fail("--once leaves no time for a scrape", "leave out --listen, or --once");
    if (options.monitor.once && options.json)
      return fail("--once prints Prometheus's text, and not JSON", "for JSON, use gputare status --json");
    return exports::may_replace({"--textfile", options.monitor.textfile})
               ? monitor::serve(options)
               : fail("--textfile would overwrite " + options.monitor.textfile->native() +
                          ", which gputare did not write",
                      "name another file, or remove this one first");
  });
  return served ? exit_code::ok : refuse(invocation, served.error());
}

}  // namespace gputare::cli
