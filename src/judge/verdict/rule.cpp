#include "judge/verdict/rule.hpp"

#include <initializer_list>

namespace gputare {
namespace {

template <class Context>
Checks make_all(const Context& subject,
                std::initializer_list<std::unique_ptr<Rule> (*)(const Context&)> makers) {
  Checks checks;
  for (const auto make : makers) checks.push_back(make(subject));
  return checks;
}

}  // namespace

Checks checks_for(const GpuContext& gpu) {
  using namespace rules;
  return make_all(gpu, {foreign_process, throttled, device_error, settings, unknown_process, telemetry_gap,
                        power_capped, unsupported, display_active, slow_memory_clock});
}

Checks unfiltered_checks_for(const GpuContext& gpu) {
  return make_all(gpu, {rules::clock_rules, rules::unaccounted_memory, rules::host_starved});
}

Checks checks_for(const NodeContext& node) {
  using namespace rules;
  return make_all(node, {telemetry_gap, gpu_unused, host_busy, unlocked, lingering_memory});
}

}  // namespace gputare
