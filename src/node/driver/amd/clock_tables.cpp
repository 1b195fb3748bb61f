#include "node/driver/amd/clock_tables.hpp"

#include <algorithm>
#include <span>
#include <vector>

#include "base/quantity_text.hpp"
#include "base/text.hpp"

namespace gputare::amd {
namespace {

/// Parses what follows a line's label: " 2100Mhz *", with MHz in any case and perhaps a voltage after it.
std::optional<Megahertz> parse_labelled_clock(std::string_view line) {
  const std::string rest = lower_case(line.substr(line.find(':') + 1));
  const auto unit = rest.find("mhz");
  if (unit == std::string::npos) return std::nullopt;
  const auto clock = parse_integer<unsigned>(trim(std::string_view{rest}.substr(0, unit)));
  if (!clock) return std::nullopt;
  return Megahertz{static_cast<double>(*clock)};
}

/// Parses a line such as "1: 2100Mhz *".
std::optional<Megahertz> parse_level(std::string_view line) {
  const auto colon = line.find(':');
  if (colon == std::string_view::npos || !parse_integer<unsigned>(trim(line.substr(0, colon))))
    return std::nullopt;
  return parse_labelled_clock(line);
}

/// Up to Linux 6.9 an Instinct repeats its list of levels in the GFXCLK section: the floor first and the
/// ceiling last. Deep sleep may come before them, and between them the current clock, which may still be
/// outside new limits.
std::optional<ClockRange> parse_gfxclk_limits(std::string_view text) {
  const auto section = text.find("GFXCLK:");
  if (section == std::string_view::npos) return std::nullopt;
  std::vector<Megahertz> levels;
  const auto lines = split(text.substr(section), '\n');
  for (const auto line : std::span{lines}.subspan(1)) {
    if (line.starts_with("S:")) continue;
    const auto clock = parse_level(line);
    if (!clock) break;
    levels.push_back(*clock);
  }
  if (levels.size() < 2 || levels.front() > levels.back()) return std::nullopt;
  return ClockRange{levels.front(), levels.back()};
}

void widen(std::optional<ClockRange>& range, Megahertz clock) {
  if (!range) range = ClockRange{clock, clock};
  range = ClockRange{std::min(range->floor, clock), std::max(range->ceiling, clock)};
}

}  // namespace

std::optional<ClockRange> parse_clock_levels(std::string_view text) {
  // The list is not sorted: the current clock stands in the middle, and is 0 on a resting RDNA3.
  std::optional<ClockRange> range;
  for (const auto line : split(text, '\n'))
    if (const auto clock = parse_level(line); clock && clock->value > 0) widen(range, *clock);
  return range;
}

Reading<Megahertz> parse_current_level(std::string_view text) {
  for (const auto line : split(text, '\n')) {
    if (!trim(line).ends_with('*')) continue;
    const auto clock = parse_labelled_clock(line);
    return clock ? Reading<Megahertz>{*clock} : Missing::garbled;
  }
  return parse_clock_levels(text) || trim(text).empty() ? Missing::not_supported : Missing::garbled;
}

std::optional<ClockRange> parse_clock_limits(std::string_view text) {
  const auto section = text.find("OD_SCLK:");
  if (section == std::string_view::npos) return parse_gfxclk_limits(text);
  const auto lines = split(text.substr(section), '\n');
  std::optional<ClockRange> range;
  std::size_t next = 1;
  for (; next < lines.size(); ++next) {
    const auto clock = parse_level(lines[next]);
    if (!clock) break;
    widen(range, *clock);
  }
  return next > 2 ? range : std::nullopt;
}

std::optional<ClockRange> parse_overdrive_range(std::string_view text) {
  const auto section = text.find("OD_SCLK:");
  const auto ranges = text.find("OD_RANGE:");
  if (section == std::string_view::npos || ranges == std::string_view::npos) return std::nullopt;
  const auto lines = split(text.substr(section), '\n');
  const auto is_bare_clock = [](std::string_view line) { return lower_case(trim(line)).ends_with("mhz"); };
  if (lines.size() < 4 || !is_bare_clock(lines[1]) || !is_bare_clock(lines[2]) || parse_level(lines[3]))
    return std::nullopt;

  const auto ends = find_value(text.substr(ranges), "SCLK", ':').value_or("");
  const auto floor = parse_clock(ends.substr(0, ends.find(' ')));
  const auto ceiling = parse_clock(ends.substr(ends.rfind(' ') + 1));
  if (!floor || !ceiling || *floor >= *ceiling) return std::nullopt;
  return ClockRange{*floor, *ceiling};
}

std::map<Megahertz, unsigned> parse_numbered_levels(std::string_view text) {
  std::map<Megahertz, unsigned> levels;
  for (const auto line : split(text, '\n'))
    if (const auto clock = parse_level(line); clock && clock->value > 0)
      levels.emplace(*clock, *parse_integer<unsigned>(trim(line.substr(0, line.find(':')))));
  return levels;
}

}  // namespace gputare::amd
