#include "node/selection/selection.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>

namespace gputare {
namespace {

using Gpus = std::vector<GpuInfo>;
using Indexes = std::vector<int>;
using Variables = std::map<std::string, std::string>;

constexpr const char* cuda = "CUDA_VISIBLE_DEVICES";
constexpr const char* order = "CUDA_DEVICE_ORDER";
constexpr const char* rocr = "ROCR_VISIBLE_DEVICES";
constexpr const char* hip = "HIP_VISIBLE_DEVICES";

GpuInfo nvidia(std::string uuid, std::string name = "H100", double speed = 9) {
  return {.uuid = std::move(uuid), .vendor = Vendor::nvidia, .name = std::move(name), .speed_hint = speed};
}

GpuInfo amd(const std::string& uuid, const std::vector<int>& kfd_nodes) {
  GpuInfo gpu{.uuid = uuid, .vendor = Vendor::amd, .name = "MI300X"};
  for (const int node : kfd_nodes) gpu.units.push_back({.order = node, .uuid = uuid});
  return gpu;
}

/// GPU N is on bus 0x1a + N.
Gpus host_of(Gpus gpus) {
  for (unsigned index = 0; index < gpus.size(); ++index) {
    gpus[index].index = static_cast<int>(index);
    gpus[index].pci_address = PciAddress{.bus = 0x1a + index};
  }
  return gpus;
}

Gpus forbid(Gpus gpus, std::size_t index) {
  gpus[index].forbidden = true;
  return gpus;
}

Gpus lose(Gpus gpus, std::size_t index) {
  gpus[index] = {.index = static_cast<int>(index), .error = Error{"it is lost", ""}};
  return gpus;
}

Gpus with_mig(Gpus gpus, std::size_t index) {
  gpus[index].units = {{0, "MIG-1111", 3, 0}, {1, "MIG-2222", 4, 0}};
  return gpus;
}

const Gpus four_nvidia =
    host_of({nvidia("GPU-aa10-00"), nvidia("GPU-aa21-00"), nvidia("GPU-bb32-00"), nvidia("GPU-1234-56")});
const Gpus unlike = host_of({nvidia("GPU-aa", "T4", 1), nvidia("GPU-bb"), nvidia("GPU-cc")});
// HIP's devices 0, 1 and 2 are GPUs 2, 0 and 1.
const Gpus three_amd = host_of({amd("GPU-aa10", {3}), amd("GPU-aa21", {4}), amd("GPU-bb32", {2})});
const Gpus partitioned = host_of({amd("GPU-aa", {4, 5}), amd("GPU-bb", {2, 3})});
const Gpus without_kfd = host_of({amd("GPU-aa", {}), amd("GPU-0000:1b:00.0", {})});
const Gpus mixed = host_of({amd("GPU-aa", {1}), nvidia("GPU-bb"), nvidia("GPU-cc")});

Result<Selection> visible(const Gpus& gpus, const Variables& variables) {
  return select_visible(gpus, [&](const char* name) -> std::optional<std::string> {
    if (!variables.contains(name)) return std::nullopt;
    return variables.at(name);
  });
}

/// An empty result stands for an error.
Indexes indexes_of(const Result<Selection>& selection) { return selection ? selection->indexes : Indexes{}; }

Variables changed(Variables variables, const Selection& selection) {
  for (const auto& [name, value] : selection.environment) {
    variables.erase(name);
    if (value) variables[name] = *value;
  }
  return variables;
}

void expect_error(const Result<Selection>& selection, const std::vector<const char*>& pieces) {
  ASSERT_FALSE(selection) << pieces.front();
  const auto& [what, next_step] = selection.error();
  EXPECT_FALSE(next_step.empty()) << what;
  const std::string text = what + "\n" + next_step;
  for (const char* const piece : pieces)
    EXPECT_NE(text.find(piece), std::string::npos) << piece << " in " << text;
}

TEST(SelectListed, TakesWhatPeopleType) {
  const std::pair<const char*, Indexes> cases[] = {
      {"2", {2}},
      {"3,0", {3, 0}},
      {"1-3", {1, 2, 3}},
      {"2-2", {2}},
      {" 0 , 2, ", {0, 2}},
      {"0 2\r\n", {0, 2}},
      {"0 - 1, 3", {0, 1, 3}},
      {"1,0-2,1", {1, 0, 2}},
      {"ALL", {0, 1, 2, 3}},
      {"GPU-aa21-00", {1}},
      {"gpu-BB", {2}},
      {"aa1", {0}},
      {"1234", {3}},
      {"1234-56", {3}},
      {"0000:1b:00.0", {1}},
      {"00000000:1C:00.0", {2}},
      {"1d:00,0", {3, 0}},
  };
  for (const auto& [list, want] : cases)
    EXPECT_EQ(indexes_of(select_listed(four_nvidia, list)), want) << list;
  EXPECT_EQ(indexes_of(select_listed(without_kfd, "GPU-0000:1b:00.0")), Indexes{1});
  EXPECT_EQ(indexes_of(select_listed(forbid(four_nvidia, 1), "all")), (Indexes{0, 2, 3}));
  EXPECT_EQ(indexes_of(select_listed(lose(four_nvidia, 1), "1")), Indexes{1});
}

TEST(SelectListed, NamesABadItemAndTheChoices) {
  const std::pair<const char*, std::vector<const char*>> cases[] = {
      {"0,4", {"\"4\"", "GPUs 0-3"}},
      {"2-9", {"\"2-9\"", "GPUs 0-3"}},
      {"3-1", {"backwards", "1-3"}},
      {"-1", {"\"-1\"", "GPUs 0-3"}},
      {"1-", {"\"1-\"", "GPUs 0-3"}},
      {"99999999999999999999", {"no GPU", "GPUs 0-3"}},
      {"GPU-ff", {"\"GPU-ff\"", "GPUs 0-3"}},
      {"ff:00.0", {"\"ff:00.0\"", "GPUs 0-3"}},
      {"aa", {"ambiguous", "GPU-aa10-00 (GPU 0)", "GPU-aa21-00 (GPU 1)"}},
      {" , ", {"empty", "GPUs 0-3"}},
      {"\x1b[2J", {"\\x1b[2J"}},
  };
  for (const auto& [list, pieces] : cases) expect_error(select_listed(four_nvidia, list), pieces);
  expect_error(select_listed(forbid(three_amd, 1), "0-1"), {"may not use GPU 1"});
  expect_error(select_listed({}, "all"), {"no GPU was found"});
}

TEST(SelectListed, ShowsTheCommandJustThoseGpus) {
  const Variables inherited{{cuda, "7"}, {rocr, "7"}};
  const auto on_nvidia = [](const char* list) {
    return Variables{{cuda, list}, {order, "PCI_BUS_ID"}, {rocr, "7"}};
  };
  const struct {
    const char* when;
    Gpus gpus;
    const char* list;
    Variables want;
  } cases[] = {
      {"NVIDIA goes by PCI order", unlike, "2,0", on_nvidia("2,0")},
      {"a forbidden GPU has no number", forbid(four_nvidia, 0), "2", on_nvidia("1")},
      {"a lost GPU comes later", lose(four_nvidia, 2), "1", on_nvidia("1")},
      {"a lost GPU comes first", lose(four_nvidia, 2), "3", on_nvidia("GPU-1234-56")},
      {"a MIG GPU is its instances", with_mig(four_nvidia, 1), "1", on_nvidia("MIG-1111,MIG-2222")},
      {"one instance is named", with_mig(four_nvidia, 1), "mig-2", on_nvidia("MIG-2222")},
      {"another GPU has MIG", with_mig(four_nvidia, 1), "2", on_nvidia("GPU-bb32-00")},
      {"AMD goes by KFD order", three_amd, "0,2", {{hip, "1,0"}}},
      {"a forbidden AMD GPU has no number", forbid(three_amd, 2), "1", {{hip, "1"}}},
      {"a GPU is all its partitions", partitioned, "0", {{hip, "2,3"}}},
      {"there is no KFD", without_kfd, "1", {{hip, "1"}}},
      {"AMD is hidden", mixed, "2", {{cuda, "1"}, {order, "PCI_BUS_ID"}, {hip, ""}}},
      {"NVIDIA is hidden", mixed, "0", {{cuda, ""}, {hip, "0"}}},
  };
  for (const auto& [when, gpus, list, want] : cases) {
    const auto selection = select_listed(gpus, list);
    ASSERT_TRUE(selection) << when;
    EXPECT_EQ(changed(inherited, *selection), want) << "when " << when;
  }
}

TEST(SelectListed, WarnsOnlyOfSeveralMigInstances) {
  EXPECT_EQ(select_listed(with_mig(four_nvidia, 1), "1")->warnings.size(), 1U);
  EXPECT_TRUE(select_listed(with_mig(four_nvidia, 1), "MIG-1111")->warnings.empty());
  EXPECT_TRUE(select_listed(four_nvidia, "all")->warnings.empty());
}

TEST(SelectVisible, ReadsTheVariableAsCudaDoes) {
  const std::pair<const char*, Indexes> cases[] = {
      {"", {}},
      {"3,1", {3, 1}},
      {" 1 , 2 ", {1, 2}},
      {"1x", {1}},
      {"0,2,-1,1", {0, 2}},
      {"0,4,1", {0}},
      {"0,,1", {0}},
      {"0,1,0", {}},
      {"all", {}},
      {"0-2", {0}},
      {"GPU-bb,GPU-aa1", {2, 0}},
      {"GPU-aa", {}},
      {"bb32", {}},
      {"GPU-bb,0", {2}},
      {"0,GPU-bb", {0}},
      {"MIG-2222", {1}},
      {"MIG-1111,MIG-2222", {1}},
      {"MIG-3333", {}},
      {"MIG-GPU-aa21-00/4/0", {1}},
      {"MIG-GPU-aa21-00/5/0", {}},
      {"MIG-GPU-aa21-00", {}},
  };
  for (const auto& [list, want] : cases)
    EXPECT_EQ(indexes_of(visible(with_mig(four_nvidia, 1), {{cuda, list}})), want) << list;
}

TEST(SelectVisible, StacksTheVariablesAsRocmDoes) {
  const std::pair<Variables, Indexes> cases[] = {
      {{}, {2, 0, 1}},
      {{{rocr, ""}}, {}},
      {{{rocr, " 0x1, 02 "}}, {0, 1}},
      {{{rocr, "1x"}}, {}},
      {{{rocr, "0,0,1"}}, {2}},
      {{{rocr, "gpu-AA2,0"}}, {1, 2}},
      {{{rocr, "GPU-aa"}}, {}},
      {{{hip, "0,0,1"}}, {2, 0}},
      {{{hip, "0, 1"}}, {2}},
      {{{hip, "01"}}, {}},
      {{{hip, "GPU-aa"}}, {0}},
      {{{hip, "GPU-AA"}}, {}},
      {{{cuda, "1"}}, {0}},
      {{{cuda, "1"}, {hip, "2"}}, {1}},
      {{{cuda, "1"}, {hip, ""}}, {}},
      {{{rocr, "1"}, {hip, "0"}}, {0}},
      {{{rocr, "2,0"}, {cuda, "1"}}, {2}},
  };
  for (const auto& [variables, want] : cases)
    EXPECT_EQ(indexes_of(visible(three_amd, variables)), want) << fmt::format("{}", variables);
}

TEST(SelectVisible, CountsTheDevicesThatTheRuntimeCounts) {
  const struct {
    const char* when;
    Gpus gpus;
    Variables variables;
    Indexes want;
  } cases[] = {
      {"partitions are devices", partitioned, {{hip, "1,2,3"}}, {1, 0}},
      {"there is no KFD", without_kfd, {{hip, "1"}}, {1}},
      {"KFD lacks one GPU", host_of({amd("GPU-aa", {}), amd("GPU-bb", {1})}), {{hip, "0"}}, {1}},
      {"an AMD GPU is forbidden", forbid(three_amd, 2), {{rocr, "0"}}, {0}},
      {"an NVIDIA GPU is forbidden", forbid(four_nvidia, 0), {}, {1, 2, 3}},
      {"a later GPU is lost", lose(four_nvidia, 2), {{cuda, "1"}}, {1}},
      {"both vendors are visible", mixed, {}, {1, 2, 0}},
      {"only NVIDIA has that number", mixed, {{cuda, "1"}}, {2}},
      {"NVIDIA is hidden", mixed, {{cuda, ""}, {hip, "0"}}, {0}},
      {"unlike GPUs go by PCI order", unlike, {{cuda, "0"}, {order, "PCI_BUS_ID"}}, {0}},
      {"unlike GPUs go by UUID", unlike, {{cuda, "GPU-aa"}}, {0}},
      {"all unlike GPUs are named", unlike, {{cuda, "0,1,2"}}, {1, 2, 0}},
  };
  for (const auto& [when, gpus, variables, want] : cases) {
    const auto selection = visible(gpus, variables);
    ASSERT_EQ(indexes_of(selection), want) << "when " << when;
    EXPECT_TRUE(selection->environment.empty() && selection->warnings.empty()) << "when " << when;
  }
}

TEST(SelectVisible, PinsItsGuessAmongUnlikeGpus) {
  const auto selection = visible(unlike, {{cuda, "2,0"}});
  ASSERT_EQ(indexes_of(selection), (Indexes{0, 1}));
  EXPECT_EQ(changed({}, *selection), (Variables{{cuda, "GPU-aa,GPU-bb"}}));
  ASSERT_EQ(selection->warnings.size(), 1U);
  EXPECT_NE(selection->warnings[0].find("CUDA_DEVICE_ORDER=PCI_BUS_ID"), std::string::npos);
}

TEST(SelectVisible, PinsANumberThatComesAfterALostGpu) {
  const auto selection = visible(lose(four_nvidia, 0), {{cuda, "1"}});
  ASSERT_EQ(indexes_of(selection), Indexes{1});
  EXPECT_EQ(changed({}, *selection), (Variables{{cuda, "GPU-aa21-00"}}));
  EXPECT_EQ(selection->warnings.size(), 1U);
}

TEST(SelectVisible, WarnsOfAListThatIsCutShort) {
  const auto selection = visible(three_amd, {{hip, "0, 1"}});
  ASSERT_EQ(selection->warnings.size(), 1U);
  EXPECT_NE(selection->warnings[0].find("\" 1\""), std::string::npos);
}

TEST(SelectVisible, SaysWhatHidesEveryGpu) {
  expect_error(visible(three_amd, {{rocr, "1"}, {hip, "1"}}),
               {"ROCR_VISIBLE_DEVICES=1", "HIP_VISIBLE_DEVICES=1"});
  expect_error(visible(three_amd, {{rocr, "1"}, {cuda, "1"}}),
               {"ROCR_VISIBLE_DEVICES=1", "CUDA_VISIBLE_DEVICES=1"});
  expect_error(visible(four_nvidia, {{cuda, "4"}}), {"CUDA_VISIBLE_DEVICES=4", "0 to 3"});
  expect_error(visible(four_nvidia, {{cuda, ""}}), {"CUDA_VISIBLE_DEVICES=\"\""});
  expect_error(visible(mixed, {{cuda, "5"}, {rocr, "6"}}),
               {"CUDA_VISIBLE_DEVICES=5", "ROCR_VISIBLE_DEVICES=6"});
  expect_error(visible(forbid(host_of({nvidia("GPU-aa")}), 0), {}), {"may use none"});
  expect_error(visible({}, {}), {"no GPU was found"});
}

/// Hosts of both vendors, with unlike models, MIG, partitions and forbidden GPUs; and any variables.
class RandomCases {
 public:
  int below(int limit) { return static_cast<int>(engine_() % static_cast<unsigned>(limit)); }

