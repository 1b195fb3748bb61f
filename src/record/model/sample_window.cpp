#include "record/model/sample_window.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.hpp"
#include "record/model/bounds.hpp"

namespace gputare {
namespace {

using Column = std::vector<Reading<double>>;

constexpr std::string_view not_read_word = ".";
/// Whole numbers up to here are exact in a double, and so are their differences.
constexpr double most_steps = 0x1p52;
constexpr Resolution whole_microseconds = gauge_steps(1);

/// A value is a number of steps from the last exact one, or from zero.
struct Level {
  double origin = 0;
  double steps = 0;
};

class ColumnWriter {
 public:
  explicit ColumnWriter(Resolution resolution) : resolution_(resolution) {}

  void add(const Reading<double>& value, bool exactly) {
    std::string word = word_for(value, exactly);
    if (word != word_) end_repeats();
    word_ = std::move(word);
    ++repeats_;
  }

  std::string finish() && {
    end_repeats();
    return std::move(text_);
  }

 private:
  std::string word_for(const Reading<double>& value, bool exactly) {
    if (!value) return std::string{value.is(Missing::not_read) ? not_read_word : name_of(value.error())};
    if (!std::isfinite(*value)) return std::string{name_of(Missing::garbled)};
    const auto previous = std::exchange(previous_, *value);
    if (previous == *value) return "0";

    const double scaled = (*value - level_.origin) * resolution_.steps_per_unit;
    const bool starts_counting = resolution_.is_counter && (!previous || *value < *previous);
    if (exactly || starts_counting || std::abs(scaled) >= most_steps) {
      level_ = {*value};
      return fmt::format("={}", *value);
    }
    // A counter that was rounded up would seem to fall at its next exact value, as after a reset.
    const double steps = resolution_.is_counter ? std::floor(scaled) : std::round(scaled);
    return fmt::to_string(std::llround(steps - std::exchange(level_.steps, steps)));
  }

  void end_repeats() {
    if (repeats_ == 0) return;
    if (!text_.empty()) text_ += ' ';
    text_ += word_;
    if (repeats_ > 1) text_ += fmt::format("*{}", repeats_);
    repeats_ = 0;
  }

