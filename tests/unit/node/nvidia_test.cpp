#include <gtest/gtest.h>

#include <cstring>

#include "node/driver/nvidia/library.hpp"
#include "node/driver/nvidia/processes.hpp"

namespace gputare::nvidia {
namespace {

TEST(NvidiaQuirks, ChangeAtTheDriversThatChangedThem) {
  const struct {
    const char* version;
    bool host_pids, zero_sizes, old_fields, new_fields;
  } cases[] = {
      {"470.256.02", true, false, false, false}, {"535.104.12", true, false, false, false},
      {"535.113.01", false, true, false, false}, {"560.35.03", false, true, false, false},
      {"565.57.01", false, false, false, false}, {"575.51.03", false, false, true, false},
      {"580.105.08", false, false, true, true},  {"595.80-sim", false, false, false, true},
  };
  for (const auto& row : cases) {
    const Quirks quirks = quirks_of(parse_driver_version(row.version).value());
    EXPECT_EQ(quirks.lists_host_pids, row.host_pids) << row.version;
    EXPECT_EQ(quirks.zero_size_is_unknown, row.zero_sizes) << row.version;
    EXPECT_EQ(quirks.may_have_old_slowdown_fields, row.old_fields) << row.version;
    EXPECT_EQ(quirks.may_have_new_slowdown_fields, row.new_fields) << row.version;
  }
  for (const char* const text : {"", "580", "580.", "N/A"}) EXPECT_FALSE(parse_driver_version(text)) << text;
}

/// How a driver fills the room for a process list.
struct Writer {
  const char* what;
  std::size_t stride;
  std::size_t bytes_of_each;
  bool clears_all_first = false;
};

constexpr unsigned capacity = 32;

nvml::ProcessV2 process(unsigned place) { return {4000 + place, (place + 1ULL) << 30, ~0U, ~0U}; }

ProcessRecords written_by(const Writer& writer, unsigned count) {
  ProcessRecords records(capacity);
  char* const room = records.data<char>();
  if (writer.clears_all_first) std::memset(room, 0, capacity * writer.stride);
  for (unsigned place = 0; place < count; ++place) {
    const struct {
      nvml::ProcessV2 usual;
      unsigned long long protected_memory;
    } record{process(place), 0};
    std::memcpy(room + place * writer.stride, &record, writer.bytes_of_each);
  }
  return records;
}

TEST(NvidiaProcessRecords, AreReadAtTheWidthThatTheDriverWrote) {
  const Writer writers[] = {
      {"the oldest records", 16, 16},
      {"usual records", 24, 24},
      {"usual records in cleared room", 24, 24, true},
      {"wide records", 32, 32},
      {"wide records with their last member unset", 32, 24},
      {"wide records in cleared room", 32, 32, true},
  };
  for (const Writer& writer : writers) {
    for (unsigned count = 0; count <= capacity; ++count) {
      SCOPED_TRACE(testing::Message() << count << " of " << writer.what);
      const auto parsed =
          written_by(writer, count).parse(count, std::min(writer.stride, sizeof(nvml::ProcessV2)));
      ASSERT_TRUE(parsed && parsed->size() == count);
      for (unsigned place = 0; place < count; ++place) {
        EXPECT_EQ((*parsed)[place].pid, process(place).pid);
        EXPECT_EQ((*parsed)[place].usedGpuMemory, process(place).usedGpuMemory);
      }
    }
  }
}

TEST(NvidiaProcessRecords, AreNotWidenedByARecordBeyondTheCount) {
  const auto parsed = written_by({"usual records", 24, 24}, 4).parse(3, sizeof(nvml::ProcessV2));
  ASSERT_TRUE(parsed);
  EXPECT_EQ(parsed->back().pid, process(2).pid);
}

TEST(NvidiaProcessRecords, AreGarbledIfTheCountIsNotWhatWasWritten) {
  const auto records = written_by({"usual records", 24, 24}, 2);
  EXPECT_TRUE(records.parse(3, sizeof(nvml::ProcessV2)).is(Missing::garbled));
  EXPECT_TRUE(records.parse(capacity + 1, sizeof(nvml::ProcessV2)).is(Missing::garbled));
}

}  // namespace
}  // namespace gputare::nvidia
