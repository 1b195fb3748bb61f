#include "node/driver/amd/kfd_topology.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "node/driver/amd/sysfs.hpp"

namespace gputare::amd {
namespace {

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

}  // namespace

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

}  // namespace gputare::amd
