#include "sim/runtime/kernels.hpp"

#include <bit>
#include <cmath>
#include <span>

#include "sim/model/peaks.hpp"
#include "sim/model/physics.hpp"
#include "sim/runtime/memory.hpp"

namespace gputare::sim::runtime {
namespace {

using Parameters = std::span<const std::uint64_t>;

/// The words of a kernel's tally.
enum Word : std::size_t {
  work_word,
  wrong_word,
  threads_word,
  cycles_word,
  began_word,
  ended_word,
  first_sm_word
};
constexpr std::size_t tally_bytes = 112;
constexpr std::size_t tile_bytes = 16384;

struct Pipe {
  Engine engine;
  unsigned flop_per_cycle;
  /// How much of the pipe's peak the kernel reaches. These are guesses.
  double share;
  double heaviness = 0;
};

std::optional<Pipe> pipe_of(const std::string& kernel, const Spec& spec) {
  const Peaks& peaks = peaks_of(spec);
  if (kernel == "fp64") return Pipe{Engine::fp64, peaks.fp64, 0.97};
  if (kernel == "fp32") return Pipe{Engine::fp32, peaks.fp32, 0.95};
  if (kernel == "fp16") return Pipe{Engine::fp16, peaks.fp16, 0.95};
  if (kernel == "tensor_wgmma") return Pipe{Engine::tensor, peaks.tensor, 0.95, 0.6};
  if (!kernel.starts_with("tensor_mma")) return std::nullopt;
  return Pipe{Engine::tensor, peaks.tensor, spec.target == 90 || spec.target == 100 ? 0.6 : 0.9};
}

class Kernel {
 public:
  Kernel(Call& call, const Launch& request, Parameters parameters)
      : call_(call),
        name_(request.entry->name),
        blocks_(request.blocks[0]),
        threads_(request.threads[0]),
        parameters_(parameters) {}

  Status run() {
    const bool timed = name_ == "spin" || pipe_of(name_, call_.spec());
    if (name_ == "dram_fill" && parameters_.size() == 1) return fill();
    if (parameters_.empty() || allocation_at(parameters_[0], tally_bytes) == nullptr) return illegal_address;
    if (name_ == "dram_copy" && parameters_.size() == 5) return copy_tiles();
    return timed && parameters_.size() == 3 ? repeat_rounds() : invalid_value;
  }

 private:
  bool amd() const { return call_.spec().vendor == Vendor::amd; }
  double ticks_per_second() const { return amd() ? amd_timer_khz * 1e3 : 1e9; }
  unsigned sms() const { return std::min(blocks_, sm_count(call_.node, call_.context->device)); }

  Load load_for(double seconds) const {
    const Peaks& peaks = peaks_of(call_.spec());
    Activity activity;
    activity[Engine::graphics] = 1;
    activity[Engine::sm] = 1.0 * sms() / peaks.sms;
    activity[Engine::occupancy] = std::min(
        activity[Engine::sm], blocks_ * std::ceil(threads_ / 32.0) * 32 / peaks.sms / peaks.threads_per_sm);
    return {.busy = 1, .activity = activity, .seconds = seconds};
  }

  /// The clock in Hz under this load, and the share of the time that other processes leave it.
  std::pair<double, double> pace_under(const Load& load) {
    for (Client& client : call_.node.clients)
      if (client.key == call_.context->key) client.load = load;
    const OperatingPoint point = operating_point(call_.node, call_.context->device.gpu);
    return {point.clock_mhz * 1e6, 1 / std::max(1.0, point.demand)};
  }

  Status repeat_rounds() {
    const double seconds = static_cast<double>(parameters_[1]) / ticks_per_second();
    Load load = load_for(seconds);
    const auto pipe = pipe_of(name_, call_.spec());
    if (pipe) {
      (*load.activity)[pipe->engine] = pipe->share * (*load.activity)[Engine::sm];
      load.heaviness = pipe->heaviness;
    }
    const auto [hertz, turn] = pace_under(load);
    const double per_cycle = pipe ? pipe->share * pipe->flop_per_cycle * sms() : blocks_ / 40.0;
    tally_[work_word] = static_cast<std::uint64_t>(per_cycle * hertz * seconds * turn) + 1;
    tally_[wrong_word] = parameters_[2] != 1 && pipe ? 1 : 0;
    tally_[threads_word] = std::uint64_t{blocks_} * threads_;
    if (call_.spec().radeon == Radeon::none)
      tally_[cycles_word] = static_cast<std::uint64_t>(hertz * seconds);
    for (unsigned sm = 0; sm < sms() && !amd(); ++sm) tally_.at(first_sm_word + sm / 64) |= 1ULL << (sm % 64);
    return finish(load);
  }

