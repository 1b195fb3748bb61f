#pragma once

#include <optional>
#include <vector>

#include "node/driver/nvidia/gpu.hpp"
#include "record/model/event.hpp"
#include "record/model/health.hpp"

namespace gputare::nvidia {

/// Software starts to slow a GPU at its highest operating temperature, and the hardware a little above that.
std::optional<Celsius> read_temperature_limit(Gpu& gpu);
GpuHealth read_health(Gpu& gpu);

/// `kind` is `nvml::corrected` or `nvml::uncorrected`.
Reading<Count> read_ecc_errors(Gpu& gpu, unsigned kind);

/// One GPU's Xids and double-bit ECC errors. NVML never delivers what happened before the subscription,
/// so an old fault cannot condemn a new run.
class FaultEvents {
 public:
  explicit FaultEvents(const Gpu& gpu) : api_(gpu.api()), handle_(gpu.handle()) {}
  ~FaultEvents();
  FaultEvents(const FaultEvents&) = delete;
  FaultEvents& operator=(const FaultEvents&) = delete;

  /// Subscribes, unless that is done or impossible. Returns false if faults will not be reported.
  bool listen();

  /// Returns the faults that have arrived, without waiting.
  std::vector<Fault> take();

 private:
  nvml::Return subscribe();

  const nvml::Functions& api_;
  nvml::Handle handle_;
  nvml::EventSet set_ = nullptr;
  Support support_;
};

}  // namespace gputare::nvidia