  Gpus host() {
    std::vector<int> nodes(16);
    std::iota(nodes.begin(), nodes.end(), 1);
    std::ranges::shuffle(nodes, engine_);
    Gpus gpus;
    for (int left = 1 + below(8); left > 0; --left) {
      const std::string uuid = fmt::format("GPU-{}f", left);
      const int model = below(2);
      GpuInfo& gpu =
          gpus.emplace_back(below(2) == 0 ? amd(uuid, {}) : nvidia(uuid, std::to_string(model), model));
      gpu.forbidden = below(6) == 0;
      const bool is_amd = gpu.vendor == Vendor::amd;
      for (int units = is_amd || below(4) == 0 ? below(3) : 0; units > 0; --units) {
        gpu.units.push_back({nodes.back(), is_amd ? uuid : fmt::format("MIG-{}f", nodes.back())});
        nodes.pop_back();
      }
    }
    return host_of(gpus);
  }

  Variables variables() {
    constexpr std::array items{"0", "1", "2",      "3",    " 1",   "-1",
                               "",  "x", "GPU-1f", "GPU-", "MIG-", "MIG-GPU-//"};
    const auto item = [&] { return items.at(engine_() % items.size()); };
    Variables variables;
    for (const char* const name : {cuda, rocr, hip})
      if (below(2) == 0) variables[name] = below(2) == 0 ? item() : fmt::format("{},{}", below(3), item());
    if (below(3) == 0) variables[order] = "PCI_BUS_ID";
    return variables;
  }

