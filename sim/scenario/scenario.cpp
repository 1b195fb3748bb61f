#include "sim/scenario/scenario.hpp"

#include <fmt/format.h>

#include "base/os/files.hpp"
#include "sim/model/physics.hpp"
#include "sim/scenario/built_in.hpp"
#include "sim/scenario/document.hpp"
#include "sim/scenario/event_keys.hpp"
#include "sim/scenario/nvidia_driver.hpp"
#include "sim/scenario/replay.hpp"

namespace gputare::sim {
namespace {

constexpr std::size_t largest_file = 1 << 20;

struct Inventory {
  Vendor vendor;
  std::vector<std::size_t> spec_indexes;
};

/// "h100", "8xh100", or several with commas between.
Result<Inventory> parse_inventory(std::string_view text) {
  std::vector<std::string_view> models;
  for (const Spec& spec : specs()) models.push_back(spec.model);
  std::optional<Vendor> vendor;
  std::vector<std::size_t> indexes;
  for (const std::string_view group : split(text, ',')) {
    const std::size_t times = group.find_first_of("xX");
    const auto count = times == std::string_view::npos
                           ? std::nullopt
                           : parse_integer<std::size_t>(trim(group.substr(0, times)));
    const auto index = parse_word(count ? group.substr(times + 1) : group, models);
    if (!index) return fail(index.error());
    if (vendor && *vendor != specs()[*index].vendor) return fail("a node's GPUs are all of one vendor");
    if (count.value_or(1) > max_gpus - indexes.size())
      return fail(fmt::format("a node has at most {} GPUs", max_gpus));
    vendor = specs()[*index].vendor;
    indexes.insert(indexes.end(), count.value_or(1), *index);
  }
  return Inventory{*vendor, indexes};
}

Result<Driver::MetricsVersion> parse_metrics_version(std::string_view text) {
  const auto parts = split(text, '.');
  const auto format = parse_integer<std::uint8_t>(parts.front());
  const auto content = parse_integer<std::uint8_t>(parts.back());
  if (parts.size() == 2 && format && content) return Driver::MetricsVersion{*format, *content};
  return fail(fmt::format("'{}' is not a table's version", printable(text)), "write one such as \"1.7\"");
}

Result<Privilege> parse_privilege(std::string_view text) {
  if (lower_case(text) == "root") return Privilege::root;
  const auto flag = parse_flag(text);
  if (!flag) return fail(flag.error().what, "write true, false or \"root\"");
  return *flag ? Privilege::everybody : Privilege::nobody;
}

Driver read_common_driver(Keys& keys, Vendor vendor) {
  const bool amd = vendor == Vendor::amd;
  Driver driver;
  driver.vendor = vendor;
  driver.version = keys.take("driver", parse_name).value_or(Name(amd ? "6.14.14" : "580.105.08"));
  driver.privilege = keys.take("privileged", parse_privilege).value_or(Privilege::everybody);
  driver.drain_bytes_per_second = keys.take("drain_rate", parse_rate);
  driver.teardown_seconds = keys.take("teardown", parse_seconds).value_or(0);
  driver.utilization_window = keys.take("utilization_window", parse_seconds).value_or(amd ? 0 : 0.2);
  driver.energy_step = keys.take("energy_step", parse_seconds).value_or(amd ? 0 : 0.1);
  return driver;
}

Result<Scenario> read_scenario(Document document, std::span<const std::string> calls) {
  Keys& keys = document.node;
  Scenario scenario;
  scenario.replay = read_replay(keys);
  if (!scenario.replay.empty() && !keys.has("gpus")) keys.add("gpus", gpus_for(scenario.replay));
  const auto inventory = keys.need("gpus", parse_inventory);
  if (!inventory) return fail(keys.first_mistake());

  Node& node = scenario.node;
  node.driver = read_common_driver(keys, inventory->vendor);
  for (const std::size_t index : inventory->spec_indexes) node.gpus.push_back(idle_gpu(index, node.driver));
  for (const auto& driver : keys.take("unclaimed", parse_list).value_or(std::vector<std::string>{})) {
    if (node.unclaimed.full()) keys.reject("unclaimed", {"a node takes at most 4 of them", ""});
    node.unclaimed.push_back(Name(driver));
  }
  scenario.shared = keys.flag("shared");
  scenario.has_runtime = keys.flag("runtime", true);
  if (inventory->vendor == Vendor::nvidia) {
    read_nvidia_driver(keys, calls, scenario);
  } else {
    static constexpr auto sysfs_words = std::to_array<std::string_view>({"auto", "fuse", "files"});
    scenario.sysfs = keys.take("sysfs", one_of<SysfsKind>(sysfs_words)).value_or(SysfsKind::automatic);
    node.driver.gpu_metrics = keys.take("gpu_metrics", parse_metrics_version);
    node.driver.overdrive = keys.flag("overdrive");
    node.driver.old_clock_table = keys.flag("old_clock_table");
  }
  if (const auto ready = scenario.replay.empty() ? Result<>() : prepare_replay(node, scenario.replay); !ready)
    keys.reject("replay", ready.error());
  if (const auto finished = keys.finish(); !finished) return fail(finished.error());

  for (Keys& event_keys : document.events) {
    const auto event = read_event(std::move(event_keys), node, calls);
    if (!event) return fail(event.error());
    scenario.timeline.push_back(*event);
  }
  return scenario;
}

Result<Document> find_document(const std::string& name) {
  for (const BuiltIn& built_in : built_in_scenarios()) {
    if (built_in.name == lower_case(name)) return parse_document(built_in.toml, name);
  }
  const auto of_one_key = [](const char* key, std::string text) {
    Document document;
    document.node.add(key, std::move(text));
    return document;
  };
  if (parse_inventory(name)) return of_one_key("gpus", name);
  if (constexpr std::string_view prefix = "replay:"; name.starts_with(prefix))
    return of_one_key("replay", name.substr(prefix.size()));
  const auto text = read_file(name, largest_file);
  if (text) return parse_document(*text, name);
  return fail(fmt::format("'{}' is neither a built-in scenario nor a file that can be read: {}",
                          printable(name), text.error().text()),
              fmt::format("see gputare-sim list, or give up to {} GPUs as NxMODEL", max_gpus));
}

}  // namespace

Result<Scenario> load_scenario(const std::string& name, std::span<const std::string> calls) {
  return find_document(name).and_then(
      [&](Document document) { return read_scenario(std::move(document), calls); });
}

}  // namespace gputare::sim
