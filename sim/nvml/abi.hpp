// NVML's types, as its callers see them. They are written apart from gputare's own declarations on
// purpose: a mistake in one shows against the other, and against pynvml.
#pragma once

#include <array>
#include <cstdint>

namespace gputare::sim::nvml {

enum Status : int {
  success = 0,
  uninitialized = 1,
  invalid_argument = 2,
  not_supported = 3,
  no_permission = 4,
  not_found = 6,
  insufficient_size = 7,
  driver_not_loaded = 9,
  timeout = 10,
  in_use = 19,
  version_mismatch = 25,
  deprecated = 26,
  unknown = 999,
};

enum ClockType : unsigned { graphics_clock, sm_clock, memory_clock, video_clock };

inline constexpr unsigned no_instance = 0xffffffff;

/// GPU instance ids are not the slots that instances are listed by.
constexpr unsigned gpu_instance_id(unsigned slot) { return slot + 1; }

template <class Struct>
constexpr unsigned version_of(unsigned number) {
  return static_cast<unsigned>(sizeof(Struct)) | number << 24U;
}

struct PciInfo {
  std::array<char, 16> legacy_bus_id;
  unsigned domain, bus, device, device_id, subsystem_id;
  std::array<char, 32> bus_id;
};

struct Memory {
  std::uint64_t total, free, used;
};

struct MemoryV2 {
  unsigned version;
  std::uint64_t total, reserved, free, used;
};

struct Utilization {
  unsigned gpu, memory;
};

struct Temperature {
  unsigned version, sensor;
  int celsius;
};

struct MarginTemperature {
  unsigned version;
  int celsius;
};

struct ClockOffset {
  unsigned version, type, pstate;
  int mhz, min_mhz, max_mhz;
};

struct ViolationTime {
  std::uint64_t reference_microseconds, nanoseconds;
};

struct FieldValue {
  enum Type : unsigned { u32 = 1, u64 = 3, i32 = 5 };
  unsigned id, scope;
  std::int64_t timestamp_microseconds, latency_microseconds;
  Type type;
  Status status;
  std::uint64_t value;
};

struct ProcessV1 {
  unsigned pid;
  std::uint64_t bytes;
};

struct ProcessV2 {
  unsigned pid;
  std::uint64_t bytes;
  unsigned gpu_instance, compute_instance;
};

/// What the first 535 drivers wrote where callers expected `ProcessV2`.
struct ProcessWide {
  ProcessV2 process;
  std::uint64_t protected_bytes;
};

struct ProcessUtilization {
  unsigned pid;
  std::uint64_t timestamp_microseconds;
  unsigned sm, memory, encoder, decoder;
};

struct GpmSupport {
  unsigned version, supported;
};

struct GpmMetric {
  unsigned id;
  Status status;
  double value;
  std::array<const char*, 3> names;
};

struct GpmSample;

/// The array is as short as the oldest callers'.
struct GpmRequest {
  unsigned version, count;
  const GpmSample *older, *newer;
  std::array<GpmMetric, 98> metrics;
};

/// What a device handle points to.
struct Device {
  unsigned gpu;
  unsigned mig_instance;
};

struct EventData {
  const Device* device;
  std::uint64_t type, data;
  unsigned gpu_instance, compute_instance;
};

static_assert(sizeof(PciInfo) == 68 && sizeof(MemoryV2) == 40 && sizeof(FieldValue) == 40);
static_assert(sizeof(ProcessV1) == 16 && sizeof(ProcessV2) == 24 && sizeof(ProcessWide) == 32);
static_assert(sizeof(ProcessUtilization) == 32 && sizeof(EventData) == 32);

}  // namespace gputare::sim::nvml
