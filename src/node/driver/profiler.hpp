#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "base/reading.hpp"
#include "base/result.hpp"

namespace gputare {

/// A watch of some of one GPU's profiling counters, which ends with this object.
class Profiler {
 public:
  virtual ~Profiler() = default;

  /// "gpm" or "dcgm".
  [[nodiscard]] virtual std::string_view source() const = 0;
  /// Returns each field's mean since the last read, as a ratio or in bytes a second. A field is `not_read` if
  /// the driver has nothing new yet.
  virtual std::vector<Reading<double>> read() = 0;
};

struct NoProfiler {
  Missing why = Missing::not_supported;
  Error cause;
};

using OpenedProfiler = tl::expected<std::unique_ptr<Profiler>, NoProfiler>;

inline tl::unexpected<NoProfiler> no_profiler(Missing why, std::string what, std::string next_step = {}) {
  return tl::make_unexpected(NoProfiler{why, {std::move(what), std::move(next_step)}});
}

/// Returns `garbled` for a value that no GPU can give, because drivers hand out NaN and report success.
inline Reading<double> counter_value(double value, bool is_ratio) {
  // Two counters that are latched a moment apart give a little over 100%.
  const double most = is_ratio ? 1.05 : 1e14;
  if (value >= 0 && value <= most) return value;
  return Missing::garbled;
}

namespace nvidia {
/// Stops the DCGM engine that runs in this process, if one does. Killing such an engine has been known to
/// freeze a GPU.
void shut_down_dcgm();
}  // namespace nvidia

}  // namespace gputare
