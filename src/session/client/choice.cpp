#include "session/client/choice.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "output/console.hpp"
#include "output/gpu_text.hpp"

namespace gputare {
namespace {

const DriverInfo* broken_driver(const Hello& hello) {
  const auto found = std::ranges::find_if(
      hello.drivers, [](const DriverInfo& driver) { return driver.installed && driver.error; });
  return found == hello.drivers.end() ? nullptr : &*found;
}

// Drops the GPUs that cannot be read. If too few would remain they stay in, so that the later error names one
// of them.
Result<> keep_usable(const NodeState& node, Selection& selection, int needed) {
  if (!selection.instances.empty())
    return fail("--any chooses among whole GPUs, and MIG instances were named",
                "name one instance, without --any");
  auto& indexes = selection.indexes;
  if (std::ssize(indexes) < needed)
    return fail(fmt::format("--any asks for {} GPUs, with only {} to choose from", needed, indexes.size()),
                "see gputare status, --gpus and the *_VISIBLE_DEVICES variables");
  const auto is_broken = [&](int index) { return unusable(node.at(index)).has_value(); };
  if (std::ssize(indexes) - std::ranges::count_if(indexes, is_broken) >= needed)
    std::erase_if(indexes, is_broken);
  return {};
}

}  // namespace

Result<> check_has_gpus(const Hello& hello) {
  if (!hello.gpus.empty()) return {};
  if (const auto* const broken = broken_driver(hello)) return fail(*broken->error);
  std::vector<std::string> reasons;
  reasons.reserve(hello.drivers.size());
  for (const auto& driver : hello.drivers)
    reasons.push_back(driver.error ? driver.error->what
                                   : fmt::format("the {} driver lists none", name_of(driver.vendor)));
  return fail("no GPU was found: " + join(reasons, "; "),
              "install the GPU's driver or, in a container, pass the GPU in (docker run --gpus all). "
              "To try gputare without a GPU: gputare-sim 8xh100 -- gputare status");
}

Result<Selection> choose_gpus(const NodeState& node, const Options& options) {
  const auto& hello = node.hello();
  for (const Error& warning : unbound_gpu_warnings(hello)) warn(warning);
  if (const auto found = check_has_gpus(hello); !found) return fail(found.error());
  if (const auto* const broken = broken_driver(hello)) {
    // CMD may mean the GPUs of the broken driver, and watching the other vendor's GPUs instead could pass a
    // disturbed run.
    if (!options.gpus)
      return fail(broken->error->what,
                  broken->error->next_step + "; to use the other GPUs, name them with --gpus");
    warn(*broken->error);
  }
  auto selection = options.gpus ? select_listed(hello.gpus, *options.gpus)
                                : select_visible(hello.gpus, environment_variable);
  if (!selection) return selection;
  if (const auto enough = options.any ? keep_usable(node, *selection, *options.any) : Result<>{}; !enough)
    return fail(enough.error());
  if (const auto usable = check_usable(node, selection->indexes); !usable) return fail(usable.error());
  for (const auto& warning : selection->warnings) warn({warning});
  return selection;
}

Result<> check_usable(const NodeState& node, const std::vector<int>& indexes) {
  std::vector<int> healthy;
  for (const auto& gpu : node.gpus())
    if (!unusable(gpu)) healthy.push_back(gpu.info.index);
  for (const int index : indexes) {
    auto error = unusable(node.at(index));
    if (!error) continue;
    if (!healthy.empty())
      error->next_step += fmt::format("; meanwhile, with --gpus, {} can be used", label_indexes(healthy));
    return failed_to("use " + label(node.at(index).info), *error);
  }
  return {};
}

}  // namespace gputare
