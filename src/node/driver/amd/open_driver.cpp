#include <fmt/format.h>

#include <utility>

#include "base/text.hpp"
#include "node/driver/amd/devices.hpp"
#include "node/driver/amd/sysfs.hpp"

namespace gputare::amd {
namespace {

/// Returns `not_supported` for a card that KFD does not drive.
Reading<std::vector<std::uint64_t>> gpu_ids(const FoundGpu& gpu) {
  if (gpu.nodes.empty()) return gpu.unread_node.value_or(Missing::not_supported);
  std::vector<std::uint64_t> ids;
  for (const auto& node : gpu.nodes) {
    if (!node.gpu_id) return node.gpu_id.error();
    ids.push_back(*node.gpu_id);
  }
  return ids;
}

/// Returns a mode such as "DPX" or "CPX", or nothing for a GPU that is whole.
std::optional<std::string> partition_mode(const FoundGpu& gpu) {
  const auto mode = gpu.card ? read_text(*gpu.card, "current_compute_partition").value_or("") : "";
  if (mode.ends_with("PX") && mode != "SPX") return printable(mode);
  return gpu.nodes.size() > 1 ? std::optional{fmt::format("in {}", gpu.nodes.size())} : std::nullopt;
}

// A device cgroup may hide some partitions, so a node's place among the others is only the last resort.
std::vector<int> partition_numbers(const std::vector<KfdNode>& nodes) {
  const bool alike = nodes.size() > 1 && nodes[0].location == nodes[1].location;
  std::vector<int> numbers;
  numbers.reserve(nodes.size());
  for (const auto& node : nodes)
    numbers.push_back(static_cast<int>(alike ? numbers.size() : node.location.function));
  return numbers;
}

// A rootless container has no device cgroup, and is simply given some of the render devices. ROCr leaves
// out a node whose device is absent, and numbers the rest.
std::vector<KfdNode> usable_nodes(std::vector<KfdNode> nodes, const Path& dev) {
  if (!file_exists(dev / "kfd") || !file_exists(dev / "dri")) return nodes;
  std::erase_if(nodes, [&](const KfdNode& node) {
    return node.render_minor && !file_exists(dev / fmt::format("dri/renderD{}", *node.render_minor));
  });
  return nodes;
}

DeviceSeed seed_for(FoundGpu gpu, ProcessSources sources, const Path& dev) {
  const auto usable = usable_nodes(gpu.nodes, dev);
  const KfdNode* const node = gpu.nodes.empty() ? nullptr : &gpu.nodes.front();
  Model model = identify(gpu.device_id, node == nullptr ? 0 : node->gfx_target);
  sources.address = gpu.address.value_or(PciAddress{});
  sources.gpu_ids = gpu_ids(gpu);
  GpuInfo info{
      .uuid = gpu.uuid,
      .vendor = Vendor::amd,
      .name = model.name,
      .pci_address = gpu.address,
      .top_clock = node == nullptr ? Missing::not_supported : node->top_clock,
      .clock_step = Missing::not_supported,
      .lists_host_pids = true,
      .forbidden = gpu.unread_node == Missing::no_permission || (usable.empty() && !gpu.nodes.empty()),
      .units = compute_units(usable),
      .error = gpu.error};
  if (node != nullptr && node->render_minor) info.minor = static_cast<int>(*node->render_minor);
  if (const auto mode = partition_mode(gpu)) {
    sources.partitions = partition_numbers(gpu.nodes);
    info.remarks.push_back(fmt::format(
        "it is partitioned ({}), and watched as one GPU, since its partitions share clocks and power",
        *mode));
  }
  return {std::move(gpu), std::move(model), std::move(info), std::move(sources)};
}

Error no_gpu(const Path& sysfs, const Discovery& found) {
  const std::string looked_for =
      fmt::format("no card in {} is bound to amdgpu", (sysfs / "class/drm").string());
  if (found.radeon_cards.empty())
    return {looked_for, "if this host has an AMD GPU, load the driver with `sudo modprobe amdgpu`"};
  return {fmt::format("{}; {} is bound to the older radeon driver, which gives no readings", looked_for,
                      join(found.radeon_cards, ", ")),
          "bind the card to amdgpu, if that supports it"};
}

}  // namespace

Driver open_driver(const HostPaths& paths) {
  Driver driver{.info = {.vendor = Vendor::amd}};
  Discovery found = discover(paths.sysfs);
  if (found.gpus.empty()) {
    driver.info.error = no_gpu(paths.sysfs, found);
    return driver;
  }
  driver.info.installed = true;
  // Only AMD's packaged driver has a version; the kernel's own has none.
  if (const auto version = read_text(paths.sysfs / "module/amdgpu", "version"); version && !version->empty())
    driver.info.version = printable(*version);

  ProcessSources sources{.drm_clients = std::make_shared<DrmClientFinder>(paths.procfs)};
  if (const Path kfd = paths.sysfs / "class/kfd/kfd"; has_file(kfd, "proc"))
    sources.kfd_folder = kfd / "proc";
  std::optional<Path> last_die;
  for (auto& gpu : found.gpus) {
    const auto make = gpu.card ? make_card_device : make_kfd_only_device;
    DeviceSeed seed = seed_for(std::move(gpu), sources, paths.sysfs / "../dev");
    if (seed.model.has_twin) seed.previous_die = std::exchange(last_die, seed.found.card);
    driver.devices.push_back(make(std::move(seed)));
  }
  return driver;
}

}  // namespace gputare::amd
