#pragma once

#include <array>
#include <tl/expected.hpp>

#include "base/names.hpp"

namespace gputare {

/// Why a reading has no value.
enum class Missing {
  failed,
  not_read,       // nobody asked this time
  not_supported,  // this kind of GPU never offers it
  no_permission,
  garbled,    // the driver's answer makes no sense
  asleep,     // the GPU is runtime-suspended, hence idle
  stale,      // it comes from firmware counters that have not moved since the last read
  resetting,  // a GPU reset is in progress
  device_lost,
  counter_reset,
  in_use,  // another profiler holds the counters
};

constexpr auto names(Missing /*tag*/) {
  return std::to_array<Named<Missing>>({
      {Missing::failed, "failed"},
      {Missing::not_read, "not-read"},
      {Missing::not_supported, "not-supported"},
      {Missing::no_permission, "no-permission"},
      {Missing::garbled, "garbled"},
      {Missing::asleep, "asleep"},
      {Missing::stale, "stale"},
      {Missing::resetting, "resetting"},
      {Missing::device_lost, "device-lost"},
      {Missing::counter_reset, "counter-reset"},
      {Missing::in_use, "in-use"},
  });
}

/// A value, or the reason there is none. Unlike a plain `tl::expected`, it is never zero by default.
template <class T>
class Reading : public tl::expected<T, Missing> {
  using Base = tl::expected<T, Missing>;

 public:
  Reading() : Reading(Missing::not_read) {}
  Reading(Missing why) : Base(tl::make_unexpected(why)) {}
  Reading(T value) : Base(std::move(value)) {}
  Reading(Base other) : Base(std::move(other)) {}

  [[nodiscard]] bool is(Missing why) const { return !this->has_value() && this->error() == why; }

  friend bool operator==(const Reading& a, const Reading& b) {
    return a.has_value() ? b.has_value() && *a == *b : b.is(a.error());
  }
};

}  // namespace gputare
