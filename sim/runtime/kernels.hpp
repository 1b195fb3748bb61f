// Kernels are known by their names, and their code is never run: this says what each would have done.
#pragma once

#include <array>
#include <string_view>

#include "sim/runtime/runtime.hpp"

namespace gputare::sim::runtime {

/// The entries of PTX or HIP source, from their declarations.
Module ptx_entries(std::string_view source);
Module hip_entries(std::string_view source);

/// The code of a `fail` event on one of the module's kernels.
std::optional<int> compiler_fault(const Call& call, const Module& module);

Status find_entry(const char* function, const Entry** entry, const Module* module, const char* name);

struct Launch {
  const Entry* entry;
  std::array<unsigned, 3> blocks;
  std::array<unsigned, 3> threads;
  const void* stream;
  void** extra;
  /// What ends the list `extra`.
  std::uintptr_t end_mark;
};

Status launch(const char* function, const Launch& request);

/// The rate of `wall_clock64`.
inline constexpr int amd_timer_khz = 100'000;

}  // namespace gputare::sim::runtime
