#include "sim/scenario/smi_log.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <ctime>
#include <list>
#include <set>
#include <span>

#include "base/os/files.hpp"
#include "base/text.hpp"
#include "sim/model/event.hpp"

namespace gputare::sim {
namespace {

constexpr std::size_t largest_log = std::size_t{1} << 28;

struct Field {
  Column column;
  std::string_view name;
};

// Of two fields for one column, the first that a log has is taken.
constexpr auto log_fields = std::to_array<Field>({
    {Column::busy, "utilization.gpu"},
    {Column::clock, "clocks.current.sm"},
    {Column::clock, "clocks.sm"},
    {Column::clock, "clocks.current.graphics"},
    {Column::clock, "clocks.gr"},
    {Column::memory_clock, "clocks.current.memory"},
    {Column::memory_clock, "clocks.mem"},
    {Column::power, "power.draw.instant"},
    {Column::power, "power.draw"},
    {Column::power, "power.draw.average"},
    {Column::power_limit, "enforced.power.limit"},
    {Column::power_limit, "power.limit"},
    {Column::temperature, "temperature.gpu"},
    {Column::reasons, "clocks_event_reasons.active"},
    {Column::reasons, "clocks_throttle_reasons.active"},
});

/// The number that a cell begins with, so that its unit is passed over. Reasons are in hexadecimal.
std::optional<double> number_in(std::string_view cell) {
  constexpr double beyond_any_reading = 0x1p32;
  const std::string text(cell);
  char* rest = nullptr;
  const double number = std::strtod(text.c_str(), &rest);
  if (rest != text.c_str() && number >= 0 && number < beyond_any_reading) return number;
  return std::nullopt;
}

/// nvidia-smi's `2026/08/03 11:03:42.915`, or a Unix time.
std::optional<double> time_in(std::string_view cell) {
  const std::string text(trim(cell));
  std::tm time{};
  if (const char* seconds = ::strptime(text.c_str(), "%Y/%m/%d %H:%M:", &time))
    return static_cast<double>(::timegm(&time)) + number_in(seconds).value_or(0);
  return text.find_first_not_of("0123456789.") == std::string::npos ? number_in(text) : std::nullopt;
}

class Header {
 public:
  explicit Header(std::string_view line) {
    for (const std::string_view cell : split(line, ','))
      names_.push_back(trim(cell.substr(0, cell.find('['))));
  }

  [[nodiscard]] bool has(std::string_view name) const { return std::ranges::count(names_, name) > 0; }

  /// None for a line that is no row: a blank one, a repeated header, or one that was cut short.
  [[nodiscard]] std::optional<TimedRow> read(std::string_view line) const {
    const auto cells = split(line, ',');
    const auto time = cells.size() == names_.size() ? time_in(cell(cells, "timestamp")) : std::nullopt;
    if (!time) return std::nullopt;
    TimedRow timed{.seconds = *time,
                   .gpu = static_cast<unsigned>(number_in(cell(cells, "index")).value_or(0))};
    for (const auto& [column, name] : log_fields)
      if (!timed.row[column]) timed.row[column] = number_in(cell(cells, name));
    return timed;
  }

 private:
  [[nodiscard]] std::string_view cell(std::span<const std::string_view> cells, std::string_view name) const {
    const auto found = std::ranges::find(names_, name);
    return found == names_.end() ? "" : cells[static_cast<std::size_t>(found - names_.begin())];
  }

  std::vector<std::string_view> names_;
};

Result<> renumber_gpus(std::vector<TimedRow>& rows) {
  std::set<unsigned> indexes;
  for (const TimedRow& timed : rows) indexes.insert(timed.gpu);
  if (indexes.size() > max_gpus) return fail(fmt::format("it has more than {} GPUs", max_gpus));
  for (TimedRow& timed : rows)
    timed.gpu = static_cast<unsigned>(std::distance(indexes.begin(), indexes.find(timed.gpu)));
  return {};
}

}  // namespace

Result<std::vector<TimedRow>> read_smi_log(const std::string& file, const std::optional<std::string>& columns,
                                           double from) {
  const auto text = read_file(file, largest_log);
  if (!text) return fail(fmt::format("cannot read {}: {}", printable(file), text.error().text()));
  const auto lines = split(without_byte_order_mark(*text), '\n');
  const Header header(columns ? *columns : lines.front());
  if (!header.has("timestamp"))
    return fail(
        fmt::format("{} has no timestamp column", printable(file)),
        "give a CSV log of nvidia-smi --query-gpu; if it has no header, name its fields in replay_columns");

  std::vector<TimedRow> rows;
  for (const std::string_view line : lines)
    if (const auto row = header.read(line)) rows.push_back(*row);
  if (rows.empty())
    return fail(fmt::format("{} has no row with a time and a cell for each column", printable(file)));
  // A list's sort is stable. std::stable_sort calls a deprecated function in libstdc++ 12.
  std::list<TimedRow> sorted{rows.begin(), rows.end()};
  sorted.sort([](const TimedRow& a, const TimedRow& b) { return a.seconds < b.seconds; });
  rows.assign(sorted.begin(), sorted.end());
  const double start = rows.front().seconds + from;
  for (TimedRow& timed : rows) timed.seconds -= start;
  std::erase_if(rows, [](const TimedRow& timed) { return timed.seconds < 0; });
  if (rows.empty()) return fail(fmt::format("{} ends before replay_from", printable(file)));
  return renumber_gpus(rows).map([&] { return std::move(rows); });
}

}  // namespace gputare::sim
