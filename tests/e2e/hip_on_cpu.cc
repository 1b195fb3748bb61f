// Runs the AMD kernels' own source on the CPU, thread by thread, for test_kernels.py.
#include <cstddef>
#include <cstdio>
#include <vector>

#include "node/load/tally.hpp"

#define __device__
#define __global__

struct {
  unsigned x;
} blockIdx, threadIdx, gridDim;

long long clock64() { return 0; }
long long wall_clock64() { return 0; }
void atomicAdd(unsigned long long* sum, unsigned long long more) { *sum += more; }

#include "node/load/kernels/kernels.hip"

static_assert(offsetof(Tally, wrong) == offsetof(gputare::load::Tally, wrong));
static_assert(offsetof(Tally, threads) == offsetof(gputare::load::Tally, threads));
static_assert(offsetof(Tally, cycles) == offsetof(gputare::load::Tally, cycles));
static_assert(offsetof(Tally, began) == offsetof(gputare::load::Tally, began));
static_assert(offsetof(Tally, ended) == offsetof(gputare::load::Tally, ended));

void launch(unsigned blocks, unsigned threads, auto kernel, auto... parameters) {
  gridDim.x = blocks;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
    for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) kernel(parameters...);
}

void show(const char* name, unsigned blocks, unsigned threads, auto kernel, auto... parameters) {
  Tally tally{};
  launch(blocks, threads, kernel, &tally, parameters...);
  std::printf("%s: work %llu wrong %llu threads %llu\n", name, tally.work, tally.wrong, tally.threads);
}

int main() {
  show("fp64", 2, 32, fp64, 0, 1);
  show("fp32", 2, 32, fp32, 0, 1);
  show("fp16", 2, 32, fp16, 0, 1);
  show("fp32 with a wrong factor", 2, 32, fp32, 0, 2);

  constexpr unsigned tiles = 4;
  std::vector<Vector> source(tiles * 1024), target(source.size());
  launch(tiles * 4, 256, dram_fill, source.data());
  show("copy", 70, 256, dram_copy, source.data(), target.data(), 3, tiles);
  show("copy back", tiles, 256, dram_copy, target.data(), source.data(), 0, tiles);
  source.back()[3] ^= 4;
  show("copy of a flipped bit", tiles, 256, dram_copy, source.data(), target.data(), 1, tiles);
}
