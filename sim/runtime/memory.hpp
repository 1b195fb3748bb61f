// Simulated memory. A GPU's keeps only the words that were written one by one, and a large copy moves only
// its first and last word, so that 80 GiB cost nothing.
#pragma once

#include "sim/runtime/runtime.hpp"

namespace gputare::sim::runtime {

inline constexpr std::uint64_t context_bytes = 530 * mebibyte;

struct Allocation {
  std::size_t size = 0;
  /// Null for pinned host memory, which is real.
  Context* owner = nullptr;
  std::uint64_t background = 0;
  std::map<Address, std::uint64_t> words;
  /// It holds what `dram_fill` writes.
  bool patterned = false;
};

/// The allocation that holds all of these bytes, or null.
Allocation* allocation_at(Address address, std::size_t bytes);
std::uint64_t read_word(Address address);
void write_word(Address address, std::uint64_t word);
void forget_memory_of(const Context& context);

enum class Side : std::uint8_t { gpu, host };

Status memory_info(const char* function, std::size_t* free, std::size_t* total);
Status allocate(const char* function, Side side, Address* address, std::size_t bytes);
Status release(const char* function, Side side, Address address);
Status set(const char* function, Address target, unsigned char byte, std::size_t bytes, const void* stream);
Status copy(const char* function, Address target, Address source, std::size_t bytes, const void* stream);

}  // namespace gputare::sim::runtime
