// What nccl-tests and rccl-tests print, and the JSON of nccl-tests' -J.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "base/text.hpp"
#include "judge/metrics/formats.hpp"
#include "judge/metrics/spec.hpp"
#include "record/logs/cells.hpp"

namespace gputare::formats {
namespace {

using Words = std::vector<std::string_view>;

/// A bandwidth is printed with two decimals. For a smaller message that is too coarse to compare, or is zero.
constexpr double least_size_for_bandwidth = 65536;
constexpr std::array<std::string_view, 2> placements{"out-of-place", "in-place"};

struct Collective {
  std::string_view program;
  double size = 0;
  std::string_view type;
  std::string_view redop;
  std::string_view root;

  [[nodiscard]] std::string name(std::string_view placement, std::string_view figure) const {
    std::string text =
        fmt::format("{}{}size={:.0f} type={}", program, program.empty() ? "" : "/", size, type);
    // Later versions fill these columns for the collectives that have no use for them.
    if (!redop.empty() && redop != "none") text += fmt::format(" redop={}", redop);
    if (!root.empty() && root != "-1") text += fmt::format(" root={}", root);
    return fmt::format("{}/{}/{}", text, placement, figure);
  }

  void add(std::vector<Metric>& metrics, std::string_view placement, const Result<double>& time,
           const Result<double>& bandwidth) const {
    if (size <= 0) return;
    metrics.push_back(case_metric(name(placement, "time"), time, "us"));
    // A single GPU uses no bus, and has a bandwidth of zero.
    if (size >= least_size_for_bandwidth && bandwidth != 0.0)
      metrics.push_back(case_metric(name(placement, "busbw"), bandwidth, "GB/s", Better::higher));
  }
};

void mark_wrong_results(std::span<Metric> metrics) {
  for (Metric& metric : metrics)
    mark_unfinished(metric, {"the collective's results were wrong", "see its 'Out of bounds values'"});
}

Words words_of_line(std::string_view line) {
  Words words;
  logs::split_cells(line, logs::blanks, words);
  return words;
}

class NcclLog {
 public:
  void read(std::string_view line) {
    const auto hash = line.find('#');
    if (hash != std::string_view::npos && line.find("NCCL ") > hash) return read_comment(line, hash);
    if (column_ends_.empty() || line.size() < label_width_) return;
    const Words words = words_of_line(without_message(line.substr(label_width_)));
    if (words.size() >= 3 && parse_integer<long>(words[0]) && parse_integer<long>(words[1]) &&
        !parse_real(words[2])) {
      end_row();
      row_ = words;
    } else if (!row_.empty() && !words.empty() && parse_real(words[0])) {
      row_.insert(row_.end(), words.begin(), words.end());
    }
  }

  std::vector<Metric> finish() && {
    end_row();
    return std::move(metrics_);
  }

 private:
  void read_comment(std::string_view line, std::size_t hash) {
    const std::string_view comment = line.substr(hash + 1);
    if (const auto program = find_value(trim(comment), "Collective test starting", ':')) {
      end_row();
      program_ = *program;
    } else if (trim(comment).starts_with("Out of bounds values")) {
      end_row();
      if (comment.find("FAILED") != std::string_view::npos)
        mark_wrong_results(std::span{metrics_}.subspan(std::exchange(table_start_, metrics_.size())));
    } else if (const Words words = words_of_line(comment);
               std::ranges::count(words, "busbw") > 0 && words.front() == "size") {
      end_row();
      read_header(line, hash, words);
    }
  }

  void read_header(std::string_view line, std::size_t hash, const Words& headings) {
    // mpirun --tag-output and srun --label put the rank ahead of each line.
    label_width_ = hash;
    table_start_ = metrics_.size();
    has_root_ = std::ranges::count(headings, "root") > 0;
    column_ends_.clear();
    figures_.clear();
    for (const std::string_view heading : headings) {
      column_ends_.push_back(static_cast<std::size_t>(heading.end() - line.begin()) - hash);
      if (!figures_.empty() || heading == "time" || heading == "cputime") figures_.push_back(heading);
    }
  }

  /// With NCCL_DEBUG, a message "HOST:PID:TID [0] NCCL INFO ..." may start right after a cell, and then the
  /// row goes on in a later line. Only the header tells where that cell ends and the host's name starts.
  [[nodiscard]] std::string_view without_message(std::string_view line) const {
    const auto colon = line.find(':');
    if (line.find("NCCL ") == std::string_view::npos || colon == std::string_view::npos) return line;
    const auto blank = line.rfind(' ', colon);
    if (blank == std::string_view::npos) return {};
    const auto end = std::ranges::upper_bound(column_ends_, blank + 1);
    return line.substr(0, end == column_ends_.end() ? blank : *end);
  }

  void end_row() {
    const Words row = std::exchange(row_, {});
    if (row.empty()) return;
    Collective collective{program_, parse_real(row[0]).value_or(0), row[2]};
    // Some versions leave the cell of the operation blank.
    std::size_t at = 3;
    if (at < row.size() && !parse_real(row[at])) collective.redop = row[at++];
    if (at < row.size() && has_root_) collective.root = row[at++];
    const auto figure = [&](std::size_t column) -> Result<double> {
      if (at + column < row.size()) return parse_real(row[at + column]);
      return fail("its row is cut short", "see the end of the log");
    };
    std::size_t time_column = 0;
    std::size_t placement = 0;
    for (std::size_t column = 0; column < figures_.size() && placement < placements.size(); ++column) {
      if (figures_[column].ends_with("time")) time_column = column;
      if (figures_[column] == "busbw")
        collective.add(metrics_, placements.at(placement++), figure(time_column), figure(column));
    }
  }

  std::string_view program_;
  std::size_t label_width_ = 0;
  bool has_root_ = false;
  std::vector<std::size_t> column_ends_;
  /// The headings from the first time on.
  Words figures_;
  Words row_;
  std::size_t table_start_ = 0;
  std::vector<Metric> metrics_;
};

std::vector<Metric> nccl_json_cases(const Document& result) {
  const Document& arguments = member(result, "args");
  const std::string path = arguments.is_array() && !arguments.empty() ? setting_text(arguments.front()) : "";
  const std::string program = path.substr(path.rfind('/') + 1);
  std::vector<Metric> metrics;
  for (const Document& row : member(result, "results")) {
    const std::string type = text_member(row, "type");
    const std::string redop = text_member(row, "redop");
    const std::string root = setting_text(member(row, "root"));
    const Collective collective{program, number_of(member(row, "size")).value_or(0), type, redop, trim(root)};
    for (const std::string_view placement : placements) {
      const Document& figures = member(row, placement == "in-place" ? "in_place" : "out_of_place");
      if (!figures.is_object()) continue;
      collective.add(metrics, placement,
                     number_of(member(figures, figures.contains("time") ? "time" : "cpu_time")),
                     number_of(member(figures, "bus_bw")));
    }
  }
  if (number_of(member(member(result, "out_of_bounds"), "count")).value_or(0) > 0)
    mark_wrong_results(metrics);
  return metrics;
}

std::vector<Metric> nccl_cases(const ResultFile& file) {
  if (file.document().contains("nccl_version")) return nccl_json_cases(file.document());
  NcclLog log;
  for (const std::string_view line : split(file.text, '\n')) log.read(line);
  return std::move(log).finish();
}

}  // namespace

const Format nccl_tests{"nccl-tests", nccl_cases};

}  // namespace gputare::formats
