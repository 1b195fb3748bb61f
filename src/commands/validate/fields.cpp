#include "commands/validate/fields.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "record/model/telemetry_fields.hpp"
#include "session/config/option.hpp"

namespace gputare::validate {
namespace {

/// For each field, in the order of their numbers: dcgmproftester's tag, and what follows DCGM_FI_PROF_.
constexpr auto dcgm_names =
    std::to_array<std::array<std::string_view, 2>>({{"gr_activity", "gr_engine_active"},
                                                    {"sm_activity_sm_count", "sm_active"},
                                                    {"sm_occupancy_num_threads", "sm_occupancy"},
                                                    {"tensor_active", "pipe_tensor_active"},
                                                    {"dram_activity", "dram_active"},
                                                    {"fp64_active", "pipe_fp64_active"},
                                                    {"fp32_active", "pipe_fp32_active"},
                                                    {"fp16_active", "pipe_fp16_active"},
                                                    {"pcie_tx_bytes", "pcie_tx_bytes"},
                                                    {"pcie_rx_bytes", "pcie_rx_bytes"},
                                                    {"nvlink_tx_bytes", "nvlink_tx_bytes"},
                                                    {"nvlink_rx_bytes", "nvlink_rx_bytes"}});

struct FieldGroup {
  std::string_view name;
  Field first;
  Field last;
};

constexpr std::array field_groups{FieldGroup{"all", Field::busy, Field::nvlink_rx},
                                  FieldGroup{"basic", Field::busy, Field::clock},
                                  FieldGroup{"profiling", Field::engine_active, Field::nvlink_rx},
                                  FieldGroup{"nonvlink", Field::engine_active, Field::pcie_rx},
                                  FieldGroup{"nvlink", Field::nvlink_tx, Field::nvlink_rx}};

const auto& dcgm_names_of(int number) {
  return dcgm_names.at(static_cast<std::size_t>(number - first_profiling_field));
}

bool goes_by(Field field, const std::string& word) {
  if (word == name_of(field) || (field == Field::power && word == "energy")) return true;
  const auto number = number_of(field);
  if (!number) return false;
  const auto& [tag, constant] = dcgm_names_of(*number);
  return word == std::to_string(*number) || word == name_of(*load_for_field(*number)) ||
         word == normal_name(tag) || word == normal_name(constant) ||
         word == "dcgm-fi-prof-" + normal_name(constant);
}

std::optional<Field> find_field(const std::string& word) {
  for (const auto& row : names(Field{}))
    if (goes_by(row.value, word)) return row.value;
  return std::nullopt;
}

std::vector<ChosenField> fields_between(Field first, Field last, bool named) {
  std::vector<ChosenField> chosen;
  for (const auto& row : names(Field{}))
    if (row.value >= first && row.value <= last) chosen.push_back({row.value, named});
  return chosen;
}

Result<std::vector<ChosenField>> parse_field_word(std::string_view typed) {
  const auto word = normal_name(typed);
  if (const auto field = find_field(word)) return fields_between(*field, *field, true);
  if (const auto* const group = std::ranges::find(field_groups, word, &FieldGroup::name);
      group != field_groups.end())
    return fields_between(group->first, group->last, false);
  if (const auto ends = split(word, '-'); ends.size() == 2 && parse_integer<int>(ends[0])) {
    const auto first = find_field(std::string{ends[0]});
    const auto last = find_field(std::string{ends[1]});
    if (first && last && *first <= *last) return fields_between(*first, *last, true);
  }
  const auto number = parse_integer<int>(word).value_or(0);
  const bool has_no_load = number > 1012 && number < 1100;
  return fail(
      has_no_load ? fmt::format("no load is known for field {}", number)
                  : fmt::format("'{}' is not a field", typed),
      "give 1001 to 1012; all, basic, profiling, nvlink or nonvlink; or one of " + all_names<Field>());
}

}  // namespace

std::optional<int> number_of(Field field) {
  return field >= Field::engine_active ? std::optional{static_cast<int>(field)} : std::nullopt;
}

bool is_link(Field field) { return field >= Field::pcie_tx; }

Unit unit_of(Field field) {
  if (field == Field::memory || field == Field::processes) return Unit::bytes;
  if (field == Field::power) return Unit::watts;
  if (field == Field::clock) return Unit::megahertz;
  return is_link(field) ? Unit::rate : Unit::ratio;
}

double flag_scale(Unit unit) {
  if (unit == Unit::bytes) return mebibytes(1).value;
  return unit == Unit::rate ? 1e6 : 1;
}

std::string key_of(Field field) {
  const auto number = number_of(field);
  return number ? std::to_string(*number) : std::string{name_of(field)};
}

std::string title_of(Field field) {
  return number_of(field) ? fmt::format("{} {}", key_of(field), name_of(field)) : key_of(field);
}

std::string_view dvs_tag(const Trial& trial) {
  const auto number = number_of(trial.field);
  if (!number) return name_of(trial.field);
  return trial.at_maximum && trial.field <= Field::sm_occupancy ? "sm_occupancy_max"
                                                                : dcgm_names_of(*number).front();
}

std::string value_text(double value, Unit unit) {
  switch (unit) {
    case Unit::ratio: return fmt::format("{:.3f}", value);
    case Unit::bytes: return to_text(Bytes{value});
    case Unit::rate: return to_text(BytesPerSecond{value});
    case Unit::watts: return to_text(Watts{value});
    case Unit::megahertz: return to_text(Megahertz{value});
    case Unit::count: break;
  }
  return value > 0 ? "listed" : "not listed";
}

Result<std::vector<ChosenField>> parse_fields(std::string_view list) {
  std::vector<ChosenField> chosen;
  for (const auto word : split(list, ',')) {
    const auto more = parse_field_word(word);
    if (!more) return more;
    for (const ChosenField& field : *more) {
      const auto known = std::ranges::find(chosen, field.field, &ChosenField::field);
      known == chosen.end() ? chosen.push_back(field) : void(known->named |= field.named);
    }
  }
  return chosen;
}

}  // namespace gputare::validate
