#include "sim/runtime/memory.hpp"

#include <sys/mman.h>

#include <bit>
#include <cstring>

#include "sim/model/peaks.hpp"
#include "sim/model/physics.hpp"

namespace gputare::sim::runtime {
namespace {

constexpr std::size_t word_size = sizeof(std::uint64_t);
constexpr std::size_t largest_exact_copy = 4096;
constexpr std::uint64_t shared_memory_bytes = 122'000 * mebibyte;

std::map<Address, Allocation>& allocations() {
  static auto* const all = new std::map<Address, Allocation>;
  return *all;
}

/// Beyond any address of the host, so that a pointer which the host follows crashes it.
Address fresh_gpu_address(std::size_t bytes) {
  static Address next = Address{1} << 62U;
  return std::exchange(next, next + (bytes / mebibyte + 2) * mebibyte);
}

/// Tells the node what the context holds with `more`. False if that does not fit.
bool hold(const Context& context, std::uint64_t more) {
  Holding holding{context_bytes + more};
  for (const auto& [address, each] : allocations())
    if (each.owner == &context) holding.bytes += each.size;
  const auto reply = context.link.ask(holding);
  return reply && reply->error.empty();
}

/// The traffic of a copy that crosses a link, as the context's GPU sees it.
std::optional<Load> traffic(const Call& call, const Allocation& to, const Allocation& from,
                            std::size_t bytes) {
  const bool sends = from.owner == call.context;
  if (bytes <= largest_exact_copy || sends == (to.owner == call.context)) return std::nullopt;
  const Context* const far_end = (sends ? to : from).owner;
  const Peaks& peaks = peaks_of(call.spec());
  const bool nvlink = far_end != nullptr && call.context->peers.has(far_end->device.gpu) && peaks.nvlink > 0;
  const double rate = 1e9 * (nvlink ? peaks.nvlink : peaks.pcie);
  Activity activity;
  Load load{.seconds = static_cast<double>(bytes) / rate};
  if (nvlink) {
    activity[sends ? Engine::nvlink_tx : Engine::nvlink_rx] = rate;
    load.nvlink_peer = far_end->device.gpu;
  } else {  // The packets' headers, as dcgmproftester reckons them.
    activity[sends ? Engine::pcie_tx : Engine::pcie_rx] = rate * (call.spec().target >= 90 ? 1.08 : 1.123);
  }
  load.activity = activity;
  return load;
}

void move_words(Address target, Address source, std::size_t bytes, bool garbled) {
  const std::size_t stride = bytes <= largest_exact_copy ? word_size : bytes - word_size;
  for (std::size_t offset = 0; offset + word_size <= bytes; offset += stride)
    write_word(target + offset, read_word(source + offset) ^ (garbled ? 1U : 0U));
}

}  // namespace

Allocation* allocation_at(Address address, std::size_t bytes) {
  const auto after = allocations().upper_bound(address);
  if (after == allocations().begin()) return nullptr;
  auto& [start, allocation] = *std::prev(after);
  return address - start + bytes <= allocation.size ? &allocation : nullptr;
}

std::uint64_t read_word(Address address) {
  const Allocation* const allocation = allocation_at(address, word_size);
  if (allocation == nullptr) return 0;
  if (allocation->owner == nullptr) return *std::bit_cast<const std::uint64_t*>(address);
  const auto found = allocation->words.find(address);
  return found == allocation->words.end() ? allocation->background : found->second;
}

void write_word(Address address, std::uint64_t word) {
  Allocation* const allocation = allocation_at(address, word_size);
  if (allocation == nullptr) return;
  (allocation->owner == nullptr ? *std::bit_cast<std::uint64_t*>(address) : allocation->words[address]) =
      word;
}

void forget_memory_of(const Context& context) {
  std::erase_if(allocations(), [&](const auto& each) { return each.second.owner == &context; });
}

Status memory_info(const char* function, std::size_t* free, std::size_t* total) {
  const Call call = enter_context(function);
  if (call.status != success) return call.status;
  const Spec& spec = call.spec();
  *total = spec.memory_bytes == 0 ? shared_memory_bytes : spec.memory_bytes - spec.driver_bytes;
  *free = *total - std::min<std::uint64_t>(*total, memory_used(call.node, call.context->device.gpu));
  return success;
}

Status allocate(const char* function, Side side, Address* address, std::size_t bytes) {
  const Call call = enter_context(function);
  if (call.status != success) return call.status;
  if (bytes == 0) return invalid_value;
  if (side == Side::gpu) {
    if (!hold(*call.context, bytes)) return out_of_memory;
    *address = fresh_gpu_address(bytes);
  } else {
    void* const pages = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return out_of_memory;
    *address = std::bit_cast<Address>(pages);
  }
  constexpr std::uint64_t stale_contents = 0xdeadbeefdeadbeef;
  allocations()[*address] = {
      .size = bytes, .owner = side == Side::gpu ? call.context : nullptr, .background = stale_contents};
  return success;
}

Status release(const char* function, Side side, Address address) {
  const Call call = enter_context(function);
  if (call.status != success) return call.status;
  const auto found = allocations().find(address);
  if (found == allocations().end() || (found->second.owner == nullptr) != (side == Side::host))
    return invalid_value;
  synchronize(*call.context);
  const Allocation freed = std::move(allocations().extract(found).mapped());
  if (freed.owner == nullptr)
    return ::munmap(std::bit_cast<void*>(address), freed.size) == 0 ? success : unknown;
  return hold(*freed.owner, 0) ? success : unknown;
}

Status set(const char* function, Address target, unsigned char byte, std::size_t bytes, const void* stream) {
  const Call call = enter_context(function);
  if (call.status != success) return call.status;
  if (!has_stream(*call.context, stream)) return invalid_handle;
  const Allocation* const whole = allocation_at(target, bytes);
  if (whole == nullptr || whole->owner == nullptr || whole->size != bytes) return invalid_value;
  if (call.faults.ignore) return success;
  then(*call.context, [=] {
    if (Allocation* const each = allocation_at(target, bytes))
      *each = {.size = bytes, .owner = each->owner, .background = byte * 0x0101010101010101ULL};
  });
  return success;
}

Status copy(const char* function, Address target, Address source, std::size_t bytes, const void* stream) {
  const Call call = enter_context(function);
  if (call.status != success) return call.status;
  Context& context = *call.context;
  if (!has_stream(context, stream)) return invalid_handle;
  const Allocation* const to = allocation_at(target, bytes);
  const Allocation* const from = allocation_at(source, bytes);
  if (to == nullptr || from == nullptr) return invalid_value;
  if (call.faults.ignore) return success;
  if (auto load = traffic(call, *to, *from, bytes)) {
    if (context.copies && context.copies->activity != load->activity) synchronize(context);
    if (context.copies) *load->seconds += context.copies->seconds.value_or(0);
    context.copies = load;
  }
  const bool garbled = call.faults.garbage && bytes > largest_exact_copy;
  then(context, [=] { move_words(target, source, bytes, garbled); });
  return success;
}

}  // namespace gputare::sim::runtime
