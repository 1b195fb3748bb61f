#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/date_text.hpp"
#include "record/logs/layout.hpp"

namespace gputare::logs {

/// One reading of one GPU. Its texts point into the line.
struct Row {
  /// A Unix time, where the log has dates.
  std::optional<Seconds> time;
  Sample sample;
  /// The row says whether the power cap applies. Otherwise reasons of 0 would not mean that nothing holds the
  /// clock down.
  bool tells_of_power_cap = false;
  std::array<std::string_view, label_count> labels;
  std::array<std::optional<double>, fact_count> facts;

  [[nodiscard]] std::string_view label(Label which) const {
    return labels.at(static_cast<std::size_t>(which));
  }
  [[nodiscard]] std::optional<double> fact(Fact which) const {
    return facts.at(static_cast<std::size_t>(which));
  }
};

/// How often something was wrong, and how it was the first time.
struct Flaws {
  std::size_t count = 0;
  std::optional<Error> first;

  void add(const Flaws& more) {
    count += more.count;
    if (!first) first = more.first;
  }
};

/// Takes a log's lines, and tells its rows from its headers, titles and other text.
class RowReader {
 public:
  /// `listed` is the layout that --columns gives.
  explicit RowReader(std::optional<Layout> listed);

  /// Returns the line's row, or null if it is no row. `line` has its newline, unless it is the last. The next
  /// call overwrites the row.
  const Row* read(std::string_view line);

  [[nodiscard]] const std::optional<Layout>& layout() const { return layout_; }
  [[nodiscard]] std::size_t row_count() const { return row_count_; }
  /// Lines that are neither rows nor headers, less a title, a footer and a last line that was cut.
  [[nodiscard]] Flaws strays() const;
  /// The lines after the last row that are largely digits.
  [[nodiscard]] const Flaws& numeric_lines_since_last_row() const { return numeric_lines_; }
  /// Rows with a cell that cannot be read.
  [[nodiscard]] const Flaws& garbled() const { return garbled_; }
  /// Why there has been no row.
  [[nodiscard]] Error why_no_rows() const;

 private:
  /// A column of numbers, with the unit that it had last, which saves looking that up.
  struct Source {
    Column column;
    std::string unit;
    double unit_scale = 1;
  };

  void adopt(Layout layout);
  bool take_cells(std::string_view line);
  bool read_index();
  bool read_time();
  bool read_values();
  void read_reasons(const Source& source, bool& has_mask);
  Reading<double> read_number(Source& source);
  Missing why_missing(const Column& column);
  [[nodiscard]] bool is_cut_short() const;
  void count_row();
  bool take_header(std::string_view line);
  void pass_over(std::string_view line);
  [[nodiscard]] Error why_no_row(std::string_view line) const;

  std::optional<Layout> listed_;
  std::optional<Layout> layout_;
  std::string header_;
  std::vector<Source> sources_;
  /// The place of each label that the layout has.
  std::vector<std::pair<std::size_t, std::size_t>> label_places_;
  bool has_times_ = false;
  double time_scale_ = 0;
  /// The first row decides whether GPUs have numbers or names.
  bool has_numbered_gpus_ = false;

  std::vector<std::string_view> cells_;
  Row row_;
  std::size_t line_number_ = 0;
  std::size_t row_count_ = 0;
  std::string previous_last_cell_;

  DateReader dates_;
  std::string date_and_time_;
  /// In a log whose times have no date, the last time, counted from the start of the first day.
  Seconds last_time_of_days_{0};

  std::size_t understood_cells_ = 0;
  const Column* garbled_column_ = nullptr;
  Flaws garbled_;
  Flaws strays_;
  /// The lines since the last row that were no headers, and those of them that are largely digits.
  Flaws pending_;
  Flaws numeric_lines_;
};

}  // namespace gputare::logs
