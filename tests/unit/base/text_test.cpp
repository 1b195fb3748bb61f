#include "base/text.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/quantity_text.hpp"

namespace gputare {
namespace {

TEST(Quantities, AreReadAsPeopleTypeThem) {
  const std::pair<const char*, double> durations[] = {{"90", 90},     {"90s", 90},      {"1.5m", 90},
                                                      {"100ms", 0.1}, {" 2 H ", 7200},  {".5", 0.5},
                                                      {"0", 0},       {"1h30m5s", 5405}};
  for (const auto& [text, seconds] : durations) EXPECT_EQ(parse_duration(text), Seconds{seconds}) << text;
  const std::pair<const char*, double> sizes[] = {
      {"512MiB", 0x1p29}, {"2g", 0x1p31}, {"2 GB", 2e9}, {"1.5gib", 0x1.8p30}, {"4096", 4096}};
  for (const auto& [text, bytes] : sizes) EXPECT_EQ(parse_bytes(text), Bytes{bytes}) << text;
  for (const char* text : {"1410", "1410MHz", "1.41GHz", "1410 mhz"})
    EXPECT_EQ(parse_clock(text), Megahertz{1410}) << text;
  for (const char* text : {"60", "60C", "60 °C"}) EXPECT_EQ(parse_temperature(text), Celsius{60}) << text;
  EXPECT_EQ(parse_percent("2.5 %"), Ratio{0.025});
}

TEST(Quantities, AreNeverGuessed) {
  for (const char* text :
       {"", "s", "-1", "-0", "nan", "inf", "1e99", "1,5", "1.5.2", "5 parsecs", "1h30", "0x10"})
    EXPECT_FALSE(parse_duration(text)) << text;
  EXPECT_FALSE(parse_percent("101%"));
  EXPECT_FALSE(parse_clock("1410W"));
}

TEST(Printable, KeepsWritingAndEscapesTheRest) {
  const std::pair<std::string, const char*> cases[] = {
      {"größe 训练", "größe 训练"},
      {"a\x1b[2J\n", R"(a\x1b[2J\x0a)"},
      {"\xc2\x9b", R"(\xc2\x9b)"},                               // a control sequence in one character
      {std::string{'\xe2', '\x80', '\xae'}, R"(\xe2\x80\xae)"},  // right-to-left override
      {"\xc0\x80", R"(\xc0\x80)"},                               // overlong
      {"\xe8\xae", R"(\xe8\xae)"},                               // cut short
  };
  for (const auto& [text, want] : cases) EXPECT_EQ(printable(text), want);
}

TEST(Printable, LeavesNoControlByteInAnyText) {
  std::mt19937 random{1};
  for (int round = 0; round < 5000; ++round) {
    std::string text(random() % 12, '\0');
    for (char& byte : text) byte = static_cast<char>(random());
    const auto safe = printable(text);
    ASSERT_TRUE(std::ranges::none_of(safe, [](unsigned char byte) { return byte < 0x20 || byte == 0x7f; }));
    ASSERT_EQ(printable(safe), safe);
  }
}

TEST(ShellWords, QuoteWhatAShellWouldTouch) {
  const std::vector<std::string> words{"./bench", "--n=1", "a b", "it's", "", "$(reboot)"};
  EXPECT_EQ(shell_words(words), R"sh(./bench --n=1 'a b' 'it'\''s' '' '$(reboot)')sh");
}

}  // namespace
}  // namespace gputare
