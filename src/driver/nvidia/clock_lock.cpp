#include "driver/nvidia/clock_lock.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "base/quantity_text.hpp"

namespace gputare::nvidia {
namespace {

/// `ask(&count, clocks)` fills a table. The result is ascending.
template <class Ask>
Reading<std::vector<Megahertz>> read_clock_table(const Ask& ask) {
  unsigned count = 2048;  // the longest table seen has 261 entries
  std::vector<unsigned> table(count);
  if (const nvml::Return code = ask(&count, table.data()); code != nvml::success) return why_missing(code);
  if (count == 0) return Missing::not_supported;
  if (count > table.size()) return Missing::garbled;

  std::vector<Megahertz> clocks;
  for (const unsigned entry : std::span(table).first(count)) {
    const auto clock = in_megahertz(entry);
    if (!clock) return clock.error();
    clocks.push_back(*clock);
  }
  std::ranges::sort(clocks, {}, &Megahertz::value);
  return clocks;
}

std::string reset_command(const GpuInfo& info) {
  return fmt::format("sudo nvidia-smi -i {} -rgc", info.uuid);
}

Result<Megahertz> nearest_supported(Gpu& gpu, const GpuInfo& info, Megahertz wanted) {
  const auto clocks = read_supported_clocks(gpu);
  if (clocks) {
    if (wanted < clocks->front() || wanted > clocks->back())
      return fail(fmt::format("{} is outside its range of {:.0f} to {}", to_text(wanted),
                              clocks->front().value, to_text(clocks->back())),
                  "choose a clock in that range");
    // Of two that are equally near this takes the lower, which the GPU is more likely to hold.
    return std::ranges::min(*clocks, {}, [&](Megahertz clock) { return std::abs((clock - wanted).value); });
  }

  if (!clocks.is(Missing::not_supported) || !info.top_clock)
    return fail(fmt::format("its supported clocks cannot be read ({})", name_of(clocks.error())),
                "see what `nvidia-smi -q -d SUPPORTED_CLOCKS` says");
  // With no table, the driver picks the step.
  if (wanted < Megahertz{1} || wanted > *info.top_clock)
    return fail(
        fmt::format("{} is outside its range, which ends at {}", to_text(wanted), to_text(*info.top_clock)),
        "choose a clock in that range");
  return Megahertz{std::round(wanted.value)};
}

Error why_refused(std::string_view call, nvml::Return code) {
  const std::string failure = describe_failure(call, code);
  // The driver tests for the capability, in the host's user namespace, and never looks at the uid.
  if (code == nvml::no_permission && ::geteuid() == 0)
    return {"this process is root, but lacks CAP_SYS_ADMIN on the host: " + failure,
            "start the container with --cap-add SYS_ADMIN (a rootless one cannot have it), or lock the "
            "clocks from the host"};
  if (code == nvml::no_permission) return {"changing clocks needs root: " + failure, "run gputare with sudo"};
  if (why_missing(code) == Missing::not_supported)
    return {"this GPU or its driver does not offer locked clocks: " + failure, "run without --lock-clocks"};
  return {failure, "see what `nvidia-smi` and `sudo dmesg` say"};
}

}  // namespace

Reading<std::vector<Megahertz>> read_supported_clocks(Gpu& gpu) {
  const nvml::Functions& api = gpu.api();
  auto memory_clocks = read_clock_table([&](unsigned* count, unsigned* table) {
    return api.supported_memory_clocks(gpu.handle(), count, table);
  });
  if (!memory_clocks) return memory_clocks;
  const auto highest = static_cast<unsigned>(memory_clocks->back().value);
  return read_clock_table([&](unsigned* count, unsigned* table) {
    return api.supported_clocks(gpu.handle(), highest, count, table);
  });
}

Reading<Megahertz> widest_step(std::span<const Megahertz> clocks) {
  if (clocks.size() < 2) return Missing::not_supported;
  Megahertz widest{0};
  for (std::size_t upper = 1; upper < clocks.size(); ++upper)
    widest = std::max(widest, clocks[upper] - clocks[upper - 1]);
  return widest;
}

Result<SettingsPlan> plan_lock(Gpu& gpu, const GpuInfo& info, Megahertz wanted) {
  const nvml::Functions& api = gpu.api();
  if (!api.lock_clocks.exists() || !api.reset_clocks.exists())
    return fail("this driver cannot lock and reset clocks",
                "upgrade the driver, or run without --lock-clocks");
  if (gpu.read(api.architecture).value_or(nvml::volta) < nvml::volta)
    return fail("GPUs older than Volta cannot lock their clocks",
                "set application clocks with `nvidia-smi -ac`, and give --expect-clocks");
  const auto clock = nearest_supported(gpu, info, wanted);
  if (!clock) return fail(clock.error());
  return SettingsPlan{.settings = {.clock = *clock}, .mend = reset_command(info)};
}

ChangeResult<> lock(const Gpu& gpu, Megahertz clock) {
  const auto& function = gpu.api().lock_clocks;
  const auto megahertz = static_cast<unsigned>(clock.value);
  const nvml::Return code = function(gpu.handle(), megahertz, megahertz);
  if (code == nvml::success) return {};
  // No getter could tell whether a call that broke off took effect.
  const bool may_have_changed = code == nvml::unknown_error || code == nvml::timeout;
  return tl::make_unexpected(ChangeFailure{why_refused(function.name(), code), may_have_changed});
}

Result<> unlock(const Gpu& gpu, const GpuInfo& info) {
  const auto& function = gpu.api().reset_clocks;
  const nvml::Return code = function(gpu.handle());
  if (code == nvml::success) return {};
  return fail(why_refused(function.name(), code).what, reset_command(info));
}

}  // namespace gputare::nvidia
