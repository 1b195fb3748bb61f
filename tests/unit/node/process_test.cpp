#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

#include "base/text.hpp"
#include "node/process/containers.hpp"
#include "node/process/device_holders.hpp"
#include "node/process/procfs.hpp"
#include "node/process/resolver.hpp"

namespace gputare {
namespace {

class FakeProc : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root); }

  void put(const std::string& file, const std::string& text) const {
    std::filesystem::create_directories((root / file).parent_path());
    ASSERT_TRUE(replace_file(root / file, text));
  }

  void put_process(int pid, const std::string& name, int start_ticks) const {
    const auto number = std::to_string(pid);
    put(number + "/stat",
        number + " (" + name + ") S 0 0 0 0 0 0 0 0 0 0 0 0 0 0 20 0 1 0 " + std::to_string(start_ticks));
  }

  static GpuProcess resolve(ProcessResolver& resolver, int pid) {
    std::vector<GpuProcess> listed{{.driver_pid = pid}};
    resolver.resolve(listed);
    return listed.front();
  }

  const Path root = temporary_folder() / ("gputare-process-test-" + std::to_string(::getpid()));
};

TEST_F(FakeProc, AProcessKeepsItsNameAfterItsDeathButNotAfterItsPidIsReused) {
  put_process(70, "a) b (c", 100);
  ProcessResolver resolver{root, false};
  EXPECT_EQ(resolve(resolver, 70).lookup, Lookup::found);

  std::filesystem::remove_all(root / "70");
  const auto dead = resolve(resolver, 70);
  EXPECT_EQ(dead.lookup, Lookup::exited);
  EXPECT_EQ(dead.facts->name, "a) b (c");

  put_process(70, "other", 900);
  EXPECT_EQ(resolve(resolver, 70).facts->name, "other");
}

TEST_F(FakeProc, ManagedMemoryIsWhatIsMappedOfTheUvmDevice) {
  put("70/maps",
      "200000000-200200000 rw-s 00000000 00:05 10     /dev/nvidiactl\n"
      "7f0000000000-7f0080000000 rw-s 7f0000000000 00:05 12     /dev/nvidia-uvm\n"
      "7f0080000000-7f00c0000000 ---p 00000000 00:00 0\n"
      "7f00c0000000-7f00c0200000 rw-s 7f00c0000000 00:05 12     /dev/nvidia-uvm\n"
      "9-1 rw-s 0 00:05 12 /dev/nvidia-uvm\n/dev/nvidia-uvm");
  EXPECT_EQ(mapped_managed_memory(root, 70), mebibytes(2050));
  EXPECT_EQ(mapped_managed_memory(root, 71), Bytes{0});
}

TEST_F(FakeProc, AnotherNamespacesPidIsNeverLookedUp) {
  put_process(70, "unrelated", 100);
  ProcessResolver resolver{root, true};
  EXPECT_FALSE(resolve(resolver, 70).facts);
}

TEST_F(FakeProc, OnlyAPidGivenOutSinceTheStartIsShortLived) {
  put("loadavg", "0.1 0.1 0.1 1/90 32000\n");
  ProcessResolver resolver{root, false};
  const struct {
    int latest, pid;
    bool want;
  } cases[] = {{32100, 32050, true}, {32100, 32000, false}, {32100, 32101, false},
               {400, 32050, true},   {400, 350, true},      {400, 4100, false}};
  for (const auto& [latest, pid, want] : cases) {
    put("loadavg", "0.1 0.1 0.1 1/90 " + std::to_string(latest) + "\n");
    EXPECT_EQ(resolve(resolver, pid).short_lived, want) << pid << " with the latest at " << latest;
  }
}

TEST_F(FakeProc, TheNewestDrmClientIsTheHighestId) {
  put("fdinfo/0", "pos:\t0\n");
  EXPECT_EQ(newest_drm_client(root / "fdinfo"), std::nullopt);
  put("fdinfo/7", "drm-driver:\tamdgpu\ndrm-client-id:\t129\n");
  put("fdinfo/8", "drm-driver:\tamdgpu\ndrm-client-id:\t30\n");
  EXPECT_EQ(newest_drm_client(root / "fdinfo"), 129U);
}

TEST(ContainerClient, IsToldFromItsArguments) {
  const struct {
    const char* line;
    const char* want;
  } cases[] = {
      {"docker run --rm -itv /a:/b --gpus=all --name x image --name y", "starts x"},
      {"/usr/bin/docker -H unix:///s --debug container run -eA=b --name=x image", "starts x"},
      {"podman run image tool --name y", "starts ?"},
      {"podman run --a-later-switch --name x image", "starts x"},
      {"nerdctl -n k8s.io exec -it -u 0 -w /w dev ls", "enters dev"},
      {"/bin/sh -e /usr/bin/docker start -ai x", "starts x"},
      {"docker compose -f a.yml up", "starts ?"},
      {"docker-compose exec web ls", "enters ?"},
      {"docker build -t run .", "none"},
      {"docker exec", "none"},
      {"python bench.py docker run", "none"},
  };
  for (const auto& [line, want] : cases) {
    const auto words = split(line, ' ');
    const auto client = parse_container_client(std::vector<std::string>{words.begin(), words.end()});
    EXPECT_EQ(client ? (client->enters ? "enters " : "starts ") + client->target.value_or("?") : "none", want)
        << line;
  }
}

}  // namespace
}  // namespace gputare
