#include "commands/history/time_column.hpp"

#include <algorithm>
#include <ctime>

#include "judge/metrics/spec.hpp"

namespace gputare::history {
namespace {

/// Reads a date in a layout of strptime's, with or without a time of day, as a spreadsheet rewrites it.
std::optional<Seconds> date_in_layout(const std::string& cell, const char* layout) {
  std::tm parts{};
  const char* const rest = ::strptime(cell.c_str(), layout, &parts);
  constexpr int year_1970 = 70;
  if (rest == nullptr || parts.tm_year < year_1970) return std::nullopt;
  for (const char* const time_of_day : {"", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"}) {
    std::tm whole = parts;
    const char* const end = ::strptime(rest, time_of_day, &whole);
    whole.tm_isdst = -1;
    if (end != nullptr && *end == '\0') return Seconds{static_cast<double>(std::mktime(&whole))};
  }
  return std::nullopt;
}

/// The layout that reads more of the column than any other. 01/02/2026 fits two of them,
/// so another row must have a day beyond the twelfth.
const char* layout_of_dates(std::span<const std::string> cells) {
  const char* best = nullptr;
  std::ptrdiff_t most = 0;
  for (const char* const layout : {"%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%d %b %Y",
                                   "%d-%b-%Y", "%b %d, %Y", "%Y-%m-%d", "%Y/%m/%d", "%Y. %m. %d."}) {
    const auto read = std::ranges::count_if(
        cells, [&](const std::string& cell) { return date_in_layout(cell, layout).has_value(); });
    if (read >= most) best = read > most ? layout : nullptr;
    most = std::max(most, read);
  }
  return best;
}

}  // namespace

TimeColumn::TimeColumn(std::span<const std::string> cells) : layout_(layout_of_dates(cells)) {
  has_dates_ = layout_ != nullptr || std::ranges::any_of(cells, [&](const std::string& cell) {
                 return dates_.read(cell).has_value();
               });
}

std::optional<Seconds> TimeColumn::read(const std::string& cell) {
  if (const auto date = dates_.read(cell)) return date;
  if (const auto date = layout_ != nullptr ? date_in_layout(cell, layout_) : std::nullopt) return date;
  // Eight digits, as in 20260803, would be a Unix time in 1970.
  if (const auto date = cell.size() == 8 ? dates_.read(cell + " 0:00") : std::nullopt) return date;
  constexpr double year_2001 = 1e9;
  const auto number = parse_real(cell);
  if (!number || *number < (has_dates_ ? year_2001 : 0)) return std::nullopt;
  // No benchmark has run after the year 5000, so such a number counts milliseconds.
  return Seconds{*number > 1e11 ? *number / 1000 : *number};
}

}  // namespace gputare::history
