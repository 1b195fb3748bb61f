#include "node/driver/nvidia/health.hpp"

#include <fmt/format.h>

#include <array>

#include "base/text.hpp"
#include "node/driver/nvidia/gpu.hpp"
#include "node/driver/nvidia/library.hpp"

namespace gputare::nvidia {
namespace {

constexpr double hottest = 200;

template <class Number>
Reading<Count> as_count(const Reading<Number>& number) {
  return in_unit<Count>(number, 1, 0xfffffffe);
}

Reading<bool> as_flag(const Reading<unsigned>& flag) {
  if (!flag) return flag.error();
  if (*flag > 1) return Missing::garbled;
  return *flag == 1;
}

/// Where a GPU has no such sensor or link, the driver may succeed with a zero.
template <class Unit, class Number>
Reading<Unit> unless_zero(const Reading<Number>& number, double most) {
  if (number && *number == 0) return Missing::not_supported;
  return in_unit<Unit>(number, 1, most);
}

Reading<double> read_field(Gpu& gpu, unsigned id) {
  nvml::FieldValue field{.fieldId = id};
  const auto answer = gpu.query(gpu.support(gpu.api().field_values, id), field, [&] {
    const nvml::Return code = gpu.api().field_values(gpu.handle(), 1, &field);
    return code == nvml::success ? code_of(field) : code;
  });
  return answer ? number_in(*answer) : answer.error();
}

Reading<Celsius> read_threshold(Gpu& gpu, unsigned threshold) {
  return unless_zero<Celsius>(gpu.read(gpu.api().temperature_threshold, threshold), hottest);
}

Reading<Watts> read_power_limit_in_force(Gpu& gpu) {
  const auto set = from_milliwatts(gpu.read(gpu.api().power_limit));
  const auto enforced = from_milliwatts(gpu.read(gpu.api().enforced_power_limit));
  // A failure to read either limit is reported, since that limit would otherwise be silently missing from the
  // settings.
  const bool set_has_failed = !set && !set.is(Missing::not_supported);
  return enforced.is(Missing::not_supported) || set_has_failed ? set : enforced;
}

Reading<std::string> read_vbios(Gpu& gpu) {
  std::array<char, nvml::vbios_size> buffer{};
  const auto answer = gpu.query(gpu.support(gpu.api().vbios), buffer, [&] {
    return gpu.api().vbios(gpu.handle(), buffer.data(), nvml::vbios_size);
  });
  if (!answer) return answer.error();
  std::string version = text_in(*answer);
  if (version.empty()) return Missing::not_supported;
  if (printable(version) != version) return Missing::garbled;
  return version;
}

void read_remapped_rows(Gpu& gpu, GpuHealth& health) {
  struct Rows {
    unsigned correctable = 0, uncorrectable = 0, pending = 0, failed = 0;
  } rows;
  const auto& function = gpu.api().remapped_rows;
  const auto answer = gpu.query(gpu.support(function), rows, [&] {
    return function(gpu.handle(), &rows.correctable, &rows.uncorrectable, &rows.pending, &rows.failed);
  });
  health.rows_remapped_correctable = as_count(member_of(answer, &Rows::correctable));
  health.rows_remapped_uncorrectable = as_count(member_of(answer, &Rows::uncorrectable));
  health.remap_pending = as_flag(member_of(answer, &Rows::pending));
  health.remap_failed = as_flag(member_of(answer, &Rows::failed));
}

void read_retired_pages(Gpu& gpu, GpuHealth& health) {
  const auto single_bit = as_count(read_field(gpu, nvml::single_bit_pages_field));
  const auto double_bit = as_count(read_field(gpu, nvml::double_bit_pages_field));
  health.pages_retired_single_bit = single_bit;
  health.pages_retired_double_bit = double_bit;
  health.pages_retired = single_bit ? double_bit : single_bit;
  if (health.pages_retired) health.pages_retired = *single_bit + *double_bit;
  health.retirement_pending = as_flag(gpu.read(gpu.api().retirement_pending));
  health.retirement_failed = Missing::not_supported;  // Only Xid 64 tells.
}

Reading<std::string> read_recovery_action(Gpu& gpu) {
  const auto action = in_unit<Count>(read_field(gpu, nvml::recovery_action_field), 1, 255);
  if (!action) return action.error();
  switch (static_cast<unsigned>(action->value)) {
    case nvml::no_recovery: return std::string{};
    case nvml::recover_by_reset: return std::string{"reset the GPU"};
    case nvml::recover_by_reboot: return std::string{"reboot the node"};
    case nvml::recover_by_drain: return std::string{"end its peer-to-peer traffic"};
    case nvml::recover_by_drain_and_reset: return std::string{"drain and reset the GPU"};
    default: return fmt::format("take recovery action {}", action->value);
  }
}

}  // namespace

Reading<Count> read_ecc_errors(Gpu& gpu, unsigned kind) {
  return in_unit<Count>(gpu.read(gpu.api().ecc_errors, kind, nvml::since_driver_load), 1, 0x1p53);
}

std::optional<Celsius> read_temperature_limit(Gpu& gpu) {
  for (const unsigned threshold : {nvml::operating_threshold, nvml::slowdown_threshold})
    if (const auto limit = read_threshold(gpu, threshold)) return *limit;
  return std::nullopt;
}

GpuHealth read_health(Gpu& gpu) {
  const nvml::Functions& api = gpu.api();
  GpuHealth health{
      .vbios = read_vbios(gpu),
      .corrected_errors = read_ecc_errors(gpu, nvml::corrected),
      .uncorrected_errors = read_ecc_errors(gpu, nvml::uncorrected),
      .recovery_action = read_recovery_action(gpu),
      .pcie_generation = unless_zero<Count>(gpu.read(api.pcie_generation), 16),
      .pcie_top_generation = unless_zero<Count>(gpu.read(api.pcie_top_generation), 16),
      .pcie_width = unless_zero<Count>(gpu.read(api.pcie_width), 32),
      .pcie_top_width = unless_zero<Count>(gpu.read(api.pcie_top_width), 32),
      .pcie_replays = as_count(gpu.read(api.pcie_replays)),
      .application_clock = in_megahertz(gpu.read(api.application_clock, nvml::graphics_clock)),
      .application_memory_clock = in_megahertz(gpu.read(api.application_clock, nvml::memory_clock)),
      .power_limit = read_power_limit_in_force(gpu),
      .default_power_limit = from_milliwatts(gpu.read(api.default_power_limit)),
      .memory_temperature = unless_zero<Celsius>(read_field(gpu, nvml::memory_temperature_field), hottest),
      .slowdown_temperature = read_threshold(gpu, nvml::slowdown_threshold),
      .memory_reserved = in_bytes(
          member_of(gpu.fill(api.memory_v2, {.version = nvml::memory_version}), &nvml::MemoryV2::reserved)),
      .encoder_busy = from_percent(gpu.read_current(api.encoder_utilization)),
      .decoder_busy = from_percent(gpu.read_current(api.decoder_utilization)),
  };
  read_remapped_rows(gpu, health);
  read_retired_pages(gpu, health);
  return health;
}

FaultEvents::~FaultEvents() {
  if (set_ != nullptr) api_.free_event_set(set_);
}

nvml::Return FaultEvents::subscribe() {
  // One unsupported type would make the driver register none.
  unsigned long long types = 0;
  if (const auto code = api_.supported_events(handle_, &types); code != nvml::success) return code;
  types &= nvml::xid_event | nvml::double_bit_event;
  if (types == 0) return nvml::not_supported;

  nvml::EventSet set = nullptr;
  if (const auto code = api_.create_event_set(&set); code != nvml::success) return code;
  const nvml::Return code = api_.register_events(handle_, types, set);
  if (code == nvml::success) {
    set_ = set;
  } else {
    api_.free_event_set(set);  // its state is undefined after a failure
  }
  return code;
}

bool FaultEvents::listen() {
  return set_ != nullptr || (!support_.is_lacking() && !support_.note(subscribe()));
}

std::vector<Fault> FaultEvents::take() {
  if (!listen()) return {};

  // A storm of faults must not hold up the tick. The rest stay queued.
  constexpr int most_at_once = 64;
  std::vector<Fault> faults;
  for (int taken = 0; taken < most_at_once; ++taken) {
    nvml::EventData event{};
    if (api_.next_event(set_, &event, 0) != nvml::success) break;
    if (event.eventType == nvml::xid_event) faults.push_back({.xid = static_cast<int>(event.eventData)});
    if (event.eventType == nvml::double_bit_event) faults.push_back({.uncorrectable_error = true});
  }
  return faults;
}

}  // namespace gputare::nvidia
