#include "node/keeper/kept_node.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <memory>

#include "base/text.hpp"
#include "node/driver/changing.hpp"
#include "node/driver/guarded.hpp"
#include "node/process/procfs.hpp"
#include "node/process/resolver.hpp"

namespace gputare {
namespace {

Result<> undo_change(const ChangedGpu& change, Time deadline) {
  if (change.hung) return fail(*change.hung);
  auto token = change.entry.begin_change(deadline);
  if (!token) return fail(token.error());
  const ChangeUnderWay under_way{std::move(*token)};
  Result<> outcome;
  for (const Setter setter : change.setters) {
    const auto done = change.gpu.device->restore_settings(change.restoration, setter);
    if (done) return {};
    add_failure(outcome, done.error().error);
    if (!done.error().denied) break;
  }
  return outcome;
}

}  // namespace

std::optional<Path> device_file_of(const GpuInfo& gpu, const Path& devfs) {
  if (!gpu.minor) return std::nullopt;
  return devfs / fmt::format("{}{}", gpu.vendor == Vendor::amd ? "dri/renderD" : "nvidia", *gpu.minor);
}

void add_failure(Result<>& outcome, const Error& error) {
  outcome = outcome ? fail(error) : fail(outcome.error().what + "; " + error.what, outcome.error().next_step);
}

tl::unexpected<ChangeFailure> final_failure(Error error) {
  return tl::make_unexpected(ChangeFailure{std::move(error)});
}

Result<OpenGpu> KeptNode::find(const std::string& uuid) const {
  for (const auto& gpu : node_.gpus)
    if (gpu.info.uuid == uuid) return gpu.info.error ? Result<OpenGpu>{fail(*gpu.info.error)} : gpu;
  for (const auto& driver : node_.drivers)
    if (driver.installed && driver.error) return fail(*driver.error);
  return fail("the driver does not list it", "see gputare status");
}

std::string KeptNode::name(const std::string& uuid) const {
  const auto gpu = find(uuid);
  return gpu ? label(gpu->info) : printable(uuid);
}

std::optional<std::string> KeptNode::twin_of(const GpuInfo& gpu) const {
  const auto next = static_cast<std::size_t>(gpu.index) + 1;
  if (!gpu.power_covers_twin) return std::nullopt;
  return next < node_.gpus.size() ? std::optional{node_.gpus[next].info.uuid} : std::nullopt;
}

std::optional<Path> KeptNode::device_file(const std::string& uuid) const {
  const auto gpu = find(uuid);
  return gpu ? device_file_of(gpu->info, setup_.devfs) : std::nullopt;
}

Result<Reading<std::vector<GpuProcess>>> KeptNode::processes(const OpenGpu& gpu) const {
  auto listed = Guarded{[device = gpu.device] { return device->processes(); }}.wait(setup_.driver_timeout);
  const bool sees_host_pids = setup_.procfs || in_host_pid_namespace();
  if (listed && *listed)
    ProcessResolver{host_paths(setup_).procfs, gpu.info, sees_host_pids}.resolve(**listed);
  return listed;
}

Result<> KeptNode::put_back(std::vector<ChangedGpu> changes) const {
  std::map<std::string, std::shared_ptr<std::vector<ChangedGpu>>> by_gpu;
  for (auto& change : changes) {
    auto& queue = by_gpu[change.gpu.info.uuid];
    if (!queue) queue = std::make_shared<std::vector<ChangedGpu>>();
    queue->push_back(std::move(change));
  }
  const Time deadline = after(BootClock::now(), setup_.driver_timeout);
  std::map<std::string, Guarded<Result<>>> undoing;
  for (const auto& [uuid, queue] : by_gpu) {
    undoing.emplace(uuid, [queue = queue, deadline]() -> Result<> {
      for (auto& change : *queue)
        if (auto done = undo_change(change, deadline).and_then([&] { return change.entry.remove(); }); !done)
          return done;
      return {};
    });
  }
  Result<> outcome;
  for (auto& [uuid, work] : undoing) {
    const auto done =
        work.wait(setup_.driver_timeout).and_then([](const Result<>& undone) { return undone; });
    if (!done) add_failure(outcome, failed_to("restore " + name(uuid), done.error()).value());
    // A thread that hangs still shares the entries, which must not seem to have a keeper.
    for (auto& change : *by_gpu[uuid]) change.entry.let_go();
  }
  return outcome;
}

}  // namespace gputare
