#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// This has a header of its own so that a test can hold it against the kernels' own definition.

namespace gputare::load {

/// What a kernel reports about one launch. The kernels have this layout too.
struct Tally {
  /// The work done, in FLOP or bytes.
  std::uint64_t work;
  /// How many warps or threads saw a wrong result.
  std::uint64_t wrong;
  /// The threads that reached their end, in a timed kernel.
  std::uint64_t threads;
  /// The cycles of the first thread's SM, from `began` to `ended`. They are 0 where the kernel cannot count
  /// them.
  std::uint64_t cycles;
  /// The start and the end, by the GPU's timer.
  std::uint64_t began;
  std::uint64_t ended;
  /// A bit for each SM that ran a block. NVIDIA only.
  std::array<std::uint32_t, 16> sms;
};
static_assert(offsetof(Tally, sms) == 48);

}  // namespace gputare::load
