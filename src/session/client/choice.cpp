#include "session/client/choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "base/container_engine.hpp"
#include "base/text.hpp"
#include "judge/ownership/ownership.hpp"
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

/// Lists the processes of every GPU once, and returns the UUIDs of the GPUs that the servers are on.
Result<std::vector<std::string>> gpus_of_servers(Supervisor& supervisor, const Policy& servers,
                                                 Seconds patience) {
  const NodeState& node = supervisor.node();
  Watch once{.interval = 1h, .list_interval = 1h};
  for (const GpuInfo& gpu : node.hello().gpus)
    if (!gpu.error && !gpu.forbidden) once.gpus.push_back(gpu.uuid);
  // A GPU that does not answer may be one of the server's, and its energy would then be left out.
  if (const auto listed = supervisor.ask(once, patience, Supervisor::Interruptible::yes); !listed)
    return failed_to("find the server's GPUs, which --gpus can name", listed.error());

  std::vector<std::string> used;
  const auto is_a_server = [&](const GpuProcess& process) {
    return owner_of(process, servers, nullptr, false) == Owner::ours;
  };
  for (const GpuState& gpu : node.gpus())
    if (gpu.processes && std::ranges::any_of(*gpu.processes, is_a_server)) used.push_back(gpu.info.uuid);
  if (!used.empty()) return used;
  const ProcessPattern& first = servers.own.front();
  return fail(fmt::format("neither pid {}, which listens on port {}, nor a descendant of it is seen on a GPU",
                          first.pid.value_or(0), first.port.value_or(0)),
              "name the GPUs with --gpus; if it is a proxy, as for a container's port, gputare who shows the "
              "server to name with --own");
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
              fmt::format("install the GPU's driver or, in a container, pass the GPU in ({}). "
                          "To try gputare without a GPU: gputare-sim 8xh100 -- gputare status",
                          words_of(own_container_engine()).gpu));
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

Result<Selection> choose_gpus_of_benchmark(Supervisor& supervisor, const Options& options) {
  if (options.missing_server) return fail(*options.missing_server);
  Policy servers;
  std::ranges::copy_if(options.policy.own, std::back_inserter(servers.own),
                       [](const ProcessPattern& pattern) { return pattern.port.has_value(); });
  if (options.gpus || servers.own.empty()) return choose_gpus(supervisor.node(), options);
  return check_has_gpus(supervisor.node().hello())
      .and_then([&] { return gpus_of_servers(supervisor, servers, options.driver_timeout); })
      .and_then([&](const std::vector<std::string>& uuids) {
        Options narrowed = options;
        narrowed.gpus = join(uuids, ",");
        return choose_gpus(supervisor.node(), narrowed);
      });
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