  Resolution resolution_;
  Level level_;
  std::optional<double> previous_;
  std::string word_;
  int repeats_ = 0;
  std::string text_;
};

std::size_t last_change(const Column& column) {
  std::size_t last = column.size();
  std::optional<double> previous;
  for (std::size_t at = 0; at < column.size(); ++at)
    if (column[at] && std::exchange(previous, *column[at]) != *column[at]) last = at;
  return last;
}

std::string write_column(const Column& column, Resolution resolution) {
  if (std::ranges::all_of(column, [](const auto& value) { return value.is(Missing::not_read); })) return "";
  // What rounding had kept back of a counter would otherwise show as growth in the next window.
  const std::size_t exact = resolution.is_counter ? last_change(column) : column.size();
  ColumnWriter writer{resolution};
  for (std::size_t at = 0; at < column.size(); ++at) writer.add(column[at], at == exact);
  return std::move(writer).finish();
}

std::optional<double> parse_exact(std::string_view text) {
  double value = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc{} && stop == end && std::isfinite(value) ? std::optional{value} : std::nullopt;
}

/// Adds `repeats` values, or nothing if the word is not one.
void read_word(std::string_view word, std::size_t repeats, Resolution resolution, Level& level,
               Column& column) {
  if (const auto steps = parse_integer<std::int64_t>(word)) {
    for (std::size_t done = 0; done < repeats; ++done) {
      level.steps += static_cast<double>(*steps);
      column.emplace_back(level.origin + level.steps / resolution.steps_per_unit);
    }
  } else if (word == not_read_word) {
    column.insert(column.end(), repeats, Missing::not_read);
  } else if (const auto exact = word.starts_with('=') ? parse_exact(word.substr(1)) : std::nullopt) {
    level = {*exact};
    column.insert(column.end(), repeats, *exact);
  } else if (!word.empty() && word.front() >= 'a' && word.front() <= 'z') {
    // A reason that a later version added is still a failure.
    column.insert(column.end(), repeats, from_name<Missing>(word).value_or(Missing::failed));
  }
}

std::optional<Column> read_column(std::string_view text, Resolution resolution, std::size_t count) {
  if (text.empty()) return Column(count);
  Column column;
  column.reserve(count);
  Level level;
  for (const std::string_view word : split(text, ' ')) {
    const auto star = word.find('*');
    const std::size_t repeats =
        star == std::string_view::npos ? 1 : parse_integer<std::size_t>(word.substr(star + 1)).value_or(0);
    const std::size_t before = column.size();
    if (repeats <= count - before) read_word(word.substr(0, star), repeats, resolution, level, column);
    if (column.size() == before) return std::nullopt;
  }
  if (column.size() != count) return std::nullopt;
  for (Reading<double>& value : column)
    if (value && std::abs(*value) >= too_large_to_measure) value = Missing::garbled;
  return column;
}

bool has_a_sane_count(const SampleWindow& window) {
  return window.count >= 1 && window.count <= most_samples_in_window;
}

}  // namespace

SampleWindow pack(std::string gpu, std::span<const TimedSample> samples) {
  SampleWindow window{.gpu = std::move(gpu), .count = static_cast<int>(samples.size())};
  Column column;
  for (std::size_t at = 1; at < samples.size(); ++at)
    column.emplace_back(static_cast<double>((samples[at].time - samples[at - 1].time).count()));
  window.gaps = write_column(column, whole_microseconds);
  for (std::size_t row = 0; row < telemetry_fields.size(); ++row) {
    column.clear();
    for (const TimedSample& timed : samples) column.push_back(telemetry_fields.at(row).get(timed.sample));
    window.columns.at(row) = write_column(column, telemetry_fields.at(row).resolution);
  }
  return window;
}

std::optional<std::vector<Time>> unpack_times(const SampleWindow& window, Time last) {
  if (!has_a_sane_count(window)) return std::nullopt;
  std::vector<Time> times(static_cast<std::size_t>(window.count), last);
  const auto gaps = read_column(window.gaps, whole_microseconds, times.size() - 1);
  if (!gaps) return std::nullopt;
  for (std::size_t at = gaps->size(); at-- > 0;) {
    const Reading<double>& gap = (*gaps)[at];
    const Time next = times[at + 1];
    if (!gap || *gap < 0 || *gap > std::min(most_steps, static_cast<double>(next.time_since_epoch().count())))
      return std::nullopt;
    times[at] = next - BootClock::duration{std::llround(*gap)};
  }
  return times;
}

std::optional<std::vector<Reading<double>>> unpack_column(const SampleWindow& window, std::size_t row) {
  if (!has_a_sane_count(window)) return std::nullopt;
  const TelemetryField& kind = telemetry_fields.at(row);
  auto column = read_column(window.columns.at(row), kind.resolution, static_cast<std::size_t>(window.count));
  const auto is_wrong = [&](const Reading<double>& value) { return has_a_wrong_sign(kind, value); };
  if (column && std::ranges::any_of(*column, is_wrong)) return std::nullopt;
  return column;
}

std::optional<std::vector<TimedSample>> unpack(const SampleWindow& window, Time last) {
  const auto times = unpack_times(window, last);
  if (!times) return std::nullopt;
  std::vector<TimedSample> samples(times->size());
  for (std::size_t at = 0; at < samples.size(); ++at) samples[at].time = (*times)[at];
  for (std::size_t row = 0; row < telemetry_fields.size(); ++row) {
    if (window.columns.at(row).empty()) continue;
    const auto column = unpack_column(window, row);
    if (!column) return std::nullopt;
    const TelemetryField& kind = telemetry_fields.at(row);
    for (std::size_t at = 0; at < samples.size(); ++at) kind.set(samples[at].sample, (*column)[at]);
  }
  return samples;
}

}  // namespace gputare
