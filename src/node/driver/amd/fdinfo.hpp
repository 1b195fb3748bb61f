#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/files.hpp"
#include "base/reading.hpp"
#include "base/time.hpp"
#include "base/units.hpp"
#include "record/model/gpu.hpp"

namespace gputare::amd {

/// One opening of an amdgpu DRM device, as /proc/PID/fdinfo/FD shows it.
struct DrmClient {
  PciAddress gpu;
  /// Duplicated and inherited descriptors have the same id.
  std::optional<std::uint64_t> id;
  Reading<Bytes> vram;
  Reading<Bytes> gtt;
  /// The time spent on the graphics and compute engines. Work sent through KFD is not counted.
  std::optional<Seconds> engine_time;
};

/// Returns nothing for a descriptor that is not an amdgpu DRM client.
std::optional<DrmClient> parse_fdinfo(std::string_view text);

struct DrmProcess {
  /// The PID is in the namespace of the /proc that was searched.
  int pid = 0;
  bool holds_kfd = false;
  std::string name;
  std::vector<int> ancestors;
};

struct OpenDrmClient {
  DrmProcess process;
  DrmClient client;
};

/// Finds DRM clients in /proc. A search reads every descriptor of every process, so all GPUs share one,
/// and it is repeated sparingly. The descriptors that it found are read afresh each time.
class DrmClientFinder {
 public:
  explicit DrmClientFinder(Path procfs) : procfs_(std::move(procfs)) {}

  void search_if_due();

  /// Returns this GPU's clients by rising PID. Other users' processes are hidden from all but root.
  std::vector<OpenDrmClient> open_clients(const PciAddress& gpu);

 private:
  struct Descriptor {
    DrmProcess process;
    PciAddress gpu;
    Path fdinfo;
  };

  void search_process(int pid);

  const Path procfs_;
  std::mutex mutex_;
  std::vector<Descriptor> found_;
  Time next_search_;
};

}  // namespace gputare::amd
