#include "sim/amdgpu/cards.hpp"

#include <fmt/format.h>

#include "sim/amdgpu/gpu_metrics.hpp"
#include "sim/amdgpu/hwmon.hpp"
#include "sim/amdgpu/settings.hpp"
#include "sim/model/health.hpp"
#include "sim/model/identity.hpp"
#include "sim/model/physics.hpp"
#include "sim/model/sensing.hpp"

namespace gputare::sim::amdgpu {
namespace {

constexpr unsigned drm_major = 226;
constexpr unsigned first_render_minor = 128;

/// DEVICE/drm/NAME, with its link from class/drm and its link back to the device.
Branch add_drm_node(Tree& tree, const Branch& device, const std::string& name, unsigned minor,
                    std::optional<unsigned> gpu) {
  Branch drm = device.folder("drm").folder(name);
  drm.text("dev", fmt::format("{}:{}\n", drm_major, minor));
  drm.link("device", "../../../" + device.path().substr(device.path().rfind('/') + 1));
  Branch(tree, "class/drm", gpu).link(name, "../../" + drm.path());
  return drm;
}

void add_bmc(Tree& tree) {
  const Branch device(tree, "devices/pci0000:02/0000:02:00.0");
  device.text("uevent", "DRIVER=ast\nPCI_CLASS=30000\nPCI_ID=1A03:2000\nPCI_SLOT_NAME=0000:02:00.0\n");
  device.text("vendor", "0x1a03\n");
  device.text("device", "0x2000\n");
  add_drm_node(tree, device, "card0", 0, std::nullopt);
}

void add_partition_cards(Tree& tree, const Node& node, unsigned gpu) {
  const unsigned count = xcp_cards(node.gpus[gpu].spec());
  for (unsigned partition = 0; partition < count; ++partition) {
    const std::string name = fmt::format("amdgpu_xcp_{}", device_minor(node, gpu) * count + partition);
    const Branch device(tree, "devices/platform/" + name, gpu);
    device.text("uevent", fmt::format("MODALIAS=platform:{}\n", name));
    const unsigned card = drm_card(node, gpu) + 1 + partition;
    add_drm_node(tree, device, fmt::format("card{}", card), card, gpu);
  }
}

void add_identity(const Branch& device, const Node& node, unsigned gpu) {
  const Spec& spec = node.gpus[gpu].spec();
  const unsigned pci_class = xcp_cards(spec) > 0 ? 0x120000 : 0x030000;
  device.text("uevent", fmt::format("DRIVER=amdgpu\nPCI_CLASS={:X}\nPCI_ID=1002:{:04X}\nPCI_SLOT_NAME={}\n",
                                    pci_class, spec.pci_device_id, pci_address(node, gpu)));
  device.text("class", fmt::format("{:#08x}\n", pci_class));
  device.text("vendor", "0x1002\n");
  device.text("device", fmt::format("{:#06x}\n", spec.pci_device_id));
  device.text("revision", "0x00\n");
  device.text("numa_node", fmt::format("{}\n", gpu / 4 % 2));
  device.text("unique_id", fmt::format("{:016x}\n", unique_id(gpu)));
  device.text("product_name", fmt::format("{}\n", spec.name));
  device.text("vbios_version", vbios_version(node, gpu) + '\n');
  if (xcp_cards(spec) > 0) {
    device.text("current_compute_partition", "SPX\n");
    device.text("current_memory_partition", "NPS1\n");
  }
}

std::string link_speed(unsigned generation) {
  constexpr std::array speeds{2.5, 5.0, 8.0, 16.0, 32.0, 64.0};
  return fmt::format("{:.1f} GT/s PCIe\n", speeds.at(generation - 1));
}

void add_pcie_link(const Branch& device, const Node& node, unsigned gpu) {
  device.counter("current_link_speed", [](const Node& now, unsigned index) {
    return link_speed(pcie_link(now, index).generation);
  });
  device.counter("current_link_width", [](const Node& now, unsigned index) {
    return fmt::format("{}\n", pcie_link(now, index).width);
  });
  const PcieLink link = pcie_link(node, gpu);
  device.text("max_link_speed", link_speed(link.top_generation));
  device.text("max_link_width", fmt::format("{}\n", link.top_width));
  device.text("pcie_replay_count", fmt::format("{}\n", link.replays));
}

std::string bad_pages(const Repairs& pages) {
  std::string states(pages.corrected + pages.uncorrected, 'R');
  if (pages.pending) states += 'P';
  if (pages.failed) states += 'F';
  std::string lines;
  for (std::size_t page = 0; page < states.size(); ++page)
    lines += fmt::format("{:#010x} : 0x00001000 : {}\n", page + 1, states[page]);
  return lines;
}

std::string vram_used(const Node& node, unsigned gpu) {
  return fmt::format("{}\n", node.gpus[gpu].spec().driver_bytes + sensed_memory(node, gpu));
}

std::string memory_errors(const Node& node, unsigned gpu) {
  return fmt::format("ue: {}\nce: {}\nde: 0\n", node.gpus[gpu].uncorrected_errors,
                     node.gpus[gpu].corrected_errors);
}

void add_usage(const Branch& device, const Node& node, unsigned gpu) {
  const Spec& spec = node.gpus[gpu].spec();
  device.text("mem_info_vram_total", fmt::format("{}\n", spec.memory_bytes));
  device.counter("mem_info_vram_used", vram_used);
  device.text("mem_info_gtt_total", fmt::format("{}\n", 65'536 * mebibyte));
  device.text("mem_info_gtt_used", fmt::format("{}\n", 20 * mebibyte));
  device.sensor("gpu_busy_percent", [](const Node& now, unsigned index) {
    return fmt::format("{}\n", utilization_percent(now, index));
  });
  device.sensor("mem_busy_percent", [](const Node& now, unsigned index) {
    return fmt::format("{}\n", memory_utilization_percent(now, index));
  });
  device.sensor("gpu_metrics", gpu_metrics);
  device.folder("power").text(
      "runtime_status", node.condition(EventKind::suspend, gpu) != nullptr ? "suspended\n" : "active\n");
  if (spec.data_centre) {
    const Branch ras = device.folder("ras");
    ras.counter("umc_err_count", memory_errors);
    ras.text("gfx_err_count", "ue: 0\nce: 0\n");
    ras.text("gpu_vram_bad_pages", bad_pages(repairs(node, gpu, EventKind::retired_pages)));
  }
}

void add_connector(Tree& tree, const Branch& card, const Node& node, unsigned gpu) {
  const bool active = node.condition(EventKind::display, gpu) != nullptr;
  if (!active && node.gpus[gpu].spec().data_centre) return;
  const std::string name = fmt::format("card{}-DP-1", drm_card(node, gpu));
  const Branch connector = card.folder(name);
  connector.text("status", active ? "connected\n" : "disconnected\n");
  connector.text("enabled", active ? "enabled\n" : "disabled\n");
  Branch(tree, "class/drm", gpu).link(name, "../../" + connector.path());
}

void add_gpu(Tree& tree, const Node& node, unsigned gpu) {
  const std::string address = pci_address(node, gpu);
  const Branch device(tree, fmt::format("devices/pci0000:{:02x}/{}", pci_bus(gpu), address), gpu);
  Branch(tree, "bus/pci/devices", gpu).link(address, "../../../" + device.path());
  Branch(tree, "bus/pci/drivers/amdgpu", gpu).link(address, "../../../../" + device.path());
  add_identity(device, node, gpu);
  device.link("driver", "../../../bus/pci/drivers/amdgpu");
  add_pcie_link(device, node, gpu);
  add_usage(device, node, gpu);
  add_settings(device, node.gpus[gpu].spec(), node.driver);

  const std::string hwmon_name = fmt::format("hwmon{}", 2 + device_minor(node, gpu));
  const Branch hwmon = device.folder("hwmon").folder(hwmon_name);
  hwmon.link("device", "../../../" + address);
  Branch(tree, "class/hwmon", gpu).link(hwmon_name, "../../" + hwmon.path());
  add_hwmon(hwmon, node, gpu);

  const unsigned card = drm_card(node, gpu);
  const unsigned render = render_minor(node, gpu);
  add_connector(tree, add_drm_node(tree, device, fmt::format("card{}", card), card, gpu), node, gpu);
  add_drm_node(tree, device, fmt::format("renderD{}", render), render, gpu);
  add_partition_cards(tree, node, gpu);
}

}  // namespace

unsigned render_minor(const Node& node, unsigned gpu) { return first_render_minor + drm_card(node, gpu) - 1; }

void add_unclaimed_gpus(Tree& tree, const Node& node) {
  unsigned bus = 0xf0;
  for (const Name& driver : node.unclaimed) {
    const std::string address = fmt::format("0000:{:02x}:00.0", ++bus);
    const Branch device(tree, fmt::format("devices/pci0000:{:02x}/{}", bus, address));
    Branch(tree, "bus/pci/devices").link(address, "../../../" + device.path());
    const bool amd = node.driver.vendor == Vendor::amd;
    device.text("vendor", amd ? "0x1002\n" : "0x10de\n");
    device.text("class", amd ? "0x120000\n" : "0x030200\n");
    if (driver.view() != "none")
      device.link("driver", fmt::format("../../../bus/pci/drivers/{}", driver.view()));
  }
}

void add_cards(Tree& tree, const Node& node) {
  // The folders that the GPUs share come first, so that they belong to none of them.
  Branch(tree, "class").folder("hwmon");
  Branch(tree, "bus/pci").folder("devices");
  Branch(tree, "bus/pci").folder("drivers/amdgpu");
  add_bmc(tree);
  for (unsigned gpu = 0; gpu < node.gpu_count(); ++gpu) add_gpu(tree, node, gpu);
}

}  // namespace gputare::sim::amdgpu
