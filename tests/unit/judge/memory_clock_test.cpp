#include "changes.hpp"

namespace gputare::built {
namespace {

// clang-format off

Change memory_at(double clock, double traffic = 0.4) {
  return both(reads(&Sample::memory_clock, Megahertz{clock}), reads(&Sample::memory_busy, Ratio{traffic}));
}

GpuInfo& the_gpu(Events& events) { return first<Hello>(events).gpus.front(); }
void tops_at_1250(Events& events) { the_gpu(events).top_memory_clock = Megahertz{1250}; }

TEST(Verdict, FindsAMemoryClockThatIsStuckUnderLoad) {
  const char* const slow = "contaminated slow-clock";
  const Vendor amd = Vendor::amd;
  const Change bursts = [](Look& l) { memory_at(std::fmod(l.time + 0.01, 1.5) > 0.8 ? 96 : 1250)(l); };
  const auto is_an_apu = [](Events& e) { tops_at_1250(e); the_gpu(e).shares_host_memory = true; };
  const auto is_our_lock = [](Events& e) { tops_at_1250(e); first<Locked>(e).locks.front().settings.memory_clock = Megahertz{96}; };
  expect({
      {"it is stuck throughout", slow, {.vendor = amd, .change = memory_at(96), .edit = tops_at_1250}},
      {"it is stuck from mid-run", slow, {.vendor = amd, .change = both(memory_at(1250), between(3, ever, memory_at(96))), .edit = tops_at_1250}},
      {"it moves between two low levels", slow, {.vendor = amd, .change = [](Look& l) { memory_at(std::fmod(l.time + 0.01, 0.4) > 0.2 ? 96 : 456)(l); }, .edit = tops_at_1250}},
      {"it falls, and the top is not known", slow, {.change = both(memory_at(1250), between(3, 5, memory_at(400)))}},
      {"it rises late, and the top is not known", slow, {.change = both(memory_at(1250), between(-1, 3, memory_at(400)))}},
      {"it is level, and the top is not known", "clean", {.change = memory_at(96)}},
      {"it is stuck on NVIDIA, whatever the traffic", slow, {.change = memory_at(96, 0), .edit = tops_at_1250}},
      {"it is stuck under our lock of the other clock", slow, {.vendor = amd, .lock = 1400, .change = memory_at(96), .edit = tops_at_1250}},
      {"a GeForce runs CUDA below its top", "clean", {.change = memory_at(1180), .edit = tops_at_1250}},
      {"AMD's governor lowers it for a compute-bound load", "clean", {.vendor = amd, .change = memory_at(96, 0.01), .edit = tops_at_1250}},
      {"it rests between bursts, while utilization lags", "clean", {.vendor = amd, .change = bursts, .edit = tops_at_1250}},
      {"the load is light", "clean", {.vendor = amd, .change = both(memory_at(96), reads(&Sample::busy, Ratio{0.6})), .edit = tops_at_1250}},
      {"it is an APU's", "clean", {.vendor = amd, .change = memory_at(400), .edit = is_an_apu}},
      {"we have locked it there", "clean", {.lock = 1400, .change = memory_at(96), .edit = is_our_lock}},
  });
}

// clang-format on

}  // namespace
}  // namespace gputare::built