 private:
  std::mt19937 engine_{20};
};

Indexes sorted(Indexes indexes) {
  std::ranges::sort(indexes);
  return indexes;
}

TEST(Selection, TheCommandSeesExactlyTheListedGpusWhateverItInherits) {
  RandomCases random;
  for (int round = 0; round < 2000; ++round) {
    const Gpus gpus = random.host();
    Indexes listed;
    for (const GpuInfo& gpu : gpus)
      if (!gpu.forbidden && random.below(2) == 0) listed.push_back(gpu.index);
    const auto selection = select_listed(gpus, fmt::format("{}", fmt::join(listed, ",")));
    ASSERT_EQ(indexes_of(selection), listed) << "round " << round;
    if (!selection) continue;
    const auto seen = visible(gpus, changed(random.variables(), *selection));
    ASSERT_EQ(sorted(indexes_of(seen)), listed) << "round " << round;
    ASSERT_TRUE(seen->environment.empty()) << "round " << round;
  }
}

TEST(Selection, AWrongGuessAtCudasOrderChangesNothing) {
  RandomCases random;
  int pinned = 0;
  for (int round = 0; round < 2000; ++round) {
    Gpus gpus = random.host();
    const Variables variables = random.variables();
    const auto selection = visible(gpus, variables);
    if (!selection) continue;
    pinned += selection->environment.empty() ? 0 : 1;
    for (GpuInfo& gpu : gpus) gpu.speed_hint = -gpu.speed_hint.value_or(0);
    ASSERT_EQ(sorted(indexes_of(visible(gpus, changed(variables, *selection)))), sorted(selection->indexes))
        << "round " << round;
  }
  EXPECT_GT(pinned, 50);
}

}  // namespace
}  // namespace gputare
