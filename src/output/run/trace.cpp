#include <fmt/format.h>

#include <array>
#include <cmath>
#include <map>

#include "base/text.hpp"
#include "output/formats/escape.hpp"
#include "output/json.hpp"
#include "output/run/exports.hpp"
#include "output/run/sample_walk.hpp"
#include "output/run/wording.hpp"

// Chrome's trace events. A run is a "process", and so is each of its GPUs. Slices of one "thread" must nest,
// so each kind of slice, and each finding, has a thread of its own.

namespace gputare::output {
namespace {

struct Track {
  int process = 0;
  int thread = 0;
};

class TraceWriter {
 public:
  explicit TraceWriter(Sink& sink) : sink_(sink) {}

  int add_process(const std::string& name) {
    write({{"ph", "M"},
           {"name", "process_name"},
           {"pid", ++last_id_},
           {"args", Json{{"name", printable(name)}}}});
    return last_id_;
  }

  Track add_track(int process, std::string_view name) {
    write({{"ph", "M"},
           {"name", "thread_name"},
           {"pid", process},
           {"tid", ++last_id_},
           {"args", Json{{"name", printable(name)}}}});
    return {process, last_id_};
  }

  /// The start and the end are rounded separately, so that slices that touch never overlap.
  void add_slice(Track track, std::string_view name, Seconds start, Seconds end,
                 const Json& arguments = Json::object()) {
    write({{"ph", "X"},
           {"name", printable(name)},
           {"cat", "gputare"},
           {"pid", track.process},
           {"tid", track.thread},
           {"ts", microseconds(start)},
           {"dur", std::max(0LL, microseconds(end) - microseconds(start))},
           {"args", arguments}});
  }

  void add_value(int process, std::string_view name, std::string_view unit, Seconds at, double value) {
    write({{"ph", "C"},
           {"name", name},
           {"pid", process},
           {"ts", microseconds(at)},
           {"args", Json{{unit, number(value, 12)}}}});
  }

 private:
  static long long microseconds(Seconds time) {
    return std::llround(std::clamp(time.count(), 0.0, 1e9) * 1e6);
  }

  void write(const Json& event) {
    sink_.write(std::exchange(separator_, ",\n"));
    sink_.write(event.text());
  }

  Sink& sink_;
  int last_id_ = 0;
  std::string_view separator_ = "\n";
};

/// One GPU's counters. A counter keeps its value until the next one, so only changes are written, and a slice
/// marks the time in which the value is not known.
class GpuTrace {
 public:
  GpuTrace(TraceWriter& writer, const std::string& name, Seconds origin)
      : writer_(writer), process_(writer.add_process(name)), origin_(origin) {}

  [[nodiscard]] int process() const { return process_; }
  [[nodiscard]] Seconds origin() const { return origin_; }

  void add(const WalkedSample& walked, Seconds at) {
    if (walked.silence) add_gap("samples", at - *walked.silence, at);
    latest_ = at;
    for (const DrawnField& channel : channels) add_reading(channel, walked.sample);
    for (const int id : profiling_fields_) {
      const TelemetryField& field = profiling_field(id);
      if (const auto value = field.get(walked.sample))
        writer_.add_value(process_, "profiling", field.key, at, *value);
    }
  }

  void finish() {
    for (const DrawnField& channel : channels) {
      const Counter& counter = counters_[channel.name];
      if (counter.missing_since) add_gap(channel.name, *counter.missing_since, latest_);
      if (counter.value) writer_.add_value(process_, channel.name, channel.unit, latest_, *counter.value);
    }
  }

 private:
  struct Counter {
    std::optional<double> value;
    std::optional<Seconds> missing_since;
  };

  void add_reading(const DrawnField& channel, const Sample& sample) {
    const auto reading = telemetry_fields.at(channel.row).get(sample);
    if (reading.is(Missing::not_read) || reading.is(Missing::not_supported)) return;
    Counter& counter = counters_[channel.name];
    if (!reading || !std::isfinite(*reading)) {
      counter = {std::nullopt, counter.missing_since.value_or(latest_)};
      return;
    }
    if (counter.missing_since) add_gap(channel.name, *counter.missing_since, latest_);
    const double value = *reading * channel.scale;
    if (counter.value != value) writer_.add_value(process_, channel.name, channel.unit, latest_, value);
    counter = {value, std::nullopt};
  }

