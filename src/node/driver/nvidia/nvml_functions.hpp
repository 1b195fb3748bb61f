#pragma once

#include "node/driver/nvidia/function.hpp"
#include "node/driver/nvidia/nvml_types.hpp"

// The functions of NVML that we use, each with its newest name first. A name with no suffix is the
// oldest ABI: nvml.h hides that behind macros. Enums are passed as `unsigned`.
//
// tests/e2e/test_nvml_declarations.py holds every signature against the real header.

namespace gputare::nvidia::nvml {

struct Functions {
  void* library;

  Function<> init{library, {"nvmlInit_v2"}};
  Function<char*, unsigned> driver_version{library, {"nvmlSystemGetDriverVersion"}};
  Function<unsigned*> count{library, {"nvmlDeviceGetCount_v2"}};
  Function<unsigned, Handle*> handle{library, {"nvmlDeviceGetHandleByIndex_v2"}};
  Function<const char*, Handle*> handle_by_uuid{library, {"nvmlDeviceGetHandleByUUID"}};

  Function<Handle, char*, unsigned> uuid{library, {"nvmlDeviceGetUUID"}};
  Function<Handle, char*, unsigned> name{library, {"nvmlDeviceGetName"}};
  Function<Handle, PciInfo*> pci_info{library, {"nvmlDeviceGetPciInfo_v3"}};
  Function<Handle, unsigned*> minor{library, {"nvmlDeviceGetMinorNumber"}};
  Function<Handle, unsigned*> architecture{library, {"nvmlDeviceGetArchitecture"}};
  Function<Handle, int*, int*> compute_capability{library, {"nvmlDeviceGetCudaComputeCapability"}};
  Function<Handle, unsigned*> cores{library, {"nvmlDeviceGetNumGpuCores"}};
  Function<Handle, unsigned*> numa_node{library, {"nvmlDeviceGetNumaNodeId"}};
  Function<Handle, unsigned*> display_active{library, {"nvmlDeviceGetDisplayActive"}};

  Function<Handle, MemoryV2*> memory_v2{library, {"nvmlDeviceGetMemoryInfo_v2"}};
  Function<Handle, MemoryV1*> memory_v1{library, {"nvmlDeviceGetMemoryInfo"}};
  Function<Handle, Utilization*> utilization{library, {"nvmlDeviceGetUtilizationRates"}};
  Function<Handle, unsigned, unsigned*> clock{library, {"nvmlDeviceGetClockInfo"}};
  Function<Handle, unsigned long long*> throttle_reasons{
      library, {"nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"}};
  Function<Handle, Temperature*> temperature{library, {"nvmlDeviceGetTemperatureV"}};
  Function<Handle, unsigned, unsigned*> old_temperature{library, {"nvmlDeviceGetTemperature"}};
  Function<Handle, int, FieldValue*> field_values{library, {"nvmlDeviceGetFieldValues"}};
  Function<Handle, unsigned*> power{library, {"nvmlDeviceGetPowerUsage"}};
  Function<Handle, unsigned long long*> energy{library, {"nvmlDeviceGetTotalEnergyConsumption"}};
  Function<Handle, unsigned, ViolationTime*> violation_time{library, {"nvmlDeviceGetViolationStatus"}};
  Function<Handle, unsigned, unsigned, unsigned long long*> ecc_errors{library,
                                                                       {"nvmlDeviceGetTotalEccErrors"}};

  Function<Handle, char*, unsigned> vbios{library, {"nvmlDeviceGetVbiosVersion"}};
  Function<Handle, unsigned*, unsigned*, unsigned*, unsigned*> remapped_rows{library,
                                                                             {"nvmlDeviceGetRemappedRows"}};
  Function<Handle, unsigned*> retirement_pending{library, {"nvmlDeviceGetRetiredPagesPendingStatus"}};
  Function<Handle, unsigned*> pcie_generation{library, {"nvmlDeviceGetCurrPcieLinkGeneration"}};
  Function<Handle, unsigned*> pcie_top_generation{library, {"nvmlDeviceGetMaxPcieLinkGeneration"}};
  Function<Handle, unsigned*> pcie_width{library, {"nvmlDeviceGetCurrPcieLinkWidth"}};
  Function<Handle, unsigned*> pcie_top_width{library, {"nvmlDeviceGetMaxPcieLinkWidth"}};
  Function<Handle, unsigned*> pcie_replays{library, {"nvmlDeviceGetPcieReplayCounter"}};
  Function<Handle, unsigned, unsigned*> temperature_threshold{library, {"nvmlDeviceGetTemperatureThreshold"}};
  Function<Handle, unsigned*, unsigned*> encoder_utilization{library, {"nvmlDeviceGetEncoderUtilization"}};
  Function<Handle, unsigned*, unsigned*> decoder_utilization{library, {"nvmlDeviceGetDecoderUtilization"}};

