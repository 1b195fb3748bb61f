#include "judge/metrics/meaning.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/text.hpp"

namespace gputare {
namespace {

// Each list has a blank on both sides of every word.
constexpr auto time_units = std::to_array<std::pair<std::string_view, double>>({
    {" ns nsec nsecs nanosecond nanoseconds ", 1e-9},
    {" us \u00b5s \u03bcs usec usecs microsecond microseconds ", 1e-6},
    {" ms msec msecs millis millisecond milliseconds ", 1e-3},
    {" s sec secs second seconds ", 1},
});
/// These units count only right after a number, since in a name "min" means the minimum.
constexpr auto long_time_units = std::to_array<std::pair<std::string_view, double>>({
    {" min mins minute minutes ", 60},
    {" h hr hrs hour hours ", 3600},
});
constexpr std::string_view size_units = " kb mb gb tb kib mib gib tib bytes ";
constexpr std::string_view time_words =
    " time times latency duration elapsed runtime walltime took delay ttft tpot itl e2el ";
constexpr std::string_view rate_words =
    " throughput tput thpt goodput bandwidth bw busbw algbw speed speedup mfu hfu efficiency ";
constexpr std::string_view rate_units = " qps rps tps fps ips sps iops pps kpps mpps tops gops ";
constexpr std::string_view other_divisors = " min minute h hr hour j joule w watt ";
constexpr std::string_view amounts_of_work =
    " t tok toks token tokens it iter iters step steps sample samples img imgs image images item items req"
    " reqs request requests op ops frames b kb mb gb tb kib mib gib tib bytes flop gflop tflop ";
constexpr std::string_view mishaps =
    " err error errors fail fails failed failure failures fault faults miss misses drop drops dropped loss"
    " timeout timeouts retry retries reject rejected rejection stall stalls limit limited ";
constexpr std::string_view spreads =
    " std stddev stdev dev deviation variance cv jitter delta diff overhead ";
constexpr std::string_view statistics = " mean avg average median min max total value p is was ";
/// The words after one of these describe the conditions and not the metric, as in latency_at_100_qps.
constexpr std::string_view prepositions = " at to for with under vs ";

bool is_among(std::string_view list, std::string_view word) {
  return !word.empty() && list.find(fmt::format(" {} ", word)) != std::string_view::npos;
}

std::optional<double> seconds_in(std::string_view unit) {
  for (const auto& [spellings, seconds] : time_units)
    if (is_among(spellings, unit)) return seconds;
  return std::nullopt;
}

std::optional<double> seconds_in_unit(std::string_view unit) {
  for (const auto& [spellings, seconds] : long_time_units)
    if (is_among(spellings, unit)) return seconds;
  return seconds_in(unit);
}

bool is_rate_unit(std::string_view word) {
  return is_among(rate_units, word) || word.ends_with("flops") || word.ends_with("bps");
}

bool is_letter(char byte) {
  const auto code = static_cast<unsigned char>(byte);
  return code >= 0x80 || std::isalpha(code) != 0;
}

/// Splits the text into lower-case words. A slash is a word, and so is each part of a name in camel case.
std::vector<std::string> words_in(std::string_view text) {
  std::vector<std::string> words;
  for (char last = ' '; const char byte : text) {
    const bool is_a_hump = last >= 'a' && last <= 'z' && byte >= 'A' && byte <= 'Z';
    if (byte == '/') words.emplace_back("/");
    if (is_letter(byte) && (is_a_hump || !is_letter(last))) words.emplace_back();
    if (is_letter(byte)) words.back() += static_cast<char>(std::tolower(static_cast<unsigned char>(byte)));
    last = byte;
  }
  return words;
}

bool tells_of_spread(std::string_view text) {
  return std::ranges::any_of(words_in(text), [](const std::string& word) { return is_among(spreads, word); });
}

/// Finds the meaning of a row of words. The last meaningful word decides, since English puts the noun last.
class Phrase {
 public:
  /// Returns false once the remaining words cannot matter.
  bool add(const std::string& word) {
    if (meaning_ != Meaning::unknown && is_among(prepositions, word)) return false;
    const bool divides = word == "per" || word == "/";
    if (!divider_.empty()) {
      divide_by(word);
    } else if (!divides) {
      qualify_by(word);
    }
    divider_ = divides ? word : "";
    if (!divides) last_ = word;
    return true;
  }

  [[nodiscard]] Meaning meaning() const { return meaning_; }

 private:
  void take_for_a_rate() { meaning_ = counts_mishaps_ ? Meaning::cost : Meaning::rate; }

