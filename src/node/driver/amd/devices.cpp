#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "base/text.hpp"
#include "node/driver/amd/clock_tables.hpp"
#include "node/driver/amd/controls.hpp"
#include "node/driver/amd/discovery.hpp"
#include "node/driver/amd/health.hpp"
#include "node/driver/amd/processes.hpp"
#include "node/driver/amd/sensors.hpp"
#include "node/driver/amd/settings.hpp"
#include "node/driver/amd/sysfs.hpp"
#include "node/driver/driver.hpp"
#include "node/driver/health.hpp"

namespace gputare::amd {
namespace {

/// What discovery knows of a GPU, in the form that its `Device` starts from.
struct DeviceSeed {
  FoundGpu found;
  Model model;
  GpuInfo info;
  ProcessSources process_sources;
  /// The card before it on the bus, if both are dies of two-die boards.
  std::optional<Path> previous_die;
};

bool drives_a_display(const Path& connector) {
  return read_text(connector, "status") == "connected" && read_text(connector, "enabled") != "disabled";
}

Reading<Megahertz> highest_level(const Card& card, const char* levels_file) {
  if (card.is_asleep()) return Missing::asleep;
  const auto text = card.text(card.attribute(levels_file));
  if (!text) return text.error();
  const auto levels = parse_clock_levels(*text);
  if (!levels) return Missing::garbled;
  return levels->ceiling;
}

/// A GPU with a DRM card, which is the usual case.
class CardDevice final : public Device {
 public:
  explicit CardDevice(DeviceSeed seed) : seed_(std::move(seed)) {}

  GpuInfo describe() override {
    GpuInfo& info = seed_.info;
    Model& model = seed_.model;
    const Card& card = card_.emplace(*seed_.found.card);

    const auto product = read_text(card.folder(), "product_name");
    if (product && !product->empty()) info.name = model.name = printable(*product);
    info.display_active = std::ranges::any_of(seed_.found.connectors, drives_a_display);
    if (!info.top_clock) info.top_clock = highest_level(card, "pp_dpm_sclk");
    info.top_memory_clock = highest_level(card, "pp_dpm_mclk");

    sensors_.emplace(card, model);
    info.shares_host_memory = model.is_apu = model.is_apu || sensors_->show_an_apu();
    info.power_covers_twin = sensors_->power_covers_twin();
    for (const auto& remark : sensors_->remarks()) info.remarks.push_back(remark);
    info.memory_total = vram_.emplace(card, model).total();
    if (model.is_apu) {
      info.shared_memory_total = vram_->most_lent();
      info.shared_memory_used = vram_->lent();
    }

    settings_.emplace(card, model.family == Family::other ? Missing::not_supported : info.top_clock);
    ras_.emplace(card);
    processes_.emplace(seed_.process_sources, info.display_active || model.is_apu);
    if (!info.error && card.is_gone())
      info.error = Error{fmt::format("{} has vanished", card.folder().string()),
                         "look for amdgpu errors in dmesg; the GPU may have been lost"};
    return info;
  }

  Sample sample() override {
    Sample sample = sensors_->read();
    sample.memory_used = vram_->used();
    return sample;
  }

  Reading<Bytes> memory_used() override { return vram_->used(); }
  Reading<std::vector<GpuProcess>> processes() override { return processes_->read(vram_->used_with_lent()); }
  void add_container_details(ProcessesListed& listed) override {
    add_kfd_details(listed, seed_.process_sources);
  }
  std::vector<Setting> settings() override { return settings_->read(); }
  ErrorCounts error_counts() override {
    const auto errors = ras_->read();
    return {errors.corrected, errors.uncorrected};
  }
  GpuHealth health() override { return read_health(*card_, *ras_); }

  // amdgpu announces its events only through /dev/kfd, and opening that would make us a GPU process.
  std::vector<Fault> take_faults() override { return {}; }

  ChangeResult<SettingsPlan> plan_settings(const GpuSettings& wanted, bool /*outlives_us*/,
                                           Setter setter) override {
    return controls().plan(wanted, setter);
  }
  ChangeResult<> apply_settings(const SettingsPlan& plan, Setter setter) override {
    return controls().apply(plan, setter);
  }
  ChangeResult<> restore_settings(const Restoration& restoration, Setter setter) override {
    return controls().restore(restoration, setter);
  }

