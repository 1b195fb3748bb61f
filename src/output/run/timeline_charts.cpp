#include <fmt/format.h>

#include <cmath>
#include <iterator>
#include <tuple>

#include "base/node_list.hpp"
#include "base/text.hpp"
#include "output/formats/document.hpp"
#include "output/formats/escape.hpp"
#include "output/json.hpp"
#include "output/run/exports.hpp"
#include "output/run/summary.hpp"
#include "output/run/timeline.hpp"
#include "output/run/wording.hpp"

namespace gputare::output {
namespace {

constexpr std::size_t most_findings_of_a_gpu = 24;
constexpr std::size_t most_drawn_phases = 500;
constexpr std::size_t most_drawn_stretches = 10'000;
constexpr std::size_t longest_label = 240;

struct DrawnGpu {
  const GpuTimeline* timeline = nullptr;
  const GpuInfo* info = nullptr;
  const GpuSummary* judged = nullptr;
  /// The findings of the GPU, of its node and of the whole run, gravest first.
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

/// Each row has two numbers, in units of the last decimal: the lowest value as a change from the row before,
/// and the distance from it to the highest. A row with no value has a null and no distance.
Json channel_values(const GpuTimeline& gpu, std::size_t channel) {
  const double steps = std::pow(10, channels.at(channel).decimals);
  long long previous = 0;
  Json values = Json::array();
  for (const Bucket& bucket : gpu.buckets) {
    if (bucket.is_empty()) continue;
    const Extent extent = bucket.extents.at(channel);
    if (extent.is_empty()) {
      values.push_back(nullptr);
      continue;
    }
    const long long low = std::llround(extent.low * steps);
    values.push_back(low - std::exchange(previous, low));
    values.push_back(std::llround(extent.high * steps) - low);
  }
  return values;
}

/// Each bucket that is not empty is a row. `steps` counts the buckets since the last row, and `gaps` has a
/// bit for each channel.
Json rows_json(const GpuTimeline& gpu) {
  Json steps = Json::array();
  Json gaps = Json::array();
  for (std::size_t at = 0, previous = 0; at < gpu.buckets.size(); ++at) {
    if (gpu.buckets[at].is_empty()) continue;
    steps.push_back(at - std::exchange(previous, at));
    gaps.push_back(gpu.buckets[at].gaps.to_ulong());
  }
  Json values = Json::array();
  for (std::size_t channel = 0; channel < channels.size(); ++channel)
    values.push_back(channel_values(gpu, channel));
  return {{"start", number(gpu.start.count())},
          {"width", gpu.width.count()},
          {"steps", steps},
          {"gaps", gaps},
          {"values", values}};
}

Json label_json(std::string_view text) { return printable(shortened(text, longest_label)); }

Json drawn_finding_json(const Finding* finding) {
  return {{"rule", name_of(finding->rule)},
          {"tone", tone_name(tone_of(finding->effect))},
          {"from", number(finding->start.count(), 3)},
          {"to", number(finding->end.count(), 3)},
          {"text", label_json(finding->message)}};
}

Json drawn_gpu_json(const DrawnGpu& gpu, const Places& places) {
  const GpuTimeline& lane = *gpu.timeline;
  Json json{{"label", gpu_label(places, lane.node, lane.uuid)},
            {"model", label_json(gpu.info->name)},
            {"uuid", printable(lane.uuid)},
            {"judged", gpu.judged != nullptr},
            {"lock", gpu.judged != nullptr ? number_or_null(gpu.judged->lock) : Json()},
            {"findings", array_of(gpu.findings, drawn_finding_json)}};
  json.add(rows_json(lane));
  return json;
}

/// If there are more than `most` stretches, those that lie close together are drawn as one.
Json stretches_json(std::span<const Stretch> stretches, std::size_t most, Seconds length) {
  const Seconds too_close = stretches.size() > most ? length / static_cast<double>(most) : -1s;
  std::vector<Stretch> drawn;
  for (const Stretch& stretch : stretches) {
    if (drawn.empty() || stretch.start - drawn.back().end > too_close) drawn.push_back(stretch);
    drawn.back().end = stretch.end;
  }
  return array_of(drawn, [](const Stretch& stretch) {
    return std::vector{number(stretch.start.count(), 3), number(stretch.end.count(), 3)};
  });
}

Json phases_json(const Summary& summary) {
  const auto phases = std::span{summary.phases}.first(std::min(summary.phases.size(), most_drawn_phases));
  return array_of(phases, [&](const Phase& phase) -> Json {
    return {
        {"name", label_json(phase.name)},
        {"tone", phase.findings.empty() ? Json{} : Json(tone_name(tone_of(phase.findings.front().effect)))},
        {"stretches",
         stretches_json(phase.stretches, most_drawn_stretches / phases.size(), command_length(summary))}};
  });
}

Json channel_json(const DrawnField& channel) {
  return {{"name", channel.name}, {"unit", channel.unit}, {"decimals", channel.decimals}};
}

/// What page/timelines.js draws: the GPUs, those with the gravest findings first, and what is shaded on them.
TimelineCharts timeline_block(const Summary& summary, const Timeline& timeline) {
  const Places places{summary};
  const Seconds length = command_length(summary);
  const std::vector<Stretch> whole(summary.duration ? 1 : 0, Stretch{0s, length});
  TimelineCharts charts;
  charts.json = {{"length", length.count()},
                 {"channels", array_of(channels, channel_json)},
                 {"judged", stretches_json(summary.judged_part.empty() ? whole : summary.judged_part,
                                           most_drawn_stretches, length)},
                 {"phases", phases_json(summary)},
                 {"gpus", array_of(gpus_to_draw(summary, timeline, places),
                                   [&](const DrawnGpu& gpu) { return drawn_gpu_json(gpu, places); })}};
  for (const auto& [label, text] : draw_sparklines(summary, timeline, Glyphs::blocks))
    charts.sparklines.push_back(fmt::format("{:<6} {}", label, text));
  return charts;
}

}  // namespace

void add_timelines(Document& document, const JudgedRun& run) {
  if (run.timeline.gpus.empty()) return;
  document.blocks.emplace_back(Heading{"Timelines"});
  document.blocks.emplace_back(timeline_block(run.summary, run.timeline));
}

}  // namespace gputare::output
