#pragma once

#include <string>
#include <string_view>

#include "base/reading.hpp"

// Prometheus's text format, version 0.0.4.

namespace gputare::monitor {

/// A series' labels. A value is anybody's text: it is cut to `longest_value` bytes, and a control character
/// other than a newline, or invalid UTF-8, is spelled out as `who` spells it.
class Labels {
 public:
  static constexpr std::size_t longest_value = 256;

  /// An empty value is left out, since Prometheus takes it for none.
  Labels& add(std::string_view name, std::string_view value);
  [[nodiscard]] Labels with(std::string_view name, std::string_view value) const;

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
};

/// A metric's series must stand together, so a page is written one metric after the other.
class Page {
 public:
  enum class Type { gauge, counter };

  /// Starts a metric. A metric that gets no series is left off the page. `help` must last until the next
  /// call.
  void begin(std::string_view name, Type type, std::string_view help);
  /// Starts a metric, which is a counter if its name ends in _total.
  void begin(std::string_view name, std::string_view help);
  /// A missing reading is left out.
  void add(const Labels& labels, const Reading<double>& value);

  [[nodiscard]] std::string take() { return std::move(text_); }

 private:
  std::string text_;
  std::string name_;
  Type type_ = Type::gauge;
  std::string_view help_;
  bool announced_ = false;
};

constexpr double one_if(bool condition) { return condition ? 1 : 0; }

}  // namespace gputare::monitor
