#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/names.hpp"
#include "record/model/telemetry_fields.hpp"

// What each tool calls the readings that gputare uses.

namespace gputare::logs {

enum class Tool { nvidia_smi, dmon, dcgmi, amd_smi };

constexpr auto names(Tool /*tag*/) {
  return std::to_array<Named<Tool>>({{Tool::nvidia_smi, "nvidia-smi"},
                                     {Tool::dmon, "nvidia-smi dmon"},
                                     {Tool::dcgmi, "dcgmi dmon"},
                                     {Tool::amd_smi, "amd-smi"}});
}

/// A cell that is kept as text.
enum class Label { time, date, index, uuid, bus_id, name, driver, entity, partition };
/// A number that is no part of a sample.
enum class Fact { memory_total, top_clock, power_limit, default_power_limit, application_clock };
constexpr std::size_t label_count = static_cast<std::size_t>(Label::partition) + 1;
constexpr std::size_t fact_count = static_cast<std::size_t>(Fact::application_clock) + 1;

enum class Dimension { none, share, clock, power, heat, size, energy, time };

struct Field {
  enum class Kind {
    label,
    sampled,  // a member of `Sample`
    summand,  // one that adds to the one before it in the table
    fact,
    mask,  // all throttle reasons
    flag,  // one of them
  };

  /// The column's headings, in lower case and separated by bars. In a header, any other sign may stand for a
  /// dot.
  std::string_view spellings;
  Kind kind;
  /// A `Label`, a row of `telemetry_fields`, a `Fact`, or a flag's bit.
  std::size_t target;
  Dimension dimension = Dimension::none;
  /// The factor that turns a number without a unit into the field's unit.
  double scale = 1;
};

/// The fields of one tool. Those of nvidia-smi, which include headings that people type by hand, also hold in
/// the other tools' logs. Of two fields with one target, the earlier counts wherever it has a value.
std::span<const Field> fields_of(Tool tool);

/// The factor that turns a number in this unit into the field's unit, or nothing if it is no unit of that
/// dimension.
std::optional<double> scale_of(std::string_view unit, Dimension dimension);

/// Whether a GPU can have a reading as large as this, in the field's unit.
constexpr bool is_possible(double value, Dimension dimension) {
  constexpr std::array most{1e18, 1.0, 2e4, 1e4, 200.0, 1e15, 1e18, 1e18};
  return value <= most.at(static_cast<std::size_t>(dimension));
}

/// Whether nvidia-smi has a field of this name that gputare does not use.
bool is_unused_field(std::string_view name);

}  // namespace gputare::logs
