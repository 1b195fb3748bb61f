#include "record/codec/sample_line.hpp"

#include <charconv>
#include <cstdint>

#include "record/codec/fields.hpp"
#include "record/model/telemetry_fields.hpp"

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

  /// Skips a comma and this key, so it does not serve for an object's first member.
  bool skip_key(std::string_view key) {
    LineCursor ahead = *this;
    if (!ahead.skip(",\"") || !ahead.skip(key) || !ahead.skip("\":")) return false;
    *this = ahead;
    return true;
  }

  bool take_text(std::string& text) {
    if (!skip("\"")) return false;
    text = rest_.substr(0, json::length_of_plain_text(rest_));
    rest_.remove_prefix(text.size());
    return skip("\"");
  }

  /// Takes a number that has no sign.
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

bool take_members(LineCursor& cursor, Sampled& sampled) {
  for (const TelemetryField& field : telemetry_fields) {
    if (!cursor.skip_key(field.key)) continue;
    const auto reading = cursor.take_reading();
    if (!reading) return false;
    field.set(sampled.sample, *reading);
  }
  return true;
}

bool take_members(LineCursor& cursor, SampleWindow& window) {
  if (!cursor.skip_key("count") || !cursor.take_number(window.count)) return false;
  if (!cursor.skip_key("gaps_us") || !cursor.take_text(window.gaps)) return false;
  for (std::size_t row = 0; row < telemetry_fields.size(); ++row)
    if (cursor.skip_key(telemetry_fields.at(row).key) && !cursor.take_text(window.columns.at(row)))
      return false;
  return true;
}

bool take_members(LineCursor& cursor, Marked& mark) {
  return !cursor.skip_key("phase") || cursor.take_text(mark.phase.emplace());
}

template <class Body>
std::optional<Event> take_event(LineCursor& cursor) {
  std::int64_t microseconds = 0;
  if (!cursor.skip_key("time_us") || !cursor.take_number(microseconds) ||
      microseconds >= json::end_of_time_us)
    return std::nullopt;
  Event event{.time = Time{BootClock::duration{microseconds}}, .body = Body{}};
  Body& body = std::get<Body>(event.body);
  if (cursor.skip_key("node") && !cursor.take_text(event.node)) return std::nullopt;
  if constexpr (requires { body.gpu; })
    if (!cursor.skip_key("gpu") || !cursor.take_text(body.gpu)) return std::nullopt;
  if (!take_members(cursor, body) || cursor.rest() != "}") return std::nullopt;
  return event;
}

}  // namespace

std::optional<Event> read_sample_line(std::string_view line) {
  LineCursor cursor{line};
  if (cursor.skip(R"({"event":"sample")")) return take_event<Sampled>(cursor);
  if (cursor.skip(R"({"event":"samples")")) return take_event<SampleWindow>(cursor);
  if (cursor.skip(R"({"event":"mark")")) return take_event<Marked>(cursor);
  return std::nullopt;
}

}  // namespace gputare
