#include "node/driver/nvidia/change.hpp"

#include <fmt/format.h>
#include <linux/capability.h>
#include <sys/prctl.h>

#include "base/os/gvisor.hpp"
#include "base/text.hpp"
#include "node/driver/nvidia/return_code.hpp"

namespace gputare::nvidia {
namespace {

/// Whether not even sudo could gain CAP_SYS_ADMIN here, because it was dropped for good, or this is not the
/// host's user namespace.
bool capability_is_out_of_reach() {
  constexpr std::string_view every_uid = " 4294967295";
  const auto uids = read_attribute("/proc/self/uid_map");
  return ::prctl(PR_CAPBSET_READ, CAP_SYS_ADMIN) == 0 || (uids && !trim(*uids).ends_with(every_uid));
}

// The driver tests for the capability, in the host's user namespace, and never looks at the uid.
Error missing_privilege(const std::string& evidence, bool as_root) {
  if (in_gvisor())
    return {
        "changing settings needs CAP_SYS_ADMIN on the host, and gVisor's is only the sandbox's: " + evidence,
        "lock from the host, and give --expect-clocks here"};
  const std::string in_container =
      "start the container with --cap-add SYS_ADMIN (a rootless one cannot have it), or lock from the host";
  if (as_root) return {"root lacks CAP_SYS_ADMIN on the host here: " + evidence, in_container};
  if (capability_is_out_of_reach())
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

std::vector<Change> changes_of(const GpuSettings& settings, const SettingsUndo& undo) {
  std::vector<Change> changes;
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

Change undo_of(Control control, const SettingsUndo& undo) {
  if (control == Control::persistence) return {control, 0};
  if (control == Control::vboost) return {control, undo.vboost.value_or(0)};
  if (control == Control::power_limit && undo.power_limit) return {control, undo.power_limit->value};
  if (control == Control::clock && undo.locked_clock) return {control, undo.locked_clock->value};
  return {control};
}

std::vector<std::string> smi_arguments(const Change& change, const std::string& uuid) {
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

std::string smi_command(const Change& change, const std::string& uuid) {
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
