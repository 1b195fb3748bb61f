#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <iterator>

#include "commands/monitor/job_cache.hpp"
#include "commands/monitor/page.hpp"

namespace gputare::monitor {
namespace {

using Ids = std::vector<std::string>;
using Life = JobAnswer::Life;

Time at(Seconds since_boot) { return after({}, since_boot); }

GpuInfo listed(int index, unsigned bus, std::string uuid) {
  return {.index = index, .uuid = std::move(uuid), .pci_address = PciAddress{.bus = bus}};
}

JobFile note(std::string id, Seconds written) {
  return {.id = std::move(id),
          .details = {.name = "train", .user = "ana"},
          .gpus = {"GPU-a"},
          .written = at(written)};
}

void answer_all(JobCache& cache, Seconds now, Life life) {
  for (const auto& question : cache.questions(at(now)))
    cache.take(at(now), {.question = question, .life = life});
}

TEST(MonitorPage, HasASeriesForEveryRowOfTheMetricsTableAndNoneForAMissingReading) {
  const auto count_series = [](const Sample& sample) {
    const GpuState gpu{.sample = sample, .readings = sample};
    Page page;
    add_own_metrics(page, {.gpus = {{.state = &gpu}}});
    return std::ranges::count(page.take(), '{');
  };
  for (const TelemetryField& field : telemetry_fields) {
    // A GPU that gives no reading at all counts as gone.
    Sample sample;
    sample.clock = Megahertz{1410};
    sample.power = Watts{70};
    field.set(sample, Missing::not_read);
    const auto without = count_series(sample);
    field.set(sample, 1.0);
    EXPECT_GT(count_series(sample), without) << field.key;
    field.set(sample, Missing::failed);
    EXPECT_EQ(count_series(sample), without) << field.key;
  }
}

TEST(MonitorGpus, KeepsAGpuThatHasGoneAndTheLabelsOfThoseAfterIt) {
  NodeState node{NodeState::OnHello::keep_gpus};
  node.merge_gpus({listed(0, 1, "GPU-a"), listed(1, 2, "GPU-b"), listed(2, 3, "GPU-c")});
  GpuInfo broken = listed(1, 3, "");
  broken.error = Error{"lost"};
  node.merge_gpus({listed(0, 2, "GPU-b"), broken});
  ASSERT_EQ(node.gpus().size(), 3);
  EXPECT_FALSE(is_present(node.gpus()[0]));
  EXPECT_TRUE(is_present(node.gpus()[1]));
  EXPECT_EQ(node.gpus()[1].info.index, 1);
  EXPECT_FALSE(is_present(node.gpus()[2]));
  EXPECT_EQ(node.gpus()[2].info.uuid, "GPU-c");
}

TEST(MonitorJobs, ANoteLastsWhileSomethingConfirmsItAndElseADay) {
  const std::vector files{note("7", 0s)};
  JobCache cache{1min};
  cache.update(at(1s), files, {});
  EXPECT_TRUE(cache.questions(at(59s)).empty());
  answer_all(cache, 100h, Life::runs);
  answer_all(cache, 123h, Life::unknown);
  EXPECT_EQ(cache.allocated("GPU-a"), Ids{"7"});
  answer_all(cache, 125h, Life::unknown);
  cache.update(at(126h), files, {});
  EXPECT_EQ(cache.allocated("GPU-a"), Ids{});

  cache.update(at(127h), std::vector{note("7", 127h)}, {});
  EXPECT_EQ(cache.allocated("GPU-a"), Ids{"7"}) << "it was requeued";
}

TEST(MonitorJobs, APrologClearsOnlyNotesThatAreADayOld) {
  std::string folder = testing::TempDir() + "gputare-notes-XXXXXX";
  ASSERT_NE(::mkdtemp(folder.data()), nullptr);
  for (const JobFile& job : {note("4000000001", 1h), note("4000000002", 3h), note("4000000003", 26h)})
    EXPECT_TRUE(write_job_file(folder, job));
  Ids kept;
  std::ranges::transform(read_job_files(folder), std::back_inserter(kept), &JobFile::id);
  std::ranges::sort(kept);
  EXPECT_EQ(kept, (Ids{"4000000002", "4000000003"}));
  std::filesystem::remove_all(folder);
}

TEST(MonitorJobs, AProcessListThatHasSinceFailedConfirmsNoJob) {
  GpuState gpu{.processes = std::vector{GpuProcess{.facts = ProcessFacts{.slurm = SlurmStep{.job = "7"}}}}};
  const std::vector notes{note("7", 0s)};
  JobCache cache{1min};
  cache.update(at(1h), notes, std::vector{gpu});
  EXPECT_TRUE(cache.questions(at(1h)).empty());
  gpu.processes = Missing::failed;
  cache.update(at(2h), notes, std::vector{gpu});
  answer_all(cache, 2h, Life::over);
  EXPECT_EQ(cache.allocated("GPU-a"), Ids{});
}

TEST(MonitorJobs, ANewJobHasTheLastJobOfItsGpuCheckedAtOnce) {
  JobCache cache{1min};
  cache.update(at(1s), std::vector{note("7", 0s)}, {});
  cache.update(at(3s), std::vector{note("8", 2s), note("7", 0s)}, {});
  answer_all(cache, 3s, Life::over);
  EXPECT_EQ(cache.allocated("GPU-a"), Ids{"8"});
}

TEST(MonitorJobs, ThePrologsWordBeatsAnEnvironmentAndAnEndedJobIsForgotten) {
  JobFile file = note("7", 0s);
  file.sluid = "sABC";
  const GpuProcess process{.facts = ProcessFacts{.slurm = SlurmStep{.job = "sABC", .sluid = "sABC"},
                                                 .job = JobDetails{.user = "forged", .qos = "high"}}};
  JobCache cache{1min};
  cache.update(at(1s), std::vector{file}, std::vector{GpuState{.processes = std::vector{process}}});
  EXPECT_EQ(cache.job_of(process), "7");
  EXPECT_EQ(cache.details("7"), (JobDetails{.name = "train", .user = "ana", .qos = "high"}));
  cache.update(at(2s), {}, {});
  EXPECT_EQ(cache.details("7"), JobDetails{});
}

}  // namespace
}  // namespace gputare::monitor
