#include "record/codec/sample_line.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "record/codec/member_kinds.hpp"
#include "record/model/bounds.hpp"

namespace gputare {
namespace {

/// Takes the plainest forms of JSON's values off the front of a line.
class LineCursor {
 public:
  explicit LineCursor(std::string_view line) : rest_(line) {}

  bool skip(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  /// Of any member but the first.
  bool skip_key(std::string_view key) {
    LineCursor ahead = *this;
    if (!ahead.skip(",\"") || !ahead.skip(key) || !ahead.skip("\":")) return false;
    *this = ahead;
    return true;
  }

  bool take_text(std::string& text) {
    if (!skip("\"")) return false;
    text.assign(rest_.begin(), std::ranges::find_if_not(rest_, json::stands_for_itself));
    rest_.remove_prefix(text.size());
    return skip("\"");
  }

  /// One without a sign.
  template <class Number>
  bool take_number(Number& number) {
    // from_chars also takes 01 and 1., which JSON does not.
    std::size_t digits = 0;
    while (is_digit_at(digits)) ++digits;
    if (digits == 0 || (digits > 1 && rest_.front() == '0')) return false;
    if (rest_.substr(digits).starts_with('.') && !is_digit_at(digits + 1)) return false;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
    return error == std::errc{};
  }

  std::optional<Reading<double>> take_reading() {
    if (rest_.starts_with('"')) {
      std::string word;
      return take_text(word) ? from_name<Missing>(word) : std::nullopt;
    }
    double number = 0;
    return take_number(number) && number < too_large_to_measure ? std::optional{number} : std::nullopt;
  }

  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  [[nodiscard]] bool is_digit_at(std::size_t at) const {
    return at < rest_.size() && rest_[at] >= '0' && rest_[at] <= '9';
  }

  std::string_view rest_;
};

}  // namespace

std::optional<Event> read_sample_line(std::string_view line) {
  LineCursor cursor{line};
  std::int64_t microseconds = 0;
  if (!cursor.skip(R"({"event":"sample","time_us":)") || !cursor.take_number(microseconds) ||
      microseconds >= json::end_of_time_us)
    return std::nullopt;
  Event event{.time = Time{BootClock::duration{microseconds}}, .body = Sampled{}};
  auto& [gpu, sample] = std::get<Sampled>(event.body);
  if (cursor.skip_key("node") && !cursor.take_text(event.node)) return std::nullopt;
  if (!cursor.skip_key("gpu") || !cursor.take_text(gpu)) return std::nullopt;
  for (const TelemetryField& field : telemetry_fields) {
    if (!cursor.skip_key(field.key)) continue;
    const auto reading = cursor.take_reading();
    if (!reading) return std::nullopt;
    field.set(sample, *reading);
  }
  if (cursor.rest() != "}") return std::nullopt;
  return event;
}

}  // namespace gputare
