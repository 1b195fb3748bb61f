#include "node/driver/nvidia/process_records.hpp"

#include <algorithm>
#include <climits>
#include <cstring>

namespace gputare::nvidia {
namespace {

constexpr std::size_t usual_size = sizeof(nvml::ProcessV2);
constexpr std::size_t wide_size = 32;
constexpr std::byte untouched{0xA5};
constexpr unsigned largest_pid = 1U << 22;  // the kernel's PID_MAX_LIMIT

}  // namespace

ProcessRecords::ProcessRecords(unsigned capacity)
    : capacity_(capacity), bytes_(capacity * wide_size, untouched) {}

bool ProcessRecords::holds_wide_records(std::size_t count) const {
  const auto last_written =
      std::find_if(bytes_.rbegin(), bytes_.rend(), [](std::byte byte) { return byte != untouched; });
  const auto written = static_cast<std::size_t>(bytes_.rend() - last_written);
  // A driver that went beyond the records has cleared all the room that it was offered.
  const std::size_t records_written = written > count * wide_size ? capacity_ : count;
  if (written <= records_written * usual_size) return false;

  for (std::size_t record = 1; record < count; ++record) {
    unsigned pid = 0;
    std::memcpy(&pid, &bytes_[record * wide_size], sizeof pid);
    if (pid == 0 || pid > largest_pid) return false;
  }
  return true;
}

Reading<std::vector<nvml::ProcessV2>> ProcessRecords::parse(unsigned count, std::size_t declared_size) const {
  if (count > capacity_) return Missing::garbled;
  const bool wide = count > 1 && declared_size == usual_size && holds_wide_records(count);
  const std::size_t stride = wide ? wide_size : declared_size;

  // Each kind of record begins with the members of the narrower ones.
  std::vector<nvml::ProcessV2> records(
      count, {.gpuInstanceId = no_mig_instance, .computeInstanceId = no_mig_instance});
  for (std::size_t place = 0; place < count; ++place) {
    std::memcpy(&records[place], &bytes_[place * stride], declared_size);
    if (records[place].pid > INT_MAX) return Missing::garbled;
  }
  return records;
}

}  // namespace gputare::nvidia
