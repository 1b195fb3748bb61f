#include "node/driver/amd/discovery.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "node/driver/amd/sysfs.hpp"
#include "node/driver/driver_call.hpp"

namespace gputare::amd {
namespace {

/// An AMD card whose `uevent` is of no use keeps its place, so that it is not silently left unwatched.
std::optional<FoundGpu> unidentified_card(const Path& folder, const SystemResult<std::string>& uevent) {
  if (read_text(folder, "vendor") != "0x1002") return std::nullopt;
  const DriverCall call{"device"};
  return FoundGpu{
      .address = parse_pci_address(Path{read_link(folder).value_or("")}.filename().native()),
      .card = folder,
      .error = Error{fmt::format("cannot identify the card from {}: {}", (folder / "uevent").string(),
                                 uevent ? "the file is garbled" : uevent.error().text()),
                     "look for amdgpu errors in dmesg"}};
}

/// Parses "1002:74A1" or "0x74a1". A device that does not answer reads as all zeros or all ones.
std::optional<unsigned> device_id_after(char separator, std::string_view text) {
  const auto pieces = split(text, separator);
  const auto id = pieces.size() == 2 ? parse_integer<unsigned>(pieces.back(), 16) : std::nullopt;
  return id > 0U && id < 0xffffU ? id : std::nullopt;
}

void add_card(Discovery& found, const Path& drm, int number, const std::vector<std::string>& drm_names) {
  const Path folder = drm / fmt::format("card{}/device", number);
  const auto uevent = read_text(folder, "uevent");
  const auto field = [&](std::string_view key) {
    return uevent ? find_value(*uevent, key, '=').value_or("") : "";
  };
  // Each MI3xx brings seven platform cards for its partitions, used or not.
  if (field("MODALIAS").starts_with("platform:")) return;
  const auto driver = field("DRIVER");
  const auto address = parse_pci_address(field("PCI_SLOT_NAME"));
  if (driver == "radeon" && address) found.radeon_cards.push_back(to_text(*address));
  if (!driver.empty() && driver != "amdgpu") return;
  if (driver.empty() || !address) {
    if (auto gpu = unidentified_card(folder, uevent)) found.gpus.push_back(std::move(*gpu));
    return;
  }

  FoundGpu gpu{.address = address, .device_id = device_id_after(':', field("PCI_ID")), .card = folder};
  if (!gpu.device_id) gpu.device_id = device_id_after('x', read_text(folder, "device").value_or(""));
  const std::string connector_prefix = fmt::format("card{}-", number);
  for (const auto& name : drm_names)
    if (name.starts_with(connector_prefix)) gpu.connectors.push_back(drm / name);
  found.gpus.push_back(std::move(gpu));
}

/// In a cloud's virtual machine the GPUs' addresses may differ only in their PCI domain.
void take_domain_from_card(const std::vector<FoundGpu>& gpus, KfdNode& node) {
  if (node.knows_domain || !node.render_minor) return;
  const DriverCall call{"the list of DRM cards"};
  for (const FoundGpu& gpu : gpus)
    if (gpu.card && gpu.address && file_exists(*gpu.card / fmt::format("drm/renderD{}", *node.render_minor)))
      node.location.domain = gpu.address->domain;
}

void add_node(std::vector<FoundGpu>& gpus, KfdNode node) {
  take_domain_from_card(gpus, node);
  PciAddress whole = node.location;
  whole.function = 0;
  auto gpu = std::ranges::find(gpus, std::optional{node.location}, &FoundGpu::address);
  if (gpu == gpus.end()) gpu = std::ranges::find(gpus, std::optional{whole}, &FoundGpu::address);
  if (gpu == gpus.end()) gpu = gpus.insert(gpu, {.address = whole});
  if (!gpu->device_id) gpu->device_id = node.device_id;
  gpu->nodes.push_back(std::move(node));
}

std::optional<std::uint64_t> unique_id(const FoundGpu& gpu) {
  const auto kfd_id = gpu.nodes.empty() ? std::nullopt : gpu.nodes.front().unique_id;
  if (!gpu.card) return kfd_id;
  const auto text = read_text(*gpu.card, "unique_id");
  // A GPU in reset refuses the read, and must keep its identity all the same.
  if (!text) return text.error().code == ENOENT ? std::nullopt : kfd_id;
  const auto id = parse_integer<std::uint64_t>(*text, 16);
  return id > 0U ? id : std::nullopt;
}

void name_gpus(std::vector<FoundGpu>& gpus) {
  std::vector<std::optional<std::uint64_t>> ids;
  std::ranges::transform(gpus, std::back_inserter(ids), unique_id);
  for (std::size_t at = 0; at < gpus.size(); ++at) {
    if (ids[at] && std::ranges::count(ids, ids[at]) == 1) {
      gpus[at].uuid = fmt::format("GPU-{:016x}", *ids[at]);
    } else if (gpus[at].address) {
      gpus[at].uuid = "GPU-" + to_text(*gpus[at].address);
    }
  }
}

}  // namespace

Discovery discover(const Path& sysfs) {
  Discovery found;
  const Path drm = sysfs / "class/drm";
  if (const auto names = list_names(drm, "the list of DRM cards"))
    for (const int number : numbered(*names, "card")) add_card(found, drm, number, *names);
  const bool shows_cards = !found.gpus.empty();

  KfdTopology topology = read_kfd_topology(sysfs / "class/kfd/kfd");
  for (auto& node : topology.nodes) add_node(found.gpus, std::move(node));
  for (auto& gpu : found.gpus) {
    if (gpu.nodes.empty()) gpu.unread_node = topology.unread;
    if (shows_cards && !gpu.card)
      gpu.error = Error{fmt::format("KFD lists it, but its card is missing from {}", drm.string()),
                        "look for amdgpu errors in dmesg; the GPU may have been lost"};
  }
  std::ranges::sort(found.gpus, {}, &FoundGpu::address);
  name_gpus(found.gpus);
  return found;
}

}  // namespace gputare::amd
