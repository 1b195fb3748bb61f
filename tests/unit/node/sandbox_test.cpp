#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <string>
#include <vector>

#include "node/process/resolver.hpp"

namespace gputare {
namespace {

constexpr const char* nvml_maps = "1-2 r-xp 0 00:01 5 /usr/lib/libnvidia-ml.so.580.1\n";
constexpr const char* cuda_maps = "1-2 r-xp 0 00:01 5 /usr/lib/libcuda.so.580.1\n";
constexpr const char* context_maps =
    "1-2 r-xp 0 00:01 5 /usr/lib/libcuda.so.580.1\n3-4 rw-s 0 00:05 9 /dev/nvidia-uvm\n";

class Sandbox : public testing::Test {
 protected:
  void SetUp() override { start(1, "init", {}, ""); }
  void TearDown() override { std::filesystem::remove_all(root); }

  void start(int pid, const std::string& name, const std::vector<Path>& files,
             const std::string& maps) const {
    const Path folder = root / std::to_string(pid);
    std::filesystem::create_directories(folder / "fd");
    ASSERT_TRUE(replace_file(
        folder / "stat", std::to_string(pid) + " (" + name + ") S 0 0 0 0 0 0 0 0 0 0 0 0 0 0 20 0 1 0 9"));
    ASSERT_TRUE(replace_file(folder / "maps", maps));
    for (const Path& file : files) std::filesystem::create_symlink(file, folder / "fd" / file.filename());
  }

  /// What becomes of a list in which each of these PIDs has 1 GiB.
  std::string told(const std::vector<int>& pids) {
    std::vector<GpuProcess> listed;
    listed.reserve(pids.size());
    for (const int pid : pids) listed.push_back({.driver_pid = pid, .memory = gibibytes(1)});
    resolver.resolve(listed);
    std::string text;
    for (const GpuProcess& process : listed) text += describe(process);
    return text;
  }

  const std::vector<Path> devices{"/dev/nvidia3", "/dev/nvidia-uvm"};
  const Path root = temporary_folder() / ("gputare-sandbox-test-" + std::to_string(::getpid()));
  ProcessResolver resolver{root, GpuInfo{.minor = 3, .sandboxed = true}, false};
};

TEST_F(Sandbox, ThoseWithAContextStandInForItsOnePid) {
  start(20, "bench", devices, context_maps);
  start(30, "gpustat", {"/dev/nvidia3"}, nvml_maps);
  start(40, "asked", devices, cuda_maps);
  start(50, "elsewhere", {"/dev/nvidia30", "/dev/nvidia-uvm"}, context_maps);
  EXPECT_EQ(told({}), "");
  EXPECT_EQ(told({1}), "pid 20 (bench, 1024 MiB)");
  EXPECT_EQ(told({77}), "pid 20 (bench, 1024 MiB)");
  start(60, "other", devices, context_maps);
  EXPECT_EQ(told({1}), "pid 20 (bench, size unknown)pid 60 (other, size unknown)");
}

TEST_F(Sandbox, ADriverThatNamesAHolderIsBelieved) {
  start(20, "bench", devices, context_maps);
  start(60, "other", devices, context_maps);
  EXPECT_EQ(told({20}), "pid 20 (bench, 1024 MiB)");
}

TEST_F(Sandbox, ItsLastHolderIsExitingWhileItIsStillListed) {
  start(20, "bench", devices, context_maps);
  told({1});
  std::filesystem::remove_all(root / "20");
  EXPECT_EQ(told({1}), "pid 20 (bench, exiting, 1024 MiB)");
  told({});
  EXPECT_EQ(told({1}), "pid 1 (outside our PID namespace, or exited, 1024 MiB)");
}

TEST_F(Sandbox, AProcessOutsideStaysInTheList) {
  start(20, "bench", devices, context_maps);
  EXPECT_EQ(told({1, 4100}),
            "pid 4100 (outside our PID namespace, or exited, 1024 MiB)pid 20 (bench, 1024 MiB)");
}

}  // namespace
}  // namespace gputare