  void divide_by(const std::string& word) {
    // A slash may also part a name from its unit or from its suite, as in decode/ms and gemm/throughput.
    const bool is_a_quotient = divider_ == "per" || is_among(amounts_of_work, last_) || seconds_in(word) == 1;
    if (!is_a_quotient && meaning_ == Meaning::unknown) return qualify_by(word);
    if (meaning_ != Meaning::time && (seconds_in(word) || is_among(other_divisors, word))) take_for_a_rate();
  }

  void qualify_by(const std::string& word) {
    const bool is_a_mishap = is_among(mishaps, word);
    counts_mishaps_ = counts_mishaps_ || is_a_mishap;
    if (is_among(rate_words, word) || is_rate_unit(word)) {
      meaning_ = Meaning::rate;
    } else if (word == "rate" || (seconds_in(word) == 1 && is_among(amounts_of_work, last_) &&
                                  meaning_ != Meaning::time && last_ != "t" && last_ != "step")) {
      take_for_a_rate();
    } else if (seconds_in(word) || is_among(time_words, word)) {
      meaning_ = Meaning::time;
    } else if (is_a_mishap || is_among(spreads, word) ||
               (meaning_ == Meaning::time && !is_among(statistics, word))) {
      meaning_ = Meaning::cost;
    }
  }

