// A table with a row for each run: time, commit, perhaps verdict, and a column for each metric.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <initializer_list>
#include <iterator>
#include <set>
#include <tuple>

#include "base/date_text.hpp"
#include "base/text.hpp"
#include "commands/compare/figures.hpp"
#include "commands/history/runs.hpp"
#include "judge/metrics/document.hpp"
#include "judge/metrics/meaning.hpp"
#include "judge/metrics/spec.hpp"
#include "judge/metrics/table.hpp"
#include "output/formats/escape.hpp"
#include "record/logs/cells.hpp"

namespace gputare::history {
namespace {

using Row = std::vector<std::string>;

constexpr const char* layout_advice =
    "give a record, a summary, a data.js, or a CSV with the columns time, commit and one for each metric";

std::string quoted_cell(std::string_view cell) { return fmt::format("'{}'", output::shortened(cell, 40)); }

/// The first of these headings that the table has.
std::optional<std::size_t> column_named(const Row& headings, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names)
    for (std::size_t at = 0; at < headings.size(); ++at)
      if (normal_name(headings[at]) == name) return at;
  return std::nullopt;
}

/// Such a column has numbers, but they count runs or name things. pandas calls its index "Unnamed: 0".
bool names_no_metric(const std::string& heading) {
  constexpr auto words =
      std::to_array<std::string_view>({"", "#", "attempt", "build", "cuda", "id", "index", "job", "number",
                                       "pr", "rocm", "run", "seed", "version"});
  const std::string name = normal_name(heading);
  const std::size_t last_word = name.find_last_of("- ") + 1;
  return name.starts_with("unnamed:") || std::ranges::count(words, name) > 0 ||
         (last_word > 0 && (name.substr(last_word) == "id" || name.substr(last_word) == "number" ||
                            name.substr(last_word) == "version"));
}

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

/// The layout with the year last that reads more of the column than any other. 01/02/2026 fits two of them,
/// so another row must have a day beyond the twelfth.
const char* layout_of_dates(std::span<const Row> rows, std::size_t column) {
  const char* best = nullptr;
  std::ptrdiff_t most = 0;
  for (const char* const layout :
       {"%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y"}) {
    const auto read = std::ranges::count_if(
        rows, [&](const Row& row) { return date_in_layout(row[column], layout).has_value(); });
    if (read >= most) best = read > most ? layout : nullptr;
    most = std::max(most, read);
  }
  return best;
}

Result<Seconds> time_in(const std::string& cell, DateReader& dates, const char* layout) {
  if (const auto date = dates.read(cell)) return *date;
  if (const auto date = layout != nullptr ? date_in_layout(cell, layout) : std::nullopt) return *date;
  // No benchmark has run after the year 5000, so such a number counts milliseconds.
  if (const auto number = parse_real(cell); number && *number >= 0)
    return Seconds{*number > 1e11 ? *number / 1000 : *number};
  return fail(quoted_cell(cell) + " is not a time, or leaves open which is the month",
              "write the year first, as in 2026-08-03 or 2026-08-03T20:44:30Z, or give a Unix time");
}

Result<Use> use_in(std::string_view cell) {
  const std::string word = normal_name(cell);
  if (word == "clean" || is_no_figure(cell)) return Use::counted;
  if (const auto use = from_name<Use>(word); use > Use::unusable) return *use;
  if (const auto outcome = from_name<Outcome>(word); outcome && outcome != Outcome::judged)
    return Use::failed;
  return fail(quoted_cell(cell) + " is not a verdict", "write clean, contaminated, inconclusive or failed");
}

/// A number, which may have a unit of time, rate or size after it.
Result<logs::Number> number_in(std::string_view cell) {
  const auto plain = parse_real(cell);
  if (plain) return logs::Number{*plain, ""};
  const auto number = logs::leading_number(cell, false);
  if (number && !number->unit.empty() && unit_at_start(number->unit) == number->unit) return *number;
  return fail(plain.error());
}

/// A quoted cell, such as a commit's message, may have several lines.
std::string with_a_line_for_each_row(std::string text) {
  for (std::size_t open = text.find('"'); open != std::string::npos;) {
    std::size_t close = open;
    if (open > 0 && std::string_view{",;\t\n"}.find(text[open - 1]) != std::string_view::npos) {
      close = text.find('"', open + 1);
      while (close != std::string::npos && text[close + 1] == '"') close = text.find('"', close + 2);
      if (close == std::string::npos) break;
      std::ranges::replace(std::span{text}.subspan(open, close - open), '\n', ' ');
    }
    open = text.find('"', close + 1);
  }
  return text;
}

class TableReader {
 public:
  TableReader(const ResultTable& table, const std::string& file, Store& store)
      : table_(table), file_(file), store_(store) {}

  Result<> read() {
    if (auto found = find_columns(); !found) return found;
    std::vector<StoredRun> runs;
    std::vector<Error> faults;
    for (const Row& row : table_.rows) {
      // A spreadsheet's row of totals has no commit, and a word or nothing for its time.
      const bool has_no_commit = !commit_ || row[*commit_].empty();
      if (has_no_commit && row[*time_].find_first_of("0123456789") == std::string::npos) {
        trouble(fmt::format("a row without a time, {}, is passed over", quoted_cell(trim(join(row, " ")))));
        continue;
      }
      if (auto run = run_in(row)) {
        add(std::move(*run), runs);
      } else {
        faults.push_back(failed_to("read the row " + quoted_cell(join(row, ",")), run.error()).value());
        if (const auto time = time_in(row[*time_], dates_, date_layout_))
          store_.damaged.push_back({.file = file_, .time = *time, .commit = commit_ ? row[*commit_] : ""});
      }
    }
    // A fault in most rows is one of the layout.
    if (faults.size() > runs.size()) return fail(faults.front());
    if (runs.empty()) return fail("it has no runs");
    for (const Error& fault : faults) trouble(fault.what);
    // Runs of the same date keep their order, which in such a table is from the newest on.
    if (runs.front().time > runs.back().time) std::ranges::reverse(runs);
    std::ranges::move(runs, std::back_inserter(store_.runs));
    return {};
  }

