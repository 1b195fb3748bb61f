#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "judge/metrics/document.hpp"
#include "judge/metrics/meaning.hpp"
#include "judge/metrics/table.hpp"
#include "record/model/metric.hpp"

namespace gputare {

/// A result file's content, in each of the shapes that a format may look for.
struct ResultFile {
  /// The text is UTF-8, and its lines end in a newline alone.
  std::string text;
  /// The top-level JSON values, of which JSON Lines have many. A table is one list, with an object a row.
  std::vector<Document> values;
  std::optional<ResultTable> table;
  /// Why the file is neither JSON nor a table, where it starts as one of them.
  std::optional<Error> damage;
  /// When the file was written, as a Unix time.
  Seconds written{0};
  /// The file was named with json:, so the figures of its last line have no case in their names.
  bool as_json = false;

  /// The last top-level value, or null.
  [[nodiscard]] const Document& document() const;
  /// The top-level objects, and those of the top-level lists.
  [[nodiscard]] std::vector<const Document*> rows() const;
};

Result<ResultFile> parse_result_file(std::string_view bytes);

/// One metric for each case in a result of a known format, in the file's order. It is an error if there is no
/// case.
Result<std::vector<Metric>> recognise_metrics(const ResultFile& file);
Result<std::vector<Metric>> recognise_metrics(const Document& document);

/// The time that a serving benchmark measured, and the tokens that it counted.
Result<WindowRead> recognise_window(const ResultFile& file);

/// Gives a metric its unit and direction, where the format has one meaning for that pointer.
/// Where the file tells of work that was left undone, the metric gets that flaw.
void describe_metric(const Document& document, std::string_view pointer, Metric& metric);

namespace formats {

/// One tool's result format. Each is a file in formats/, and a row of the table in formats.cpp.
struct Format {
  std::string_view tool;
  /// Returns no metric for a file of another format.
  std::vector<Metric> (*cases)(const ResultFile& file) = nullptr;
  /// Returns nothing for a file of another format.
  std::optional<WindowRead> (*window)(const ResultFile& file) = nullptr;
  /// Does the format's share of `describe_metric`.
  void (*describe)(const Document& document, std::string_view pointer, Metric& metric) = nullptr;
};

extern const Format google_benchmark, nvbench, pytest_benchmark, hyperfine, llama_bench, serving, aiperf,
    nccl_tests, triton, flat_json;

/// Makes a metric whose direction is known, whatever the name of its case suggests.
Metric case_metric(std::string name, const Result<double>& value, std::string unit,
                   Better better = Better::lower);

/// Notes that the benchmark did not do all of its work for this metric.
void mark_unfinished(Metric& metric, Error why);

/// Reads a date that a tool wrote shortly before it saved `file`. The date's zone may be missing.
std::optional<Seconds> date_of_saving(const ResultFile& file, std::string_view date);

}  // namespace formats
}  // namespace gputare
