#include "judge/metrics/formats.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/date_text.hpp"
#include "base/text.hpp"
#include "judge/metrics/spec.hpp"

namespace gputare {
namespace {

/// The first format that finds a case wins, so the two that take almost any table or object come last.
constexpr std::array known_formats{
    &formats::google_benchmark,  //
    &formats::nvbench,           //
    &formats::pytest_benchmark,  //
    &formats::hyperfine,         //
    &formats::llama_bench,       //
    &formats::serving,           //
    &formats::aiperf,            //
    &formats::nccl_tests,        //
    &formats::triton,            //
    &formats::flat_json,         //
};

constexpr std::size_t most_cases = 10'000;

Document objects_of(const ResultTable& table) {
  Document objects = Document::array();
  for (const auto& row : table.rows) {
    Document& object = objects.emplace_back(Document::object());
    for (std::size_t column = 0; column < row.size(); ++column) object[table.headings[column]] = row[column];
  }
  return objects;
}

}  // namespace

const Document& ResultFile::document() const {
  static const Document nothing;
  return values.empty() ? nothing : values.back();
}

std::vector<const Document*> ResultFile::rows() const {
  std::vector<const Document*> objects;
  for (const Document& value : values) {
    if (value.is_object()) {
      objects.push_back(&value);
    } else {
      for (const Document& item : value) objects.push_back(&item);
    }
  }
  return objects;
}

Result<ResultFile> parse_result_file(std::string_view bytes) {
  auto text = decode_text(bytes);
  if (!text) return fail(text.error());
  if (trim(*text).empty()) return fail("it is empty");
  ResultFile file{.text = std::move(*text)};
  auto values = parse_objects(file.text);
  file.damage = error_of(values);
  if (values) file.values = std::move(*values);
  if (file.damage || !file.values.empty()) return file;

  auto table = find_table(file.text);
  file.damage = error_of(table);
  if (table) file.table = std::move(*table);
  if (file.table) file.values.push_back(objects_of(*file.table));
  return file;
}

Result<std::vector<Metric>> recognise_metrics(const ResultFile& file) {
  std::vector<std::string> tools;
  for (const formats::Format* const format : known_formats) {
    auto metrics = format->cases(file);
    if (metrics.size() > most_cases)
      return fail(fmt::format("it holds more than {} cases", most_cases), "run fewer of them at a time");
    if (!metrics.empty()) return metrics;
    tools.emplace_back(format->tool);
  }
  if (file.damage) return fail(*file.damage);
  return fail("it holds no finished case of a known format: " + join(tools, ", "),
              "if it is JSON, name one figure in it, as in --metric NAME=json:FILE:/POINTER");
}

Result<std::vector<Metric>> recognise_metrics(const Document& document) {
  ResultFile file{.as_json = true};
  file.values.push_back(document);
  return recognise_metrics(file);
}

Result<WindowRead> recognise_window(const ResultFile& file) {
  for (const formats::Format* const format : known_formats) {
    const auto window = format->window != nullptr ? format->window(file) : std::nullopt;
    if (window) return window->error ? Result<WindowRead>{fail(*window->error)} : *window;
  }
  return fail(file.damage.value_or(
      Error{"it is not a result of vLLM, SGLang or AIPerf that tells how long it measured",
            "name two Unix times in it, as in --window json:FILE:/START,/END, or use --phase"}));
}

void describe_metric(const Document& document, std::string_view pointer, Metric& metric) {
  for (const formats::Format* const format : known_formats)
    if (format->describe != nullptr) format->describe(document, pointer, metric);
}

namespace formats {

Metric case_metric(std::string name, const Result<double>& value, std::string unit, Better better) {
  Metric metric = metric_of(std::move(name), value);
  metric.unit = std::move(unit);
  metric.better = better;
  metric.grounds = Grounds::wording;
  return metric;
}

void mark_unfinished(Metric& metric, Error why) {
  metric.error = std::move(why);
  metric.flaw = Flaw::unfinished_work;
}

std::optional<Seconds> date_of_saving(const ResultFile& file, std::string_view date) {
  const auto local = DateReader{}.read(trim(date));
  if (!local) return std::nullopt;
  // A client in a container is often in another zone than its host. Zones differ by quarters of an hour, so
  // a date that is just so far from the file's own time is of another zone.
  constexpr Seconds zone_step = 15min, widest_zones = 26h, longest_saving = 30s;
  const Seconds offset = zone_step * std::round((file.written - *local) / zone_step);
  const Seconds saving = file.written - (*local + offset);
  const bool is_of_a_zone =
      std::chrono::abs(offset) <= widest_zones && saving > -2s && saving < longest_saving;
  return is_of_a_zone ? *local + offset : *local;
}

}  // namespace formats
}  // namespace gputare
