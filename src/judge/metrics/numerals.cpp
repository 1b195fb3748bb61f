#include "judge/metrics/numerals.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace gputare {
namespace {

/// The number at the start of a cell, with all of its dots and commas.
std::string_view numeral_of(std::string_view cell) {
  return starts_as_a_number(cell) ? cell.substr(0, cell.find_first_not_of("0123456789.,", 1)) : "";
}

/// Whether a number, perhaps with a unit, could be written with a decimal comma. A date, a version and a list
/// could not.
bool fits_a_decimal_comma(std::string_view cell) {
  const std::string_view numeral = numeral_of(cell);
  const std::string_view whole = numeral.substr(0, numeral.find(','));
  const std::string_view fraction = numeral.substr(std::min(whole.size() + 1, numeral.size()));
  return !numeral.empty() && fraction.find_first_of(".,") == std::string_view::npos &&
         (whole.find('.') == std::string_view::npos || is_grouped_by('.', whole));
}

/// What the cells of a column show. 1.020 and 1,020 can each be about one or about a thousand, so the other
/// cells must tell.
struct Marks {
  bool comma = false;
  /// As in 1,5 and 1.020,500.
  bool decimal_comma = false;
  /// As in 1.5 and 0.968.
  bool decimal_point = false;
  /// As in 1.020.000.
  bool two_dots = false;
  /// As in 1.020, and in 968.
  bool thousands = false;
  bool hundreds = false;

  void add(std::string_view cell) {
    const std::string_view numeral = numeral_of(cell);
    const auto dots = std::ranges::count(numeral, '.');
    if (!fits_a_decimal_comma(cell)) {
      decimal_point = decimal_point || dots == 1;
    } else if (numeral.find(',') != std::string_view::npos) {
      comma = true;
      decimal_comma = decimal_comma || !is_grouped_by(',', numeral);
    } else {
      two_dots = two_dots || dots > 1;
      thousands = thousands || (dots == 1 && numeral.size() == 5);
      hundreds = hundreds || (dots == 0 && numeral.size() == 3);
    }
  }

  [[nodiscard]] bool has_dots_between_thousands() const {
    return !decimal_point && (two_dots || (thousands && hundreds));
  }
};

void use_a_decimal_point(std::string& cell, bool keeps_a_lone_dot) {
  std::string numeral{numeral_of(cell)};
  const std::size_t length = numeral.size();
  if (!fits_a_decimal_comma(cell) || (keeps_a_lone_dot && numeral.find(',') == std::string::npos)) return;
  std::erase(numeral, '.');
  std::ranges::replace(numeral, ',', '.');
  cell.replace(0, length, numeral);
}

/// Drops the blank or apostrophe that some countries put between thousands, as in 1 020,5.
void join_thousands(std::string& cell) {
  for (const std::string_view mark : {" ", "\u00a0", "\u202f", "'", "\u2019"})
    for (std::size_t at = numeral_of(cell).size();
         at > 0 && std::string_view{cell}.substr(at).starts_with(mark); at += 3) {
      const std::string_view rest = std::string_view{cell}.substr(at + mark.size());
      if (std::min(rest.find_first_not_of("0123456789"), rest.size()) != 3 || cell.find_first_of(".,") < at)
        break;
      cell.erase(at, mark.size());
    }
}

}  // namespace

bool starts_as_a_number(std::string_view cell) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  return !cell.empty() && cell.front() >= '0' && cell.front() <= '9';
}

bool is_grouped_by(char mark, std::string_view digits) {
  const auto groups = split(digits.substr(digits.starts_with('-') ? 1 : 0), mark);
  return groups.size() > 1 && !groups.front().empty() && groups.front().size() <= 3 &&
         !groups.front().starts_with('0') &&
         std::all_of(groups.begin() + 1, groups.end(), [](auto group) { return group.size() == 3; });
}

void use_decimal_points(ResultTable& table, char separator) {
  if (separator == '|') return;
  std::vector<Marks> columns(table.headings.size());
  for (auto& row : table.rows)
    for (std::size_t column = 0; column < row.size(); ++column) {
      join_thousands(row[column]);
      columns[column].add(row[column]);
    }
  const bool is_all_in_commas = std::ranges::any_of(columns, &Marks::decimal_comma) &&
                                std::ranges::none_of(columns, &Marks::decimal_point);
  for (std::size_t column = 0; column < columns.size(); ++column) {
    const Marks& marks = columns[column];
    // A spreadsheet separates by semicolons where the comma is the decimal mark.
    const bool is_in_commas = separator == ';'
                                  ? is_all_in_commas || marks.comma || marks.has_dots_between_thousands()
                                  : is_all_in_commas && marks.comma;
    if (is_in_commas)
      for (auto& row : table.rows) use_a_decimal_point(row[column], marks.decimal_point);
  }
}

}  // namespace gputare
