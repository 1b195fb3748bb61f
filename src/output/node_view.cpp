#include "output/node_view.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "output/holders.hpp"
#include "output/locks.hpp"
#include "output/profile_text.hpp"
#include "output/table.hpp"

namespace gputare {
namespace {

template <class T>
std::string cell(const Reading<T>& reading) {
  if (reading) return to_text(*reading);
  if (reading.is(Missing::not_supported) || reading.is(Missing::not_read)) return "n/a";
  return std::string{name_of(reading.error())};
}

std::string address_of(const GpuInfo& gpu) { return gpu.pci_address ? to_text(*gpu.pci_address) : "?"; }

std::string unreadable(const Error& error) { return "cannot be read: " + error.what; }

std::string held_down_by(const GpuState& gpu) {
  const auto& reasons = gpu.sample.throttle_reasons;
  if (!reasons) return {};
  if (reasons->any_of(ThrottleReasons::thermal)) return "slowed by heat";
  if (reasons->any_of(ThrottleReasons::power_brake)) return "slowed by the power brake";
  if (reasons->any_of(ThrottleReasons::hardware_slowdown)) return "slowed by the hardware";
  if (!reasons->any_of(ThrottleReasons::power_cap)) return {};
  const auto limit = power_limit_in_force(gpu.settings);
  return "at its power limit" + (limit ? " of " + to_text(*limit) : "");
}

std::vector<std::string> remarks_on(const GpuState& gpu) {
  if (gpu.info.error)
    return gpu.info.error->next_step.empty() ? std::vector<std::string>{}
                                             : std::vector{"to mend it, " + gpu.info.error->next_step};
  auto remarks = gpu.info.remarks;
  if (auto reason = held_down_by(gpu); !reason.empty()) remarks.push_back(std::move(reason));
  if (const auto imposed = imposed_power_limit(gpu.settings)) remarks.push_back(imposed->what);
  if (gpu.info.shared_memory_used || gpu.info.shared_memory_total)
    remarks.push_back(fmt::format("it also uses {} of the {} pool that it shares with the host (GTT)",
                                  cell(gpu.info.shared_memory_used), cell(gpu.info.shared_memory_total)));
  if (gpu.info.memory_includes_reserve) remarks.emplace_back("used memory includes the driver's own reserve");

  if (gpu.info.forbidden) remarks.emplace_back("this job or container has not been given it");
  if (gpu.lock) remarks.push_back(describe(*gpu.lock));
  if (const auto& lessee = gpu.lessee)
    remarks.push_back(
        fmt::format("leased by gputare (pid {}, user {}): {}", lessee->pid, lessee->user, lessee->command));
  for (const auto& hold : gpu.holds) remarks.push_back(describe(hold));
  if (gpu.queue_length > 0) remarks.push_back(fmt::format("{} in the queue", gpu.queue_length));
  for (const auto& setting : gpu.settings)
    if (setting.default_value && setting.value != *setting.default_value &&
        (!gpu.lock || std::ranges::count(gpu.lock->changed_settings, setting.name) == 0))
      remarks.push_back(
          fmt::format("{} is {} (the default is {})", setting.name, setting.value, *setting.default_value));
  return remarks;
}

std::string render_remarks(const NodeView& node) {
  std::map<std::string, std::vector<int>> gpus_by_remark;
  for (const auto& gpu : node.gpus)
    for (const auto& remark : remarks_on(gpu)) gpus_by_remark[remark].push_back(gpu.info.index);
  std::string text;
  for (const auto& [remark, indexes] : gpus_by_remark)
    text += fmt::format("{}: {}\n", label_indexes(indexes), printable(remark));
  return text;
}

std::string render_drivers(const NodeView& node, const Style& style) {
  std::vector<std::string> drivers;
  for (const auto& driver : node.hello.drivers)
    if (driver.installed && driver.version)
      drivers.push_back(fmt::format("{} driver {}", name_of(driver.vendor), printable(*driver.version)));
  if (is_simulated(node.hello)) drivers.emplace_back("simulated");
  return drivers.empty() ? "" : style.paint(Tone::faint, join(drivers, ", ")) + '\n';
}

}  // namespace

std::string render_status(const NodeView& node, const Style& style) {
  Table table{{{"GPU", true},
               {"PCI ADDRESS"},
               {"NAME"},
               {"USED", true},
               {"TOTAL", true},
               {"BUSY", true},
               {"CLOCK", true},
               {"POWER", true},
               {"TEMP", true},
               {"PROCS", true}}};
  for (const auto& gpu : node.gpus) {
    const auto& [info, sample] = std::tie(gpu.info, gpu.sample);
    if (info.error) {
      table.add({std::to_string(info.index), address_of(info), unreadable(*info.error)});
      continue;
    }
    table.add({std::to_string(info.index), address_of(info), info.name, cell(sample.memory_used),
               cell(info.memory_total), cell(sample.busy), cell(sample.clock), cell(sample.power),
               cell(sample.temperature),
               gpu.processes ? std::to_string(gpu.processes->size())
                             : cell(Reading<Bytes>{gpu.processes.error()})});
  }
  std::vector<ProfileRow> profiles;
  for (const auto& gpu : node.gpus)
    if (gpu.profile) profiles.push_back({std::to_string(gpu.info.index), *gpu.profile});
  return to_terminal(table, style) + render_profiles(profiles, style) + render_remarks(node) +
         render_drivers(node, style);
}

std::string render_who(const NodeView& node, const Style& style) {
  auto text = render_holders(node.gpus, style);
  if (std::ranges::any_of(node.hello.gpus, &GpuInfo::sandboxed)) {
    text += "This gVisor sandbox hides the host's processes. Run gputare outside it to see them all.\n";
  } else if (!node.hello.sees_host_pids) {
    text += "This PID namespace may hide processes. Share the host's to see them all.\n";
  }
  return text + render_drivers(node, style);
}

}  // namespace gputare
