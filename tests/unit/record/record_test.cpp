#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <limits>

#include "record/codec/codec.hpp"
#include "record/codec/fields.hpp"
#include "record/codec/sample_line.hpp"
#include "record/model/sample_window.hpp"

namespace gputare {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

template <class Body>
Body read_back(const std::string& line) {
  const auto event = decode_event(line);
  EXPECT_TRUE(event && *event) << line;
  return event && *event ? std::get<Body>((*event)->body) : Body{};
}

TEST(Encode, EscapesTextAndMendsInvalidUtf8) {
  const struct {
    std::string text;
    std::string_view written;
  } cases[] = {
      {"", ""},
      {"plain / text ~", "plain / text ~"},
      {"a \"quote\"", R"(a \"quote\")"},
      {"back\\slash", R"(back\\slash)"},
      {"two\nlines\t", R"(two\nlines\t)"},
      {{'\0', '\x1b', '\x1f'}, R"(\u0000\u001b\u001f)"},
      {"größe 💥", "größe 💥"},
      {"stray \xff", "stray \uFFFD"},
      {"cut \xe2\x82", "cut \uFFFD"},
  };
  for (const auto& [text, written] : cases)
    EXPECT_EQ(encode(Event{.body = Trouble{.message = text}}),
              fmt::format(R"({{"event":"trouble","time_us":0,"message":"{}"}})", written));
}

TEST(Encode, KeepsEveryBitOfAFiniteNumber) {
  for (const double number : {0.0, -3.0, 0.1, 1.0 / 3, 1e-5, 5e-324, 0x1p53, 0x1p53 + 2, -0x1p63, 0x1p64,
                              1e21, std::numeric_limits<double>::max()}) {
    const auto line = encode(Event{.body = MetricsRead{{{.name = "x", .value = number}}}});
    EXPECT_EQ(read_back<MetricsRead>(line).metrics.at(0).value, number) << line;
  }
}

TEST(Encode, CallsGarbledWhatIsNoMeasurement) {
  for (const double number : {infinity, -infinity, std::numeric_limits<double>::quiet_NaN(), 0x1p64, -1e300})
    EXPECT_EQ(encode(Event{.body = Sampled{"G", {.power = Watts{number}}}}),
              R"({"event":"sample","time_us":0,"gpu":"G","power_watts":"garbled"})");
  const auto metric = encode(Event{.body = MetricsRead{{{.name = "x", .value = infinity}}}});
  EXPECT_NE(metric.find(R"("value":"garbled")"), std::string::npos) << metric;
}

TEST(Encode, WritesTheSamplesOfFormat1AsTheyAre) {
  std::ifstream record{GPUTARE_SOURCE_DIR "/tests/samples/record-1.jsonl"};
  int samples = 0;
  for (std::string line; std::getline(record, line);) {
    if (!line.starts_with(R"({"event":"sample")")) continue;
    EXPECT_EQ(encode(decode_event(line).value().value()), line);
    ++samples;
  }
  EXPECT_GT(samples, 10);
}

std::string window_of_two_samples() {
  const std::array samples{TimedSample{Time{100us}, {.memory_used = Bytes{4096}, .power = Watts{70}}},
                           TimedSample{Time{200us}, {.busy = Missing::failed, .power = Watts{60}}}};
  return encode(Event{Time{200us}, "n1", pack(std::string(70, 'u'), samples)});
}

std::string sample_with_every_field() {
  Sampled sampled{"GPU-a"};
  for (double number = 0; const TelemetryField& field : telemetry_fields)
    field.set(sampled.sample, number += 1.25);
  sampled.sample.busy = Ratio{1e-7};
  sampled.sample.clock = Missing::not_supported;
  sampled.sample.memory_used = Bytes{0};
  return encode(Event{Time{123456us}, "n1", sampled});
}

/// False if the short cut leaves it to the library, which reads any line that starts with a blank.
bool expect_the_librarys_reading(const std::string& line) {
  const auto quick = read_sample_line(line);
  if (!quick) return false;
  const auto general = decode_event(' ' + line);
  EXPECT_TRUE(general && *general && encode(**general) == encode(*quick)) << line;
  return true;
}

TEST(SampleLine, TakesWhatEncodeWrites) {
  for (const std::string& line : {sample_with_every_field(), window_of_two_samples()}) {
    ASSERT_TRUE(expect_the_librarys_reading(line));
    EXPECT_EQ(encode(read_sample_line(line).value()), line);
  }
}

void expect_agreement_after_any_slip(const std::string& whole) {
  const auto slips =
      std::to_array<std::string_view>({"", "0", "-", ".", "e", "e999", "e-999", "e20", "\"", "\\", ",", "}",
                                       " ", "\xff", "9007199254740993", "99999999999999999999"});
  int taken = 0;
  // The rest of the line is more of the same.
  for (std::size_t at = 0; at < whole.find("power_watts"); ++at) {
    EXPECT_FALSE(read_sample_line(whole.substr(0, at)));
    for (const std::string_view slip : slips)
      for (const std::size_t lost : {0U, 1U})
        taken += expect_the_librarys_reading(std::string{whole}.replace(at, lost, slip)) ? 1 : 0;
  }
  EXPECT_GT(taken, 100);
  EXPECT_FALSE(read_sample_line(whole + "}"));
}

TEST(SampleLine, AgreesWithTheLibraryAfterAnySlip) {
  expect_agreement_after_any_slip(sample_with_every_field());
  expect_agreement_after_any_slip(window_of_two_samples());
}

TEST(Decode, GivesNumbersToTheSettingsOfEarlierReleases) {
  const auto read = read_back<SettingsRead>(
      R"({"event":"settings","time_us":1,"gpu":"G","settings":[{"name":"power-limit","value":"700 W"},)"
      R"({"name":"enforced-power-limit","value":"7.5 W"},{"name":"application-clock","value":"1410 MHz"},)"
      R"({"name":"ecc","value":"on"}]})");
  const std::vector<Setting> as_written_today{setting_of("power-limit", Watts{700.4}),
                                              setting_of("enforced-power-limit", Watts{7.54}),
                                              setting_of("application-clock", Megahertz{1410}),
                                              {"ecc", "on"}};
  EXPECT_EQ(read.settings, as_written_today);
  EXPECT_EQ(power_limit_in_force(read.settings), Watts{7.5});
}

TEST(Decode, PrefersASettingsNumberToItsText) {
  const auto line = encode(
      Event{.body = SettingsRead{"G", {{.name = "power-limit", .value = "1 W", .power = Watts{300}}}}});
  EXPECT_EQ(power_limit_in_force(read_back<SettingsRead>(line).settings), Watts{300});
}

TEST(Unpack, LeavesNothingOfOneWindowInTheNext) {
  const auto powers_in = [](const std::vector<TimedSample>& samples, Time last) {
    std::vector<std::pair<Time, Reading<Watts>>> powers;
    EXPECT_TRUE(for_each_sample({last, "", pack("G", samples)}, [&](Time time, const Sample& sample) {
      powers.emplace_back(time, sample.power);
    }));
    return powers;
  };
  using Powers = std::vector<std::pair<Time, Reading<Watts>>>;
  const std::vector<TimedSample> with_power{{Time{1us}, {.power = Watts{5}}},
                                            {Time{2us}, {.power = Watts{6}}}};
  const std::vector<TimedSample> without_power{{Time{1us}, {}}, {Time{2us}, {}}};
  EXPECT_EQ(powers_in(with_power, Time{2us}), (Powers{{Time{1us}, Watts{5}}, {Time{2us}, Watts{6}}}));
  EXPECT_EQ(powers_in(with_power, Time{9us}), (Powers{{Time{8us}, Watts{5}}, {Time{9us}, Watts{6}}}));
  EXPECT_EQ(powers_in({without_power.front()}, Time{9us}), (Powers{{Time{9us}, Missing::not_read}}));
  EXPECT_EQ(powers_in(without_power, Time{2us}),
            (Powers{{Time{1us}, Missing::not_read}, {Time{2us}, Missing::not_read}}));
}

struct KeyList {
  void operator()(std::string_view key, const auto& /*member*/) { keys.push_back(key); }
  void defaulted(std::string_view key, const auto& /*member*/) { keys.push_back(key); }
  void unless_empty(std::string_view key, const auto& /*member*/) { keys.push_back(key); }
  void readings(const Sample& /*sample*/) {
    for (const TelemetryField& field : gputare::telemetry_fields) keys.push_back(field.key);
  }