  Status fill() {
    const Address target = parameters_[0];
    const std::size_t bytes = std::size_t{16} * blocks_ * threads_;
    if (allocation_at(target, bytes) == nullptr) return illegal_address;
    then(*call_.context, [=] {
      if (Allocation* const each = allocation_at(target, bytes)) each->patterned = each->size == bytes;
    });
    return success;
  }

  Status copy_tiles() {
    constexpr double share_of_peak = 0.9;
    const Address tally = parameters_[0];
    const Address source = parameters_[1];
    const Address target = parameters_[2];
    const std::size_t span = parameters_[4] * tile_bytes;
    if (!std::has_single_bit(parameters_[4]) || allocation_at(source, span) == nullptr ||
        allocation_at(target, span) == nullptr)
      return illegal_address;
    tally_[work_word] = 2 * tile_bytes * blocks_;
    Load load = load_for(0);
    const double share =
        share_of_peak * sm_count(call_.node, call_.context->device) / peaks_of(call_.spec()).sms;
    const double peak =
        dram_bytes_per_second(call_.spec(), call_.node.gpus[call_.context->device.gpu].memory_mhz());
    (*load.activity)[Engine::dram] = share;
    load.seconds = static_cast<double>(tally_[work_word]) / (share * peak * pace_under(load).second);
    finish(load);
    then(*call_.context, [=, whole = blocks_ >= parameters_[4]] {
      const Allocation* const from = allocation_at(source, span);
      Allocation* const to = allocation_at(target, span);
      if (from == nullptr || to == nullptr) return;
      if (!from->patterned) write_word(tally + 8 * wrong_word, 1);
      to->patterned = from->patterned && (whole || to->patterned);
    });
    return success;
  }

  /// Like the kernels, it adds to the counts that are there.
  Status finish(const Load& load) {
    occupy(*call_.context, load);
    constexpr double timer_at_node_start = 1e6;
    tally_[ended_word] =
        static_cast<std::uint64_t>((timer_at_node_start + call_.context->idle_at) * ticks_per_second());
    tally_[began_word] =
        tally_[ended_word] - static_cast<std::uint64_t>(load.seconds.value_or(0) * ticks_per_second());
    if (call_.faults.garbage) tally_[wrong_word] = 1;
    then(*call_.context, [tally = tally_, address = parameters_[0]] {
      for (std::size_t word = 0; word < tally.size(); ++word)
        write_word(address + 8 * word,
                   tally.at(word) + (word < cycles_word ? read_word(address + 8 * word) : 0));
    });
    return success;
  }

  Call& call_;
  std::string name_;
  unsigned blocks_;
  unsigned threads_;
  Parameters parameters_;
  std::array<std::uint64_t, tally_bytes / 8> tally_{};
};

/// Only a launch that gives its parameters as one buffer says how many there are.
std::optional<Parameters> parameters_of(const Launch& request) {
  const std::uint64_t* buffer = nullptr;
  std::size_t size = 0;
  for (void** item = request.extra;
       item != nullptr && std::bit_cast<std::uintptr_t>(*item) != request.end_mark; item += 2) {
    const auto key = std::bit_cast<std::uintptr_t>(*item);
    if (key != 1 && key != 2) return std::nullopt;
    if (key == 1) buffer = static_cast<const std::uint64_t*>(item[1]);
    if (key == 2) size = *static_cast<const std::size_t*>(item[1]);
  }
  if (buffer == nullptr || size != request.entry->parameter_bytes) return std::nullopt;
  return Parameters(buffer, size / 8);
}

bool is_within_limits(const Launch& request, Vendor vendor) {
  const auto& [blocks, y, z] = request.blocks;
  const unsigned threads = request.threads[0];
  const std::uint64_t most_blocks =
      vendor == Vendor::amd ? 0xffffffffULL / std::max(1U, threads) : 0x7fffffff;
  const unsigned fewest_threads = request.entry->needs_exactly_those ? request.entry->most_threads : 1;
  return blocks >= 1 && blocks <= most_blocks && threads >= fewest_threads &&
         threads <= request.entry->most_threads && y == 1 && z == 1 && request.threads[1] == 1 &&
         request.threads[2] == 1;
}

}  // namespace

Status launch(const char* function, const Launch& request) {
  Call call = enter_context(function);
  if (call.status != success) return call.status;
  const auto has_entry = [&](const Module& module) { return owns(module, request.entry); };
  if (std::ranges::none_of(call.context->modules, has_entry) || !has_stream(*call.context, request.stream))
    return invalid_handle;
  const auto parameters = parameters_of(request);
  if (!parameters || !is_within_limits(request, call.spec().vendor)) return invalid_value;
  const Faults own = faults_of(call.node, "kernel:" + request.entry->name, call.context->device.gpu);
  if (own.garbage) call.faults.garbage = own.garbage;
  return call.faults.ignore || own.ignore ? success : Kernel(call, request, *parameters).run();
}

}  // namespace gputare::sim::runtime
