#include "node/driver/amd/discovery.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/text.hpp"
#include "node/driver/amd/sysfs.hpp"
#include "node/driver/driver_call.hpp"

namespace gputare::amd {
namespace {

struct Row {
  unsigned id;
  const char* name;
  Family family = Family::other;
  bool is_apu = false;
  bool has_twin = false;
};

// `product_name` is absent or blank on most cards. Radeon models cut from one chip share an id.
constexpr auto rows = std::to_array<Row>({
    {0x66a1, "Instinct MI50/MI60"},
    {0x738c, "Instinct MI100"},
    {.id = 0x7408, .name = "Instinct MI250X", .family = Family::mi2xx, .has_twin = true},
    {.id = 0x740c, .name = "Instinct MI250/MI250X", .family = Family::mi2xx, .has_twin = true},
    {0x740f, "Instinct MI210", Family::mi2xx},
    {.id = 0x74a0, .name = "Instinct MI300A", .family = Family::mi3xx, .is_apu = true},
    {0x74a1, "Instinct MI300X", Family::mi3xx},
    {0x74a2, "Instinct MI308X", Family::mi3xx},
    {0x74a5, "Instinct MI325X", Family::mi3xx},
    {0x74b5, "Instinct MI300X VF", Family::mi3xx},
    {0x75a0, "Instinct MI350X", Family::mi3xx},
    {0x75a3, "Instinct MI355X", Family::mi3xx},
    {0x75b0, "Instinct MI350X VF", Family::mi3xx},
    {0x75b3, "Instinct MI355X VF", Family::mi3xx},
    {0x66af, "Radeon VII"},
    {0x67df, "Radeon RX 470/480/570/580"},
    {0x687f, "Radeon RX Vega 56/64"},
    {0x731f, "Radeon RX 5600/5700"},
    {0x73a3, "Radeon Pro W6800"},
    {0x73a5, "Radeon RX 6950 XT"},
    {0x73af, "Radeon RX 6900 XT"},
    {0x73bf, "Radeon RX 6800/6900"},
    {0x73df, "Radeon RX 6700/6750"},
    {0x73ff, "Radeon RX 6600"},
    {0x7448, "Radeon Pro W7900"},
    {0x744c, "Radeon RX 7900"},
    {0x747e, "Radeon RX 7700/7800"},
    {0x7480, "Radeon RX 7600"},
    {0x7550, "Radeon RX 9070"},
    {.id = 0x150e, .name = "Radeon 880M/890M (Strix Point)", .is_apu = true},
    {.id = 0x1586, .name = "Radeon 8050S/8060S (Strix Halo)", .is_apu = true},
    {.id = 0x15bf, .name = "Radeon 760M/780M (Phoenix)", .is_apu = true},
});

Family family_of(std::uint64_t gfx_target) {
  if (gfx_target == 90010) return Family::mi2xx;                        // gfx90a
  if (gfx_target >= 90400 && gfx_target < 90600) return Family::mi3xx;  // gfx94x, gfx95x
  return Family::other;
}

std::optional<std::uint64_t> property(std::string_view properties, std::string_view key) {
  const auto text = find_value(properties, key, ' ');
  return text ? parse_integer<std::uint64_t>(*text) : std::nullopt;
}

/// Bits above the low 16 are ignored: for a while they held the partition's number.
PciAddress to_address(std::uint64_t domain, std::uint64_t location_id) {
  const auto location = static_cast<unsigned>(location_id);
  return {static_cast<unsigned>(domain), location >> 8U & 0xffU, location >> 3U & 0x1fU, location & 7U};
}

/// Returns `not_supported` for a CPU's node.
Reading<KfdNode> read_node(const Path& nodes, int number) {
  KfdNode node{.number = number, .folder = nodes / std::to_string(number)};
  const auto properties = read_text(node.folder, "properties");
  if (!properties) return missing_for(properties.error());
  const auto simd_count = property(*properties, "simd_count");
  if (simd_count == 0U) return Missing::not_supported;
  const auto location = property(*properties, "location_id");
  if (!simd_count || !location) return Missing::garbled;

  const auto domain = property(*properties, "domain");
  node.location = to_address(domain.value_or(0), *location);
  node.knows_domain = domain.has_value();
  node.render_minor = property(*properties, "drm_render_minor");
  if (const auto id = property(*properties, "device_id"); id > 0U)
    node.device_id = static_cast<unsigned>(*id);
  node.gfx_target = property(*properties, "gfx_target_version").value_or(0);
  if (const auto id = property(*properties, "unique_id"); id > 0U) node.unique_id = id;
  if (const auto clock = property(*properties, "max_engine_clk_fcompute"); clock > 0U)
    node.top_clock = Megahertz{static_cast<double>(*clock)};

  const auto gpu_id = read_text(node.folder, "gpu_id");
  node.gpu_id = gpu_id ? parse_number(*gpu_id) : missing_for(gpu_id.error());
  if (node.gpu_id.is(Missing::no_permission)) return Missing::no_permission;
  return node;
}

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

Model identify(std::optional<unsigned> device_id, std::uint64_t gfx_target) {
  if (!device_id) return {"AMD GPU (unknown model)", family_of(gfx_target)};
  const auto* const row = std::ranges::find(rows, *device_id, &Row::id);
  if (row == rows.end()) return {fmt::format("AMD GPU 1002:{:04x}", *device_id), family_of(gfx_target)};
  return {fmt::format("AMD {}", row->name), row->family, row->is_apu, row->has_twin};
}

KfdTopology read_kfd_topology(const Path& kfd) {
  const Path nodes = kfd / "topology/nodes";
  const auto names = list_names(nodes, "KFD's topology");
  if (!names) {
    if (has_vanished(names.error())) return {};
    return {.unread = missing_for(names.error())};
  }
  KfdTopology topology;
  for (const int number : numbered(*names)) {
    auto node = read_node(nodes, number);
    if (node) {
      topology.nodes.push_back(std::move(*node));
    } else if (!node.is(Missing::not_supported)) {
      topology.unread = node.error();
    }
  }
  return topology;
}

std::vector<ComputeUnit> compute_units(const std::vector<KfdNode>& nodes) {
  std::vector<ComputeUnit> units;
  units.reserve(nodes.size());
  for (const auto& node : nodes)
    units.push_back({node.number, node.unique_id ? fmt::format("GPU-{:016x}", *node.unique_id) : ""});
  return units;
}

Reading<Bytes> bank_size(const std::vector<KfdNode>& nodes) {
  Bytes total{0};
  for (const auto& node : nodes) {
    const auto properties = read_text(node.folder / "mem_banks/0", "properties");
    if (!properties)
      return has_vanished(properties.error()) ? Missing::not_supported : missing_for(properties.error());
    const auto size = property(*properties, "size_in_bytes");
    if (!size) return Missing::garbled;
    total += Bytes{static_cast<double>(*size)};
  }
  return total;
}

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