  std::vector<std::string_view> keys;
};

template <class... Bodies>
void expect_distinct_keys(const std::variant<Bodies...>& /*kinds*/, const KeyList& envelope) {
  const auto check = [&](auto body) {
    KeyList list = envelope;
    fields(list, body);
    std::ranges::sort(list.keys);
    const auto twice = std::ranges::adjacent_find(list.keys);
    EXPECT_TRUE(twice == list.keys.end()) << body.tag << " has two of " << *twice;
  };
  (check(Bodies{}), ...);
}

TEST(Encode, WritesNoKeyTwice) {
  expect_distinct_keys(Event::Body{}, {{"event", "time_us", "node"}});
  expect_distinct_keys(Request::Body{}, {{"request", "id"}});
}

TEST(Decode, RefusesNegativeThrottleBitsButNoOtherNegativeReading) {
  const auto refused = decode_event(R"({"event":"sample","time_us":1,"gpu":"G","throttle_reason_bits":-32})");
  ASSERT_FALSE(refused);
  EXPECT_EQ(refused.error().what, R"("throttle_reason_bits" is negative)");
  const auto cold =
      read_back<Sampled>(R"({"event":"sample","time_us":1,"gpu":"G","temperature_celsius":-5})");
  EXPECT_EQ(cold.sample.temperature, Reading<Celsius>{Celsius{-5}});

  const auto unpacks = [](std::string_view column) {
    const auto line =
        fmt::format(R"({{"event":"samples","time_us":9,"gpu":"G","count":2,"gaps_us":"1",{}}})", column);
    return unpack(read_back<SampleWindow>(line), Time{9us}).has_value();
  };
  EXPECT_TRUE(unpacks(R"("throttle_reason_bits":"32 -32")"));
  EXPECT_FALSE(unpacks(R"("throttle_reason_bits":"32 -64")"));
  EXPECT_FALSE(unpacks(R"("throttle_reason_bits":"=-1 0")"));
  EXPECT_TRUE(unpacks(R"("temperature_celsius":"32 -64")"));
}

}  // namespace
}  // namespace gputare
