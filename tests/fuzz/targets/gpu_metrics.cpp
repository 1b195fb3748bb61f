// amdgpu's binary table, and the throttle reasons that come from two of them.

#include "node/driver/amd/gpu_metrics.hpp"

#include <cmath>

#include "fuzz/target.hpp"

namespace gputare::fuzz {
namespace {

int count_metrics(const amd::GpuMetrics& table) {
  int count = table.energy || table.throttle_bits || table.residencies.ticks ? 1 : 0;
  const auto look_at = [&](const auto&... readings) {
    (require(!readings || (std::isfinite(readings->value) && readings->value >= 0), "figures are finite"),
     ...);
    count += (int{readings.has_value()} + ...);
  };
  look_at(table.temperature, table.power, table.busy, table.memory_busy, table.clock, table.memory_clock);
  return count;
}

void check_throttling(const amd::GpuMetrics& first, const amd::GpuMetrics& second) {
  amd::ResidencyTracker tracker;
  require(!tracker.update(first.residencies).reasons, "one table gives no reason to throttle");
  const auto same = tracker.update(first.residencies);
  require(!same.reasons || same.reasons->bits == 0, "counters that stand still give none either");
  const auto next = tracker.update(second.residencies);
  for (const auto& time : {next.power_capped_time, next.thermal_time, next.power_brake_time})
    require(!time || (std::isfinite(time->count()) && *time >= 0s), "throttled time is finite");
}

void check_gpu_metrics(std::string_view bytes) {
  const auto table = amd::parse_gpu_metrics(bytes);
  if (!table) {
    require(table.is(Missing::garbled), "a table that is refused is garbled");
    return;
  }
  const int metrics = count_metrics(*table);
  require(table->understood || metrics == 0, "an unknown version gives no figure");

  const std::size_t size =
      static_cast<unsigned char>(bytes[0]) + (256U * static_cast<unsigned char>(bytes[1]));
  require(!amd::parse_gpu_metrics(bytes.substr(0, size - 1)), "a table that is cut short is refused");
  // A copy of its own, so that AddressSanitizer sees a read past the announced size.
  const std::vector<char> exact(bytes.begin(), bytes.begin() + size);
  const auto alone = amd::parse_gpu_metrics({exact.data(), exact.size()});
  require(alone && count_metrics(*alone) == metrics && alone->clock == table->clock,
          "what follows a table does not count");
  const auto blank = amd::parse_gpu_metrics(std::string{bytes.substr(0, 4)}.append(size - 4, '\xff'));
  require(!blank || count_metrics(*blank) == 0, "a field with all bits set is missing, and no number");
  check_throttling(*table, amd::parse_gpu_metrics(bytes.substr(size)).value_or(*table));
}

std::string little_endian(std::uint64_t value, std::size_t width) {
  std::string bytes;
  for (; bytes.size() < width; value >>= 8U) bytes += static_cast<char>(value & 0xffU);
  return bytes;
}

std::string metrics_table(char format, char content, const std::string& body) {
  return little_endian(body.size() + 4, 2) + format + content + body;
}

Texts gpu_metrics_seeds() {
  Texts seeds;
  for (const char* version : {"\1\1", "\1\3", "\1\4", "\1\5", "\1\6", "\1\7", "\2\1", "\2\4", "\3"})
    seeds.push_back(metrics_table(version[0], version[1], std::string(356, '\1')) +
                    metrics_table(version[0], version[1], std::string(356, '\2')));
  // From 1.9 on each attribute has a key: its type, its id and its count of values.
  std::string attributes = little_endian(8, 4);
  for (const std::uint64_t id : {0U, 3U, 7U, 9U, 11U, 12U, 33U, 50U})
    attributes += little_endian(4U << 20U | id << 10U | 2U, 8) + little_endian(id + 40, 8);
  seeds.push_back(metrics_table(1, 9, attributes) + metrics_table(1, 10, attributes));
  return seeds;
}

const Registration gpu_metrics{[] {
  return Target{"gpu_metrics", check_gpu_metrics, gpu_metrics_seeds, {"\xff\xff", "\xff\xff\xff\xff"}};
}};

}  // namespace
}  // namespace gputare::fuzz
