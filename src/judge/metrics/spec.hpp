#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "record/model/metric.hpp"

namespace gputare {

/// A regex's group that takes a number with all of its separators and its exponent.
inline constexpr std::string_view whole_number_group = R"((\d[\d.,eE+-]*))";

/// One --higher-is-better or --lower-is-better.
struct Direction {
  std::string name;
  Better better = Better::lower;
};

/// One --metric. It has a `pattern` or a `file`.
struct MetricSpec {
  /// The name is empty only for a file that is read whole.
  std::string name;
  std::optional<std::string> pattern;
  std::optional<std::filesystem::path> file;
  /// Without a pointer, the file's format must be known, and each of its cases is a metric.
  std::optional<std::string> pointer;
  /// The file was named with json:, and not with file:.
  bool as_json = false;

  [[nodiscard]] bool is_whole_file() const { return file && !pointer; }
};

struct WindowSpec {
  std::filesystem::path file;
  /// Both pointers are empty for a serving result, whose format tells the times.
  std::string start_pointer;
  std::string end_pointer;
};

/// NAME=regex:RE, NAME=json:FILE:/POINTER, NAME=file:FILE or file:FILE. json: and file: take the same forms.
Result<MetricSpec> parse_metric(std::string_view text);

/// file:FILE or json:FILE:/START,/END.
Result<WindowSpec> parse_window(std::string_view text);

/// A finite number as programs print it: "12", "+1.5e3", "1,234.5".
Result<double> parse_real(std::string_view text);

inline Metric metric_of(std::string name, const Result<double>& value) {
  return {.name = std::move(name),
          .value = value ? std::optional{*value} : std::nullopt,
          .error = error_of(value)};
}

}  // namespace gputare
