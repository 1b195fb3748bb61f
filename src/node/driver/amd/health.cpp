#include "node/driver/amd/health.hpp"

#include "base/text.hpp"
#include "node/driver/amd/sysfs.hpp"
#include "node/driver/driver_call.hpp"
#include "node/driver/health.hpp"

namespace gputare::amd {
namespace {

struct BadPages {
  Count count{0};
  bool pending = false;
  bool failed = false;
};

/// The file has a line for each bad page: "0x00000001 : 0x00001000 : R". Unlike the other files it can be
/// longer than a page.
Reading<BadPages> read_bad_pages(const Card& card) {
  constexpr std::size_t longest = std::size_t{4} << 20U;
  const Attribute list = card.attribute("ras/gpu_vram_bad_pages");
  if (!list.offered) return Missing::not_supported;
  const auto text = [&] {
    const DriverCall call{list.name};
    return read_file(list.file, longest);
  }();
  if (!text) return card.why_missing(text.error());

  BadPages pages;
  for (const auto line : split(*text, '\n')) {
    if (trim(line).empty()) continue;
    const auto columns = split(line, ':');
    const auto state = trim(columns.back());
    if (columns.size() != 3 || (state != "R" && state != "P" && state != "F")) return Missing::garbled;
    pages.count += Count{1};
    pages.pending |= state == "P";
    pages.failed |= state == "F";
  }
  return pages;
}

/// Since Vega a card has a PCIe switch of its own, and the GPU's link to that is always at its best. The link
/// to the slot is that of the switch's upper port.
Path port_to_slot(const Card& card) {
  const Path lower_port = card.folder() / "..";
  const bool has_switch =
      read_text(lower_port, "vendor") == "0x1002" && has_file(lower_port / "..", "vendor");
  return has_switch ? lower_port / ".." : card.folder();
}

/// A guest shows a temperature limit of 0, and the second die of an MI250 a power limit of 0.
template <class T>
Reading<T> unless_zero(const Reading<T>& reading) {
  return reading && reading->value == 0 ? Missing::not_supported : reading;
}

Reading<Celsius> read_degrees(const Card& card, const char* name) {
  return unless_zero(card.quantity(card.hwmon_attribute(name), 1e3, Celsius{-273}, Celsius{250}));
}

void read_firmware(const Card& card, GpuHealth& health) {
  health.power_limit = unless_zero(card.microwatts(card.hwmon_attribute("power1_cap")));
  health.default_power_limit = unless_zero(card.microwatts(card.hwmon_attribute("power1_cap_default")));
  health.memory_temperature = read_degrees(card, "temp3_input");
  // Take the limit of the sensor that a sample's temperature comes from: the junction's, else the edge's.
  health.slowdown_temperature =
      read_degrees(card, card.hwmon_attribute("temp2_input").offered ? "temp2_crit" : "temp1_crit");
  health.pcie_replays = card.quantity(card.attribute("pcie_replay_count"), 1, Count{0}, Count{0x1p53});
}

}  // namespace

GpuHealth read_health(const Card& card, RasCounters& ras) {
  if (card.is_gone()) return health_without_readings(Missing::device_lost);
  const bool asleep = card.is_asleep();
  GpuHealth health = health_without_readings(asleep ? Missing::asleep : Missing::not_supported);
  health.vbios = card.text(card.attribute("vbios_version")).map(printable);
  if (health.vbios && health.vbios->empty()) health.vbios = Missing::not_supported;
  if (asleep) return health;

  const auto errors = ras.read();
  health.corrected_errors = errors.corrected;
  health.uncorrected_errors = errors.uncorrected;
  const auto pages = read_bad_pages(card);
  health.pages_retired = pages.map([](const BadPages& bad) { return bad.count; });
  health.retirement_pending = pages.map([](const BadPages& bad) { return bad.pending; });
  health.retirement_failed = pages.map([](const BadPages& bad) { return bad.failed; });
  read_pcie_link(port_to_slot(card), health);
  read_firmware(card, health);
  return health;
}

}  // namespace gputare::amd
