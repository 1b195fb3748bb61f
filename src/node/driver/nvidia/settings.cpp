#include "node/driver/nvidia/settings.hpp"

#include <fmt/format.h>
#include <linux/capability.h>
#include <sys/prctl.h>

#include "base/container_engine.hpp"
#include "base/os/gvisor.hpp"
#include "base/os/user.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "node/driver/nvidia/library.hpp"

namespace gputare::nvidia {
namespace {

using Text = std::optional<std::string>;

Text on_or_off(const Reading<unsigned>& mode) {
  if (!mode || *mode > nvml::enabled) return std::nullopt;
  return *mode == nvml::enabled ? "on" : "off";
}

Text compute_mode(Gpu& gpu) {
  const auto mode = gpu.read(gpu.api().compute_mode);
  if (!mode) return std::nullopt;
  switch (*mode) {
    case nvml::compute_default: return "default";
    case nvml::compute_prohibited: return "prohibited";
    case nvml::compute_exclusive: return "exclusive-process";
    default: return std::nullopt;
  }
}

Text clock_offset(Gpu& gpu, unsigned clock) {
  const auto offset =
      gpu.fill(gpu.api().clock_offset,
               {.version = nvml::clock_offset_version, .type = clock, .pstate = nvml::fastest_state}, clock);
  return offset ? Text(fmt::format("{:+} MHz", offset->clockOffsetMHz)) : std::nullopt;
}

/// Whether not even sudo could gain CAP_SYS_ADMIN here, because it was dropped for good, or this is not the
/// host's user namespace.
bool capability_is_out_of_reach() {
  return ::prctl(PR_CAPBSET_READ, CAP_SYS_ADMIN) == 0 || !in_host_user_namespace();
}

// The driver tests for the capability, in the host's user namespace, and never looks at the uid.
Error missing_privilege(const std::string& evidence, bool as_root) {
  if (in_gvisor())
    return {
        "changing settings needs CAP_SYS_ADMIN on the host, and gVisor's is only the sandbox's: " + evidence,
        "lock from the host, and give --expect-clocks here"};
  const std::string in_container =
      fmt::format("add the capability ({}), which a rootless container cannot have, or lock from the host",
                  words_of(own_container_engine()).admin_capability);
  if (as_root) return {"root lacks CAP_SYS_ADMIN on the host here: " + evidence, in_container};
  if (capability_is_out_of_reach() || own_container_engine() == ContainerEngine::kubernetes)
    return {"changing settings needs CAP_SYS_ADMIN on the host, which this container lacks: " + evidence,
            in_container};
  return {"changing settings needs root: " + evidence, "run gputare with sudo"};
}

std::string advice_if_unsupported(Control control) {
  switch (control) {
    case Control::persistence: return "use gputare run, which holds the GPU open instead";
    case Control::power_limit: return "run without --power-limit";
    case Control::vboost: return "run without --vboost";
    case Control::memory_clock: return "run without --lock-memory-clocks";
    case Control::clock: break;
  }
  return "run without --lock-clocks";
}

}  // namespace

std::vector<Setting> read_settings(Gpu& gpu) {
  const nvml::Functions& api = gpu.api();
  std::vector<Setting> settings;
  const auto add = [&](const char* name, const Text& value, const Text& default_value = std::nullopt) {
    if (value) settings.push_back({name, *value, default_value});
  };
  const auto add_quantity = [&]<class T>(const char* name, const Reading<T>& value, const Reading<T>& usual) {
    if (value) settings.push_back(setting_of(name, *value, usual ? std::optional{*usual} : std::nullopt));
  };
  const auto watts = [&](const auto& function) { return from_milliwatts(gpu.read(function)); };
  const auto megahertz = [&](const auto& function, unsigned clock) {
    return in_megahertz(gpu.read(function, clock));
  };

  add_quantity(power_limit_setting, watts(api.power_limit), watts(api.default_power_limit));
  add_quantity(enforced_power_limit_setting, watts(api.enforced_power_limit), Reading<Watts>{});
  for (const auto& [name, clock] : {std::pair{application_clock_setting, nvml::graphics_clock},
                                    std::pair{"application-memory-clock", nvml::memory_clock}})
    add_quantity(name, megahertz(api.application_clock, clock),
                 megahertz(api.default_application_clock, clock));
  add("clock-offset", clock_offset(gpu, nvml::graphics_clock), "+0 MHz");
  add("memory-clock-offset", clock_offset(gpu, nvml::memory_clock), "+0 MHz");
  add("ecc", on_or_off(gpu.read_current(api.ecc_mode)), on_or_off(gpu.read(api.default_ecc_mode)));
  add("mig", on_or_off(gpu.read_current(api.mig_mode)), "off");
  // These two do not change how fast a kernel runs, so no value of theirs is unusual.
  add(persistence_setting, on_or_off(gpu.read(api.persistence_mode)));
  add("compute-mode", compute_mode(gpu));
  return settings;
}

std::string_view describe(Control control) {
  switch (control) {
    case Control::persistence: return "persistence mode";
    case Control::power_limit: return "the power limit";
    case Control::vboost: return "vboost";
    case Control::memory_clock: return "the memory clock";
    case Control::clock: break;
  }
  return "the clock";
}

std::vector<SettingChange> changes_of(const GpuSettings& settings, const SettingsUndo& undo) {
  std::vector<SettingChange> changes;
  if (undo.persistence_was_off) changes.push_back({Control::persistence, 1});
  if (settings.power_limit) changes.push_back({Control::power_limit, settings.power_limit->value});
  if (settings.vboost) changes.push_back({Control::vboost, *settings.vboost});
  if (settings.memory_clock) changes.push_back({Control::memory_clock, settings.memory_clock->value});
  if (settings.clock) {
    changes.push_back({Control::clock, settings.clock->value});
  } else if (settings.named_clock) {
    changes.push_back({.control = Control::clock, .base = true});
  }
  return changes;
}

SettingChange undo_of(Control control, const SettingsUndo& undo) {
  if (control == Control::persistence) return {control, 0};
  if (control == Control::vboost) return {control, undo.vboost.value_or(0)};
  if (control == Control::power_limit && undo.power_limit) return {control, undo.power_limit->value};
  if (control == Control::clock && undo.locked_clock) return {control, undo.locked_clock->value};
  return {control};
}

std::vector<std::string> smi_arguments(const SettingChange& change, const std::string& uuid) {
  const std::string value = change.base ? "tdp" : fmt::format("{}", change.value.value_or(0));
  switch (change.control) {
    case Control::persistence: return {"-i", uuid, "-pm", value};
    case Control::power_limit: return {"-i", uuid, "-pl", value};
    case Control::vboost: return {"boost-slider", "-i", uuid, "--vboost", value};
    case Control::memory_clock:
    case Control::clock: break;
  }
  const bool memory = change.control == Control::memory_clock;
  if (change.releases()) return {"-i", uuid, memory ? "-rmc" : "-rgc"};
  return {"-i", uuid, memory ? "-lmc" : "-lgc", value + ',' + value};
}

std::string smi_command(const SettingChange& change, const std::string& uuid) {
  return "sudo nvidia-smi " + shell_words(smi_arguments(change, uuid));
}

tl::unexpected<SetterFailure> setter_failure(Control control, unsigned code, const std::string& evidence,
                                             bool as_root) {
  SetterFailure result{.unsupported = why_missing(code) == Missing::not_supported};
  if (code == nvml::no_permission) {
    result.failure = {.error = missing_privilege(evidence, as_root), .denied = true};
  } else if (result.unsupported) {
    result.failure.error = {
        fmt::format("this GPU or its driver cannot set {}: {}", describe(control), evidence),
        advice_if_unsupported(control)};
  } else {
    // A call that broke off may have taken effect.
    result.failure = {.error = {evidence, "see what `nvidia-smi` and `sudo dmesg` say"},
                      .changed = code == nvml::unknown_error || code == nvml::timeout};
  }
  return tl::make_unexpected(std::move(result));
}

}  // namespace gputare::nvidia
