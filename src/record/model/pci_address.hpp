#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

namespace gputare {

struct PciAddress {
  unsigned domain = 0;
  unsigned bus = 0;
  unsigned device = 0;
  unsigned function = 0;

  auto operator<=>(const PciAddress&) const = default;
};

/// [DOMAIN:]BUS:DEVICE[.FUNCTION], in hex of either case and any width.
std::optional<PciAddress> parse_pci_address(std::string_view text);

/// As the kernel writes it: 0000:1b:00.0.
std::string to_text(const PciAddress& address);

}  // namespace gputare
