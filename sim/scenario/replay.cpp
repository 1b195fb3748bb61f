#include "sim/scenario/replay.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "sim/model/changes.hpp"

namespace gputare::sim {
namespace {

unsigned gpus_in(std::span<const TimedRow> rows) {
  return std::ranges::max(rows, {}, &TimedRow::gpu).gpu + 1;
}

}  // namespace

std::vector<TimedRow> read_replay(Keys& keys) {
  const auto as_typed = [](std::string_view text) { return Result<std::string>(text); };
  if (!keys.has("replay")) return {};
  const auto columns = keys.take("replay_columns", as_typed);
  const double from = keys.take("replay_from", parse_seconds).value_or(0);
  const auto read = [&](std::string_view file) { return read_smi_log(std::string(file), columns, from); };
  return keys.take("replay", read).value_or(std::vector<TimedRow>{});
}

std::string gpus_for(std::span<const TimedRow> rows) {
  double highest = 0;
  for (const TimedRow& timed : rows) highest = std::max(highest, timed.row[Column::clock].value_or(0));
  const auto misfit = [&](const Spec& spec) {
    const bool is_no_card = spec.vendor != Vendor::nvidia || spec.memory_bytes == 0 || spec.numa_node;
    return std::tuple(is_no_card, spec.max_mhz < highest, std::abs(spec.max_mhz - highest));
  };
  return fmt::format("{}x{}", gpus_in(rows), std::ranges::min(specs(), {}, misfit).model);
}

Result<> prepare_replay(Node& node, std::span<const TimedRow> rows) {
  if (node.driver.vendor != Vendor::nvidia) return fail("only NVIDIA's GPUs replay a log");
  if (gpus_in(rows) > node.gpu_count())
    return fail(fmt::format("the log has {} GPUs, and the node only {}", gpus_in(rows), node.gpu_count()),
                "leave gpus out");
  for (const TimedRow& timed : rows) {
    Gpu& gpu = node.gpus[timed.gpu];
    if (!gpu.logged) show_row(gpu, timed.row);
  }
  node.driver.replay_seconds = rows.back().seconds;
  return {};
}

}  // namespace gputare::sim