  Meaning meaning_ = Meaning::unknown;
  bool counts_mishaps_ = false;
  std::string divider_;
  std::string last_;
};

std::size_t length_of_unit_word(std::string_view text) {
  return static_cast<std::size_t>(
      std::ranges::find_if(text, [](char byte) { return !is_letter(byte) && byte != '/'; }) - text.begin());
}

/// Splits "ms/token" into "ms" and "/token".
std::pair<std::string_view, std::string_view> split_at_divisor(std::string_view unit) {
  const auto head = unit.substr(0, unit.find_first_of("/ "));
  return {head, unit.substr(head.size())};
}

/// The ways to read a word as a prefix and a unit, each with the prefix's factor. "GB" is also G and "B".
std::vector<std::pair<std::string_view, double>> readings_of(std::string_view word) {
  if (const auto seconds = seconds_in_unit(word)) return {{"s", *seconds}};
  std::vector<std::pair<std::string_view, double>> readings{{word, 1}};
  // A small m or p would be milli or pico.
  const auto place =
      word.empty() ? std::string_view::npos : std::string_view{"KMGTPk\0gt", 9}.find(word.front());
  if (place != std::string_view::npos) {
    const auto power = static_cast<double>(place % 5 + 1);
    const bool is_binary = word.substr(1).starts_with("iB");
    readings.emplace_back(word.substr(is_binary ? 2 : 1), std::pow(is_binary ? 1024 : 1000, power));
  }
  for (auto& [unit, factor] : readings)
    if (is_among(" byte bytes Byte Bytes ", unit)) unit = "B";
  return readings;
}

std::optional<double> factor_between(std::string_view from, std::string_view to) {
  for (const auto& [from_unit, from_factor] : readings_of(from))
    for (const auto& [to_unit, to_factor] : readings_of(to))
      if (from_unit == to_unit) return from_factor / to_factor;
  return std::nullopt;
}

/// Splits "GB/s" and "GB per s" into "GB" and "s".
std::pair<std::string_view, std::string_view> as_a_quotient(std::string_view unit) {
  for (const std::string_view divider : {"/", " per "})
    if (const auto at = unit.find(divider); at != std::string_view::npos)
      return {trim(unit.substr(0, at)), trim(unit.substr(at + divider.size()))};
  return {unit, ""};
}

struct Yardstick {
  std::string unit;
  double most_requests = 0;
};

void convert_to(const std::string& unit, Metric& metric) {
  // A metric without a unit is taken to be in the unit of the other runs.
  const auto factor = metric.unit.empty() || unit.empty() ? 1 : conversion_factor(metric.unit, unit);
  if (metric.value && factor && std::isfinite(*metric.value * *factor)) {
    *metric.value *= *factor;
  } else if (metric.value) {
    metric.value.reset();
    metric.flaw.reset();
    metric.error = {fmt::format("it is in '{}', and in '{}' in another run", metric.unit, unit),
                    "have every run report it in one unit"};
  }
  metric.unit = unit;
}

void hold_against(double most_requests, Metric& metric) {
  if (!metric.value || metric.error || metric.completed_requests.value_or(most_requests) >= most_requests)
    return;
  metric.flaw = Flaw::unfinished_work;
  metric.error = {fmt::format("only {:.0f} requests were completed, against {:.0f} in another run",
                              *metric.completed_requests, most_requests),
                  "send every run the same requests, and see the server's log for those that failed"};
}

}  // namespace

Meaning meaning_in(std::string_view words) {
  Phrase phrase;
  for (const std::string& word : words_in(words))
    if (!phrase.add(word)) break;
  return phrase.meaning();
}

std::string_view unit_at_start(std::string_view text) {
  constexpr std::string_view per = " per ";
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  std::size_t length = length_of_unit_word(text);
  if (length > 0 && text.substr(length).starts_with(per))
    length += per.size() + length_of_unit_word(text.substr(length + per.size()));
  const auto unit = text.substr(0, length);
  const auto [head, divisor] = split_at_divisor(unit);
  const bool is_a_unit = seconds_in_unit(head) || is_among(size_units, lower_case(unit)) ||
                         is_rate_unit(lower_case(head)) ||
                         (!divisor.empty() && meaning_in(unit) != Meaning::unknown);
  return is_a_unit ? unit : text.substr(0, 0);
}

void interpret(Metric& metric, std::string_view label) {
  Meaning meaning = meaning_in(metric.unit);
  for (const std::string_view words : {std::string_view{metric.name}, label})
    if (meaning == Meaning::unknown) meaning = meaning_in(words);

  if (metric.grounds == Grounds::none) {
    // If higher is better although the wording says otherwise, a flag said so, and the record need not
    // mention it.
    if (meaning != Meaning::unknown) metric.grounds = Grounds::wording;
    if (meaning != Meaning::rate && metric.better == Better::higher) metric.grounds = Grounds::flag;
    if (meaning == Meaning::rate) metric.better = Better::higher;
  }

  if (meaning != Meaning::time || !metric.value || *metric.value > 0 || tells_of_spread(metric.name) ||
      tells_of_spread(label))
    return;
  if (left_work_undone(metric)) {
    metric.flaw = Flaw::unfinished_work;
  } else {
    metric.flaw = Flaw::no_time;
    metric.error = {fmt::format("a time of {} is no measurement", *metric.value),
                    "check that the benchmark measures it, and prints it with enough digits"};
  }
  metric.value.reset();
}

bool was_a_time_of_zero(const Metric& metric) {
  return !metric.value && (metric.flaw == Flaw::no_time || (metric.flaw && metric.completed_requests > 0));
}

std::optional<double> conversion_factor(std::string_view from, std::string_view to) {
  if (from == to) return 1;
  const auto [from_head, from_divisor] = split_at_divisor(from);
  const auto [to_head, to_divisor] = split_at_divisor(to);
  const auto from_seconds = seconds_in_unit(from_head);
  const auto to_seconds = seconds_in_unit(to_head);
  if (!from_seconds || !to_seconds || from_divisor != to_divisor) return std::nullopt;
  return *from_seconds / *to_seconds;
}

std::optional<double> rescaled(double value, std::string_view from, std::string_view to) {
  const auto [from_above, from_below] = as_a_quotient(from);
  const auto [to_above, to_below] = as_a_quotient(to);
  if (const auto above = factor_between(from_above, to_above))
    if (const auto below = factor_between(from_below, to_below)) return value * *above / *below;
  // tqdm turns from it/s to s/it once a step takes more than a second.
  if (const auto above = factor_between(from_below, to_above))
    if (const auto below = factor_between(from_above, to_below)) return *above / (value * *below);
  return std::nullopt;
}

void weigh_requests(const Requests& requests, Metric& metric) {
  const auto [completed, sent] = requests;
  metric.completed_requests = completed;
  if (completed <= 0) {
    // A serving benchmark then writes zeros, which would pass for the best latencies of all.
    metric.value.reset();
    metric.error = Error{"no request was completed", "see the server's log"};
    metric.flaw = Flaw::unfinished_work;
  } else if (sent && *sent > completed && (metric.value || metric.flaw == Flaw::no_time)) {
    metric.error = Error{fmt::format("only {:.0f} of {:.0f} requests were completed", completed, *sent),
                         "the figures leave out those that failed; see the server's log"};
    metric.flaw = Flaw::unfinished_work;
  }
}

void align_metrics(std::span<std::vector<Metric>* const> runs, std::size_t leading) {
  std::unordered_map<std::string, Yardstick> by_name;
  for (const auto* const metrics : runs.first(leading)) {
    for (const Metric& metric : *metrics) {
      Yardstick& yardstick = by_name[metric.name];
      if (yardstick.unit.empty()) yardstick.unit = metric.unit;
      yardstick.most_requests = std::max(yardstick.most_requests, metric.completed_requests.value_or(0));
    }
  }
  for (auto* const metrics : runs) {
    for (Metric& metric : *metrics) {
      const Yardstick& yardstick = by_name[metric.name];
      convert_to(yardstick.unit, metric);
      hold_against(yardstick.most_requests, metric);
    }
  }
}

}  // namespace gputare
