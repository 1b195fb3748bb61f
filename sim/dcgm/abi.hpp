// DCGM's types, as its callers see them, written apart from gputare's own declarations.
#pragma once

#include <array>
#include <cstdint>

namespace gputare::sim::dcgm {

using Handle = std::uintptr_t;

enum Status : int {
  ok = 0,
  bad_parameter = -1,
  not_configured = -5,
  not_supported = -6,
  uninitialized = -10,
  version_mismatch = -12,
  no_data = -14,
  not_watched = -16,
  no_connection = -21,
  duplicate_key = -26,
  requires_root = -29,
  profiling_not_supported = -36,
  profiling_library_error = -37,
};

struct Connection {
  unsigned version, persist, timeout_ms, is_unix_socket;
};

struct Entity {
  unsigned kind, id;
};

struct FieldValue {
  unsigned version;
  Entity entity;
  std::uint16_t field, type;
  Status status;
  unsigned unused;
  std::int64_t microseconds;
  union {
    std::int64_t integer;
    double real;
    std::array<char, 4096> text;
  };
};
static_assert(sizeof(FieldValue) == 4128);

template <class Struct>
constexpr unsigned second_version = static_cast<unsigned>(sizeof(Struct)) | 2U << 24U;

inline constexpr double blank_real = 0x1p47;
inline constexpr std::int64_t blank_integer = 0x7fff'ffff'ffff'fff0;

}  // namespace gputare::sim::dcgm
