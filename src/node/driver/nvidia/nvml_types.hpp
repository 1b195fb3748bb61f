#pragma once

#include <array>

// The types and constants of NVML that we use, so that building needs no CUDA toolkit.
//
// Each trailing comment is the name in nvml.h. tests/e2e/test_nvml_declarations.py turns every line of
// this file into a check against the real header, and fails on a line that it cannot read.

namespace gputare::nvidia::nvml {

using Handle = struct OpaqueDevice*;        // nvmlDevice_t
using EventSet = struct OpaqueEventSet*;    // nvmlEventSet_t
using GpmSample = struct OpaqueGpmSample*;  // nvmlGpmSample_t
using Return = unsigned;                    // nvmlReturn_t

constexpr Return success = 0;                     // NVML_SUCCESS
constexpr Return uninitialized = 1;               // NVML_ERROR_UNINITIALIZED
constexpr Return invalid_argument = 2;            // NVML_ERROR_INVALID_ARGUMENT
constexpr Return not_supported = 3;               // NVML_ERROR_NOT_SUPPORTED
constexpr Return no_permission = 4;               // NVML_ERROR_NO_PERMISSION
constexpr Return not_found = 6;                   // NVML_ERROR_NOT_FOUND
constexpr Return insufficient_size = 7;           // NVML_ERROR_INSUFFICIENT_SIZE
constexpr Return insufficient_power = 8;          // NVML_ERROR_INSUFFICIENT_POWER
constexpr Return driver_not_loaded = 9;           // NVML_ERROR_DRIVER_NOT_LOADED
constexpr Return timeout = 10;                    // NVML_ERROR_TIMEOUT
constexpr Return irq_issue = 11;                  // NVML_ERROR_IRQ_ISSUE
constexpr Return function_not_found = 13;         // NVML_ERROR_FUNCTION_NOT_FOUND
constexpr Return gpu_is_lost = 15;                // NVML_ERROR_GPU_IS_LOST
constexpr Return reset_required = 16;             // NVML_ERROR_RESET_REQUIRED
constexpr Return blocked_by_system = 17;          // NVML_ERROR_OPERATING_SYSTEM
constexpr Return library_mismatch = 18;           // NVML_ERROR_LIB_RM_VERSION_MISMATCH
constexpr Return in_use = 19;                     // NVML_ERROR_IN_USE
constexpr Return argument_version_mismatch = 25;  // NVML_ERROR_ARGUMENT_VERSION_MISMATCH
constexpr Return deprecated = 26;                 // NVML_ERROR_DEPRECATED
constexpr Return gpu_not_found = 28;              // NVML_ERROR_GPU_NOT_FOUND
constexpr Return unknown_error = 999;             // NVML_ERROR_UNKNOWN

constexpr unsigned name_size = 96;     // NVML_DEVICE_NAME_V2_BUFFER_SIZE
constexpr unsigned uuid_size = 96;     // NVML_DEVICE_UUID_V2_BUFFER_SIZE
constexpr unsigned version_size = 80;  // NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE
constexpr unsigned vbios_size = 32;    // NVML_DEVICE_VBIOS_VERSION_BUFFER_SIZE

constexpr unsigned graphics_clock = 0;       // NVML_CLOCK_GRAPHICS
constexpr unsigned sm_clock = 1;             // NVML_CLOCK_SM
constexpr unsigned memory_clock = 2;         // NVML_CLOCK_MEM
constexpr unsigned fastest_state = 0;        // NVML_PSTATE_0
constexpr unsigned chip_sensor = 0;          // NVML_TEMPERATURE_GPU
constexpr unsigned power_policy = 0;         // NVML_PERF_POLICY_POWER
constexpr unsigned thermal_policy = 1;       // NVML_PERF_POLICY_THERMAL
constexpr unsigned slowdown_threshold = 1;   // NVML_TEMPERATURE_THRESHOLD_SLOWDOWN
constexpr unsigned operating_threshold = 3;  // NVML_TEMPERATURE_THRESHOLD_GPU_MAX
constexpr unsigned corrected = 0;            // NVML_MEMORY_ERROR_TYPE_CORRECTED
constexpr unsigned uncorrected = 1;          // NVML_MEMORY_ERROR_TYPE_UNCORRECTED
constexpr unsigned since_driver_load = 0;    // NVML_VOLATILE_ECC
constexpr unsigned volta = 5;                // NVML_DEVICE_ARCH_VOLTA
constexpr unsigned ampere = 7;               // NVML_DEVICE_ARCH_AMPERE
constexpr unsigned hopper = 9;               // NVML_DEVICE_ARCH_HOPPER
constexpr unsigned base_clock = 0xffffff01;  // NVML_CLOCK_LIMIT_ID_TDP
constexpr unsigned enabled = 1;              // NVML_FEATURE_ENABLED
constexpr unsigned mig_enabled = 1;          // NVML_DEVICE_MIG_ENABLE
constexpr unsigned compute_default = 0;      // NVML_COMPUTEMODE_DEFAULT
constexpr unsigned compute_prohibited = 2;   // NVML_COMPUTEMODE_PROHIBITED
constexpr unsigned compute_exclusive = 3;    // NVML_COMPUTEMODE_EXCLUSIVE_PROCESS

constexpr unsigned long long not_available = ~0ULL;   // NVML_VALUE_NOT_AVAILABLE
constexpr unsigned long long double_bit_event = 0x2;  // nvmlEventTypeDoubleBitEccError
constexpr unsigned long long xid_event = 0x8;         // nvmlEventTypeXidCriticalError

constexpr unsigned power_capped_field = 74;       // NVML_FI_DEV_PERF_POLICY_POWER
constexpr unsigned energy_field = 83;             // NVML_FI_DEV_TOTAL_ENERGY_CONSUMPTION
constexpr unsigned instant_power_field = 186;     // NVML_FI_DEV_POWER_INSTANT
constexpr unsigned software_thermal_field = 269;  // NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN
constexpr unsigned hardware_thermal_field = 270;  // NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN
constexpr unsigned power_brake_field = 271;       // NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN
/// Where the three counters above began, until their ids were given to power smoothing.
constexpr unsigned old_software_thermal_field = 251;  // NVML_FI_PWR_SMOOTHING_ENABLED

constexpr unsigned single_bit_pages_field = 29;    // NVML_FI_DEV_RETIRED_SBE
constexpr unsigned double_bit_pages_field = 30;    // NVML_FI_DEV_RETIRED_DBE
constexpr unsigned memory_temperature_field = 82;  // NVML_FI_DEV_MEMORY_TEMP
constexpr unsigned recovery_action_field = 230;    // NVML_FI_DEV_GET_GPU_RECOVERY_ACTION

constexpr unsigned no_recovery = 0;                 // NVML_GPU_RECOVERY_ACTION_NONE
constexpr unsigned recover_by_reset = 1;            // NVML_GPU_RECOVERY_ACTION_GPU_RESET
constexpr unsigned recover_by_reboot = 2;           // NVML_GPU_RECOVERY_ACTION_NODE_REBOOT
constexpr unsigned recover_by_drain = 3;            // NVML_GPU_RECOVERY_ACTION_DRAIN_P2P
constexpr unsigned recover_by_drain_and_reset = 4;  // NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET

constexpr unsigned double_type = 0;              // NVML_VALUE_TYPE_DOUBLE
constexpr unsigned unsigned_type = 1;            // NVML_VALUE_TYPE_UNSIGNED_INT
constexpr unsigned unsigned_long_type = 2;       // NVML_VALUE_TYPE_UNSIGNED_LONG
constexpr unsigned unsigned_long_long_type = 3;  // NVML_VALUE_TYPE_UNSIGNED_LONG_LONG
constexpr unsigned long_long_type = 4;           // NVML_VALUE_TYPE_SIGNED_LONG_LONG
constexpr unsigned int_type = 5;                 // NVML_VALUE_TYPE_SIGNED_INT
constexpr unsigned unsigned_short_type = 6;      // NVML_VALUE_TYPE_UNSIGNED_SHORT

constexpr unsigned memory_version = 0x02000028;        // nvmlMemory_v2
constexpr unsigned temperature_version = 0x0100000C;   // nvmlTemperature_v1
constexpr unsigned clock_offset_version = 0x01000018;  // nvmlClockOffset_v1

constexpr unsigned gpm_support_version = 1;  // NVML_GPM_SUPPORT_VERSION
constexpr unsigned gpm_request_version = 1;  // NVML_GPM_METRICS_GET_VERSION

constexpr unsigned gpm_engine = 1;      // NVML_GPM_METRIC_GRAPHICS_UTIL
constexpr unsigned gpm_sm = 2;          // NVML_GPM_METRIC_SM_UTIL
constexpr unsigned gpm_occupancy = 3;   // NVML_GPM_METRIC_SM_OCCUPANCY
constexpr unsigned gpm_tensor = 5;      // NVML_GPM_METRIC_ANY_TENSOR_UTIL
constexpr unsigned gpm_dram = 10;       // NVML_GPM_METRIC_DRAM_BW_UTIL
constexpr unsigned gpm_fp64 = 11;       // NVML_GPM_METRIC_FP64_UTIL
constexpr unsigned gpm_fp32 = 12;       // NVML_GPM_METRIC_FP32_UTIL
constexpr unsigned gpm_fp16 = 13;       // NVML_GPM_METRIC_FP16_UTIL
constexpr unsigned gpm_pcie_tx = 20;    // NVML_GPM_METRIC_PCIE_TX_PER_SEC
constexpr unsigned gpm_pcie_rx = 21;    // NVML_GPM_METRIC_PCIE_RX_PER_SEC
constexpr unsigned gpm_nvlink_rx = 60;  // NVML_GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC
constexpr unsigned gpm_nvlink_tx = 61;  // NVML_GPM_METRIC_NVLINK_TOTAL_TX_PER_SEC

struct PciInfo {  // nvmlPciInfo_t
  std::array<char, 16> busIdLegacy;
  unsigned domain;
  unsigned bus;
  unsigned device;
  unsigned pciDeviceId;
  unsigned pciSubSystemId;
  std::array<char, 32> busId;
};

struct MemoryV1 {  // nvmlMemory_t
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
};

struct MemoryV2 {  // nvmlMemory_v2_t
  unsigned version;
  unsigned long long total;
  unsigned long long reserved;
  unsigned long long free;
  unsigned long long used;
};

struct Utilization {  // nvmlUtilization_t
  unsigned gpu;
  unsigned memory;
};

struct Temperature {  // nvmlTemperature_v1_t
  unsigned version;
  unsigned sensorType;
  int temperature;
};

struct ViolationTime {  // nvmlViolationTime_t
  unsigned long long referenceTime;
  unsigned long long violationTime;
};

union Value {  // nvmlValue_t
  unsigned long long ullVal;
  double dVal;
  int siVal;
  unsigned uiVal;
  unsigned long ulVal;
  long long sllVal;
  unsigned short usVal;
};

struct FieldValue {  // nvmlFieldValue_t
  unsigned fieldId;
  unsigned scopeId;
  long long timestamp;
  long long latencyUsec;
  unsigned valueType;
  Return nvmlReturn;
  Value value;
};

struct ClockOffset {  // nvmlClockOffset_v1_t
  unsigned version;
  unsigned type;
  unsigned pstate;
  int clockOffsetMHz;
  int minClockOffsetMHz;
  int maxClockOffsetMHz;
};

struct EventData {  // nvmlEventData_t
  Handle device;
  unsigned long long eventType;
  unsigned long long eventData;
  unsigned gpuInstanceId;
  unsigned computeInstanceId;
};

struct ProcessV1 {  // nvmlProcessInfo_v1_t
  unsigned pid;
  unsigned long long usedGpuMemory;
};

struct ProcessV2 {  // nvmlProcessInfo_v2_t
  unsigned pid;
  unsigned long long usedGpuMemory;
  unsigned gpuInstanceId;
  unsigned computeInstanceId;
};

struct ProcessUtilization {  // nvmlProcessUtilizationSample_t
  unsigned pid;
  unsigned long long timeStamp;
  unsigned smUtil;
  unsigned memUtil;
  unsigned encUtil;
  unsigned decUtil;
};

struct GpmSupport {  // nvmlGpmSupport_t
  unsigned version;
  unsigned isSupportedDevice;
};

struct GpmMetricInfo {  // decltype(nvmlGpmMetric_t::metricInfo)
  char* shortName;
  char* longName;
  char* unit;
};

struct GpmMetric {  // nvmlGpmMetric_t
  unsigned metricId;
  Return nvmlReturn;
  double value;
  GpmMetricInfo metricInfo;
};

/// The array has grown from 98 entries to 333 with no change of version, so ours is longer than any.
struct GpmRequest {  // nvmlGpmMetricsGet_t, with room
  unsigned version;
  unsigned numMetrics;
  GpmSample sample1;
  GpmSample sample2;
  std::array<GpmMetric, 1024> metrics;
};

}  // namespace gputare::nvidia::nvml
