#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "record/model/gpu.hpp"
#include "record/model/metric.hpp"
#include "record/model/rule_id.hpp"
#include "record/model/thresholds.hpp"

namespace gputare {

/// `pid:N`, `name:GLOB` or `container:NAME_OR_ID`: a process, with its descendants.
struct ProcessPattern {
  std::optional<int> pid;
  std::optional<std::string> name_glob;
  std::optional<std::string> container;
  /// With a name: only the processes of this user, who is given by uid or by a glob of the name.
  std::optional<std::string> user;
};

/// The most memory that no allowed process explains. With neither member set, the default applies.
struct MemoryLimit {
  std::optional<Bytes> bytes;
  std::optional<Ratio> share;
};

struct GatePolicy {
  MemoryLimit max_memory;
  Ratio max_busy = percent(5);
  std::optional<Celsius> max_temperature;
  Seconds settle = 0s;
  Seconds timeout = 15min;
};

/// The mildest verdict that makes the exit status non-zero.
enum class FailOn { inconclusive, contaminated, never };

constexpr auto names(FailOn /*tag*/) {
  return std::to_array<Named<FailOn>>({{FailOn::inconclusive, "inconclusive"},
                                       {FailOn::contaminated, "contaminated"},
                                       {FailOn::never, "never"}});
}

/// Everything that decides, given the facts. It is stored in the record.
struct Policy {
  GatePolicy gate;
  std::vector<ProcessPattern> own;
  std::vector<ProcessPattern> ignore;
  /// Rules whose effect the user changed.
  std::map<RuleId, Effect> effects;
  Thresholds thresholds;
  FailOn fail_on = FailOn::inconclusive;
  /// A lock made elsewhere, to judge against.
  std::optional<Megahertz> expected_clock;
  PartWanted part;
  /// The user whom the benchmark runs as, and whose processes a name in --own means.
  std::optional<unsigned> uid;
};

/// Some pattern is of a container, and may be its name.
bool names_containers(const Policy& policy);

/// The limit in bytes on this GPU: by default 10%, or 1 GiB on a headless NVIDIA GPU with its own
/// memory. Nothing if it would be a share of a total that is not known.
std::optional<Bytes> memory_limit(const MemoryLimit& limit, const GpuInfo& gpu, bool headless);

}  // namespace gputare
