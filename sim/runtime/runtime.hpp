// What the simulated CUDA and HIP have in common. One thread of a process may use them.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "base/os/unique_fd.hpp"
#include "sim/model/faults.hpp"
#include "sim/model/link.hpp"
#include "sim/work/visible.hpp"

namespace gputare::sim::runtime {

/// The two APIs give these the same numbers.
enum Status : int {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  not_initialized = 3,
  no_device = 100,
  invalid_device = 101,
  invalid_context = 201,
  no_binary = 209,
  peer_unsupported = 217,
  invalid_ptx = 218,
  ptx_too_new = 222,
  invalid_handle = 400,
  not_found = 500,
  not_ready = 600,
  illegal_address = 700,
  peer_already_enabled = 704,
  peer_not_enabled = 705,
  unknown = 999,
};

using Address = std::uint64_t;

struct Entry {
  std::string name;
  std::size_t parameter_bytes = 0;
  unsigned most_threads = 1024;
  bool needs_exactly_those = false;
};

using Module = std::vector<Entry>;

struct Marker {
  std::optional<double> time;
};

/// A process on one GPU. All of its streams are one queue.
struct Context {
  explicit Context(const Folder& folder) : link(folder) {}

  VisibleGpu device{};
  Link link;
  int key = 0;
  std::vector<UniqueFd> device_files;
  unsigned users = 0;
  GpuSet peers;
  std::list<Module> modules;
  std::list<Marker> markers;
  std::list<int> streams;

  /// When all that is queued will be done.
  double idle_at = 0;
  /// Copies in a row go to the node as one launch.
  std::optional<Load> copies;
  /// What queued work does to memory. It shows only once the host has waited that long.
  std::deque<std::pair<double, std::function<void()>>> effects;
};

/// One call of the API, once its faults have struck.
struct Call {
  Status status = success;
  Node node;
  Faults faults;
  Context* context = nullptr;

  const Spec& spec() const { return node.gpus[context->device.gpu].spec(); }
};

/// For a call that needs no start, that needs a start, that names a device, and that needs a current context.
Call enter_library(const char* function);
Call enter(const char* function);
Call enter(const char* function, int ordinal);
Call enter_context(const char* function);

Status initialize(const char* function);
/// By ordinal, as the visibility variables stood at the start.
const std::vector<VisibleGpu>& devices();
const VisibleGpu& device_at(int ordinal);
unsigned sm_count(const Node& node, const VisibleGpu& device);

Status retain_context(const Call& call, int ordinal, Context** context);
Status release_context(int ordinal);
bool is_context(const Context* context);
Status make_current(Context* context);

/// Whether `handle` is the address of one of `items`.
template <class Items>
bool owns(const Items& items, const void* handle) {
  return std::ranges::any_of(items, [&](const auto& item) { return &item == handle; });
}

/// The null stream, or one of the context's.
inline bool has_stream(const Context& context, const void* stream) {
  return stream == nullptr || owns(context.streams, stream);
}

/// Queues a launch, whose `seconds` are set.
void occupy(Context& context, const Load& load);
/// Queues an effect behind all that is queued.
void then(Context& context, std::function<void()> effect);
void synchronize(Context& context);

Status create_stream(const char* function, void** stream);
Status create_marker(const char* function, Marker** marker);
Status record(const char* function, Marker* marker, const void* stream);
Status wait_for(const char* function, const Marker* marker);
Status elapsed(const char* function, float* milliseconds, const Marker* first, const Marker* second);

}  // namespace gputare::sim::runtime
