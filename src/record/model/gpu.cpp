#include "record/model/gpu.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/quantity_text.hpp"
#include "base/text.hpp"

namespace gputare {
namespace {

std::optional<Watts> watts_of(std::span<const Setting> settings, std::string_view name) {
  const auto setting = std::ranges::find(settings, name, &Setting::name);
  return setting != settings.end() && setting->power > Watts{0} ? setting->power : std::nullopt;
}

}  // namespace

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

Bytes idle_memory(const GpuInfo& gpu) {
  // NVML's old memory call counts the driver's reserve, 100 to 950 MiB. An idle Instinct uses about 300 MiB.
  if (gpu.memory_includes_reserve) return gibibytes(1);
  return mebibytes(gpu.vendor == Vendor::amd ? 512 : 64);
}

bool keeps_pages(const GpuInfo& gpu) { return gpu.vendor == Vendor::nvidia && gpu.shares_host_memory; }

bool is_bare_uuid(std::string_view text) {
  constexpr std::string_view shape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
  return std::ranges::equal(text, shape, [](unsigned char letter, char wanted) {
    return wanted == '-' ? letter == '-' : std::isxdigit(letter) != 0;
  });
}

std::string prefixed_uuid(const std::string& uuid) { return is_bare_uuid(uuid) ? "GPU-" + uuid : uuid; }

std::string way_to_see_all_processes(bool sandboxed, std::optional<ContainerEngine> engine) {
  if (sandboxed) return "run gputare outside the gVisor sandbox";
  return fmt::format("mount the socket of gputare daemon ({}) or share the host's PID namespace ({})",
                     words_of(engine).daemons_socket, words_of(engine).host_pids);
}

std::string way_to_see_all_processes(const GpuInfo& gpu) {
  if (gpu.why_no_daemon && !gpu.why_no_daemon->next_step.empty())
    return fmt::format("{}, or share the host's PID namespace ({})", gpu.why_no_daemon->next_step,
                       words_of(gpu.engine).host_pids);
  // The daemon has answered, and can do nothing for this GPU.
  if (gpu.why_no_daemon)
    return fmt::format("share the host's PID namespace ({})", words_of(gpu.engine).host_pids);
  return way_to_see_all_processes(gpu.sandboxed, gpu.engine);
}

std::string label(const GpuInfo& gpu) {
  if (!gpu.pci_address) return fmt::format("GPU {}", gpu.index);
  return fmt::format("GPU {} ({})", gpu.index, to_text(*gpu.pci_address));
}

std::string label_indexes(std::vector<int> indexes) {
  std::ranges::sort(indexes);
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < indexes.size(); first = ++last) {
    while (last + 1 < indexes.size() && indexes[last + 1] == indexes[last] + 1) ++last;
    ranges.push_back(first == last ? std::to_string(indexes[first])
                                   : fmt::format("{}-{}", indexes[first], indexes[last]));
  }
  return (indexes.size() == 1 ? "GPU " : "GPUs ") + join(ranges, ",");
}

Setting setting_of(std::string name, Watts value, std::optional<Watts> default_value) {
  const double steps_per_watt = value < Watts{10} ? 10 : 1;
  return {.name = std::move(name),
          .value = to_text(value),
          .default_value = default_value ? std::optional{to_text(*default_value)} : std::nullopt,
          .power = Watts{std::nearbyint(value.value * steps_per_watt) / steps_per_watt}};
}

Setting setting_of(std::string name, Megahertz value, std::optional<Megahertz> default_value) {
  return {.name = std::move(name),
          .value = to_text(value),
          .default_value = default_value ? std::optional{to_text(*default_value)} : std::nullopt,
          .clock = Megahertz{std::nearbyint(value.value)}};
}

std::optional<Watts> power_limit_in_force(std::span<const Setting> settings) {
  const auto enforced = watts_of(settings, enforced_power_limit_setting);
  return enforced ? enforced : watts_of(settings, power_limit_setting);
}

std::optional<Error> imposed_power_limit(std::span<const Setting> settings) {
  const auto set = watts_of(settings, power_limit_setting);
  const auto enforced = watts_of(settings, enforced_power_limit_setting);
  if (!set || !enforced || *enforced >= *set) return std::nullopt;
  return Error{fmt::format("its enforced power limit is {}, below the {} that is set", to_text(*enforced),
                           to_text(*set)),
               "nvidia-smi -pl cannot raise it: look at the power capping of the node's BMC or firmware"};
}

}  // namespace gputare
