// A table with a row for each run: time, commit, perhaps verdict, and a column for each metric.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <iterator>
#include <map>
#include <set>
#include <tuple>

#include "base/date_text.hpp"
#include "base/text.hpp"
#include "commands/compare/figures.hpp"
#include "commands/history/runs.hpp"
#include "commands/history/time_column.hpp"
#include "judge/metrics/document.hpp"
#include "judge/metrics/meaning.hpp"
#include "judge/metrics/numerals.hpp"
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
  if (number && !number->unit.empty() && (number->unit == "%" || unit_at_start(number->unit) == number->unit))
    return *number;
  return fail(plain.error());
}

/// The unit at the end of a heading such as "gemm (ms)", "gemm_ms" or "decode tok/s".
std::string_view unit_in_heading(std::string_view heading) {
  heading = heading.substr(0, heading.find_last_not_of(")] ") + 1);
  return unit_at_start(heading.substr(heading.find_last_of("([ _") + 1));
}

/// Moves the times of day, if they have a column of their own, to their dates.
void join_dates_and_times(ResultTable& table) {
  const auto date = column_named(table.headings, {"date"});
  const auto time = column_named(table.headings, {"time"});
  if (!date || !time || std::ranges::none_of(table.rows, [&](const Row& row) {
        return parse_time_of_day(row[*time].substr(0, row[*time].find(' '))).has_value();
      }))
    return;
  const auto place = static_cast<std::ptrdiff_t>(*time);
  table.headings.erase(table.headings.begin() + place);
  for (Row& row : table.rows) {
    if (!row[*time].empty()) row[*date] += ' ' + row[*time];
    row.erase(row.begin() + place);
  }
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
        add(row, std::move(*run), runs);
      } else {
        faults.push_back(failed_to("read the row " + quoted_cell(join(row, ",")), run.error()).value());
        const auto time = times_.read(row[*time_]);
        if (time) note_damage(row, *time);
      }
    }
    // A fault in most rows is one of the layout.
    if (faults.size() > runs.size()) return fail(faults.front());
    if (runs.empty()) return fail("it has no runs");
    for (const Error& fault : faults) trouble(fault.what);
    // Runs of the same date keep their order, which in such a table is from the newest on.
    const bool is_newest_first = runs.front().time > runs.back().time;
    if (is_newest_first) std::ranges::reverse(runs);
    check_newest(is_newest_first ? table_.rows.front() : table_.rows.back(), runs.back());
    std::ranges::move(runs, std::back_inserter(store_.runs));
    return {};
  }

 private:
  void trouble(std::string_view what) {
    constexpr int most = 10;
    if (++troubles_ <= most) store_.troubles.push_back({fmt::format("in {}, {}", file_, what)});
  }

  void note_damage(const Row& row, Seconds time) {
    store_.damaged.push_back({.file = file_, .time = time, .commit = commit_ ? row[*commit_] : ""});
  }

  /// The newest row may be cut short, or have a date that only its place tells.
  void check_newest(const Row& row, StoredRun& last_read) {
    if (starts_as_a_number(row[*time_]) && !times_.read(row[*time_]))
      note_damage(row, last_read.time.value_or(0s) + 1s);
    if (last_read.figures.empty() && last_read.use == Use::counted) {
      last_read.use = Use::failed;
      last_read.reason = "its row has no figure";
    }
  }

  /// In a table with a row for each case, the rows of one time and commit are one run. A case that comes
  /// again with other cells, as at another size, gets a number.
  void add(const Row& row, StoredRun run, std::vector<StoredRun>& runs) {
    const auto identity = [](const StoredRun& each) { return std::tie(each.time, each.commit, each.setup); };
    const bool is_a_new_run = !case_ || runs.empty() || identity(runs.back()) != identity(run);
    if (is_a_new_run) rows_by_case_.clear();
    if (case_) {
      std::set<Row>& rows = rows_by_case_[row[*case_]];
      if (!rows.insert(row).second) return;
      for (Figure& figure : run.figures)
        if (rows.size() > 1)
          figure.kind = store_.kinds.find(fmt::format("{} #{}", figure.kind->name, rows.size()),
                                          figure.kind->unit, std::nullopt);
    }
    if (is_a_new_run) return runs.push_back(std::move(run));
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

  /// It matters only beside cells that have a unit of their own.
  [[nodiscard]] std::string_view unit_of_bare_cells(std::size_t column) const {
    const auto has_a_unit = [&](const Row& row) {
      return !logs::leading_number(row[column], false).value_or(logs::Number{}).unit.empty() &&
             !parse_real(row[column]);
    };
    return std::ranges::any_of(table_.rows, has_a_unit) ? unit_in_heading(table_.headings[column]) : "";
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
    Row times;
    for (const Row& row : table_.rows) times.push_back(row[*time_]);
    times_ = TimeColumn{times};
    std::set<std::string> seen;
    std::vector<std::string> others;
    for (std::size_t at = 0; at < headings.size(); ++at) {
      if (!seen.insert(headings[at]).second)
        return fail("two columns are named " + quoted_cell(headings[at]));
      if (std::ranges::count(known, std::optional{at}) > 0) continue;
      if (has_numbers(at) && !names_no_metric(headings[at])) {
        metrics_.emplace_back(at, unit_of_bare_cells(at));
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
    const auto time = times_.read(row[*time_]);
    if (!time)
      return fail(quoted_cell(row[*time_]) + " is not a time, or leaves open which is the month",
                  "write it as in 2026-08-03 or 2026-08-03T20:44:30Z, or give a Unix time");
    const auto use = verdict_ ? use_in(row[*verdict_]) : Use::counted;
    if (!use) return fail(use.error());
    StoredRun run{.file = file_, .time = time, .commit = commit_ ? row[*commit_] : "", .use = *use};
    if (driver_) run.circumstances.driver = row[*driver_];
    if (model_) run.setup.model = row[*model_];
    for (const auto& [column, unit] : metrics_) {
      const Metric* const kind =
          store_.kinds.find(metric_name(row, column), unit_ ? row[*unit_] : unit, std::nullopt);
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
  TimeColumn times_;
  std::optional<std::size_t> time_;
  std::optional<std::size_t> commit_;
  std::optional<std::size_t> verdict_;
  std::optional<std::size_t> driver_;
  std::optional<std::size_t> model_;
  std::optional<std::size_t> case_;
  std::optional<std::size_t> unit_;
  /// The metrics' columns, each with the unit of its bare cells.
  std::vector<std::pair<std::size_t, std::string_view>> metrics_;
  std::map<std::string, std::set<Row>> rows_by_case_;
  int troubles_ = 0;
};

}  // namespace

Result<> read_csv(std::string_view text, const std::string& file, Store& store) {
  auto table = decode_text(text).map(with_a_line_for_each_row).and_then(find_table);
  if (!table) return fail(table.error());
  if (!*table) return fail("it holds no history", layout_advice);
  join_dates_and_times(**table);
  return TableReader{**table, file, store}.read();
}

}  // namespace gputare::history
