#include "session/config/flags/monitor.hpp"

#include <array>
#include <cstdint>

#include "base/text.hpp"
#include "session/config/values.hpp"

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

// clang-format off
constexpr std::array monitor_table{
    Option{"listen", "[HOST:]PORT", "The monitor", "Serve /metrics here. HOST is 127.0.0.1 unless given (default without --textfile: 9400)",
           command::monitor, [](Options& o, Text t) { return store(o.monitor.listen, parse_listen_address(t)); }},
    Option{"textfile", "FILE", "The monitor", "Keep the metrics in this file, for node_exporter, which reads *.prom",
           command::monitor, [](Options& o, Text t) { return store(o.monitor.textfile, parse_text(t)); }, Option::Kind::path},
    Option{"once", "", "The monitor", "Print the metrics once, or write --textfile once, and exit",
           command::monitor, [](Options& o, Text t) { return store(o.monitor.once, parse_toggle(t)); }, Option::Kind::toggle},
    Option{"refresh", "DURATION", "The monitor", "Time between two readings of the GPUs (default: 2s)",
           command::monitor, [](Options& o, Text t) { return store(o.monitor.refresh, parse_refresh(t)); }},
    Option{"dcgm-names", "", "The monitor", "Also give dcgm-exporter's names, units and labels, for the dashboards that have them",
           command::monitor, [](Options& o, Text t) { return store(o.monitor.dcgm_names, parse_toggle(t)); }, Option::Kind::toggle},
};
// clang-format on

}  // namespace

std::span<const Option> monitor_flags() { return monitor_table; }

}  // namespace gputare
