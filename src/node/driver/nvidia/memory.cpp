#include "node/driver/nvidia/memory.hpp"

namespace gputare::nvidia {
namespace {

template <class Answer>
Reading<Memory> checked(const Reading<Answer>& answer, bool includes_reserve) {
  if (!answer) return answer.error();
  const auto total = in_bytes(member_of(answer, &Answer::total));
  if (!total || answer->total == 0 || answer->used > answer->total) return Missing::garbled;
  return Memory{*total, Bytes{static_cast<double>(answer->used)}, includes_reserve};
}

}  // namespace

Reading<Memory> read_memory(Gpu& gpu) {
  const auto answer = gpu.fill(gpu.api().memory_v2, {.version = nvml::memory_version});
  if (!answer.is(Missing::not_supported)) return checked(answer, false);
  return checked(gpu.read(gpu.api().memory_v1), true);
}

}  // namespace gputare::nvidia