 private:
  /// The controls are made on first use, so that a process that only reads never touches another card.
  Controls& controls() {
    if (!controls_) controls_.emplace(*card_, seed_.model, seed_.info.top_clock, seed_.previous_die);
    return *controls_;
  }

  DeviceSeed seed_;
  std::optional<Controls> controls_;
  // describe() makes these, on the thread that may hang for this GPU.
  std::optional<Card> card_;
  std::optional<Sensors> sensors_;
  std::optional<Vram> vram_;
  std::optional<Settings> settings_;
  std::optional<RasCounters> ras_;
  std::optional<ProcessList> processes_;
};

Error no_controls() {
  return {"its controls are in /sys/class/drm, which this host does not show",
          "run without settings, or lock from the host"};
}

/// A GPU on a host that shows KFD and hides /sys/class/drm. It has memory and processes at best.
class KfdOnlyDevice final : public Device {
 public:
  explicit KfdOnlyDevice(DeviceSeed seed)
      : seed_(std::move(seed)),
        processes_(seed_.process_sources, seed_.model.is_apu),
        bank_(seed_.found.nodes.front().folder / "mem_banks/0") {}

  GpuInfo describe() override {
    GpuInfo info = seed_.info;
    info.memory_total = bank_size(seed_.found.nodes);
    info.shares_host_memory = seed_.model.is_apu;
    info.remarks.emplace_back("only KFD shows it, not /sys/class/drm, so it has no sensors");
    has_used_memory_ = has_file(bank_, "used_memory");
    return info;
  }

  Sample sample() override {
    Sample sample = sample_without_sensors(Missing::not_supported);
    sample.memory_used = memory_used();
    return sample;
  }

  // Only AMD's packaged driver has this file. Each partition repeats the whole GPU's value.
  Reading<Bytes> memory_used() override {
    if (!has_used_memory_) return Missing::not_supported;
    const auto text = read_text(bank_, "used_memory");
    if (!text) return has_vanished(text.error()) ? Missing::device_lost : missing_for(text.error());
    return parse_number(*text).map([](std::uint64_t bytes) { return Bytes{static_cast<double>(bytes)}; });
  }

  Reading<std::vector<GpuProcess>> processes() override { return processes_.read(memory_used()); }
  void add_container_details(ProcessesListed& listed) override {
    add_kfd_details(listed, seed_.process_sources);
  }
  std::vector<Setting> settings() override { return {}; }
  ErrorCounts error_counts() override { return {Missing::not_supported, Missing::not_supported}; }
  GpuHealth health() override { return health_without_readings(Missing::not_supported); }
  std::vector<Fault> take_faults() override { return {}; }

  ChangeResult<SettingsPlan> plan_settings(const GpuSettings& /*wanted*/, bool /*outlives_us*/,
                                           Setter /*setter*/) override {
    return tl::make_unexpected(ChangeFailure{no_controls()});
  }
  ChangeResult<> apply_settings(const SettingsPlan& /*plan*/, Setter /*setter*/) override {
    return tl::make_unexpected(ChangeFailure{no_controls()});
  }
  ChangeResult<> restore_settings(const Restoration& /*restoration*/, Setter /*setter*/) override {
    return tl::make_unexpected(ChangeFailure{{no_controls().what, "restore it from the host"}});
  }