  void add_gap(std::string_view what, Seconds start, Seconds end) {
    auto [track, is_new] = gap_tracks_.try_emplace(what);
    if (is_new) track->second = writer_.add_track(process_, fmt::format("gaps in {}", what));
    writer_.add_slice(track->second, "no reading", start, end);
  }

  TraceWriter& writer_;
  int process_;
  Seconds origin_;
  Seconds latest_{0};
  std::vector<int> profiling_fields_ = all_profiling_fields();
  std::map<std::string_view, Counter> counters_;
  std::map<std::string_view, Track> gap_tracks_;
};

void trace_command(TraceWriter& writer, int process, const Summary& summary, Seconds origin) {
  writer.add_slice(
      writer.add_track(process, "command"), shortened(shell_words(summary.command), 200), origin,
      origin + command_length(summary),
      {{"verdict", summary.verdict ? name_of(*summary.verdict) : "none"}, {"simulated", summary.simulated}});
  if (!summary.judged_part.empty()) {
    const Track track = writer.add_track(process, "judged part");
    for (const auto& [start, end] : summary.judged_part)
      writer.add_slice(track, "judged", origin + start, origin + end);
  }
  if (summary.phases.empty()) return;
  const Track track = writer.add_track(process, "phases");
  for (const Phase& phase : summary.phases)
    for (const auto& [start, end] : phase.stretches)
      writer.add_slice(track, phase.name, origin + start, origin + end);
}

/// `epoch` is the wall clock at the trace's zero.
Result<> trace_run(TraceWriter& writer, const JudgedRun& run, Seconds epoch) {
  const Summary summary = summary_to_walk(run);
  if (run.timeline.sources.empty()) return {};
  const Seconds origin = run.timeline.sources.front().began - epoch;
  const int process =
      writer.add_process(fmt::format("run {}{}", summary.run_id, summary.simulated ? " (simulated)" : ""));
  trace_command(writer, process, summary, origin);

  const Places places{summary};
  std::map<const GpuSummary*, GpuTrace> gpus;
  for (const Timeline::Source& source : run.timeline.sources) {
    auto walked = walk_samples(summary, source, [&](const WalkedSample& each) {
      auto gpu = gpus.find(&each.gpu);
      if (gpu == gpus.end())
        gpu = gpus.try_emplace(&each.gpu, writer, gpu_label(places, each.gpu.node, each.gpu.info.uuid),
                               source.began - epoch)
                  .first;
      gpu->second.add(each, source.began - epoch + each.at);
    });
    if (!walked) return walked;
  }
  for (auto& [key, gpu] : gpus) gpu.finish();

  const JudgedGpus judged{summary};
  for (const Finding& finding : summary.findings) {
    const auto gpu = gpus.find(judged.find(finding.node, finding.gpu.value_or("")));
    const Seconds from = gpu == gpus.end() ? origin : gpu->second.origin();
    writer.add_slice(
        writer.add_track(gpu == gpus.end() ? process : gpu->second.process(), name_of(finding.effect)),
        name_of(finding.rule), from + finding.start, from + finding.end,
        {{"message", printable(finding.message)}, {"node", printable(finding.node)}});
  }
  return {};
}

}  // namespace

Result<> write_trace(std::span<const JudgedRun> runs, Sink& sink) {
  std::optional<Seconds> first_start;
  for (const JudgedRun& run : runs)
    for (const Timeline::Source& source : run.timeline.sources)
      first_start = std::min(first_start.value_or(Seconds::max()), source.header.unix_time);
  const Seconds epoch = first_start.value_or(0s);

  sink.write(R"({"traceEvents":[)");
  TraceWriter writer{sink};
  for (const JudgedRun& run : runs)
    if (auto traced = trace_run(writer, run, epoch); !traced) return traced;
  sink.write("\n],\"otherData\":" + Json{{"start_unix_seconds", number(epoch.count())}}.text() + "}\n");
  return {};
}

}  // namespace gputare::output
