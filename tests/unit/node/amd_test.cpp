#include <gtest/gtest.h>
#include <unistd.h>

#include <random>

#include "node/driver/amd/clock_tables.hpp"
#include "node/driver/amd/fdinfo.hpp"
#include "node/driver/amd/gpu_metrics.hpp"
#include "node/driver/amd/processes.hpp"

namespace gputare::amd {
namespace {

constexpr std::uint64_t u32_max = 0xffff'ffff;

void put(std::string& table, std::size_t offset, std::size_t width, std::uint64_t value) {
  for (std::size_t byte = 0; byte < width; ++byte)
    table.at(offset + byte) = static_cast<char>(value >> (8 * byte));
}

/// A table as the driver initialises it: every field says "not available".
std::string blank_table(unsigned format, unsigned content, std::size_t size) {
  std::string table(size, '\xff');
  put(table, 0, 4, size | format << 16U | content << 24U);
  return table;
}

struct Packed {
  std::uint64_t id;
  std::uint64_t type;  // 2: u16, 4: u32, 6: u64
  std::vector<std::uint64_t> values;
};

std::string packed_table(const std::vector<Packed>& attributes, unsigned content = 9) {
  std::string table(8, '\0');
  const auto append = [&](std::size_t width, std::uint64_t value) {
    table.resize(table.size() + width);
    put(table, table.size() - width, width, value);
  };
  for (const auto& [id, type, values] : attributes) {
    append(8, type << 20U | id << 10U | values.size());
    for (const auto value : values) append(std::size_t{1} << (type / 2), value);
  }
  put(table, 0, 4, table.size() | 1U << 16U | content << 24U);
  put(table, 4, 4, attributes.size());
  return table;
}

std::optional<std::uint64_t> value_of(const std::optional<RawCounter>& counter) {
  return counter ? std::optional{counter->value} : std::nullopt;
}

TEST(GpuMetrics, ReadsEachFixedLayoutAtTheKernelsOffsets) {
  const struct {
    unsigned content;
    std::size_t size, hotspot, power, busy, energy, clock, memory_clock, ticks;
  } layouts[] = {
      {3, 120, 6, 22, 16, 24, 40, 58, 0},     {4, 288, 4, 10, 12, 24, 240, 280, 0},
      {5, 360, 4, 10, 12, 88, 312, 352, 0},   {6, 1664, 4, 10, 12, 16, 264, 304, 32},
      {7, 2208, 4, 10, 12, 24, 296, 336, 40}, {8, 3872, 4, 10, 12, 24, 296, 336, 40},
  };
  for (const auto& at : layouts) {
    SCOPED_TRACE(at.content);
    auto table = blank_table(1, at.content, at.size);
    put(table, at.hotspot, 2, 70);
    put(table, at.power, 2, 641);
    put(table, at.busy, 2, 98);
    put(table, at.busy + 2, 2, 12);
    put(table, at.energy, 8, 0x1234'5678'9abc);
    put(table, at.clock, 2, 2060);
    put(table, at.memory_clock, 2, 1300);
    for (std::size_t field = 0; at.ticks != 0 && field < 6; ++field)
      put(table, at.ticks + (4 * field), 4, 100 + field);

    const auto metrics = parse_gpu_metrics(table).value();
    EXPECT_EQ(metrics.temperature.value(), Celsius{70});
    EXPECT_EQ(metrics.power.value(), Watts{641});
    EXPECT_EQ(metrics.busy.value(), percent(98));
    EXPECT_EQ(metrics.memory_busy.value(), percent(12));
    EXPECT_EQ(metrics.energy, 0x1234'5678'9abcU);
    EXPECT_EQ(metrics.clock.value(), Megahertz{2060});
    EXPECT_EQ(metrics.memory_clock.value(), Megahertz{1300});
    const auto& [ticks, power, heat, prochot] = metrics.residencies;
    const std::array in_order{ticks, prochot[0], power[0], heat[0], heat[1], heat[2]};
    for (std::size_t field = 0; field < in_order.size(); ++field)
      EXPECT_EQ(value_of(in_order.at(field)), at.ticks == 0 ? std::nullopt : std::optional{100 + field});
  }
}

TEST(GpuMetrics, AllBitsSetIsMissingAndNotAHugeReading) {
  const auto metrics = parse_gpu_metrics(blank_table(1, 3, 120)).value();
  EXPECT_TRUE(metrics.understood);
  EXPECT_TRUE(metrics.temperature.is(Missing::not_supported));
  EXPECT_TRUE(metrics.power.is(Missing::not_supported));
  EXPECT_TRUE(metrics.clock.is(Missing::not_supported));
  EXPECT_FALSE(metrics.energy);
  EXPECT_FALSE(metrics.throttle_bits);
}

TEST(GpuMetrics, TheZeroThatVersions4And5WriteIsNotTakenForNoThrottling) {
  for (const auto& [content, size, offset] : {std::tuple{4U, 288U, 40U}, {5U, 360U, 104U}}) {
    auto table = blank_table(1, content, size);
    put(table, offset, 4, 0);
    EXPECT_FALSE(parse_gpu_metrics(table).value().throttle_bits);
  }
}

TEST(GpuMetrics, ApuTablesGiveOnlyFieldsWhoseUnitIsFixed) {
  auto older = blank_table(2, 2, 128);
  put(older, 4, 2, 2500);
  put(older, 40, 2, 3401);
  put(older, 64, 2, 800);
  put(older, 120, 8, 0x10);
  const auto version_2 = parse_gpu_metrics(older).value();
  EXPECT_EQ(version_2.temperature.value(), Celsius{25});
  EXPECT_EQ(version_2.clock.value(), Megahertz{800});
  EXPECT_EQ(version_2.throttle_bits, 0x10U);
  EXPECT_TRUE(version_2.power.is(Missing::not_supported));

  auto newer = blank_table(3, 0, 264);
  put(newer, 4, 2, 3812);
  put(newer, 42, 2, 3);
  put(newer, 112, 4, 9839);
  put(newer, 174, 2, 849);
  put(newer, 228, 4, 28);
  const auto version_3 = parse_gpu_metrics(newer).value();
  EXPECT_EQ(version_3.temperature.value(), Celsius{38.12});
  EXPECT_EQ(version_3.busy.value(), percent(3));
  EXPECT_EQ(version_3.power.value(), Watts{9.839});
  EXPECT_EQ(version_3.clock.value(), Megahertz{849});
  EXPECT_EQ(value_of(version_3.residencies.prochot[0]), 28U);
}

TEST(GpuMetrics, APackedTableIsReadByItsKeysInAnyOrderAndWidth) {
  for (const unsigned content : {9U, 10U}) {
    const auto table = packed_table({{33, 2, {2000, 2100, 0xffff, 0xffff}},
                                     {900, 4, {1, 2, 3}},
                                     {9, 6, {u32_max}},
                                     {11, 4, {77}},
                                     {0, 2, {70}}},
                                    content);
    const auto metrics = parse_gpu_metrics(table).value();
    EXPECT_EQ(metrics.clock.value(), Megahertz{2050});
    EXPECT_EQ(metrics.temperature.value(), Celsius{70});
    EXPECT_EQ(value_of(metrics.residencies.ticks), u32_max);
    EXPECT_EQ(metrics.residencies.power[0].value().mask, u32_max);
    EXPECT_TRUE(metrics.power.is(Missing::not_supported));
  }
}

TEST(GpuMetrics, AnUnknownVersionIsNamedAndNotDecoded) {
  for (const auto& [format, content] : {std::pair{4U, 0U}, {1U, 0U}, {2U, 0U}, {1U, 12U}}) {
    const auto metrics = parse_gpu_metrics(blank_table(format, content, 400)).value();
    EXPECT_FALSE(metrics.understood);
    EXPECT_EQ(metrics.format, format);
    EXPECT_EQ(metrics.content, content);
  }
}

TEST(GpuMetrics, RefusesATableThatIsNotWhatItsHeaderSays) {
  const auto with_count = [](std::uint64_t count) {
    auto table = packed_table({{0, 2, {70}}, {3, 2, {641}}});
    put(table, 4, 4, count);
    return table;
  };
  const std::pair<const char*, std::string> cases[] = {
      {"empty", ""},
      {"text", "not a table\n"},
      {"all zero", std::string(120, '\0')},
      {"cut short", blank_table(1, 7, 2208).substr(0, 2000)},
      {"too small for its version", blank_table(1, 7, 120)},
      {"fewer attributes than bytes", with_count(1)},
      {"more attributes than bytes", with_count(u32_max)},
  };
  for (const auto& [what, bytes] : cases) EXPECT_TRUE(parse_gpu_metrics(bytes).is(Missing::garbled)) << what;
}

/// Truncates the input and changes a few bytes, most often near the start, where the structure is.
std::string damaged(std::string text, std::mt19937& random) {
  if (random() % 4 == 0) text.resize(random() % (text.size() + 1));
  for (auto changes = random() % 4; changes > 0 && !text.empty(); --changes)
    text[random() % std::min<std::size_t>(text.size(), random() % 2 == 0 ? 24 : 4096)] =
        static_cast<char>(random());
  return text;
}

TEST(GpuMetrics, DamageNeverMakesItReadPastTheDeclaredSize) {
  const std::array seeds{blank_table(1, 3, 120), blank_table(1, 6, 1664), blank_table(3, 0, 264),
                         packed_table({{33, 2, {1, 2, 3}}, {7, 6, {5}}, {9, 4, {6}}, {14, 4, {7}}})};
  std::mt19937 random{1};
  int decoded = 0;
  for (std::size_t round = 0; round < 20'000; ++round) {
    const auto bytes = damaged(seeds.at(round % seeds.size()), random);
    // A buffer of just that size, so that AddressSanitizer sees a read past it.
    const std::vector<char> exact(bytes.begin(), bytes.end());
    const auto metrics = parse_gpu_metrics({exact.data(), exact.size()});
    if (!metrics) continue;
    ++decoded;
    const auto padded = parse_gpu_metrics(bytes + std::string(64, '\x01')).value();
    ASSERT_TRUE(padded.clock == metrics->clock && padded.energy == metrics->energy) << round;
  }
  EXPECT_GT(decoded, 5000);
}

TEST(TextParsers, DamageGivesNothingOrAValueThatMakesSense) {
  std::mt19937 random{2};
  int parsed = 0;
  for (int round = 0; round < 5000; ++round) {
    const auto table = damaged("OD_SCLK:\n0: 500Mhz\n1: 2100Mhz *\nOD_MCLK:\n0: 900Mhz\n", random);
    for (const auto& range : {parse_clock_limits(table), parse_clock_levels(table)})
      ASSERT_TRUE(!range || range->floor <= range->ceiling) << table;
    const auto fdinfo =
        damaged("drm-driver:\tamdgpu\ndrm-pdev:\t0000:fd:00.0\ndrm-memory-vram:\t4 KiB\n", random);
    const auto client = parse_fdinfo(fdinfo);
    ASSERT_TRUE(!client || !client->vram || *client->vram >= Bytes{0}) << fdinfo;
    parsed += client ? 1 : 0;
  }
  EXPECT_GT(parsed, 500);
}

TEST(ThrottleBits, MapToReasonsAndTheHotspotBitCountsOnlyNearTheLimit) {
  using R = ThrottleReasons;
  const Reading<Celsius> limit = Celsius{110};
  const struct {
    unsigned bit;
    double hotspot;
    Reading<Celsius> critical;
    std::uint64_t want;
  } cases[] = {
      {0, 37, limit, R::power_cap},
      {16, 37, limit, R::power_cap},
      {34, 37, limit, R::software_thermal},
      {44, 37, limit, R::hardware_thermal},
      {46, 37, limit, R::power_brake},
      {36, 37, limit, 0},
      {36, 95, limit, 0},
      {36, 107, limit, R::software_thermal},
      {36, 70, Missing::not_supported, 0},
      {36, 99, Missing::not_supported, R::software_thermal},
  };
  for (const auto& [bit, hotspot, critical, want] : cases)
    EXPECT_EQ(reasons_from_bits(std::uint64_t{1} << bit, Celsius{hotspot}, critical).bits, want)
        << "bit " << bit << " at " << hotspot;
}

struct Ticks {
  std::uint64_t all, power, socket_heat, memory_heat, prochot;
};

Residencies as_u32(const Ticks& ticks) {
  const auto raw = [](std::uint64_t value) { return RawCounter{value, u32_max}; };
  return {raw(ticks.all),
          {raw(ticks.power)},
          {raw(ticks.socket_heat), raw(ticks.memory_heat)},
          {raw(ticks.prochot)}};
}

TEST(Residencies, GiveReasonsAndTimesFromDifferencesAlone) {
  using R = ThrottleReasons;
  const Ticks before{36'000'000, u32_max - 10, 5000, 9000, 7};
  const struct {
    const char* when;
    Ticks now;
    Reading<R> want;
    double power_seconds, thermal_seconds;
  } cases[] = {
      {"large totals stand still", {36'000'100, u32_max - 10, 5000, 9000, 7}, R{0}, 0, 0},
      {"the power counter wraps", {36'000'100, 39, 5000, 9000, 7}, R{R::power_cap}, 0.05, 0},
      {"two limits overlap", {36'000'100, u32_max - 10, 5080, 9030, 7}, R{R::software_thermal}, 0, 0.08},
      {"PROCHOT is asserted", {36'000'100, u32_max - 10, 5000, 9000, 8}, R{R::power_brake}, 0, 0},
      {"the firmware has not moved", before, Missing::stale, 0, 0},
      {"a reset restarts the counters", {100, u32_max - 10, 0, 0, 0}, Missing::counter_reset, 0, -9},
  };
  for (const auto& [when, now, want, power_seconds, thermal_seconds] : cases) {
    SCOPED_TRACE(when);
    ResidencyTracker tracker;
    const auto first = tracker.update(as_u32(before));
    const auto second = tracker.update(as_u32(now));
    EXPECT_TRUE(first.reasons.is(Missing::not_read));
    EXPECT_TRUE(second.reasons == want);
    EXPECT_NEAR((second.power_capped_time.value() - first.power_capped_time.value()).count(), power_seconds,
                1e-6);
    EXPECT_NEAR((second.thermal_time.value() - first.thermal_time.value()).count(), thermal_seconds, 1e-6);
  }
}

TEST(Residencies, OfAnApuGiveReasonsButNoTimes) {
  ResidencyTracker tracker;
  tracker.update({.power = {RawCounter{1868, u32_max}}});
  const auto throttling = tracker.update({.power = {RawCounter{1870, u32_max}}});
  EXPECT_EQ(throttling.reasons.value().bits, ThrottleReasons::power_cap);
  EXPECT_TRUE(throttling.power_capped_time.is(Missing::not_supported));
  EXPECT_TRUE(ResidencyTracker{}.update({}).reasons.is(Missing::not_supported));
}

TEST(ClockTables, FindTheEndsInEveryDialect) {
  const auto range = [](double floor, double ceiling) { return ClockRange{{floor}, {ceiling}}; };
  EXPECT_EQ(parse_clock_levels("S: 132Mhz *\n0: 500Mhz\n1: 2100Mhz\n"), range(500, 2100));
  EXPECT_EQ(parse_clock_levels("0: 255Mhz\n1: 0Mhz *\n2: 1841Mhz\n"), range(255, 1841));
  EXPECT_EQ(parse_clock_levels("\n"), std::nullopt);
  EXPECT_EQ(parse_clock_limits("OD_SCLK:\n0: 500Mhz\n1: 1400MHz\nOD_MCLK:\n0: 97Mhz\n1: 2000Mhz\n"),
            range(500, 1400));
  EXPECT_EQ(parse_clock_limits("OD_SCLK:\n0:   300MHz   750mV\n1:   600MHz   769mV\n2:  1366MHz  1150mV"),
            range(300, 1366));
  EXPECT_EQ(parse_clock_limits("OD_SCLK_OFFSET:\n0Mhz\nOD_MCLK:\n0: 97Mhz\n1: 1259MHz\n"), std::nullopt);
  EXPECT_EQ(parse_clock_limits("OD_SCLK:\n0: 500Mhz\n"), std::nullopt);
}

TEST(ClockTables, AnOlderInstinctsLimitsAreTheEndsOfItsLevels) {
  const ClockRange locked{Megahertz{500}, Megahertz{1400}};
  for (const std::string levels :
       {"0: 500Mhz *\n1: 1400Mhz \n", "0: 500Mhz \n1: 800Mhz *\n2: 1400Mhz \n",
        "S: 132Mhz *\n0: 500Mhz\n1: 1400Mhz\n", "0: 500Mhz\n1: 95Mhz *\n2: 1400Mhz\n",
        "0: 500Mhz\n1: 2100Mhz *\n2: 1400Mhz\n"})
    EXPECT_EQ(parse_clock_limits("GFXCLK:\n" + levels + "MCLK:\n0: 400Mhz \n1: 1600Mhz *\n"), locked)
        << levels;
  EXPECT_EQ(parse_clock_limits("GFXCLK:\n0: 500Mhz *\nMCLK:\n0: 400Mhz\n1: 1600Mhz *\n"), std::nullopt);
}

TEST(ClockTables, TheCurrentLevelHasTheStar) {
  const std::pair<const char*, Reading<Megahertz>> cases[] = {
      {"0: 852Mhz *\n1: 991Mhz \n", Megahertz{852}},
      {"S: 132Mhz *\n0: 500Mhz\n", Megahertz{132}},
      {"0: 400Mhz \n1: 800Mhz \n", Missing::not_supported},
      {"0: fast *\n1: 800Mhz\n", Missing::garbled},
      {"unavailable\n", Missing::garbled},
  };
  for (const auto& [levels, want] : cases) EXPECT_TRUE(parse_current_level(levels) == want) << levels;
}

TEST(Fdinfo, ReadsMemoryInEveryUnitAndOnlyOfAmdgpu) {
  const std::string head = "pos:\t0\ndrm-driver:\tamdgpu\ndrm-pdev:\t0000:fd:00.0\n";
  const std::pair<const char*, double> cases[] = {
      {"drm-memory-vram:\t4 KiB\n", 4096},
      {"drm-memory-vram: \t4 KiB\n", 4096},
      {"drm-total-vram:\t9 MiB\ndrm-resident-vram:\t2 MiB\n", 2'097'152},
      {"drm-resident-vram:\t512\n", 512},
      {"drm-resident-vram:\tmuch\ndrm-memory-vram:\t4 KiB\n", 4096},
      {"drm-memory-gtt:\t4 KiB\n", 0},
  };
  for (const auto& [lines, bytes] : cases)
    EXPECT_EQ(parse_fdinfo(head + lines).value().vram.value(), Bytes{bytes}) << lines;
  EXPECT_EQ(parse_fdinfo(head + "drm-engine-gfx:\t1500000000 ns\n").value().engine_time, Seconds{1.5});
  EXPECT_FALSE(parse_fdinfo("drm-driver:\ti915\ndrm-pdev:\t0000:00:02.0\n"));
}

TEST(KfdDetails, ManagedMemoryNeedsBothCountsOfPages) {
  const Path kfd = temporary_folder() / ("gputare-kfd-test-" + std::to_string(::getpid()));
  const auto managed = [&](const char* in, const char* out) {
    std::filesystem::create_directories(kfd / "70/counters_5");
    EXPECT_TRUE(replace_file(kfd / "70/counters_5/page_in", in));
    EXPECT_TRUE(out == nullptr || replace_file(kfd / "70/counters_5/page_out", out));
    ProcessesListed listed{"GPU-a", {{.driver_pid = 70}}};
    add_kfd_details(listed, {.kfd_folder = kfd, .gpu_ids = std::vector<std::uint64_t>{5}});
    std::filesystem::remove_all(kfd);
    return listed.managed_memory;
  };
  EXPECT_EQ(managed("30\n", "10\n"), Bytes{20.0 * static_cast<double>(::sysconf(_SC_PAGESIZE))});
  EXPECT_EQ(managed("30\n", "40\n"), std::nullopt);
  EXPECT_EQ(managed("30\n", "garbled\n"), std::nullopt);
  EXPECT_EQ(managed("30\n", nullptr), std::nullopt);
}

}  // namespace
}  // namespace gputare::amd
