// The part of nvidia-smi that changes settings. Like the real one it is a client of the node's NVML, so it
// meets the same privilege and the same faults.
#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/text.hpp"
#include "sim/cli/commands.hpp"
#include "sim/model/identity.hpp"
#include "sim/node/connection.hpp"
#include "sim/nvml/abi.hpp"
#include "sim/smi/options.hpp"

namespace gputare::sim {
namespace smi {
namespace {

using nvml::Status;

constexpr int exit_invalid_argument = 2;
constexpr int exit_not_found = 6;
constexpr int exit_no_library = 12;

int exit_status_of(Status status) {
  constexpr auto passed_on = std::to_array<int>({0, 2, 3, 4, 6, 8, 9, 10, 12, 13, 14, 15});
  return std::ranges::count(passed_on, status) > 0 ? static_cast<int>(status) : 255;
}

class Tool {
 public:
  Tool(void* library, const Node& node, const Options& options)
      : library_(library), node_(node), options_(options) {}

  int run() const {
    if (const Status status = call("nvmlInit_v2"); status != nvml::success) {
      fmt::print("Failed to initialize NVML: {}\n", error_text(status));
      return exit_status_of(status);
    }
    const auto gpus = chosen_gpus();
    const int exit_status = gpus.empty() ? none_found() : act_on(gpus);
    call("nvmlShutdown");
    return exit_status;
  }

 private:
  template <class... Arguments>
  Status call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<Status (*)(Arguments...)>(::dlsym(library_, name));
    return function != nullptr ? function(arguments...) : static_cast<Status>(13);
  }

  template <class... Arguments>
  Status call_on(unsigned gpu, const char* name, Arguments... arguments) const {
    const nvml::Device* device = nullptr;
    const Status status = call("nvmlDeviceGetHandleByIndex_v2", gpu, &device);
    return status == nvml::success ? call(name, device, arguments...) : status;
  }

  std::string error_text(Status status) const {
    const auto function = reinterpret_cast<const char* (*)(int)>(::dlsym(library_, "nvmlErrorString"));
    return function != nullptr ? function(status) : "Unknown Error";
  }

  std::vector<unsigned> chosen_gpus() const {
    const bool slider = options_.action == Action::list_sliders || options_.action == Action::vboost;
    const bool all = !options_.ids || (slider && node_.driver.node_wide_vboost);
    std::vector<unsigned> gpus;
    for (unsigned gpu = 0; gpu < node_.gpu_count(); ++gpu) {
      const auto names_it = [&](std::string_view id) {
        return id == nvml_uuid(node_, gpu) || id == std::to_string(gpu);
      };
      if (all || std::ranges::any_of(split(*options_.ids, ','), names_it)) gpus.push_back(gpu);
    }
    return gpus;
  }

  static int none_found() {
    fmt::print("No devices were found\n");
    return exit_not_found;
  }

  int act_on(const std::vector<unsigned>& gpus) const {
    if (options_.action == Action::list_sliders) return list_sliders(gpus);
    if (options_.action != Action::list_gpus) return change_all(gpus);
    for (const unsigned gpu : gpus)
      fmt::print("GPU {}: {} (UUID: {})\n", gpu, node_.gpus[gpu].spec().name, nvml_uuid(node_, gpu));
    return 0;
  }

  int list_sliders(const std::vector<unsigned>& gpus) const {
    std::string rows;
    for (const unsigned gpu : gpus) {
      unsigned value = 0;
      const Status status = call_on(gpu, "nvmlPrivateGetVboost", &value);
      if (status == nvml::not_supported) continue;
      if (status != nvml::success) return give_up(gpu, status);
      rows += fmt::format("| {:3}     vboost       {:5}         {:7}      |\n", gpu,
                          node_.gpus[gpu].spec().max_vboost, value);
    }
    if (rows.empty()) {
      fmt::print("No supported devices found\n");
      return 0;
    }
    fmt::print("+{0:-<49}+\n| {1:48}|\n| {2:48}|\n|{0:=<49}|\n{3}+{0:-<49}+\n", "", "GPU Boost Slider",
               "GPU     Slider       Max Value    Current Value", rows);
    return 0;
  }

  Status change(unsigned gpu) const {
    const unsigned low = options_.low;
    switch (options_.action) {
      case Action::lock_clocks: return call_on(gpu, "nvmlDeviceSetGpuLockedClocks", low, options_.high);
      case Action::reset_clocks: return call_on(gpu, "nvmlDeviceResetGpuLockedClocks");
      case Action::lock_memory: return call_on(gpu, "nvmlDeviceSetMemoryLockedClocks", low, options_.high);
      case Action::reset_memory: return call_on(gpu, "nvmlDeviceResetMemoryLockedClocks");
      case Action::power_limit: return call_on(gpu, "nvmlDeviceSetPowerManagementLimit", low);
      case Action::persistence: return call_on(gpu, "nvmlDeviceSetPersistenceMode", low);
      default: return call_on(gpu, "nvmlPrivateSetVboost", low);
    }
  }

  int change_all(const std::vector<unsigned>& gpus) const {
    for (const unsigned gpu : gpus) {
      const Status status = change(gpu);
      if (status == nvml::not_supported) {
        // The real tool's trap: it exits 0.
        fmt::print("This setting is not supported for GPU {}.\nTreating as warning and moving on.\n",
                   pci_address(node_, gpu));
      } else if (status != nvml::success) {
        return give_up(gpu, status);
      }
    }
    fmt::print("All done.\n");
    return 0;
  }

  int give_up(unsigned gpu, Status status) const {
    fmt::print("Unable to do that for GPU {}: {}\nTerminating early due to previous errors.\n",
               pci_address(node_, gpu), error_text(status));
    return exit_status_of(status);
  }

  void* library_;
  const Node& node_;
  const Options& options_;
};

}  // namespace
}  // namespace smi

int smi_command(Words words) {
  const auto options = smi::parse_options(words.subspan(1));
  if (!options)
    return report({"nvidia-smi: " + options.error().what, options.error().next_step},
                  smi::exit_invalid_argument);
  const auto connection = Connection::open();
  if (!connection) return report(connection.error());
  const auto node = connection->read();
  if (!node) return report(node.error());
  const auto file = Folder::from_environment()->libraries() / "libnvidia-ml.so.1";
  void* const library = ::dlopen(file.c_str(), RTLD_NOW);
  if (library == nullptr)
    return report({"nvidia-smi cannot load " + file.string(), ""}, smi::exit_no_library);
  return smi::Tool(library, *node, *options).run();
}

}  // namespace gputare::sim
