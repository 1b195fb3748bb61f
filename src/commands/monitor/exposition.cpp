#include "commands/monitor/exposition.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "base/text.hpp"

namespace gputare::monitor {
namespace {

std::string_view cut_between_characters(std::string_view text) {
  if (text.size() <= Labels::longest_value) return text;
  std::size_t end = Labels::longest_value;
  while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80) --end;
  return text.substr(0, end);
}

bool needs_no_escape(char c) { return c >= ' ' && c <= '~' && c != '\\' && c != '"'; }

std::string escaped(std::string_view value) {
  if (std::ranges::all_of(value, needs_no_escape)) return std::string{value};
  std::string text;
  for (const auto line : split(value, '\n')) {
    if (line.data() != value.data()) text += "\\n";
    for (const char c : printable(line)) text.append(c == '\\' || c == '"' ? 1 : 0, '\\').push_back(c);
  }
  return text;
}

}  // namespace

Labels& Labels::add(std::string_view name, std::string_view value) {
  if (value.empty()) return *this;
  if (!text_.empty()) text_ += ',';
  text_.append(name).append("=\"").append(escaped(cut_between_characters(value))).push_back('"');
  return *this;
}

Labels Labels::with(std::string_view name, std::string_view value) const {
  Labels more = *this;
  more.add(name, value);
  return more;
}

void Page::begin(std::string_view name, Type type, std::string_view help) {
  name_ = name;
  type_ = type;
  help_ = help;
  announced_ = false;
}

void Page::begin(std::string_view name, std::string_view help) {
  begin(name, name.ends_with("_total") ? Type::counter : Type::gauge, help);
}

void Page::add(const Labels& labels, const Reading<double>& value) {
  if (!value || !std::isfinite(*value)) return;
  if (!std::exchange(announced_, true))
    fmt::format_to(std::back_inserter(text_), "# HELP {0} {1}.\n# TYPE {0} {2}\n", name_, help_,
                   type_ == Type::counter ? "counter" : "gauge");
  text_ += name_;
  if (!labels.text().empty()) text_.append("{").append(labels.text()).push_back('}');
  fmt::format_to(std::back_inserter(text_), " {:.15g}\n", *value);
}

}  // namespace gputare::monitor
