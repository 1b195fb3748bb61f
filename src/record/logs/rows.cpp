#include "record/logs/rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/text.hpp"
#include "record/logs/cells.hpp"

namespace gputare::logs {
namespace {

constexpr const char* columns_hint =
    "name its columns in nvidia-smi's own words, as in --columns timestamp,index,clocks.sm,power.draw";

std::string quoted_start(std::string_view text) {
  constexpr std::size_t most = 60;
  return fmt::format("'{}{}'", printable(text.substr(0, most)), text.size() > most ? "..." : "");
}

/// A reading that a verdict needs, and that the log has no column for, counts as one that the GPU does not
/// offer.
Sample sample_without_columns() {
  constexpr Missing absent = Missing::not_supported;
  return {.memory_used = absent,
          .busy = absent,
          .clock = absent,
          .throttle_reasons = absent,
          .process_count = absent};
}

/// No Unix time in seconds has as many digits as one in a smaller unit.
std::optional<Seconds> time_of_number(double number, double scale) {
  constexpr double year_2200 = 7.3e9;
  if (scale == 0) scale = number < 1e11 ? 1 : number < 1e14 ? 1e-3 : number < 1e17 ? 1e-6 : 1e-9;
  return number * scale < year_2200 ? std::optional{Seconds{number * scale}} : std::nullopt;
}

std::optional<std::uint64_t> parse_mask(std::string_view cell) {
  const bool is_hex = cell.starts_with("0x") || cell.starts_with("0X");
  // Every reason so far is among the low 32 bits, and a record could not keep all 64.
  if (cell.size() == 18 && cell.starts_with("0x00000000"))
    return parse_integer<std::uint32_t>(cell.substr(10), 16);
  return parse_integer<std::uint32_t>(cell.substr(is_hex ? 2 : 0), is_hex ? 16 : 10);
}

std::optional<bool> parse_flag(std::string_view cell) {
  if (equals_in_any_case(cell, "not active") || equals_in_any_case(cell, "false")) return false;
  if (equals_in_any_case(cell, "active") || equals_in_any_case(cell, "true")) return true;
  const auto share = leading_number(cell, true);
  return share ? std::optional{share->value > 0} : std::nullopt;
}

/// No tool gives a clock or a size to three decimals, but a spreadsheet may write 2100 as 2.100.
bool may_part_thousands(std::string_view cell, Dimension dimension) {
  const auto point = cell.find('.');
  return (dimension == Dimension::clock || dimension == Dimension::size) && point != std::string_view::npos &&
         std::min(cell.find_first_not_of("0123456789", point + 1), cell.size()) == point + 4;
}

/// date --iso-8601=ns puts a comma before its nine decimals.
void rejoin_time(std::vector<std::string_view>& cells) {
  const auto time = std::ranges::adjacent_find(cells, [](std::string_view first, std::string_view second) {
    return std::ranges::count(first, ':') == 2 && second.find_first_not_of("0123456789") == 9;
  });
  if (time == cells.end()) return;
  *time = {time->data(), time[1].data() + time[1].size()};
  cells.erase(time + 1);
}

bool holds_nothing(std::string_view line) {
  return line.find_first_not_of(" \t,;|\"-=") == std::string_view::npos;
}

}  // namespace

RowReader::RowReader(std::optional<Layout> listed) : listed_(std::move(listed)) {
  if (listed_) adopt(*listed_);
}

void RowReader::adopt(Layout layout) {
  layout_ = std::move(layout);
  row_ = {.sample = sample_without_columns()};
  sources_.clear();
  label_places_.clear();
  for (const Column& column : layout_->columns)
    if (column.field->kind != Field::Kind::label) sources_.push_back({column});
  for (std::size_t label = 0; label < label_count; ++label)
    if (const Column* const column = layout_->find(static_cast<Label>(label)))
      label_places_.emplace_back(label, column->place);
  has_times_ = layout_->has_times();
  const Column* const time = layout_->find(Label::time);
  time_scale_ = time != nullptr ? time->scale : 0;
}

bool RowReader::take_cells(std::string_view line) {
  if (listed_ && header_.empty() && row_count_ == 0) layout_->separator = likely_separator(line);
  split_cells(line, layout_->separator, cells_);
  while (cells_.size() > layout_->cell_count && cells_.back().empty()) cells_.pop_back();
  if (cells_.size() == layout_->cell_count + 1) rejoin_time(cells_);
  if (cells_.size() != layout_->cell_count) return false;
  for (const auto& [label, place] : label_places_) row_.labels.at(label) = cells_[place];
  return true;
}

bool RowReader::read_index() {
  std::string_view& index = row_.labels.at(static_cast<std::size_t>(Label::index));
  if (index.ends_with(".0")) index.remove_suffix(2);
  const bool is_a_number = parse_integer<unsigned>(index).has_value();
  if (row_count_ == 0) has_numbered_gpus_ = is_a_number;
  // After a restart the header may lack the index.
  return is_a_number || !has_numbered_gpus_ || layout_->find(Label::index) == nullptr;
}

bool RowReader::read_time() {
  if (!has_times_) return true;
  const std::string_view date = row_.label(Label::date);
  const std::string_view text = row_.label(Label::time).empty() ? date : row_.label(Label::time);
  row_.time = dates_.read(text);
  if (row_.time) return true;
  if (const auto number = leading_number(text, layout_->separator != ','); number && number->unit.empty())
    return (row_.time = time_of_number(number->value, time_scale_)).has_value();
  const auto of_day = parse_time_of_day(text);
  if (!of_day) return false;
  if (!date.empty())
    return (row_.time = dates_.read(date_and_time_.assign(date).append(" ").append(text))).has_value();
  // A time of day is put on the day that brings it nearest to the row before, so that a log can go on past
  // midnight.
  const double days = row_count_ == 0 ? 0 : std::round((last_time_of_days_ - *of_day) / 24h);
  row_.time = last_time_of_days_ = *of_day + days * 24h;
  return true;
}

Missing RowReader::why_missing(const Column& column) {
  if (const auto why = said_to_be_missing(cells_[column.place])) return *why;
  --understood_cells_;
  garbled_column_ = &column;
  return Missing::garbled;
}

Reading<double> RowReader::read_number(Source& source) {
  const Column& column = source.column;
  ++understood_cells_;
  const auto number = leading_number(cells_[column.place], layout_->separator != ',');
  if (!number) return why_missing(column);
  if (!number->unit.empty() &&
      !std::ranges::equal(number->unit, source.unit, [](char a, char b) { return a == b; })) {
    const auto scale = scale_of(number->unit, column.field->dimension);
    if (!scale) return why_missing(column);
    source.unit = number->unit;
    source.unit_scale = *scale;
  }
  if (layout_->separator != ',' && may_part_thousands(cells_[column.place], column.field->dimension))
    return why_missing(column);
  const double scale = number->unit.empty() ? column.scale : source.unit_scale;
  // A hundredth has no exact double, and 57% must be the 0.57 that a live run reads.
  const double value = scale == 0.01 ? number->value / 100 : number->value * scale;
  if (!is_possible(value, column.field->dimension)) return why_missing(column);
  return value;
}

void RowReader::read_reasons(const Source& source, bool& has_mask) {
  if (has_mask) return;
  const Field& field = *source.column.field;
  const std::string_view cell = cells_[source.column.place];
  Reading<ThrottleReasons>& reasons = row_.sample.throttle_reasons;
  const bool is_mask = field.kind == Field::Kind::mask;
  std::optional<std::uint64_t> bits;
  if (is_mask) {
    bits = parse_mask(cell);
  } else if (const auto is_set = parse_flag(cell)) {
    bits = *is_set ? field.target : 0;
  }
  ++understood_cells_;
  if (!bits) {
    if (const Missing why = why_missing(source.column); !reasons) reasons = why;
    return;
  }
  has_mask = is_mask;
  row_.tells_of_power_cap = row_.tells_of_power_cap || is_mask || field.target == ThrottleReasons::power_cap;
  reasons = ThrottleReasons{*bits | (reasons ? reasons->bits : 0)};
}

bool RowReader::read_values() {
  static_assert(telemetry_fields.size() <= 64);
  std::uint64_t filled = 0;
  bool has_mask = false;
  understood_cells_ = 0;
  garbled_column_ = nullptr;
  row_.facts.fill(std::nullopt);
  row_.tells_of_power_cap = false;
  row_.sample.throttle_reasons = Missing::not_supported;
  for (Source& source : sources_) {
    const auto& [spellings, kind, target, dimension, scale] = *source.column.field;
    if (kind == Field::Kind::mask || kind == Field::Kind::flag) {
      read_reasons(source, has_mask);
    } else if (kind == Field::Kind::fact) {
      if (row_.facts.at(target)) continue;
      if (const auto value = read_number(source); value && *value > 0) row_.facts.at(target) = *value;
    } else if ((filled >> target & 1U) == 0) {
      auto value = read_number(source);
      // dcgmi reads its profiling counters less often than it prints them.
      if (!value && target >= plain_fields.size()) value = Missing::not_read;
      telemetry_fields.at(target).set(row_.sample, value);
      filled |= std::uint64_t{value.has_value()} << target;
    } else if (kind == Field::Kind::summand) {
      const TelemetryField& field = telemetry_fields.at(target);
      if (const auto more = read_number(source)) field.set(row_.sample, *field.get(row_.sample) + *more);
    }
  }
  return understood_cells_ > 0 || has_times_;
}

// An editor may have dropped the last newline, so its lack does not prove that the line was cut.
bool RowReader::is_cut_short() const {
  const std::string_view cell = cells_.back();
  const std::string_view before = previous_last_cell_;
  if (cell.empty()) return !before.empty();
  if (cell.size() < before.size() && before.starts_with(cell) && cell != "0") return true;
  if (!leading_number(cell, false) || !leading_number(before, false)) return garbled_column_ != nullptr;
  const auto after_the_digits = [](std::string_view text) {
    return text.size() - std::min(text.find_first_not_of("0123456789"), text.size());
  };
  return after_the_digits(cell) < after_the_digits(before);
}

const Row* RowReader::read(std::string_view line) {
  ++line_number_;
  const bool is_row = layout_ && !layout_->fault && !line.starts_with('#') && take_cells(line) &&
                      read_index() && read_time() && read_values() &&
                      (has_times_ || !holds_nothing(trim(line)));
  if (!is_row) {
    pass_over(trim(line));
    return nullptr;
  }
  if (!line.ends_with('\n') && is_cut_short()) return nullptr;
  // The rows of MIG instances and of further partitions repeat their GPU's readings.
  const std::string_view entity = row_.label(Label::entity);
  if (!entity.empty() && entity != "GPU") return nullptr;
  if (const auto part = leading_number(row_.label(Label::partition), false); part && part->value > 0)
    return nullptr;

  count_row();
  return &row_;
}

void RowReader::count_row() {
  if (garbled_column_ != nullptr && garbled_.count++ == 0)
    garbled_.first = {
        fmt::format("line {}: {} is no value of {}", line_number_,
                    quoted_start(cells_[garbled_column_->place]), printable(garbled_column_->heading)),
        listed_ ? "check the order of --columns" : "check the header against the rows"};
  if (pending_.count > 0) {
    if (row_count_ > 0) {
      strays_.add(pending_);
    } else {
      strays_ = strays();
    }
    pending_ = numeric_lines_ = {};
  }
  ++row_count_;
  previous_last_cell_ = cells_.back();
}

// At either end of a log, one line of numbers may be a date or a cut row, but several are rows that were
// lost.
Flaws RowReader::strays() const {
  Flaws all = strays_;
  if (numeric_lines_.count > 1) all.add(numeric_lines_);
  return all;
}

bool RowReader::take_header(std::string_view line) {
  if (line == header_) return true;
  auto layout = layout_of_header(line);
  if (!layout) return false;
  // --columns also serves to rename the columns of a header that is known only in part.
  if (listed_ && layout->columns.size() < listed_->columns.size()) return true;
  // A title or a remark may hold a column's name, and a restarted log may have lost or gained a column.
  const bool is_doubtful = layout->fault || layout->columns.size() < 2;
  if (is_doubtful && row_count_ > 0) return false;
  if (row_count_ > 0 && (layout->tool != layout_->tool || layout->has_times() != has_times_)) return false;
  header_ = line;
  if (row_count_ == 0 && numeric_lines_.count < 2) pending_ = numeric_lines_ = {};
  adopt(std::move(*layout));
  return true;
}

void RowReader::pass_over(std::string_view line) {
  if (holds_nothing(line) || take_header(line) || line.starts_with('#')) return;
  // dcgmi's second line gives the units.
  if (layout_ && layout_->tool == Tool::dcgmi && equals_in_any_case(line.substr(0, 2), "id")) return;
  if (pending_.count++ == 0) pending_.first = why_no_row(line);
  const auto digits = std::ranges::count_if(line, [](char c) { return c >= '0' && c <= '9'; });
  const auto signs = std::ranges::count_if(line, [](char c) { return c > ' '; });
  if (digits * 4 >= signs && numeric_lines_.count++ == 0) numeric_lines_.first = why_no_row(line);
}

Error RowReader::why_no_row(std::string_view line) const {
  if (!layout_) return {fmt::format("line {} comes before any header", line_number_), columns_hint};
  if (cells_.size() != layout_->cell_count) {
    const bool is_listed = header_.empty();
    return {fmt::format("line {} has {}, and {} names {}: {}", line_number_, counted(cells_.size(), "column"),
                        is_listed ? "--columns" : "the header", layout_->cell_count, quoted_start(line)),
            "name every column with --columns, and write - for one that is no field of nvidia-smi"};
  }
  if (const std::string_view index = row_.label(Label::index);
      has_numbered_gpus_ && !parse_integer<unsigned>(index))
    return {fmt::format("line {}: {} is no GPU's index", line_number_, quoted_start(index)),
            "mend or remove that line"};
  if (has_times_) {
    const std::string_view time = row_.label(Label::time);
    return {fmt::format("line {}: {} is not a time", line_number_,
                        quoted_start(time.empty() ? row_.label(Label::date) : time)),
            "write times as nvidia-smi does (2026/08/03 20:44:32.836), in ISO 8601 or as Unix times"};
  }
  return {fmt::format("line {} holds no readings: {}", line_number_, quoted_start(line)),
          "check the columns' names against the rows"};
}

Error RowReader::why_no_rows() const {
  if (layout_ && layout_->fault) return *layout_->fault;
  if (layout_ && numeric_lines_.first) return *numeric_lines_.first;
  if (layout_)
    return pending_.first.value_or(Error{"it has no rows", "check that the tool was still running"});
  if (numeric_lines_.count > 0)
    return {"it does not start a record, and has no header that names a GPU's readings", columns_hint};
  return {"it does not start a record, and is no GPU's log",
          fmt::format("give a .jsonl file that gputare run wrote (--record), or a log of nvidia-smi, dcgmi "
                      "dmon or amd-smi --csv; "
                      "if it has no header, {}",
                      columns_hint)};
}

}  // namespace gputare::logs
