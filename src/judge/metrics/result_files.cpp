#include "judge/metrics/result_files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "judge/metrics/formats.hpp"
#include "judge/metrics/meaning.hpp"

namespace gputare {
namespace {

constexpr std::size_t largest_result = std::size_t{64} << 20U;
/// How far a file server's clock may lag ours.
constexpr Seconds most_clock_skew = 5min;
constexpr std::string_view newer_than_the_run = "it is newer than the run, so its figures are not this run's";

Error error_in(const std::string& place, const Error& error) {
  return {fmt::format("{}: {}", place, error.what), error.next_step};
}

Result<double> number_in_file(const Result<Document>& document, const Path& file,
                              const std::string& pointer) {
  if (!document) return fail(error_in(file.native(), document.error()));
  return number_at(*document, pointer).map_error([&](const Error& error) {
    return error_in(fmt::format("{} in {}", pointer, file.native()), error);
  });
}

/// In a pointer a slash parts two keys, and ~1 is the slash of tok/s.
std::string words_of_pointer(std::string pointer) {
  std::ranges::replace(pointer, '/', ' ');
  for (auto at = pointer.find("~1"); at != std::string::npos; at = pointer.find("~1", at))
    pointer.replace(at, 2, "/");
  return pointer;
}

Metric metric_at(const Result<Document>& document, const std::string& name, const Path& file,
                 const std::string& pointer) {
  Metric metric = metric_of(name, number_in_file(document, file, pointer));
  const auto why_unread = metric.error;
  if (document) describe_metric(*document, pointer, metric);
  interpret(metric, words_of_pointer(pointer));
  if (metric.error && metric.error != why_unread) metric.error = error_in(file.native(), *metric.error);
  return metric;
}

std::vector<Metric> named_cases(Result<std::vector<Metric>> cases, const std::string& name,
                                const std::string& file) {
  if (!cases) return {metric_of(name.empty() ? file : name, fail(error_in(file, cases.error())))};
  for (Metric& metric : *cases) {
    interpret(metric);
    if (!name.empty()) metric.name = name + '/' + metric.name;
    if (metric.error) metric.error = error_in(file, *metric.error);
  }
  return std::move(*cases);
}

Result<WindowRead> window_between(const Result<Document>& document, const WindowSpec& spec) {
  const auto from = number_in_file(document, spec.file, spec.start_pointer);
  const auto to = number_in_file(document, spec.file, spec.end_pointer);
  if (!from || !to) return fail(from ? to.error() : from.error());
  return WindowRead{Seconds{*from}, Seconds{*to}};
}

Result<WindowRead> served_window(std::string_view bytes, Seconds written) {
  return parse_result_file(bytes).and_then([&](ResultFile&& file) {
    file.written = written;
    return recognise_window(file);
  });
}

std::size_t hash_of(std::string_view bytes) { return std::hash<std::string_view>{}(bytes); }

void tell_apart(std::span<Metric> metrics) {
  std::map<std::string, int> uses;
  for (Metric& metric : metrics)
    for (int use = 0; (use = ++uses[metric.name]) > 1;) metric.name += fmt::format(" #{}", use);
}

}  // namespace

ResultReader ResultReader::before_run(std::span<const Path> files) {
  ResultReader reader{unix_now() - most_clock_skew, Seconds::max()};
  for (const Path& file : files) {
    if (const auto stamp = stamp_of(file); stamp && !reader.earlier_.contains(file))
      reader.earlier_.emplace(file, Earlier{*stamp, hash_of(read_file(file, largest_result).value_or(""))});
  }
  return reader;
}

Result<ResultReader::Stamp> ResultReader::stamp_of(const Path& file) {
  // NFS may answer a plain stat from its cache, but not an open.
  const UniqueFd opened{::open(file.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)};
  struct stat status{};
  if (!opened || ::fstat(opened.get(), &status) != 0)
    return fail(last_error().value().text(), "check that the command writes it, and in which folder");
  if (!S_ISREG(status.st_mode))
    return fail("it is not a plain file", "have the command write its result to one");
  return Stamp{
      status.st_ino, status.st_size,
      std::chrono::seconds{status.st_mtim.tv_sec} + std::chrono::nanoseconds{status.st_mtim.tv_nsec}};
}

Result<ResultReader::Fresh> ResultReader::read_fresh(const Path& file) const {
  const auto stamp = stamp_of(file);
  if (!stamp) return fail(stamp.error());
  // The kernel dates files by its last tick, and some file systems by the second.
  const Seconds grain = stamp->modified % 1s == 0s ? 2000ms : 20ms;
  const auto earlier = earlier_.find(file);
  if ((earlier != earlier_.end() && earlier->second.stamp == *stamp) || stamp->modified + grain < not_before_)
    return fail("it is older than the run", "check that the command writes it anew each time");
  if (stamp->modified > not_after_)
    return fail(std::string{newer_than_the_run},
                "without --metric, gputare report shows the recorded figures; if it is a copy of this run's "
                "file, keep its date, as cp -p does");
  if (std::cmp_greater(stamp->size, largest_result))
    return fail(fmt::format("it is larger than {} MiB", largest_result >> 20U),
                "have the command write a summary without each sample");
  auto text = read_file(file, largest_result);
  if (!text) return fail(text.error().text());
  Fresh fresh{std::move(*text), stamp->modified};
  if (earlier == earlier_.end()) return fresh;
  const auto size = static_cast<std::size_t>(earlier->second.stamp.size);
  if (size < fresh.bytes.size() &&
      hash_of(std::string_view{fresh.bytes}.substr(0, size)) == earlier->second.hash)
    fresh.inherited = size;
  return fresh;
}

Result<std::vector<Metric>> ResultReader::read_cases(const Path& file, bool as_json) const {
  const auto cases_in = [&](std::string_view bytes) {
    return parse_result_file(bytes).and_then([&](ResultFile&& parsed) {
      parsed.as_json = as_json;
      return recognise_metrics(parsed);
    });
  };
  return read_fresh(file).and_then([&](const Fresh& fresh) {
    // SGLang appends to its file, and the lines of earlier runs are not this run's cases. A run that failed
    // may instead have left just the opening that every result has.
    const std::string_view bytes = fresh.bytes;
    const bool follows_a_result = fresh.inherited > 0 && cases_in(bytes.substr(0, fresh.inherited));
    return cases_in(bytes.substr(follows_a_result ? fresh.inherited : 0));
  });
}

std::vector<Metric> ResultReader::metrics(std::span<const MetricSpec> specs,
                                          std::span<const Metric> matched) const {
  std::vector<Metric> all;
  std::optional<Path> open_file;
  Result<Document> document;
  for (const MetricSpec& spec : specs) {
    if (!spec.file) {
      const auto found = std::ranges::find(matched, spec.name, &Metric::name);
      all.push_back(found != matched.end() ? *found
                                           : metric_of(spec.name, fail("the command's output was not read")));
      all.back().is_named = true;
      continue;
    }
    if (!spec.pointer) {
      std::ranges::move(named_cases(read_cases(*spec.file, spec.as_json), spec.name, spec.file->native()),
                        std::back_inserter(all));
      continue;
    }
    if (open_file != spec.file)
      document =
          read_fresh(*spec.file).and_then([](const Fresh& fresh) { return parse_document(fresh.bytes); });
    open_file = spec.file;
    all.push_back(metric_at(document, spec.name, *spec.file, *spec.pointer));
    all.back().is_named = true;
  }
  for (Metric& metric : all)
    if (metric.grounds == Grounds::none) interpret(metric);
  tell_apart(all);
  return all;
}

WindowRead ResultReader::window(const WindowSpec& spec) const {
  const auto fresh = read_fresh(spec.file);
  const auto in_the_file = [&](const Error& error) { return error_in(spec.file.native(), error); };
  const bool is_served = spec.start_pointer.empty();
  auto window =
      is_served ? fresh.and_then([](const Fresh& file) { return served_window(file.bytes, file.written); })
                      .map_error(in_the_file)
                : window_between(fresh.and_then([](const Fresh& file) { return parse_document(file.bytes); }),
                                 spec);
  if (window) {
    const double from = window->from.value_or(0s).count();
    const double to = window->to.value_or(0s).count();
    if (std::isnan(from + to) || std::max(std::abs(from), std::abs(to)) >= 0x1p63)
      window = fail(fmt::format("{} and {} in {} are not Unix times", from, to, spec.file.native()));
  }
  if (!window)
    return {.error = window.error(),
            .output_tokens = is_served ? std::optional{metric_of("", fail(window.error()))} : std::nullopt};
  if (auto& tokens = window->output_tokens; tokens && tokens->error)
    tokens->error = in_the_file(*tokens->error);
  return *window;
}

bool is_of_a_later_run(const Metric& metric) {
  return metric.error && metric.error->what.ends_with(newer_than_the_run);
}

std::vector<Direction> apply_directions(std::span<Metric> metrics, std::span<const Direction> directions) {
  const auto is_exact = [&](const Direction& direction) {
    return std::ranges::count(metrics, direction.name, &Metric::name) > 0;
  };
  std::vector<Direction> unused;
  for (const bool exact : {false, true}) {
    for (const Direction& direction : directions) {
      if (is_exact(direction) != exact) continue;
      const std::string prefix = direction.name + '/';
      bool used = false;
      for (Metric& metric : metrics) {
        if (exact ? metric.name != direction.name : !metric.name.starts_with(prefix)) continue;
        metric.better = direction.better;
        metric.grounds = Grounds::flag;
        used = true;
      }
      if (!used) unused.push_back(direction);
    }
  }
  return unused;
}

}  // namespace gputare
