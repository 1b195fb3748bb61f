#include <array>
#include <cstdint>

#include "base/text.hpp"
#include "commands/monitor/monitor.hpp"
#include "commands/monitor/options.hpp"
#include "commands/subcommand.hpp"
#include "output/files/own_files.hpp"
#include "record/model/outcome.hpp"

namespace gputare {
namespace {

Result<ListenAddress> parse_listen_address(Text text) {
  const Text address = trim(text);
  const auto colon = address.rfind(':');
  Text host = colon == Text::npos ? Text{} : address.substr(0, colon);
  const auto port = parse_integer<std::uint16_t>(address.substr(colon == Text::npos ? 0 : colon + 1));
  const bool bracketed = host.size() > 2 && host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (!port || host.find_first_of(bracketed ? "[]/ " : "[]/ :") != Text::npos)
    return fail(fmt::format("'{}' is not an address with a port", printable(text)),
                "write it like 9400 (for this host alone), 0.0.0.0:9400 or '[::1]:9400'");
  ListenAddress listen{.port = *port};
  if (!host.empty()) listen.host = host;
  return listen;
}

Result<Seconds> parse_refresh(Text text) {
  return parse_at_least(text, 100ms).and_then([&](Seconds span) -> Result<Seconds> {
    if (span > 1h) return fail(fmt::format("'{}' is too long", text), "give at most 1h");
    return span;
  });
}

std::vector<Option> monitor_flags() {
  // clang-format off
  return {
    {"listen", "[HOST:]PORT", "The monitor", "Serve /metrics here. HOST is 127.0.0.1 unless given (default without --textfile: 9400)",
     [](MonitorOptions& o, Text t) { return store(o.listen, parse_listen_address(t)); }},
    {"textfile", "FILE", "The monitor", "Keep the metrics in this file, for node_exporter, which reads *.prom",
     [](MonitorOptions& o, Text t) { return store(o.textfile, parse_text(t)); }, Option::Kind::path},
    {"once", "", "The monitor", "Print the metrics once, or write --textfile once, and exit",
     [](MonitorOptions& o, Text t) { return store(o.once, parse_toggle(t)); }, Option::Kind::toggle},
    {"refresh", "DURATION", "The monitor", "Time between two readings of the GPUs (default: 2s)",
     [](MonitorOptions& o, Text t) { return store(o.refresh, parse_refresh(t)); }},
    {"dcgm-names", "", "The monitor", "Also give dcgm-exporter's names, units and labels, for the dashboards that have them",
     [](MonitorOptions& o, Text t) { return store(o.dcgm_names, parse_toggle(t)); }, Option::Kind::toggle},
  };
  // clang-format on
}

Result<CommandResult> monitor_gpus(const Invocation& invocation) {
  const auto options = resolve_options<MonitorOptions>(invocation.flags);
  if (!options) return fail(options.error());
  if (options->once && invocation.flag("listen"))
    return fail("--once leaves no time for a scrape", "leave out --listen, or --once");
  if (options->once && options->json)
    return fail("--once prints Prometheus's text, and not JSON", "for JSON, use gputare status --json");
  if (!output::may_replace({"--textfile", options->textfile}))
    return fail("--textfile would overwrite " + options->textfile->native() + ", which gputare did not write",
                "name another file, or remove this one first");
  return monitor::serve(*options).map([] { return CommandResult{}; });
}

}  // namespace

Subcommand monitor_command() {
  return {.name = "monitor",
          .purpose = "Serve metrics for Prometheus, with the jobs, containers and pods on each GPU",
          .example = "gputare monitor --listen 0.0.0.0:9400 --dcgm-names",
          .shared_flags = {flag_set::driver, "gpus profiling container-names lookup-timeout"},
          .own_flags = monitor_flags(),
          .execute = monitor_gpus};
}

}  // namespace gputare
