#include "output/exports/timeline_block.hpp"

#include <fmt/format.h>

#include <cmath>
#include <iterator>
#include <tuple>

#include "base/node_list.hpp"
#include "output/exports/escape.hpp"
#include "output/exports/json_writing.hpp"
#include "output/exports/plot_json.hpp"
#include "output/run_wording.hpp"
#include "output/sparklines.hpp"

namespace gputare::exports {
namespace {

constexpr std::size_t most_findings_of_a_gpu = 6;
constexpr std::size_t most_drawn_phases = 500;
constexpr std::size_t most_drawn_stretches = 10'000;
constexpr std::size_t longest_label = 240;

struct DrawnGpu {
  const GpuTimeline* timeline = nullptr;
  const GpuInfo* info = nullptr;
  const GpuSummary* judged = nullptr;
  /// Gravest first: its own, and those of its node and of the whole run.
  std::vector<const Finding*> findings;
  Effect gravest_of_its_own = Effect::off;
};

bool comes_first(const DrawnGpu& a, const DrawnGpu& b) {
  const auto rank = [](const DrawnGpu& gpu) {
    return std::pair{gpu.judged != nullptr, gpu.gravest_of_its_own};
  };
  if (rank(a) != rank(b)) return rank(a) > rank(b);
  if (a.timeline->node != b.timeline->node) return node_before(a.timeline->node, b.timeline->node);
  return std::tie(a.info->index, a.timeline) < std::tie(b.info->index, b.timeline);
}

std::vector<DrawnGpu> gpus_to_draw(const Summary& summary, const Timeline& timeline, const Places& places) {
  std::map<std::pair<std::string, std::string>, std::vector<const Finding*>> findings;
  for (const Finding& finding : summary.findings)
    findings[{finding.node, finding.gpu.value_or("")}].push_back(&finding);
  const JudgedGpus judged{summary};
  std::vector<DrawnGpu> gpus;
  for (const GpuTimeline& lane : timeline.gpus) {
    DrawnGpu gpu{&lane, places.find(lane.node, lane.uuid), judged.find(lane.node, lane.uuid)};
    if (gpu.info == nullptr) continue;
    gpu.findings = findings[{lane.node, lane.uuid}];
    if (!gpu.findings.empty()) gpu.gravest_of_its_own = gpu.findings.front()->effect;
    for (const std::string& node : std::set<std::string>{lane.node, ""})
      std::ranges::copy(findings[{node, ""}], std::back_inserter(gpu.findings));
    std::ranges::sort(gpu.findings);  // into the summary's order
    gpu.findings.resize(std::min(gpu.findings.size(), most_findings_of_a_gpu));
    gpus.push_back(std::move(gpu));
  }
  std::ranges::sort(gpus, comes_first);
  return gpus;
}

/// Two numbers a row, in steps of the last decimal: the lowest as a change from the row before, then the
/// highest's distance from it. A row with no value has a null and no distance.
void append_channel(std::string& json, const GpuTimeline& gpu, std::size_t channel) {
  const double steps = std::pow(10, channels.at(channel).decimals);
  long long previous = 0;
  const char* separator = "";
  json += '[';
  for (const Bucket& bucket : gpu.buckets) {
    if (bucket.is_empty()) continue;
    json += std::exchange(separator, ",");
    const Extent extent = bucket.extents.at(channel);
    if (extent.is_empty()) {
      json += "null";
      continue;
    }
    const long long low = std::llround(extent.low * steps);
    fmt::format_to(std::back_inserter(json), "{},{}", low - std::exchange(previous, low),
                   std::llround(extent.high * steps) - low);
  }
  json += ']';
}

/// A row for each bucket that is not empty: `steps` counts the buckets since the last, and `gaps` has a bit
/// for each channel.
void append_rows(std::string& json, const GpuTimeline& gpu) {
  std::size_t previous = 0;
  const std::string steps = json_array(gpu.buckets, [&](const Bucket& bucket) {
    const auto at = static_cast<std::size_t>(&bucket - gpu.buckets.data());
    return bucket.is_empty() ? "" : fmt::to_string(at - std::exchange(previous, at));
  });
  const std::string gaps = json_array(gpu.buckets, [](const Bucket& bucket) {
    return bucket.is_empty() ? "" : fmt::to_string(bucket.gaps.to_ulong());
  });
  json += fmt::format(R"("start":{:.6f},"width":{},"steps":{},"gaps":{},"values":[)", gpu.start.count(),
                      json_number(gpu.width.count()), steps, gaps);
  for (std::size_t channel = 0; channel < channels.size(); ++channel) {
    if (channel > 0) json += ',';
    append_channel(json, gpu, channel);
  }
  json += ']';
}

std::string finding_json(const Finding* finding) {
  return fmt::format(R"({{"rule":"{}","tone":"{}","from":{:.3f},"to":{:.3f},"text":{}}})",
                     name_of(finding->rule), tone_name(tone_of(finding->effect)), finding->start.count(),
                     finding->end.count(), json_text(shortened(finding->message, longest_label)));
}

void append_gpu(std::string& json, const DrawnGpu& gpu, const Places& places) {
  const GpuTimeline& lane = *gpu.timeline;
  const std::string lock =
      gpu.judged != nullptr && gpu.judged->lock ? json_number(gpu.judged->lock->value) : "null";
  json += fmt::format(R"({{"label":{},"model":{},"uuid":{},"judged":{},"lock":{},"findings":{},)",
                      json_text(gpu_label(places, lane.node, lane.uuid)),
                      json_text(shortened(gpu.info->name, longest_label)), json_text(lane.uuid),
                      gpu.judged != nullptr, lock, json_array(gpu.findings, finding_json));
  append_rows(json, lane);
  json += '}';
}

/// Past `most`, those with the least time between them are drawn as one.
std::string stretches_json(std::span<const Stretch> stretches, std::size_t most, Seconds length) {
  const Seconds too_close = stretches.size() > most ? length / static_cast<double>(most) : -1s;
  std::vector<Stretch> drawn;
  for (const Stretch& stretch : stretches) {
    if (drawn.empty() || stretch.start - drawn.back().end > too_close) drawn.push_back(stretch);
    drawn.back().end = stretch.end;
  }
  return json_array(drawn, [](const Stretch& stretch) {
    return fmt::format("[{:.3f},{:.3f}]", stretch.start.count(), stretch.end.count());
  });
}

std::string phases_json(const Summary& summary) {
  const auto phases = std::span{summary.phases}.first(std::min(summary.phases.size(), most_drawn_phases));
  return json_array(phases, [&](const Phase& phase) {
    return fmt::format(
        R"({{"name":{},"stretches":{}}})", json_text(shortened(phase.name, longest_label)),
        stretches_json(phase.stretches, most_drawn_stretches / phases.size(), command_length(summary)));
  });
}

std::string channel_json(const DrawnField& channel) {
  return fmt::format(R"({{"name":"{}","unit":"{}","decimals":{}}})", channel.name, channel.unit,
                     channel.decimals);
}

}  // namespace

TimelineCharts timeline_block(const Summary& summary, const Timeline& timeline) {
  const Places places{summary};
  const Seconds length = command_length(summary);
  const std::vector<Stretch> whole(summary.duration ? 1 : 0, Stretch{0s, length});
  TimelineCharts charts;
  charts.json = fmt::format(
      R"({{"length":{},"channels":{},"judged":{},"phases":{},"gpus":[)", json_number(length.count()),
      json_array(channels, channel_json),
      stretches_json(summary.judged_part.empty() ? whole : summary.judged_part, most_drawn_stretches, length),
      phases_json(summary));
  const char* separator = "";
  for (const DrawnGpu& gpu : gpus_to_draw(summary, timeline, places)) {
    charts.json += std::exchange(separator, ",\n");
    append_gpu(charts.json, gpu, places);
  }
  charts.json += "]}";
  for (const auto& [label, text] : draw_sparklines(summary, timeline, Glyphs::blocks))
    charts.sparklines.push_back(fmt::format("{:<6} {}", label, text));
  return charts;
}

}  // namespace gputare::exports
