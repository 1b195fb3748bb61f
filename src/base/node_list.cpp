#include "base/node_list.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <tuple>

#include "base/text.hpp"

namespace gputare {
namespace {

constexpr std::size_t most_node_ranges = 8;

struct NumberedName {
  std::string_view stem;
  std::string_view digits;

  explicit NumberedName(std::string_view name)
      : stem(name.substr(0, name.find_last_not_of("0123456789") + 1)), digits(name.substr(stem.size())) {}

  [[nodiscard]] auto order() const { return std::tuple{stem, digits.size(), digits}; }
  [[nodiscard]] bool shares_brackets_with(const NumberedName& other) const {
    return stem == other.stem && !digits.empty() && !other.digits.empty();
  }
  /// The first number of a range gives the width that the others are padded to.
  [[nodiscard]] bool is_followed_by(const NumberedName& next) const {
    const auto number = parse_integer<unsigned>(digits);
    return number && stem == next.stem && fmt::format("{:0{}}", *number + 1ULL, digits.size()) == next.digits;
  }
};

struct NodeRange {
  NumberedName first;
  NumberedName last;
  std::size_t count = 1;
};

std::string bracket(std::span<const NodeRange> ranges) {
  const NumberedName& first = ranges.front().first;
  if (ranges.size() == 1 && ranges.front().count == 1) return fmt::format("{}{}", first.stem, first.digits);
  std::vector<std::string> parts;
  for (const auto& [from, to, count] : ranges)
    parts.push_back(count == 1 ? std::string{from.digits} : fmt::format("{}-{}", from.digits, to.digits));
  return fmt::format("{}[{}]", first.stem, join(parts, ","));
}

}  // namespace

bool node_before(std::string_view a, std::string_view b) {
  return NumberedName{a}.order() < NumberedName{b}.order();
}

std::string node_list(std::vector<std::string> names) {
  std::ranges::sort(names, node_before);
  names.erase(std::unique(names.begin(), names.end()), names.end());

  std::vector<NodeRange> ranges;
  std::size_t left_out = names.size();
  for (const std::string& text : names) {
    const NumberedName name{text};
    if (!ranges.empty() && ranges.back().last.is_followed_by(name)) {
      ranges.back().last = name;
      ++ranges.back().count;
    } else if (ranges.size() < most_node_ranges) {
      ranges.push_back({name, name});
    } else {
      break;
    }
    --left_out;
  }

  std::vector<std::string> parts;
  for (auto first = ranges.begin(); first != ranges.end();) {
    const auto end = std::find_if_not(first + 1, ranges.end(), [&](const NodeRange& range) {
      return range.first.shares_brackets_with(first->first);
    });
    parts.push_back(bracket({first, end}));
    first = end;
  }
  return join(parts, ",") + (left_out > 0 ? fmt::format(" and {} more", left_out) : "");
}

}  // namespace gputare
