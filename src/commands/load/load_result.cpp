#include "commands/load/load_result.hpp"

#include <fmt/format.h>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "output/json.hpp"
#include "output/table.hpp"

namespace gputare {
namespace {

Seconds length_of(const LoadApplied& load) { return load.end - load.start; }

template <class T>
std::optional<double> per_second(const std::optional<T>& amount, Seconds span) {
  return amount && span > 0s ? std::optional{amount->value / span.count()} : std::nullopt;
}

std::optional<Megahertz> counted_clock(const LoadApplied& load) {
  const auto hertz = per_second(load.cycles, load.cycles_time.value_or(0s));
  return hertz ? std::optional{Megahertz{*hertz / 1e6}} : std::nullopt;
}

std::string rate_text(double rate, std::string_view unit) {
  const bool tera = rate >= 1e12;
  const double scaled = rate / (tera ? 1e12 : 1e9);
  return fmt::format("{:.{}f} {}{}/s", scaled, scaled < 10 ? 2 : 1, tera ? 'T' : 'G', unit);
}

/// The one number that matters most for this kind of load.
std::string reached(const LoadApplied& load) {
  if (const auto rate = per_second(load.flop, length_of(load))) return rate_text(*rate, "FLOP");
  if (const auto rate = per_second(load.moved, length_of(load))) return rate_text(*rate, "B");
  switch (load.kind) {
    case LoadKind::sm_count: return to_text(load.sm_share) + " of the SMs";
    case LoadKind::occupancy: return to_text(load.occupancy) + " occupancy";
    case LoadKind::memory: return to_text(load.held) + " held";
    default: return to_text(load.busy) + " busy";
  }
}

template <class T>
void add_to(std::optional<T>& sum, const std::optional<T>& more) {
  if (more) sum = sum.value_or(T{0}) + *more;
}

output::Json load_json(const LoadTotal& total) {
  using namespace output;
  const LoadApplied& load = total.applied;
  const auto unless_failed = [&](const Json& value) { return load.error ? Json{} : value; };
  const auto rate = [&](const auto& amount) {
    const auto value = per_second(amount, length_of(load));
    return unless_failed(value ? number(*value, 0) : Json{});
  };
  return {{"gpu", total.gpu.uuid},
          {"index", total.gpu.index},
          {"part", or_null(total.part)},
          {"load", name_of(load.kind)},
          {"field", or_null(field_of(load.kind))},
          {"level_ratio", number(load.level.value)},
          {"duration_seconds", unless_failed(number(length_of(load).count()))},
          {"busy_ratio", unless_failed(number(load.busy.value, 4))},
          {"sm_ratio", unless_failed(number(load.sm_share.value, 4))},
          {"occupancy_ratio", unless_failed(number(load.occupancy.value, 4))},
          {"held_bytes", unless_failed(number(load.held.value))},
          {"flop_per_second", rate(load.flop)},
          {"bytes_per_second", rate(load.moved)},
          {"clock_mhz", unless_failed(number_or_null(counted_clock(load), 1))},
          {"method", or_null(load.method)},
          {"remark", or_null(load.remark)},
          {"error", or_null(load.error)}};
}

}  // namespace

void LoadTotal::add(const LoadApplied& stretch) {
  const double before = applied.busy.value * length_of(applied).count();
  const double more = stretch.busy.value * length_of(stretch).count();
  applied.end = stretch.end;
  applied.error = stretch.error;
  if (before + more > 0) {
    const double weight = more / (before + more);
    applied.busy = {(before + more) / length_of(applied).count()};
    applied.sm_share += (stretch.sm_share - applied.sm_share) * weight;
    applied.occupancy += (stretch.occupancy - applied.occupancy) * weight;
  }
  add_to(applied.flop, stretch.flop);
  add_to(applied.moved, stretch.moved);
  add_to(applied.cycles, stretch.cycles);
  add_to(applied.cycles_time, stretch.cycles_time);
}

std::string render_load_progress(std::span<const LoadTotal> stretches, Seconds elapsed) {
  std::vector<std::string> pieces;
  for (const LoadTotal& each : stretches)
    pieces.push_back(fmt::format("GPU {} {}", each.gpu.index, reached(each.applied)));
  return fmt::format("{}, {:.0f} s: {}\n", name_of(stretches.front().applied.kind), elapsed.count(),
                     join(pieces, ", "));
}

std::string render_loads(std::span<const LoadTotal> loads, const Style& style) {
  Table table{{{"GPU", true},
               {"LOAD"},
               {"REACHED", true},
               {"TIME", true},
               {"BUSY", true},
               {"CLOCK", true},
               {"METHOD"}}};
  for (const auto& [gpu, part, load] : loads) {
    std::vector<std::string> cells{std::to_string(gpu.index), std::string{name_of(load.kind)}};
    const auto clock = counted_clock(load);
    if (load.error) {
      cells.emplace_back("failed");
    } else {
      cells.insert(cells.end(), {reached(load), to_text(length_of(load)), to_text(load.busy),
                                 clock ? to_text(*clock) : "-", load.method + (part ? ", on " + *part : "")});
    }
    table.add(cells);
  }
  return loads.empty() ? "" : to_terminal(table, style);
}

std::string loads_json(const std::vector<LoadTotal>& loads, const std::optional<Error>& error,
                       bool simulated) {
  return output::document({{"simulated", simulated},
                           {"loads", output::array_of(loads, load_json)},
                           {"error", output::or_null(error)}});
}

}  // namespace gputare
