#include "judge/verdict/rule.hpp"

#include <initializer_list>

namespace gputare {
namespace {

template <class Context>
Rules make_all(const Context& context,
               std::initializer_list<std::unique_ptr<Rule> (*)(const Context&)> makers) {
  Rules all;
  for (const auto make : makers) all.push_back(make(context));
  return all;
}

}  // namespace

Rules rules_for(const GpuContext& gpu) {
  using namespace rules;
  return make_all(gpu, {foreign_process, throttled, device_error, settings, unknown_process, telemetry_gap,
                        power_capped, unsupported, display_active, slow_memory_clock});
}

Rules unfiltered_rules_for(const GpuContext& gpu) {
  return make_all(gpu, {rules::clock_rules, rules::unaccounted_memory, rules::host_starved});
}

Rules rules_for(const NodeContext& node) {
  using namespace rules;
  return make_all(node, {telemetry_gap, gpu_unused, host_busy, unlocked, lingering_memory});
}

}  // namespace gputare