 private:
  void trouble(std::string_view what) {
    constexpr int most = 10;
    if (++troubles_ <= most) store_.troubles.push_back({fmt::format("in {}, {}", file_, what)});
  }

  /// In a table with a row for each case, the rows of one time and commit are one run.
  void add(StoredRun run, std::vector<StoredRun>& runs) const {
    const auto identity = [](const StoredRun& each) { return std::tie(each.time, each.commit, each.setup); };
    if (!case_ || runs.empty() || identity(runs.back()) != identity(run))
      return runs.push_back(std::move(run));
    runs.back().use = std::max(runs.back().use, run.use);
    std::ranges::move(run.figures, std::back_inserter(runs.back().figures));
  }

  [[nodiscard]] std::optional<std::size_t> column_of_words(
      std::initializer_list<std::string_view> names) const {
    const auto column = column_named(table_.headings, names);
    return column && !has_numbers(*column) ? column : std::nullopt;
  }

  [[nodiscard]] bool has_numbers(std::size_t column) const {
    return std::ranges::any_of(table_.rows,
                               [&](const Row& row) { return number_in(row[column]).has_value(); });
  }

  Result<> find_columns() {
    const Row& headings = table_.headings;
    // Beside a column of dates, one named time is a metric.
    time_ = column_named(headings, {"timestamp", "date", "time"});
    commit_ = column_named(headings, {"commit", "sha", "revision"});
    verdict_ = column_named(headings, {"verdict"});
    driver_ = column_named(headings, {"driver", "driver-version"});
    model_ = column_of_words({"gpu", "gpu-name", "device"});
    case_ = column_of_words({"name", "benchmark", "case", "metric", "test"});
    unit_ = column_of_words({"unit"});
    const std::array known{time_, commit_, verdict_, driver_, model_, case_, unit_};
    if (!time_) return fail("its table has no column named time", layout_advice);
    date_layout_ = layout_of_dates(table_.rows, *time_);
    std::set<std::string> seen;
    std::vector<std::string> others;
    for (std::size_t at = 0; at < headings.size(); ++at) {
      if (!seen.insert(headings[at]).second)
        return fail("two columns are named " + quoted_cell(headings[at]));
      if (std::ranges::count(known, std::optional{at}) > 0) continue;
      if (has_numbers(at) && !names_no_metric(headings[at])) {
        metrics_.push_back(at);
      } else {
        others.push_back(quoted_cell(headings[at]));
      }
    }
    if (metrics_.empty()) return fail("none of its other columns has a number", layout_advice);
    if (!others.empty())
      trouble("a column that holds no metric is passed over: " + comparing::list_of(others));
    return {};
  }

  [[nodiscard]] std::string metric_name(const Row& row, std::size_t column) const {
    const std::string& heading = table_.headings[column];
    if (!case_) return heading;
    return normal_name(heading) == "value" ? row[*case_] : row[*case_] + '/' + heading;
  }

  Result<StoredRun> run_in(const Row& row) {
    const auto time = time_in(row[*time_], dates_, date_layout_);
    if (!time) return fail(time.error());
    const auto use = verdict_ ? use_in(row[*verdict_]) : Use::counted;
    if (!use) return fail(use.error());
    StoredRun run{.file = file_, .time = *time, .commit = commit_ ? row[*commit_] : "", .use = *use};
    if (driver_) run.circumstances.driver = row[*driver_];
    if (model_) run.setup.model = row[*model_];
    for (const std::size_t column : metrics_) {
      const Metric* const kind =
          store_.kinds.find(metric_name(row, column), unit_ ? row[*unit_] : "", std::nullopt);
      Figure figure{.kind = kind, .use = *use};
      if (const auto value = number_in(row[column])) {
        figure.value = value->value;
        if (!value->unit.empty()) figure.kind = store_.kinds.find(kind->name, value->unit, std::nullopt);
      } else if (!is_no_figure(row[column]) || is_not_finite(row[column])) {
        trouble(fmt::format("{} at {} is left out: {}", kind->name, row[*time_], value.error().what));
        figure.use = std::max(*use, Use::failed);
        figure.reason = value.error().what;
      } else if (*use == Use::counted) {
        continue;
      }
      run.figures.push_back(std::move(figure));
    }
    return run;
  }

  const ResultTable& table_;
  const std::string& file_;
  Store& store_;
  DateReader dates_;
  const char* date_layout_ = nullptr;
  std::optional<std::size_t> time_;
  std::optional<std::size_t> commit_;
  std::optional<std::size_t> verdict_;
  std::optional<std::size_t> driver_;
  std::optional<std::size_t> model_;
  std::optional<std::size_t> case_;
  std::optional<std::size_t> unit_;
  std::vector<std::size_t> metrics_;
  int troubles_ = 0;
};

}  // namespace

Result<> read_csv(std::string_view text, const std::string& file, Store& store) {
  const auto table = decode_text(text).map(with_a_line_for_each_row).and_then(find_table);
  if (!table) return fail(table.error());
  if (!*table) return fail("it holds no history", layout_advice);
  return TableReader{**table, file, store}.read();
}

}  // namespace gputare::history
