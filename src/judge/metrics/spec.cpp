#include "judge/metrics/spec.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.hpp"
#include "judge/metrics/numerals.hpp"
#include "judge/metrics/pattern.hpp"

namespace gputare {
namespace {

constexpr std::size_t longest_quotation = 40;
constexpr const char* metric_forms =
    R"(write it like 'ms=regex:(\d[\d.,eE+-]*) ms', ms=json:out.json:/mean_ms or file:out.json)";

/// What follows `kind`, which may be in any letter case.
std::optional<std::string_view> after_kind(std::string_view text, std::string_view kind) {
  if (lower_case(text.substr(0, kind.size())) != kind) return std::nullopt;
  return text.substr(kind.size());
}

std::optional<std::string_view> after_file_kind(std::string_view text) {
  const auto place = after_kind(text, "file:");
  return place ? place : after_kind(text, "json:");
}

Result<> check_pointer(std::string_view pointer) {
  for (auto at = pointer.find('~'); at != std::string_view::npos; at = pointer.find('~', at + 1))
    if (const auto escape = pointer.substr(at, 2); escape != "~0" && escape != "~1")
      return fail(fmt::format("'{}' is not a JSON pointer", pointer),
                  "in a key, write ~0 for ~ and ~1 for /");
  return {};
}

Result<MetricSpec> parse_file_metric(std::string name, std::string_view source) {
  const auto place = after_file_kind(source).value_or("");
  const auto colon = place.find(":/");
  const auto file = place.substr(0, colon);
  if (file.empty()) return fail("it names no file", metric_forms);
  if (colon == std::string_view::npos) {
    if (file.find(".json:") != std::string_view::npos || file.find(".jsonl:") != std::string_view::npos)
      return fail(fmt::format("the pointer in '{}' does not start with /", place), metric_forms);
    return MetricSpec{
        .name = std::move(name), .file = file, .as_json = after_kind(source, "json:").has_value()};
  }
  if (name.empty()) return fail("a metric with a pointer needs a name", metric_forms);
  const auto pointer = place.substr(colon + 1);
  return check_pointer(pointer).map(
      [&] { return MetricSpec{.name = name, .file = file, .pointer = std::string{pointer}}; });
}

/// Removes thousands separators, but only where each comma has three digits after it, so "1,5" is never 15.
std::string without_grouping(std::string_view text) {
  const auto whole = text.substr(0, text.find('.'));
  std::string digits{whole};
  if (is_grouped_by(',', whole)) std::erase(digits, ',');
  return digits.append(text.substr(whole.size()));
}

}  // namespace

Result<MetricSpec> parse_metric(std::string_view text) {
  if (after_file_kind(text)) return parse_file_metric("", text);
  // The name of a case may hold an equals sign, and so may a regex.
  for (auto at = text.find('='); at != std::string_view::npos; at = text.find('=', at + 1)) {
    const std::string name{trim(text.substr(0, at))};
    if (name.empty()) break;
    if (after_file_kind(text.substr(at + 1))) return parse_file_metric(name, text.substr(at + 1));
    if (const auto pattern = after_kind(text.substr(at + 1), "regex:")) {
      return Pattern::compile(*pattern).map([&](const Pattern& /*valid*/) {
        return MetricSpec{.name = name, .pattern = std::string{*pattern}};
      });
    }
  }
  return fail(fmt::format("'{}' does not give a name and where its figure is", text), metric_forms);
}

Result<WindowSpec> parse_window(std::string_view text) {
  const auto place = after_file_kind(text).value_or("");
  const auto colon = place.find(":/");
  if (!place.empty() && colon == std::string_view::npos && place.find(".json:") == std::string_view::npos)
    return WindowSpec{place};
  const auto comma = place.find(",/", colon);
  if (colon == 0 || comma == std::string_view::npos)
    return fail(fmt::format("'{}' names neither a serving result, nor a file and two times in it", text),
                "write it like file:result.json or json:result.json:/start_time,/end_time");
  return check_pointer(place.substr(colon + 1)).map([&] {
    return WindowSpec{place.substr(0, colon), std::string{place.substr(colon + 1, comma - colon - 1)},
                      std::string{place.substr(comma + 1)}};
  });
}

Result<double> parse_real(std::string_view text) {
  text = trim(text);
  const std::string digits = without_grouping(text.substr(text.starts_with('+') ? 1 : 0));
  double value = 0;
  const char* const end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value);
  const bool is_number = error != std::errc::invalid_argument && stop == end;
  if (is_number && error == std::errc{} && std::isfinite(value)) return value;
  return fail(fmt::format("'{}{}' is not a {}number", printable(text.substr(0, longest_quotation)),
                          text.size() > longest_quotation ? "..." : "", is_number ? "finite " : ""));
}

}  // namespace gputare
