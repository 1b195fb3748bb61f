#pragma once

// Those of `GpuInfo::remarks` that others act on.

namespace gputare {

inline constexpr const char* unheard_faults_remark =
    "the driver does not announce its faults, so an Xid would go unseen";
inline constexpr const char* unheard_faults_mend = "look for Xids in the kernel's log: sudo dmesg | grep Xid";

}  // namespace gputare
