#include "output/formats/csv.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.hpp"

namespace gputare::output {
namespace {

bool starts_a_formula(std::string_view text) {
  // East Asian editions of Excel take the full-width signs too.
  constexpr auto signs = std::to_array<std::string_view>({"=", "+", "-", "@", "＝", "＋", "－", "＠"});
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \"")));
  return std::ranges::any_of(signs, [&](std::string_view sign) { return text.starts_with(sign); });
}

}  // namespace

std::string csv_text(std::string_view text) {
  const std::string plain = printable(text);
  std::string cell;
  for (std::size_t at = 0; at < plain.size(); ++at) {
    // Where the comma is the decimal sign, a spreadsheet splits at semicolons, even inside our quotes.
    if ((at == 0 || plain[at - 1] == ';') && starts_a_formula(std::string_view{plain}.substr(at)))
      cell += '\'';
    cell.append(plain[at] == '"' ? 2 : 1, plain[at]);
  }
  return cell.find_first_of(",;\"") == std::string::npos ? cell : '"' + cell + '"';
}

std::string csv_number(std::optional<double> value) {
  return value && std::isfinite(*value) ? fmt::format("{:.15g}", *value) : "";
}

std::string csv_row(const std::vector<std::string>& cells) { return join(cells, ",") + '\n'; }

}  // namespace gputare::output
