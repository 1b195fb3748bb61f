#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "record/model/validation.hpp"

namespace gputare::validate {

enum class Unit { ratio, bytes, rate, watts, megahertz, count };

constexpr auto names(Unit /*tag*/) {
  using enum Unit;
  return std::to_array<Named<Unit>>({{ratio, "ratio"},
                                     {bytes, "bytes"},
                                     {rate, "bytes_per_second"},
                                     {watts, "watts"},
                                     {megahertz, "mhz"},
                                     {count, "count"}});
}

/// DCGM's number for the field, if it is a profiling counter.
std::optional<int> number_of(Field field);
bool is_link(Field field);
Unit unit_of(Field field);
/// What 1 means in a flag's value: a ratio, a MiB, 10^6 bytes a second as in dcgmproftester, a watt, a MHz.
double flag_scale(Unit unit);

/// "1001" or "busy".
std::string key_of(Field field);
/// "1001 engine-active" or "busy".
std::string title_of(Field field);
/// dcgmproftester's name for the test, for --dvs.
std::string_view dvs_tag(const Trial& trial);
std::string value_text(double value, Unit unit);

struct ChosenField {
  Field field;
  bool named;
};

/// The value of -t: numbers, ranges, names and groups, with commas.
Result<std::vector<ChosenField>> parse_fields(std::string_view list);

}  // namespace gputare::validate
