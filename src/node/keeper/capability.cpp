#include "node/keeper/capability.hpp"

#include <linux/capability.h>

#include <cstdint>

#include "base/os/files.hpp"
#include "base/text.hpp"

namespace gputare {

bool has_admin_capability(const std::string& process) {
  const auto status = read_file(Path{"/proc"} / process / "status", std::size_t{1} << 20U).value_or("");
  const auto bits = parse_integer<std::uint64_t>(find_value(status, "CapEff", ':').value_or(""), 16);
  return (bits.value_or(0) & (std::uint64_t{1} << CAP_SYS_ADMIN)) != 0;
}

}  // namespace gputare
