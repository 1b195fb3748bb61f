#include "commands/slurm_job/hostlist.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/text.hpp"

namespace gputare {
namespace {

using Names = std::vector<std::string>;

constexpr std::size_t most_nodes = std::size_t{1} << 17U;

// "01-03,07", with the leading zeros.
std::optional<Names> expand_ranges(std::string_view ranges) {
  Names numbers;
  for (const auto range : split(ranges, ',')) {
    const auto ends = split(range, '-');
    const auto first = parse_integer<unsigned>(ends.front());
    const auto last = parse_integer<unsigned>(ends.back());
    if (ends.size() > 2 || !first || !last || *last < *first) return std::nullopt;
    if (numbers.size() + (*last - *first) >= most_nodes) return std::nullopt;
    for (std::size_t number = *first; number <= *last; ++number)
      numbers.push_back(fmt::format("{:0{}}", number, ends.front().size()));
  }
  return numbers;
}

// Takes one name off the front of the list. It may have several brackets: "rack[1-2]n[1-8]".
std::optional<Names> expand_first(std::string_view& list) {
  Names names{""};
  while (true) {
    const auto plain = list.substr(0, list.find_first_of("[,"));
    for (auto& name : names) name += plain;
    list.remove_prefix(plain.size());
    if (!list.starts_with('[')) return names;
    const auto close = list.find(']');
    const auto numbers =
        close == std::string_view::npos ? std::nullopt : expand_ranges(list.substr(1, close - 1));
    if (!numbers || names.size() * numbers->size() > most_nodes) return std::nullopt;
    list.remove_prefix(close + 1);
    for (const auto& start : std::exchange(names, {}))
      for (const auto& number : *numbers) names.push_back(start + number);
  }
}

}  // namespace

std::optional<Names> expand_hostlist(std::string_view list) {
  Names all;
  while (!list.empty()) {
    const auto names = expand_first(list);
    if (!names || names->front().empty() || all.size() + names->size() > most_nodes) return std::nullopt;
    all.insert(all.end(), names->begin(), names->end());
    if (!list.empty()) list.remove_prefix(1);
  }
  return all;
}

}  // namespace gputare
