#include "node/driver/amd/health.hpp"

#include <cerrno>

#include "base/text.hpp"
#include "node/driver/amd/sysfs.hpp"
#include "node/driver/driver_call.hpp"
#include "node/driver/health.hpp"

namespace gputare::amd {
namespace {

/// A deferred error is one that could not be corrected and whose data has not been used yet.
Reading<Count> parse_uncorrected(std::string_view text) {
  if (text.starts_with("Query currently inaccessible")) return Missing::failed;
  const auto uncorrected = parse_number(find_value(text, "ue", ':').value_or(""));
  const auto deferred = parse_number(find_value(text, "de", ':').value_or("0"));
  if (!uncorrected || !deferred) return Missing::garbled;
  return Count{static_cast<double>(*uncorrected) + static_cast<double>(*deferred)};
}

Reading<Count> add_corrected(const Reading<Count>& sum, std::string_view text) {
  if (!sum) return sum;
  const auto corrected = parse_number(find_value(text, "ce", ':').value_or(""));
  if (!corrected) return Missing::garbled;
  return *sum + Count{static_cast<double>(*corrected)};
}

RasCounters::Errors no_errors_read(Missing why) { return {why, why}; }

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

Reading<std::vector<std::string>> RasCounters::list_blocks() const {
  auto names = list_names(card_.folder() / "ras", "ras");
  if (!names) {
    const bool has_no_ras = names.error().code == ENOENT && !card_.is_gone();
    return has_no_ras ? Missing::not_supported : card_.why_missing(names.error());
  }
  std::erase_if(*names, [](const std::string& name) {
    return !name.ends_with("_err_count") && !name.starts_with("aca_");
  });
  return std::move(*names);
}

RasCounters::Errors RasCounters::read() {
  const auto blocks = blocks_ ? Reading<std::vector<std::string>>{*blocks_} : list_blocks();
  if (!blocks) return no_errors_read(blocks.error());

  Count total{0};
  Reading<Count> corrected = Count{0};
  std::vector<std::string> answered;
  for (const auto& block : *blocks) {
    const auto text = read_bytes(card_.folder() / "ras" / block, "a RAS error count");
    // A block that cannot be queried on this chip still has its file.
    if (!text && !blocks_ && (text.error().code == EINVAL || text.error().code == EOPNOTSUPP)) continue;
    if (!text) return no_errors_read(card_.why_missing(text.error()));
    const auto count = parse_uncorrected(*text);
    if (!count) return no_errors_read(count.error());
    total += *count;
    corrected = add_corrected(corrected, *text);
    answered.push_back(block);
  }
  if (answered.empty()) return no_errors_read(Missing::not_supported);
  blocks_ = std::move(answered);
  return {corrected, total};
}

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
