// Stretches the record of a short run to one of hours, in seconds: noisy samples at made-up times go through
// the agent's real packer, and the supervisor's real writer and judge. bench/long_run.py runs it.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <span>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "judge/verdict/judge.hpp"
#include "node/agent/packer.hpp"
#include "record/codec/codec.hpp"
#include "record/codec/writer.hpp"
#include "record/model/sample.hpp"

namespace gputare {
namespace {

constexpr Seconds interval = 100ms;
constexpr long ticks_for_a_list = 5;
constexpr long ticks_for_a_host_sample = 10;

/// A training job at its power cap. No two samples in a row are alike, and its allocator keeps moving.
class NoisyGpu {
 public:
  explicit NoisyGpu(unsigned seed) : random_(seed) {}

  Sample last;
  ProcessesListed list;

  void tick(Packer& packer, Time due, bool lists) {
    const Time time = after(due, between(60, 400) * 1us);
    const bool rests = between(0, 99) < 3;
    last.busy = percent(rests ? between(55, 95) : between(97, 100));
    last.memory_busy = percent(between(35, 60));
    last.clock = Megahertz{1980 - 15 * (rests ? 0 : between(8, 20))};
    last.power = Watts{(rests ? between(250'000, 500'000) : between(660'000, 715'000)) / 1000};
    if (between(0, 9) == 0) last.temperature = Celsius{between(66, 69)};
    last.throttle_reasons = ThrottleReasons{rests ? 0 : ThrottleReasons::power_cap};
    *last.energy += Joules{std::round(last.power->value * between(98, 102)) / 1000};
    *last.power_capped_time += (rests ? 0 : between(80'000'000, 100'000'000)) * 1ns;
    last.driver_time = Seconds{(between(200, 900) + (lists ? between(4000, 5000) : 0)) * 1us};
    last.uncorrected_errors = Missing::not_read;
    last.process_count = lists ? Reading<Count>{Count{1}} : Missing::not_read;
    last.unlisted_memory = lists ? Reading<Bytes>{Bytes{0}} : Missing::not_read;
    if (lists && between(0, 19) == 0) {
      last.memory_used = list.processes.front().memory = mebibytes(60'000 + 2 * between(0, 4000));
      packer.take(time, list);
    }
    packer.take(time, Sampled{list.gpu, last});
  }

 private:
  double between(int least, int most) { return std::uniform_int_distribution{least, most}(random_); }

  std::mt19937 random_;
};

class Stretcher {
 public:
  Stretcher(RecordWriter writer, Seconds length) : writer_(std::move(writer)), length_(length) {}

  void take(Event event) {
    if (std::holds_alternative<CommandEnded>(event.body)) stretch(event.time);
    if (const auto* const sampled = std::get_if<Sampled>(&event.body); sampled != nullptr && !stretched_)
      gpu(sampled->gpu).last = sampled->sample;
    if (auto* const sampled = std::get_if<Sampled>(&event.body); sampled != nullptr && stretched_) {
      sampled->sample.energy = gpu(sampled->gpu).last.energy;
      sampled->sample.power_capped_time = gpu(sampled->gpu).last.power_capped_time;
    }
    if (const auto* const list = std::get_if<ProcessesListed>(&event.body);
        list != nullptr && !list->processes.empty())
      gpu(list->gpu).list = *list;
    if (auto* const host = std::get_if<HostSampled>(&event.body))
      host_ = stretched_ ? (*host = host_) : *host;
    if (!event.node.empty()) node_ = event.node;
    if (stretched_) event.time = after(event.time, length_);
    record(event);
  }

  int finish() { return writer_.failure() ? 1 : judge_.finish().exit_code; }

 private:
  NoisyGpu& gpu(const std::string& uuid) { return gpus_.try_emplace(uuid, gpus_.size()).first->second; }

  void record(const Event& event) {
    writer_.append(event);
    judge_.observe(event);
  }

  /// Prints its resident KiB after each tenth.
  void stretch(Time start) {
    Packer packer{[&](Time time, Event::Body body) { record({time, node_, std::move(body)}); }};
    const Watch watch{
        .gpus = std::vector<std::string>(gpus_.size()), .interval = interval, .list_interval = list_interval};
    packer.restart(start, watch);
    const long ticks = std::lround(length_ / interval);
    for (long tick = 0; tick < ticks; ++tick) {
      const Time now = after(start, interval * tick);
      for (auto& [uuid, gpu] : gpus_) gpu.tick(packer, now, tick % ticks_for_a_list == 0);
      if (tick % ticks_for_a_host_sample == 0) packer.take(now, host_);
      if ((tick + 1) % (ticks / 10) == 0)
        fmt::print("{}\n",
                   find_value(read_attribute("/proc/self/status").value_or(""), "VmRSS", ':').value_or(""));
    }
    packer.restart(after(start, length_), watch);
    stretched_ = true;
  }

  RecordWriter writer_;
  Judge judge_;
  Seconds length_;
  std::string node_;
  std::map<std::string, NoisyGpu> gpus_;
  HostSampled host_;
  bool stretched_ = false;
};

Result<int> stretch_record(std::span<char*> arguments) {
  if (arguments.size() != 4) return fail("usage: stretch-record SHORT_RECORD DURATION LONG_RECORD");
  const auto text = read_file(arguments[1], std::size_t{16} << 20U);
  const auto length = parse_duration(arguments[2]);
  auto writer = RecordWriter::create(arguments[3], {});
  if (!text || !length || *length < 1s || !writer)
    return fail("a file cannot be opened, or the duration is under 1 s");
  Stretcher stretcher{std::move(*writer), *length};
  for (const auto line : split(*text, '\n'))
    if (auto event = decode_event(line); event && *event) stretcher.take(std::move(**event));
  return stretcher.finish();
}

}  // namespace
}  // namespace gputare

int main(int argc, char** argv) {
  const auto code = gputare::stretch_record({argv, argv + argc});
  if (!code) fmt::print(stderr, "{}\n", code.error().what);
  return code.value_or(1);
}