 private:
  DeviceSeed seed_;
  ProcessList processes_;
  Path bank_;
  bool has_used_memory_ = false;
};

/// Returns `not_supported` for a card that KFD does not drive.
Reading<std::vector<std::uint64_t>> gpu_ids(const FoundGpu& gpu) {
  if (gpu.nodes.empty()) return gpu.unread_node.value_or(Missing::not_supported);
  std::vector<std::uint64_t> ids;
  for (const auto& node : gpu.nodes) {
    if (!node.gpu_id) return node.gpu_id.error();
    ids.push_back(*node.gpu_id);
  }
  return ids;
}

/// Returns a mode such as "DPX" or "CPX", or nothing for a GPU that is whole.
std::optional<std::string> partition_mode(const FoundGpu& gpu) {
  const auto mode = gpu.card ? read_text(*gpu.card, "current_compute_partition").value_or("") : "";
  if (mode.ends_with("PX") && mode != "SPX") return printable(mode);
  return gpu.nodes.size() > 1 ? std::optional{fmt::format("in {}", gpu.nodes.size())} : std::nullopt;
}

// A device cgroup may hide some partitions, so a node's place among the others is only the last resort.
std::vector<int> partition_numbers(const std::vector<KfdNode>& nodes) {
  const bool alike = nodes.size() > 1 && nodes[0].location == nodes[1].location;
  std::vector<int> numbers;
  numbers.reserve(nodes.size());
  for (const auto& node : nodes)
    numbers.push_back(static_cast<int>(alike ? numbers.size() : node.location.function));
  return numbers;
}

// A rootless container has no device cgroup, and is simply given some of the render devices. ROCr leaves
// out a node whose device is absent, and numbers the rest.
std::vector<KfdNode> usable_nodes(std::vector<KfdNode> nodes, const Path& dev) {
  if (!file_exists(dev / "kfd") || !file_exists(dev / "dri")) return nodes;
  std::erase_if(nodes, [&](const KfdNode& node) {
    return node.render_minor && !file_exists(dev / fmt::format("dri/renderD{}", *node.render_minor));
  });
  return nodes;
}

DeviceSeed seed_for(FoundGpu gpu, ProcessSources sources, const Path& dev) {
  const auto usable = usable_nodes(gpu.nodes, dev);
  const KfdNode* const node = gpu.nodes.empty() ? nullptr : &gpu.nodes.front();
  Model model = identify(gpu.device_id, node == nullptr ? 0 : node->gfx_target);
  sources.address = gpu.address.value_or(PciAddress{});
  sources.gpu_ids = gpu_ids(gpu);
  GpuInfo info{
      .uuid = gpu.uuid,
      .vendor = Vendor::amd,
      .name = model.name,
      .pci_address = gpu.address,
      .top_clock = node == nullptr ? Missing::not_supported : node->top_clock,
      .clock_step = Missing::not_supported,
      .lists_host_pids = true,
      .forbidden = gpu.unread_node == Missing::no_permission || (usable.empty() && !gpu.nodes.empty()),
      .units = compute_units(usable),
      .error = gpu.error};
  if (node != nullptr && node->render_minor) info.minor = static_cast<int>(*node->render_minor);
  if (const auto mode = partition_mode(gpu)) {
    sources.partitions = partition_numbers(gpu.nodes);
    info.remarks.push_back(fmt::format(
        "it is partitioned ({}), and watched as one GPU, since its partitions share clocks and power",
        *mode));
  }
  return {std::move(gpu), std::move(model), std::move(info), std::move(sources)};
}

Error no_gpu(const Path& sysfs, const Discovery& found) {
  const std::string looked_for =
      fmt::format("no card in {} is bound to amdgpu", (sysfs / "class/drm").string());
  if (found.radeon_cards.empty())
    return {looked_for, "if this host has an AMD GPU, load the driver with `sudo modprobe amdgpu`"};
  return {fmt::format("{}; {} is bound to the older radeon driver, which gives no readings", looked_for,
                      join(found.radeon_cards, ", ")),
          "bind the card to amdgpu, if that supports it"};
}

}  // namespace

Driver open_driver(const HostPaths& paths) {
  Driver driver{.info = {.vendor = Vendor::amd}};
  Discovery found = discover(paths.sysfs);
  if (found.gpus.empty()) {
    driver.info.error = no_gpu(paths.sysfs, found);
    return driver;
  }
  driver.info.installed = true;
  // Only AMD's packaged driver has a version; the kernel's own has none.
  if (const auto version = read_text(paths.sysfs / "module/amdgpu", "version"); version && !version->empty())
    driver.info.version = printable(*version);

  ProcessSources sources{.drm_clients = std::make_shared<DrmClientFinder>(paths.procfs)};
  if (const Path kfd = paths.sysfs / "class/kfd/kfd"; has_file(kfd, "proc"))
    sources.kfd_folder = kfd / "proc";
  std::optional<Path> last_die;
  for (auto& gpu : found.gpus) {
    DeviceSeed seed = seed_for(std::move(gpu), sources, paths.sysfs / "../dev");
    if (seed.model.has_twin) seed.previous_die = std::exchange(last_die, seed.found.card);
    if (seed.found.card) {
      driver.devices.push_back(std::make_unique<CardDevice>(std::move(seed)));
    } else {
      driver.devices.push_back(std::make_unique<KfdOnlyDevice>(std::move(seed)));
    }
  }
  return driver;
}

}  // namespace gputare::amd
