#include "judge/gate/gate.hpp"

#include <gtest/gtest.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace gputare::gate_test {
namespace {

using Indexes = std::vector<int>;
using Disturbance = void (*)(GpuState&);

Time moment(Seconds since_start) { return after(Time{1000s}, since_start); }

void stays_idle(GpuState& /*gpu*/) {}

void has_a_process(GpuState& gpu) {
  gpu.processes = std::vector{GpuProcess{.driver_pid = 4100, .memory = gibibytes(1)}};
  gpu.sample.memory_used = gibibytes(1);
}

/// A node of two idle GPUs, and the gate of a run that has chosen GPU 0.
class GatedNode {
 public:
  explicit GatedNode(const GatePolicy& policy = {}) : gate_({0}, {.gate = policy}, true) {
    Hello hello;
    for (const int index : {0, 1}) {
      GpuInfo& info = hello.gpus.emplace_back();
      info.index = index;
      info.uuid = "GPU-" + std::to_string(index);
      info.memory_total = gibibytes(80);
    }
    node_.observe({.body = hello});
  }

  void sample(int index, Seconds time, Disturbance disturb = stays_idle) {
    GpuState gpu = node_.at(index);
    gpu.sampled_at = moment(time);
    gpu.processes = std::vector<GpuProcess>{};
    gpu.sample.memory_used = Bytes{0};
    gpu.sample.busy = percent(0);
    gpu.sample.temperature = Celsius{40};
    disturb(gpu);
    gate_.observe(gpu);
  }

  [[nodiscard]] GateStatus status(Seconds time, const std::map<int, Obstacle>& claims = {}) const {
    return gate_.status(node_, moment(time), claims);
  }

 private:
  NodeState node_;
  Gate gate_;
};

TEST(Gate, OpensOnlyForAGpuThatIsKnownToBeFree) {
  enum class Shut { no, briefly, lastingly, for_ever };
  const struct {
    const char* when;
    Disturbance disturb;
    Shut want;
  } cases[] = {
      {"the GPU is idle", stays_idle, Shut::no},
      {"a process is on it", has_a_process, Shut::lastingly},
      {"its process is exiting",
       [](GpuState& gpu) {
         has_a_process(gpu);
         gpu.processes->front().lookup = Lookup::exited;
       },
       Shut::briefly},
      {"memory without an owner may yet drain", [](GpuState& gpu) { gpu.sample.memory_used = gibibytes(40); },
       Shut::briefly},
      {"it is too hot", [](GpuState& gpu) { gpu.sample.temperature = Celsius{80}; }, Shut::briefly},
      {"it reads busy with no memory in use", [](GpuState& gpu) { gpu.sample.busy = percent(100); },
       Shut::no},
      {"a reading fails", [](GpuState& gpu) { gpu.sample.busy = Missing::failed; }, Shut::lastingly},
      {"a reading is not offered", [](GpuState& gpu) { gpu.sample.busy = Missing::not_supported; }, Shut::no},
      {"it offers neither memory nor processes",
       [](GpuState& gpu) {
         gpu.sample.memory_used = Missing::not_supported;
         gpu.processes = Missing::not_supported;
       },
       Shut::for_ever},
  };
  for (const auto& [when, disturb, want] : cases) {
    GatedNode node{{.max_temperature = Celsius{60}}};
    node.sample(0, 0s, disturb);
    const GateStatus status = node.status(0s);
    EXPECT_EQ(status.blockers.empty(), want == Shut::no) << "when " << when;
    EXPECT_EQ(status.ready_gpus, want == Shut::no ? Indexes{0} : Indexes{}) << "when " << when;
    EXPECT_EQ(status.lasting, want >= Shut::lastingly) << "when " << when;
    EXPECT_EQ(status.hopeless, want == Shut::for_ever) << "when " << when;
  }
}

TEST(Gate, NeedsFreshSamplesThatAreCalmForTheWholeSettleTime) {
  using Samples = std::vector<std::pair<Seconds, Disturbance>>;
  const struct {
    const char* when;
    Seconds settle;
    Samples samples;
    Seconds now;
    std::string fingerprint;
  } cases[] = {
      {"there is no sample", 0s, {}, 0s, "0 silent;"},
      {"the sample is recent", 0s, {{0s, stays_idle}}, 1s, ""},
      {"the sample is old", 0s, {{0s, stays_idle}}, 3s, "0 silent;"},
      {"the calm has lasted", 2s, {{0s, stays_idle}, {1s, stays_idle}, {2s, stays_idle}}, 2s, ""},
      {"only the clock has moved on", 2s, {{0s, stays_idle}, {1s, stays_idle}}, 2s, "0 settling;"},
      {"a process broke the calm",
       2s,
       {{0s, stays_idle}, {1s, has_a_process}, {2s, stays_idle}},
       2s,
       "0 settling;"},
      {"a gap in the samples broke the calm", 2s, {{0s, stays_idle}, {5s, stays_idle}}, 5s, "0 settling;"},
  };
  for (const auto& [when, settle, samples, now, fingerprint] : cases) {
    GatedNode node{{.settle = settle}};
    for (const auto& [time, disturb] : samples) node.sample(0, time, disturb);
    EXPECT_EQ(node.status(now).fingerprint, fingerprint) << "when " << when;
  }
}

TEST(Gate, IsNotShutByAnotherGpuButSaysWhenThatIsReady) {
  GatedNode node;
  node.sample(0, 0s);
  node.sample(1, 0s, has_a_process);
  EXPECT_TRUE(node.status(0s).blockers.empty());
  EXPECT_EQ(node.status(0s).ready_gpus, Indexes{0});

  node.sample(1, 1s);
  EXPECT_EQ(node.status(1s).ready_gpus, (Indexes{0, 1}));
}

TEST(Gate, ShowsAnotherRunsClaimInPlaceOfThatRunsProcesses) {
  GatedNode node;
  node.sample(0, 0s, has_a_process);
  const GateStatus status = node.status(0s, {{0, {"queue", "queued behind a run", "wait"}}});
  ASSERT_EQ(status.blockers.size(), 1);
  EXPECT_TRUE(status.blockers.front().message.ends_with(": queued behind a run"));
  EXPECT_FALSE(status.lasting) << "a run that waits for its turn must not stand aside";
}

}  // namespace
}  // namespace gputare::gate_test
