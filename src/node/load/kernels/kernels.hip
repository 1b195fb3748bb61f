// The kernels for AMD GPUs, which hiprtc compiles when a load starts. They have the names, the parameters and
// the checks of their PTX twins. The timer is wall_clock64, which ticks at a constant rate.

using Word = unsigned long long;

// This has the layout of `Tally` in node/load/tally.hpp. It starts as zeros.
struct Tally {
  Word work, wrong, threads, cycles, began, ended;
};

// A thread's stay in a timed kernel.
struct Shift {
  Word began, first_cycle;

  __device__ Shift() : began(wall_clock64()), first_cycle(clock64()) {}

  __device__ bool is_over(Word ticks) const { return Word(wall_clock64()) - began >= ticks; }

  __device__ void report(Tally* tally, Word work, bool wrong) const {
    if (blockIdx.x == 0 && threadIdx.x == 0) {
      tally->began = began;
      tally->ended = wall_clock64();
#ifdef __GFX9__  // Some Radeons count cycles in 20 bits, which wrap within a millisecond.
      tally->cycles = Word(clock64()) - first_cycle;
#endif
    }
    atomicAdd(&tally->work, work);
    atomicAdd(&tally->threads, Word{1});
    if (wrong) atomicAdd(&tally->wrong, Word{1});
  }
};

extern "C" __global__ void spin(Tally* tally, Word ticks, Word one) {
  const Shift shift;
  Word looks = one;
  while (!shift.is_over(ticks)) ++looks;
  shift.report(tally, looks, false);
}

// In a round, four independent chains of pairs each take 1024 steps of x = x * 1 + 1. The 1 is a parameter, so
// no step can be folded away, and every value is an integer below 2048, which even a half holds exactly.
template <class Number>
__device__ void multiply_and_add(Tally* tally, Word ticks, Word one) {
  typedef Number Pair __attribute__((vector_size(2 * sizeof(Number))));
  constexpr int chains = 4;
  constexpr int steps = 1024;
  const Pair ones = {Number(unsigned(one)), Number(unsigned(one))};
  const Shift shift;
  unsigned seed = threadIdx.x;
  Word flop = 0;
  bool wrong = false;
  do {
    seed = (seed + 7) % 512;
    Pair x[chains];
    for (int i = 0; i < chains; ++i) x[i] = Pair{Number(seed + i), Number(seed + i + chains)};
#pragma unroll 32
    for (int step = 0; step < steps; ++step)
      for (Pair& pair : x) pair = pair * ones + ones;
    for (int i = 0; i < chains; ++i)
      wrong |= x[i][0] != Number(seed + i + steps) || x[i][1] != Number(seed + i + chains + steps);
    flop += chains * steps * 4;
  } while (!shift.is_over(ticks));
  shift.report(tally, flop, wrong);
}

extern "C" __global__ void fp64(Tally* tally, Word ticks, Word one) { multiply_and_add<double>(tally, ticks, one); }
extern "C" __global__ void fp32(Tally* tally, Word ticks, Word one) { multiply_and_add<float>(tally, ticks, one); }
extern "C" __global__ void fp16(Tally* tally, Word ticks, Word one) { multiply_and_add<_Float16>(tally, ticks, one); }

typedef unsigned Vector __attribute__((vector_size(16)));

__device__ inline Vector pattern(unsigned index) {
  const unsigned hash = (index + 1) * 0x9e3779b1U;
  return Vector{hash, ~hash, hash, ~hash};
}

// One vector for each thread, in blocks of 256.
extern "C" __global__ void dram_fill(Vector* target) {
  const unsigned index = blockIdx.x * 256 + threadIdx.x;
  target[index] = pattern(index);
}

// Block n, of 256 threads, copies the 16 KiB of tile (first_tile + n) mod tiles, where `tiles` is a power of two.
extern "C" __global__ void dram_copy(Tally* tally, const Vector* source, Vector* target, Word first_tile, Word tiles) {
  const unsigned index = unsigned((first_tile + blockIdx.x) & (tiles - 1)) * 1024 + threadIdx.x;
  Vector loaded[4];
  Vector differs = {};
  for (int i = 0; i < 4; ++i) loaded[i] = source[index + i * 256];
  for (int i = 0; i < 4; ++i) target[index + i * 256] = loaded[i];
  for (int i = 0; i < 4; ++i) differs |= loaded[i] ^ pattern(index + i * 256);
  if ((differs[0] | differs[1] | differs[2] | differs[3]) != 0) atomicAdd(&tally->wrong, Word{1});
  if (threadIdx.x != 0) return;

  // Atomics that must cross chiplets are slow, so each 64th block counts for its neighbours too.
  const unsigned left = gridDim.x - blockIdx.x;
  if (blockIdx.x % 64 == 0) atomicAdd(&tally->work, Word{left < 64 ? left : 64} * 2 * 16384);
  if (blockIdx.x == 0) tally->began = wall_clock64();
  if (left == 1) tally->ended = wall_clock64();
}