  Function<Handle, unsigned*, ProcessV2*> compute_processes{
      library, {"nvmlDeviceGetComputeRunningProcesses_v3", "nvmlDeviceGetComputeRunningProcesses_v2"}};
  Function<Handle, unsigned*, ProcessV2*> graphics_processes{
      library, {"nvmlDeviceGetGraphicsRunningProcesses_v3", "nvmlDeviceGetGraphicsRunningProcesses_v2"}};
  Function<Handle, unsigned*, ProcessV2*> mps_processes{
      library, {"nvmlDeviceGetMPSComputeRunningProcesses_v3", "nvmlDeviceGetMPSComputeRunningProcesses_v2"}};
  Function<Handle, unsigned*, ProcessV1*> old_compute_processes{library,
                                                                {"nvmlDeviceGetComputeRunningProcesses"}};
  Function<Handle, unsigned*, ProcessV1*> old_graphics_processes{library,
                                                                 {"nvmlDeviceGetGraphicsRunningProcesses"}};
  Function<Handle, unsigned*, ProcessV1*> old_mps_processes{library,
                                                            {"nvmlDeviceGetMPSComputeRunningProcesses"}};
  Function<Handle, ProcessUtilization*, unsigned*, unsigned long long> process_utilization{
      library, {"nvmlDeviceGetProcessUtilization"}};

  Function<Handle, GpmSupport*> gpm_support{library, {"nvmlGpmQueryDeviceSupport"}};
  Function<GpmSample*> gpm_allocate{library, {"nvmlGpmSampleAlloc"}};
  Function<GpmSample> gpm_free{library, {"nvmlGpmSampleFree"}};
  Function<Handle, GpmSample> gpm_sample{library, {"nvmlGpmSampleGet"}};
  Function<GpmRequest*> gpm_metrics{library, {"nvmlGpmMetricsGet"}};

  Function<EventSet*> create_event_set{library, {"nvmlEventSetCreate"}};
  Function<EventSet> free_event_set{library, {"nvmlEventSetFree"}};
  Function<Handle, unsigned long long*> supported_events{library, {"nvmlDeviceGetSupportedEventTypes"}};
  Function<Handle, unsigned long long, EventSet> register_events{library, {"nvmlDeviceRegisterEvents"}};
  Function<EventSet, EventData*, unsigned> next_event{library, {"nvmlEventSetWait_v2"}};

  Function<Handle, unsigned*, unsigned*> mig_mode{library, {"nvmlDeviceGetMigMode"}};
  Function<Handle, unsigned*> mig_slots{library, {"nvmlDeviceGetMaxMigDeviceCount"}};
  Function<Handle, unsigned, Handle*> mig_handle{library, {"nvmlDeviceGetMigDeviceHandleByIndex"}};
  Function<Handle, unsigned*> gpu_instance{library, {"nvmlDeviceGetGpuInstanceId"}};
  Function<Handle, unsigned*> compute_instance{library, {"nvmlDeviceGetComputeInstanceId"}};

  Function<Handle, unsigned*> power_limit{library, {"nvmlDeviceGetPowerManagementLimit"}};
  Function<Handle, unsigned*> enforced_power_limit{library, {"nvmlDeviceGetEnforcedPowerLimit"}};
  Function<Handle, unsigned*> default_power_limit{library, {"nvmlDeviceGetPowerManagementDefaultLimit"}};
  Function<Handle, unsigned*> persistence_mode{library, {"nvmlDeviceGetPersistenceMode"}};
  Function<Handle, unsigned*> compute_mode{library, {"nvmlDeviceGetComputeMode"}};
  Function<Handle, unsigned*, unsigned*> ecc_mode{library, {"nvmlDeviceGetEccMode"}};
  Function<Handle, unsigned*> default_ecc_mode{library, {"nvmlDeviceGetDefaultEccMode"}};
  Function<Handle, ClockOffset*> clock_offset{library, {"nvmlDeviceGetClockOffsets"}};
  Function<Handle, unsigned, unsigned*> application_clock{library, {"nvmlDeviceGetApplicationsClock"}};
  Function<Handle, unsigned, unsigned*> default_application_clock{library,
                                                                  {"nvmlDeviceGetDefaultApplicationsClock"}};

  Function<Handle, unsigned, unsigned*> top_clock{library, {"nvmlDeviceGetMaxClockInfo"}};
  Function<Handle, unsigned*, unsigned*> supported_memory_clocks{library,
                                                                 {"nvmlDeviceGetSupportedMemoryClocks"}};
  Function<Handle, unsigned, unsigned*, unsigned*> supported_clocks{library,
                                                                    {"nvmlDeviceGetSupportedGraphicsClocks"}};
  Function<Handle, unsigned, unsigned> lock_clocks{library, {"nvmlDeviceSetGpuLockedClocks"}};
  Function<Handle> reset_clocks{library, {"nvmlDeviceResetGpuLockedClocks"}};
  Function<Handle, unsigned, unsigned> lock_memory_clocks{library, {"nvmlDeviceSetMemoryLockedClocks"}};
  Function<Handle> reset_memory_clocks{library, {"nvmlDeviceResetMemoryLockedClocks"}};
  Function<Handle, unsigned*, unsigned*> power_limit_range{library,
                                                           {"nvmlDeviceGetPowerManagementLimitConstraints"}};
  Function<Handle, unsigned> set_power_limit{library, {"nvmlDeviceSetPowerManagementLimit"}};
  Function<Handle, unsigned> set_persistence_mode{library, {"nvmlDeviceSetPersistenceMode"}};
};

}  // namespace gputare::nvidia::nvml
