// What every NVML function goes through: counting, injected faults, and the checks of its handle.
#pragma once

#include <unistd.h>

#include <cstring>
#include <optional>
#include <string_view>
#include <type_traits>

#include "sim/model/faults.hpp"
#include "sim/model/node.hpp"
#include "sim/model/physics.hpp"
#include "sim/model/sensing.hpp"
#include "sim/nvml/abi.hpp"

namespace gputare::sim::nvml {

struct Call {
  /// Anything but success ends the call.
  Status status = success;
  Node node;
  Faults faults;
  Device device{0, no_instance};

  const Gpu& gpu() const { return node.gpus[device.gpu]; }
  const Spec& spec() const { return gpu().spec(); }
  OperatingPoint point() const { return operating_point(node, device.gpu); }
  /// A replayed GPU lacks what its log lacks.
  bool offers(Column column) const { return !gpu().logged || (*gpu().logged)[column].has_value(); }
  /// The log's own figure, while a replay plays.
  std::optional<double> logged(Column column) const {
    const LoggedRow* row = replayed_row(node, device.gpu);
    return row != nullptr ? (*row)[column] : std::nullopt;
  }
  bool is_instance() const { return device.mig_instance != no_instance; }
  unsigned mig_instances() const { return node.mig_instances(device.gpu); }
  /// Memory and processes of a partitioned GPU as a whole are for its administrator.
  bool parent_is_closed() const { return mig_instances() > 0 && !is_instance() && !is_privileged(); }
  bool is_privileged() const { return node.driver.obeys(::geteuid()); }
};

/// Clocks, power and health belong to a whole GPU, and are refused on a MIG instance's handle.
enum class Scope : std::uint8_t { whole_gpu, gpu_or_instance };

/// For `nvmlInit`, which needs no session.
Call enter_driver(const char* function, std::optional<unsigned> gpu = std::nullopt);
Call enter(const char* function);
Call enter(const char* function, const Device* device, Scope scope = Scope::whole_gpu);
inline Call enter_any(const char* function, const Device* device) {
  return enter(function, device, Scope::gpu_or_instance);
}

/// Lets `body` fill `*out`. It may return a status; if it returns nothing, it succeeded.
template <class T, class Body>
Status answer(const Call& call, T* out, Body body) {
  if (call.status != success) return call.status;
  if (out == nullptr) return invalid_argument;
  if (call.faults.garbage) {
    std::memset(static_cast<void*>(out), 0xff,
                sizeof(T));  // NOLINT(bugprone-sizeof-expression): T may be a handle
    return success;
  }
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
    return success;
  } else {
    return body();
  }
}

/// Answers with the value that `body` gives, or "not supported" if it gives none.
template <class T, class Body>
Status answer_value(const Call& call, T* out, Body body) {
  return answer(call, out, [&] {
    const std::optional<T> value = body(call);
    if (!value) return not_supported;
    *out = *value;
    return success;
  });
}

template <class T>
std::optional<T> only_if(bool supported, T value) {
  return supported ? std::optional(value) : std::nullopt;
}

template <class Body>
Status answer_text(const Call& call, char* out, unsigned capacity, Body body) {
  if (call.status != success) return call.status;
  if (out == nullptr) return invalid_argument;
  const std::string text =
      call.faults.garbage ? std::string(capacity, '\xff') : std::string(body(call)) + '\0';
  if (text.size() > capacity) return insufficient_size;
  text.copy(out, text.size());
  return success;
}

/// NVML's protocol for lists: `*count` brings the capacity and takes back the length.
template <class Item, class Items>
Status copy_list(const Items& items, unsigned* count, Item* out) {
  const unsigned capacity = out == nullptr ? 0 : *count;
  *count = static_cast<unsigned>(items.size());
  if (*count > capacity) return insufficient_size;
  std::ranges::copy(items, out);
  return success;
}

std::uint64_t microseconds_since_1970();

}  // namespace gputare::sim::nvml
