#include <fmt/format.h>

#include "sim/cli/commands.hpp"
#include "sim/model/spec.hpp"
#include "sim/scenario/built_in.hpp"

namespace gputare::sim {

int list_command(Words words) {
  if (words.size() > 1) return report({"list takes no arguments", ""});
  fmt::print("Scenarios:\n");
  for (const BuiltIn& scenario : built_in_scenarios())
    fmt::print("  {:<23}{}\n", scenario.name, scenario.summary);
  fmt::print("\nModels, for an idle node such as 2xh200 or for a scenario's gpus:\n");
  for (const Spec& spec : specs()) fmt::print("  {:<23}{}\n", spec.model, spec.name);
  return 0;
}

}  // namespace gputare::sim
