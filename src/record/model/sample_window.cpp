#include "record/model/sample_window.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "base/overloaded.hpp"
#include "record/model/telemetry_fields.hpp"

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

// A reason that a later version added is still a failure.
[[gnu::noinline]] Missing reason_named(std::string_view word) {
  return from_name<Missing>(word).value_or(Missing::failed);
}

[[gnu::noinline]] std::optional<double> parse_exact(std::string_view text) {
  double value = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc{} && stop == end && std::isfinite(value) ? std::optional{value} : std::nullopt;
}

/// It is above 9 for a letter that is no digit.
std::uint64_t digit_of(char letter) { return static_cast<unsigned char>(letter) - std::uint64_t{'0'}; }

/// Reads one column in a single pass. It relies on the NUL at the end of the text, and so needs no other
/// bound.
class ColumnReader {
 public:
  ColumnReader(const std::string& text, Resolution resolution)
      : at_(text.c_str()), end_(at_ + text.size()), steps_per_unit_(resolution.steps_per_unit) {}

  /// Calls `store(place, value)` for each value, which is a double or a `Missing`. Returns false unless the
  /// column holds exactly `count` values.
  bool read(std::int64_t count, const auto& store) {
    std::int64_t done = 0;
    for (bool has_more = at_ != end_; has_more; has_more = skip(' ')) {
      take_lone_steps(done, count, store);
      std::int64_t steps = 0;
      Missing why = Missing::not_read;
      const bool is_a_number = take_integer(steps) || take_exact_value();
      if (!is_a_number && !take_reason(why)) return false;
      std::int64_t repeats = 1;
      if (skip('*') && (!take_integer(repeats) || repeats < 1)) return false;
      if (repeats > count - done) return false;
      const std::int64_t end = done + repeats;
      if (is_a_number) store_numbers(steps, done, end, store);
      for (; done < end; ++done) store(done, why);
    }
    return done == count && at_ == end_;
  }

 private:
  /// Takes integers for as long as a blank follows each. A noisy column has little else, so they have this
  /// loop of their own.
  void take_lone_steps(std::int64_t& place, std::int64_t count, const auto& store) {
    for (const char* word = at_; place < count; word = at_) {
      std::int64_t steps = 0;
      if (!take_integer(steps) || !skip(' ')) [[unlikely]] {
        at_ = word;
        return;
      }
      store_numbers(steps, place, place + 1, store);
    }
  }

  /// Stores the values from `place` up to `end`, each of which lies `steps` from the one before it.
  void store_numbers(std::int64_t steps, std::int64_t& place, std::int64_t end, const auto& store) {
    while (place < end) {
      level_.steps += static_cast<double>(steps);
      const double value = level_.origin + level_.steps / steps_per_unit_;
      const bool is_measurable = std::abs(value) < too_large_to_measure;
      do {
        is_measurable ? store(place, value) : store(place, Missing::garbled);
      } while (++place < end && steps == 0);
    }
  }

  bool skip(char letter) {
    if (*at_ != letter) return false;
    ++at_;
    return true;
  }

  // Most of a long record is such integers, and from_chars takes three times as long for them.
  bool take_integer(std::int64_t& number) {
    constexpr std::ptrdiff_t most_digits = 18;
    // A sign is as likely as none, so arithmetic handles it better than a branch would.
    const std::int64_t minus_signs = *at_ == '-' ? 1 : 0;
    const char* const first = at_ + minus_signs;
    std::uint64_t size = digit_of(*first);
    if (size > 9) return false;
    for (at_ = first + 1; digit_of(*at_) <= 9; ++at_) size = size * 10 + digit_of(*at_);
    if (at_ - first > most_digits) {
      at_ = first;
      return false;
    }
    number = static_cast<std::int64_t>(size) * (1 - 2 * minus_signs);
    return true;
  }

  std::string_view take_word() {
    const std::string_view word{at_, std::strcspn(at_, " *")};
    at_ += word.size();
    return word;
  }

  bool take_exact_value() {
    if (*at_ != '=') return false;
    const char* const start = at_;
    const auto exact = parse_exact(take_word().substr(1));
    if (exact) level_ = {*exact};
    if (!exact) at_ = start;
    return exact.has_value();
  }

