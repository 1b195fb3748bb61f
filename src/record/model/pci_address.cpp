#include "record/model/pci_address.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace gputare {

std::optional<PciAddress> parse_pci_address(std::string_view text) {
  const auto halves = split(text, '.');
  auto parts = split(halves.front(), ':');
  if (parts.size() == 2) parts.insert(parts.begin(), "0");
  if (halves.size() > 2 || parts.size() != 3) return std::nullopt;

  const auto hex = [](std::string_view digits) { return parse_integer<unsigned>(digits, 16); };
  const auto domain = hex(parts[0]);
  const auto bus = hex(parts[1]);
  const auto device = hex(parts[2]);
  const auto function = hex(halves.size() == 2 ? halves[1] : "0");
  if (!domain || !bus || !device || !function) return std::nullopt;
  if (*bus > 0xff || *device > 0x1f || *function > 7) return std::nullopt;
  return PciAddress{*domain, *bus, *device, *function};
}

std::string to_text(const PciAddress& address) {
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", address.domain, address.bus, address.device,
                     address.function);
}

}  // namespace gputare
