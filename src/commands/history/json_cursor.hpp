#pragma once

#include <cstddef>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace gputare::history {

/// Walks over JSON once, and builds nothing of what is passed over. A thousand summaries of a large suite are
/// half a gigabyte, of which a history needs a tenth.
class JsonCursor {
 public:
  /// Every function throws this where the text is not the JSON that it expects.
  struct Damage : std::runtime_error {
    using std::runtime_error::runtime_error;
  };

  explicit JsonCursor(std::string_view text, std::size_t start = 0) : text_(text), at_(start) {}

  /// The first character of the next value, or NUL at the end of the text.
  char peek();
  bool is_at_end() { return peek() == '\0' && at_ == text_.size(); }
  [[nodiscard]] std::size_t place() const { return at_; }

  /// Calls `visit` with each key of an object. A value that it does not read is passed over. Null is empty.
  void members(const auto& visit) {
    std::string unescaped;
    elements('{', '}', [&] {
      const std::string_view key = string(unescaped);
      expect(':');
      visit_or_skip([&] { visit(key); });
    });
  }
  /// Calls `visit` at each item of a list. An item that it does not read is passed over. Null is empty.
  void items(const auto& visit) {
    elements('[', ']', [&] { visit_or_skip(visit); });
  }

  // These give nothing for a value of another type.
  std::string text();
  std::optional<double> number();
  std::optional<bool> truth();

  /// Passes over a value, and returns its text.
  std::string_view skip();

 private:
  void elements(char open, char close, const auto& read) {
    if (peek() == 'n' && skip() == "null") return;
    expect(open);
    if (take(close)) return;
    do read();
    while (take(','));
    expect(close);
  }
  void visit_or_skip(const auto& visit) {
    peek();
    const std::size_t before = at_;
    visit();
    if (at_ == before) skip();
  }

  bool take(char wanted);
  void expect(char wanted);
  /// The result points into the text or, if the string has escapes, into `unescaped`.
  std::string_view string(std::string& unescaped);
  /// Returns whether the string has escapes.
  bool skip_string();
  [[noreturn]] void give_up(std::string_view expected) const;

  std::string_view text_;
  std::size_t at_;
};

}  // namespace gputare::history