  bool take_reason(Missing& why) {
    if (skip(not_read_word.front())) return true;
    if (*at_ < 'a' || *at_ > 'z') return false;
    why = reason_named(take_word());
    return true;
  }

  const char* at_;
  const char* end_;
  double steps_per_unit_;
  Level level_;
};

/// The window that was unpacked last, with its samples. The next window uses their memory again, and keeps
/// the columns that are the same, as those of steady readings are.
class Unpacker {
 public:
  std::optional<std::span<const TimedSample>> unpack(const SampleWindow& window, Time last) {
    if (window.count < 1 || window.count > most_samples_in_window) return std::nullopt;
    samples_.resize(std::max(samples_.size(), static_cast<std::size_t>(window.count)));
    if (!read(window, last)) return std::nullopt;
    return std::span{samples_}.first(static_cast<std::size_t>(window.count));
  }

 private:
  /// The column whose values `samples_` holds. There is none while `count` is zero.
  struct Held {
    std::string text;
    int count = 0;

    /// Calls `read` unless the column is held already. Returns whether it is sound.
    bool hold(const std::string& column, int values, const auto& read) {
      if (count == values && text == column) return true;
      text = column;
      count = read() ? values : 0;
      return count > 0;
    }
  };

  bool read(const SampleWindow& window, Time last) {
    if (std::exchange(last_, last) != last) gaps_.count = 0;
    return gaps_.hold(window.gaps, window.count, [&] { return read_times(window, last); }) &&
           all_rows<telemetry_fields.size()>([&](auto row) {
             const std::string& column = window.columns[row()];
             return columns_[row()].hold(column, window.count,
                                         [&] { return read_field<row()>(column, window.count); });
           });
  }

  [[gnu::flatten]] bool read_times(const SampleWindow& window, Time last) {
    TimedSample* const samples = samples_.data();
    // Each sample first holds the gap from itself to the next.
    bool are_gaps = true;
    const Overloaded store{[&](std::int64_t place, double gap) {
                             are_gaps = are_gaps && gap >= 0 && gap <= most_steps;
                             if (are_gaps)
                               samples[place].time =
                                   Time{BootClock::duration{static_cast<std::int64_t>(gap)}};
                           },
                           [&](std::int64_t /*place*/, Missing /*why*/) { are_gaps = false; }};
    if (!ColumnReader{window.gaps, whole_microseconds}.read(window.count - 1, store) || !are_gaps)
      return false;
    samples[window.count - 1].time = last;
    for (int place = window.count - 2; place >= 0; --place) {
      samples[place].time = samples[place + 1].time - samples[place].time.time_since_epoch();
      if (samples[place].time < Time{}) return false;
    }
    return true;
  }

  template <std::size_t Row>
  [[gnu::flatten, gnu::noinline]] bool read_field(const std::string& column, int count) {
    static constexpr TelemetryField field = telemetry_fields[Row];
    if (column.empty()) {
      if (std::exchange(was_filled_[Row], false))
        for (TimedSample& timed : samples_) field.set_missing(timed.sample, Missing::not_read);
      return true;
    }
    was_filled_[Row] = true;
    bool has_wrong_signs = false;
    TimedSample* const samples = samples_.data();
    const Overloaded store{
        [&](std::int64_t place, double number) {
          has_wrong_signs = has_wrong_signs || (field.is_unsigned && number < 0);
          field.set_number(samples[place].sample, number);
        },
        [&](std::int64_t place, Missing why) { field.set_missing(samples[place].sample, why); }};
    return ColumnReader{column, field.resolution}.read(count, store) && !has_wrong_signs;
  }

  Time last_;
  Held gaps_;
  std::array<Held, telemetry_fields.size()> columns_;
  std::vector<TimedSample> samples_;
  /// For each field, whether an earlier window has left values of it in `samples_`.
  std::array<bool, telemetry_fields.size()> was_filled_{};
};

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

std::optional<std::span<const TimedSample>> unpack(const SampleWindow& window, Time last) {
  thread_local Unpacker unpacker;
  return unpacker.unpack(window, last);
}

}  // namespace gputare
