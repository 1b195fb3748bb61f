#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "base/os/doorbell.hpp"
#include "base/os/polled_attribute.hpp"

namespace gputare {
namespace {

TEST(Doorbell, KeepsARingUntilTheNextWaitAndWakesAnotherThread) {
  Doorbell bell;
  bell.ring();
  bell.wait();
  bell.wait_for(-1s);
  std::atomic<bool> asked = false;
  std::thread asker{[&] {
    asked = true;
    bell.ring();
  }};
  while (!asked) bell.wait();
  asker.join();
  const Time start = BootClock::now();
  bell.wait_for(0s);
  bell.wait_for(5ms);
  EXPECT_GE(BootClock::now() - start, 4ms);
}

TEST(Folder, IsListedWholeHoweverLong) {
  const Path folder = temporary_folder() / ("gputare-os-test-folder-" + std::to_string(::getpid()));
  EXPECT_EQ(list_folder(folder).error().code, ENOENT);
  std::filesystem::create_directory(folder);
  std::vector<std::string> names;
  for (std::size_t length = 1; length <= 255; ++length)
    std::filesystem::create_directory(folder / names.emplace_back(length, 'x'));
  auto listed = list_folder(folder).value();
  std::ranges::sort(listed);
  EXPECT_EQ(listed, names);
  std::filesystem::remove_all(folder);
  EXPECT_EQ(list_folder("/dev/null").error().code, ENOTDIR);
}

class Polling : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(file); }

  std::string text_of(PolledAttribute& attribute) const {
    const auto text = attribute.read(now);
    return text ? *text : text.error().text();
  }
  static std::size_t open_descriptors() { return list_folder("/proc/self/fd").value().size(); }

  Time now{1000s};
  const std::string absent = SystemError{ENOENT}.text();
  const Path file = temporary_folder() / ("gputare-os-test-" + std::to_string(::getpid()));
};

TEST_F(Polling, FollowsAFileThatComesChangesIsReplacedAndGoes) {
  PolledAttribute attribute{file, 0s};
  EXPECT_EQ(text_of(attribute), absent);
  ASSERT_TRUE(replace_file(file, "1410"));
  EXPECT_EQ(text_of(attribute), "1410");
  ASSERT_TRUE(write_attribute(file, "95"));
  EXPECT_EQ(text_of(attribute), "95");
  ASSERT_TRUE(replace_file(file, "2100"));
  EXPECT_EQ(text_of(attribute), "2100");
  std::filesystem::remove(file);
  EXPECT_EQ(text_of(attribute), absent);
}

TEST_F(Polling, TrustsAFileForAWhileUnlessItFallsSilent) {
  PolledAttribute attribute{file, 1s};
  ASSERT_TRUE(replace_file(file, "old"));
  EXPECT_EQ(text_of(attribute), "old");
  ASSERT_TRUE(replace_file(file, "new"));
  now += 999ms;
  EXPECT_EQ(text_of(attribute), "old");
  now += 1ms;
  EXPECT_EQ(text_of(attribute), "new");
  ASSERT_TRUE(write_attribute(file, ""));
  std::filesystem::remove(file);
  EXPECT_EQ(text_of(attribute), absent);
}

TEST_F(Polling, AsksTheKernelAnewAtEachRead) {
  PolledAttribute attribute{"/proc/sys/kernel/random/uuid", 1s};
  const std::string first = text_of(attribute);
  EXPECT_NE(text_of(attribute), first);
}

TEST_F(Polling, KeepsSomeFilesOpenButLeavesDescriptorsForAllElse) {
  ASSERT_TRUE(replace_file(file, "7"));
  const std::size_t before = open_descriptors();
  std::vector<PolledAttribute> attributes;
  attributes.reserve(2000);
  while (attributes.size() < 2000) ASSERT_EQ(text_of(attributes.emplace_back(file, 0s)), "7");
  EXPECT_GT(open_descriptors(), before);
  EXPECT_LT(open_descriptors(), 600U);
}

}  // namespace
}  // namespace gputare
