#include "base/date_text.hpp"

#include <algorithm>
#include <chrono>
#include <ctime>

namespace gputare {
namespace {

/// Takes the parts of a date off the front of a text. One mismatch makes the whole date invalid.
class DateCursor {
 public:
  explicit DateCursor(std::string_view text) : rest_(text) {}

  bool skip(char letter) {
    if (rest_.empty() || rest_.front() != letter) return false;
    rest_.remove_prefix(1);
    return true;
  }

  int number(std::size_t fewest_digits, std::size_t most_digits, int largest) {
    int value = 0;
    std::size_t count = 0;
    for (; count < most_digits && has_digit(); ++count) value = value * 10 + take_digit();
    require(count >= fewest_digits && value <= largest);
    return value;
  }

  /// Reads the part of a time that follows the hour.
  Seconds minutes_and_seconds() {
    require(skip(':'));
    const int minutes = number(2, 2, 59);
    const int seconds = skip(':') ? number(2, 2, 60) : 0;
    double fraction = 0;
    double scale = 1;
    if (skip('.') || skip(',')) {
      require(has_digit());
      for (int count = 0; count < 12 && has_digit(); ++count, scale *= 10)
        fraction = fraction * 10 + take_digit();
    }
    return Seconds{minutes * 60 + seconds + fraction / scale};
  }

  /// Reads the zone's offset from UTC. Returns nothing if no zone follows.
  std::optional<Seconds> zone() {
    skip(' ');
    if (rest_.empty()) return std::nullopt;
    if (rest_ == "Z" || rest_ == "z" || rest_ == "UTC" || rest_ == "GMT") {
      rest_ = {};
      return 0s;
    }
    const bool is_behind = skip('-');
    require(is_behind || skip('+'));
    const int hours = number(2, 2, 23);
    const int minutes = skip(':') || has_digit() ? number(2, 2, 59) : 0;
    return Seconds{(hours * 60 + minutes) * (is_behind ? -60 : 60)};
  }

  void require(bool holds) { is_right_ = is_right_ && holds; }
  [[nodiscard]] bool is_whole() const { return is_right_ && rest_.empty(); }

 private:
  [[nodiscard]] bool has_digit() const {
    return !rest_.empty() && rest_.front() >= '0' && rest_.front() <= '9';
  }

  int take_digit() {
    const int digit = rest_.front() - '0';
    rest_.remove_prefix(1);
    return digit;
  }

  std::string_view rest_;
  bool is_right_ = true;
};

}  // namespace

Seconds DateReader::local_start_of(const Hour& hour) {
  if (hour == cached_hour_) return cached_start_;
  std::tm parts{};
  parts.tm_year = hour[0] - 1900;
  parts.tm_mon = hour[1] - 1;
  parts.tm_mday = hour[2];
  parts.tm_hour = hour[3];
  parts.tm_isdst = -1;
  cached_hour_ = hour;
  return cached_start_ = Seconds{static_cast<double>(std::mktime(&parts))};
}

std::optional<Seconds> DateReader::read(std::string_view text) {
  // A log's rows mostly share all but their seconds: 2026/08/03 20:44:32.836.
  constexpr std::size_t minute_size = 17;
  const auto digit = [&](std::size_t at) { return static_cast<unsigned>(text[minute_size + at] - '0'); };
  const bool is_plain = text.size() == minute_size + 6 && text[minute_size - 1] == ':' &&
                        text[minute_size + 2] == '.' && digit(0) < 6 &&
                        std::max({digit(1), digit(3), digit(4), digit(5)}) < 10;
  if (!is_plain) return read_any(text);
  if (const std::string_view minute = text.substr(0, minute_size - 1); minute != cached_minute_) {
    cached_minute_ = minute;
    minute_start_ = read_any(minute);
  }
  const unsigned milliseconds =
      digit(0) * 10'000 + digit(1) * 1000 + digit(3) * 100 + digit(4) * 10 + digit(5);
  return minute_start_ ? std::optional{*minute_start_ + Seconds{milliseconds / 1e3}} : std::nullopt;
}

std::optional<Seconds> DateReader::read_any(std::string_view text) {
  namespace chrono = std::chrono;
  DateCursor cursor{text};
  const int year = cursor.number(4, 4, 2200);
  const bool is_parted = cursor.skip('/') || cursor.skip('-');
  const int month = cursor.number(is_parted ? 1 : 2, 2, 12);
  cursor.require(is_parted == (cursor.skip('/') || cursor.skip('-')));
  const int day = cursor.number(is_parted ? 1 : 2, 2, 31);
  const bool has_time = cursor.skip(' ') || cursor.skip('T') || cursor.skip('_') || cursor.skip('-');
  const int hour = has_time ? cursor.number(1, 2, 23) : 0;
  const Seconds in_hour = has_time ? cursor.minutes_and_seconds() : 0s;
  const auto zone = cursor.zone();
  const auto date = chrono::year{year} / month / day;
  // Eight digits alone are a number.
  if (!cursor.is_whole() || !date.ok() || year < 1970 || (!is_parted && !has_time)) return std::nullopt;
  if (!zone) return local_start_of({year, month, day, hour}) + in_hour;
  return chrono::sys_days{date}.time_since_epoch() + chrono::hours{hour} - *zone + in_hour;
}

std::string utc_text(Seconds unix_time) {
  constexpr double year_9999 = 2.5e11;
  const bool is_a_date = unix_time.count() > 0 && unix_time.count() < year_9999;
  if (!is_a_date) return "";
  const auto whole = static_cast<std::time_t>(unix_time.count());
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(),
          std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S UTC", ::gmtime_r(&whole, &parts))};
}

std::optional<Seconds> parse_time_of_day(std::string_view text) {
  DateCursor cursor{text};
  const std::chrono::hours hour{cursor.number(1, 2, 23)};
  const Seconds time = hour + cursor.minutes_and_seconds();
  return cursor.is_whole() ? std::optional{time} : std::nullopt;
}

}  // namespace gputare
