#pragma once

#include <array>
#include <cstdint>

// The types and constants of DCGM that we use. Each trailing comment is the name in its headers, which
// tests/e2e/test_dcgm_declarations.py holds them against.

namespace gputare::nvidia::dcgm {

using Handle = std::uintptr_t;  // dcgmHandle_t
using Return = int;             // dcgmReturn_t

constexpr Return success = 0;                    // DCGM_ST_OK
constexpr Return not_supported = -6;             // DCGM_ST_NOT_SUPPORTED
constexpr Return no_data = -14;                  // DCGM_ST_NO_DATA
constexpr Return no_permission = -17;            // DCGM_ST_NO_PERMISSION
constexpr Return gpu_is_lost = -18;              // DCGM_ST_GPU_IS_LOST
constexpr Return function_not_found = -20;       // DCGM_ST_FUNCTION_NOT_FOUND
constexpr Return requires_root = -29;            // DCGM_ST_REQUIRES_ROOT
constexpr Return module_not_loaded = -33;        // DCGM_ST_MODULE_NOT_LOADED
constexpr Return in_use = -34;                   // DCGM_ST_IN_USE
constexpr Return profiling_not_supported = -36;  // DCGM_ST_PROFILING_NOT_SUPPORTED
constexpr Return profiling_library_error = -37;  // DCGM_ST_PROFILING_LIBRARY_ERROR
constexpr Return needs_several_passes = -38;     // DCGM_ST_PROFILING_MULTI_PASS

constexpr unsigned most_gpus = 32;         // DCGM_MAX_NUM_DEVICES
constexpr unsigned automatic_updates = 1;  // DCGM_OPERATION_MODE_AUTO
constexpr unsigned empty_group = 1;        // DCGM_GROUP_EMPTY
constexpr unsigned gpu_entity = 1;         // DCGM_FE_GPU
constexpr unsigned live_data = 1;          // DCGM_FV_FLAG_LIVE_DATA
constexpr unsigned short uuid_field = 54;  // DCGM_FI_DEV_UUID

constexpr unsigned short double_type = 'd';   // DCGM_FT_DOUBLE
constexpr unsigned short integer_type = 'i';  // DCGM_FT_INT64

constexpr double blank_double = 140737488355328.0;             // DCGM_FP64_BLANK
constexpr double unsupported_double = 140737488355330.0;       // DCGM_FP64_NOT_SUPPORTED
constexpr double forbidden_double = 140737488355331.0;         // DCGM_FP64_NOT_PERMISSIONED
constexpr long long blank_integer = 0x7ffffffffffffff0;        // DCGM_INT64_BLANK
constexpr long long unsupported_integer = 0x7ffffffffffffff2;  // DCGM_INT64_NOT_SUPPORTED
constexpr long long forbidden_integer = 0x7ffffffffffffff3;    // DCGM_INT64_NOT_PERMISSIONED

constexpr unsigned connection_version = 0x02000010;  // dcgmConnectV2Params_version2
constexpr unsigned value_version = 0x02001020;       // dcgmFieldValue_version2

struct Connection {  // dcgmConnectV2Params_v2
  unsigned version;
  unsigned persistAfterDisconnect;
  unsigned timeoutMs;
  unsigned addressIsUnixSocket;
};

struct Entity {  // dcgmGroupEntityPair_t
  unsigned entityGroupId;
  unsigned entityId;
};

union Value {  // decltype(dcgmFieldValue_v2::value)
  long i64;
  double dbl;
  std::array<char, 256> str;
  std::array<char, 4096> blob;
};

struct FieldValue {  // dcgmFieldValue_v2
  unsigned version;
  unsigned entityGroupId;
  unsigned entityId;
  unsigned short fieldId;
  unsigned short fieldType;
  int status;
  unsigned unused;
  long ts;
  Value value;
};

}  // namespace gputare::nvidia::dcgm
