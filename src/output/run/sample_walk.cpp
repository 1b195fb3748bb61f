#include "output/run/sample_walk.hpp"

#include <fmt/format.h>

#include <map>

#include "output/run/wording.hpp"
#include "record/codec/reader.hpp"
#include "record/model/sample_window.hpp"

namespace gputare::output {
namespace {

class SampleWalk {
 public:
  SampleWalk(const Summary& summary, const Timeline::Source& source,
             const std::function<void(const WalkedSample&)>& visit)
      : summary_(summary), source_(source), visit_(visit) {}

  void observe(const Event& event) {
    if (const auto* header = std::get_if<RunStarted>(&event.body))
      origin_ = event.time.time_since_epoch() + (source_.began - header->unix_time);
    if (const auto* watch = std::get_if<WatchStarted>(&event.body)) silence_ = longest_silence(*watch);
    const std::string* const uuid = sampled_gpu(event);
    if (const GpuSummary* const gpu = uuid != nullptr ? find(event.node, *uuid) : nullptr)
      for_each_sample(event, [&](Time time, const Sample& sample) { pass_on(*gpu, time, sample); });
  }

 private:
  [[nodiscard]] const GpuSummary* find(const std::string& node, const std::string& uuid) const {
    return judged_.find(node.empty() && summary_.nodes.size() == 1 ? summary_.nodes.front() : node, uuid);
  }

  void pass_on(const GpuSummary& gpu, Time time, const Sample& sample) {
    const Seconds at = time.time_since_epoch() - origin_;
    const Seconds since = at - std::exchange(latest_.try_emplace(&gpu, at).first->second, at);
    visit_({gpu, at, since > silence_ ? std::optional{since} : std::nullopt, sample});
  }

  const Summary& summary_;
  const Timeline::Source& source_;
  const std::function<void(const WalkedSample&)>& visit_;
  JudgedGpus judged_{summary_};
  std::map<const GpuSummary*, Seconds> latest_;
  Seconds origin_{0};
  Seconds silence_ = 1s;
};

}  // namespace

Summary summary_to_walk(const JudgedRun& run) {
  Summary summary = run.summary;
  if (!summary.gpus.empty()) return summary;
  const Places places{run.summary};
  for (const GpuTimeline& gpu : run.timeline.gpus)
    if (const GpuInfo* info = places.find(gpu.node, gpu.uuid)) summary.gpus.push_back({gpu.node, *info});
  return summary;
}

Result<> walk_samples(const Summary& summary, const Timeline::Source& source,
                      const std::function<void(const WalkedSample&)>& visit) {
  if (!source.replay && is_stream(source.record))
    return fail(fmt::format("the record {} is a stream, which cannot be read again", source.record),
                "keep the record in a file, and give that to gputare report");
  SampleWalk walk{summary, source, visit};
  const OnEvent observe = [&](const Event& event) { walk.observe(event); };
  return source.replay ? source.replay(observe) : read_record(source.record, observe);
}

}  // namespace gputare::output
