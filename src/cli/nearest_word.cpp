#include "cli/nearest_word.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace gputare {
namespace {

constexpr std::size_t longest_word_compared = 64;

/// How many letters must be added, dropped, changed or swapped with their neighbour.
std::size_t slips_between(std::string_view a, std::string_view b) {
  std::vector slips(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      std::size_t& here = slips[i][j];
      here = i == 0 || j == 0 ? i + j
                              : std::min({slips[i - 1][j] + 1, slips[i][j - 1] + 1,
                                          slips[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0U : 1U)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        here = std::min(here, slips[i - 2][j - 2] + 1);
    }
  }
  return slips.back().back();
}

}  // namespace

std::vector<std::string> nearest_words(std::string_view typed, std::span<const std::string> known) {
  const std::string word = lower_case(typed.substr(0, longest_word_compared));
  std::size_t fewest = word.size() <= 4 ? 1 : 2;
  std::vector<std::string> nearest;
  for (const std::string& candidate : known) {
    const bool shares_a_start =
        word.size() > 1 && (candidate.starts_with(word) || word.starts_with(candidate));
    const std::size_t slips = std::min(slips_between(word, candidate), shares_a_start ? 1 : fewest + 1);
    if (slips < fewest) nearest.clear();
    if (slips <= fewest) nearest.push_back(candidate);
    fewest = std::min(fewest, slips);
  }
  return nearest;
}

}  // namespace gputare
