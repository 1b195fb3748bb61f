#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "judge/metrics/meaning.hpp"
#include "judge/metrics/pattern.hpp"
#include "judge/metrics/spec.hpp"
#include "record/model/metric.hpp"

namespace gputare {

/// The text that a regex took from a line of output, with enough of the line around it to tell what it is.
class PrintedNumber {
 public:
  PrintedNumber(std::string_view line, const Pattern::Match& match);

  /// The metric has no value unless the regex took one whole number.
  [[nodiscard]] Metric to_metric(std::string name, std::string_view regex) const;

 private:
  [[nodiscard]] Result<> check_it_is_whole(std::string_view regex) const;
  [[nodiscard]] std::string_view label() const;
  [[nodiscard]] std::string_view unit() const;

  std::string text_;
  /// These are offsets into `text_`.
  std::size_t start_ = 0;
  std::size_t end_ = 0;
  std::size_t end_of_match_ = 0;
};

/// Looks for the regex metrics in a command's output, line by line, in bounded memory. A carriage return
/// ends a line too, and a terminal's escape sequences are not part of it.
class OutputScan {
 public:
  static constexpr std::size_t stream_count = 2;

  /// Specs without a pattern are ignored.
  explicit OutputScan(std::span<const MetricSpec> specs);

  void add(std::size_t stream, std::string_view bytes);
  /// Ends a stream, and searches its unfinished line as it is.
  void end(std::size_t stream);

  /// One metric for each pattern, from the pattern's last match.
  [[nodiscard]] std::vector<Metric> metrics() const;

 private:
  enum class Escape { none, begun, sequence, string };

  struct Line {
    std::string text;
    bool lost_its_start = false;
    Escape escape = Escape::none;
  };

  struct Search {
    std::string name;
    std::string source;
    Result<Pattern> pattern;
    std::optional<PrintedNumber> last;
    /// How much of each stream's `Line::text` has been searched.
    std::array<std::size_t, stream_count> done{};

    void look(const Line& line, std::size_t& from, std::size_t until);
    [[nodiscard]] Metric metric() const;
  };

  static bool is_part_of_an_escape(Escape& state, char byte);
  void shorten(std::size_t stream);
  void count_requests(std::string_view line);

  std::vector<Search> searches_;
  std::array<Line, stream_count> lines_;
  std::optional<Requests> requests_;
};

}  // namespace gputare
