#include "commands/top/playback.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "base/quantity_text.hpp"
#include "record/model/sample_window.hpp"

namespace gputare::top {
namespace {

constexpr std::size_t points_in_all = 131'072;
constexpr std::size_t fewest_points = 32;
constexpr std::size_t most_points = 8192;
constexpr Seconds frame_time = 100ms;
constexpr double seeks_to_the_end = 20;
constexpr double slowest_speed = 0.125;
constexpr double fastest_speed = 4096;

Verdict verdict_of(const Finding& finding) {
  return finding.effect == Effect::contaminated ? Verdict::contaminated : Verdict::inconclusive;
}

}  // namespace

template <class Timed>
void Recording::Thinned<Timed>::add(Timed item, std::size_t most) {
  if (!kept.empty() && item.time < kept.back().time) return;
  // The latest is always kept, since the last list of processes holds from then on.
  if (kept.size() >= 2 && kept.back().time - kept[kept.size() - 2].time < step) kept.pop_back();
  kept.push_back(std::move(item));
  if (kept.size() <= most) return;
  std::size_t count = 1;
  for (std::size_t at = 2 - (kept.size() - 1) % 2; at < kept.size(); at += 2)
    std::swap(kept[count++], kept[at]);
  kept.resize(count);
  step = Seconds{kept.back().time - kept.front().time} / count;
}

template <class Timed>
std::span<const Timed> Recording::Thinned<Timed>::until(Time time) const {
  return {kept.begin(), std::ranges::upper_bound(kept, time, {}, &Timed::time)};
}

Seconds Recording::Track::spacing() const {
  return Seconds{points.kept.back().time - points.kept.front().time} / points.kept.size();
}

Recording::Track* Recording::find(const std::string& node, const std::string& gpu) {
  const auto known = nodes_.find(node);
  if (known == nodes_.end()) return nullptr;
  auto& tracks = known->second.tracks;
  const auto track = std::ranges::find_if(tracks, [&](const Track& each) { return each.info.uuid == gpu; });
  return track == tracks.end() ? nullptr : &*track;
}

void Recording::observe(const Event& event) {
  const std::size_t most =
      std::clamp(points_in_all / std::max<std::size_t>(gpu_count_, 1), fewest_points, most_points);
  if (const std::string* const gpu = sampled_gpu(event)) {
    if (Track* const track = find(event.node, *gpu))
      for_each_sample(event, [&](Time time, const Sample& sample) {
        track->points.add(point_of(time, sample, track->power_limit), most);
        start_ = std::min(start_, time);
        end_ = std::max(end_, time);
      });
  } else if (const auto* const hello = std::get_if<Hello>(&event.body)) {
    Node& node = nodes_[event.node];
    node.hardware = describe_hardware(*hello);
    node.clock_offset = hello->clock_offset.value_or(0s);
    for (const GpuInfo& info : hello->gpus) {
      if (find(event.node, info.uuid) != nullptr) continue;
      node.tracks.push_back({.info = info});
      ++gpu_count_;
    }
  } else if (const auto* const listed = std::get_if<ProcessesListed>(&event.body)) {
    if (Track* const track = find(event.node, listed->gpu))
      track->lists.add({event.time, listed->processes}, most / 4);
  } else if (const auto* const read = std::get_if<SettingsRead>(&event.body)) {
    if (Track* const track = find(event.node, read->gpu))
      track->power_limit = power_limit_in_force(read->settings);
  } else if (std::holds_alternative<CommandStarted>(event.body)) {
    command_start_ = event.time;
  } else if (std::holds_alternative<CommandEnded>(event.body)) {
    command_end_ = event.time;
  }
}

Result<> Recording::finish(Summary summary) {
  if (end_ < start_ || !summary.verdict)
    return fail("it has no samples of a run", "gputare report says how the run ended");
  start_ = command_start_.value_or(start_);
  end_ = std::max(start_, command_end_.value_or(end_));
  for (const GpuSummary& gpu : summary.gpus) {
    Track* const track = find(gpu.node, gpu.info.uuid);
    if (track == nullptr) continue;
    // A log tells the top clock and the size of the memory only row by row.
    track->info = gpu.info;
    track->lock = gpu.lock;
  }
  std::erase_if(summary.findings, [](const Finding& finding) { return finding.effect <= Effect::note; });
  for (const Finding& finding : summary.findings) {
    if (Track* const track = find(finding.node, finding.gpu.value_or(""));
        track != nullptr && !track->points.kept.empty()) {
      track->findings.push_back(finding);
    } else if (nodes_.contains(finding.node)) {
      nodes_[finding.node].findings.push_back(finding);
    } else {
      for (auto& [name, node] : nodes_) node.findings.push_back(finding);
    }
  }
  for (auto& [name, node] : nodes_)
    std::erase_if(node.tracks, [](const Track& track) { return track.points.kept.empty(); });
  summary_ = std::move(summary);
  return {};
}

NodeView Recording::node_at(const std::string& name, const Node& node, Seconds position) const {
  NodeView view{.name = name, .hardware = node.hardware, .now = after(start_, position)};
  std::multimap<Seconds, std::tuple<Standing, std::optional<int>, std::string>, std::greater<>> latest_first;
  const auto tell_of = [&](const std::vector<Finding>& findings, std::optional<int> gpu) {
    Remark gravest{Standing::undisturbed, {}, "undisturbed"};
    for (const Finding& finding : findings) {
      if (finding.start > position && position < length()) continue;
      const Standing standing = standing_of(verdict_of(finding));
      const std::string rule{name_of(finding.rule)};
      // Every log has this finding, from its start to its end.
      const bool is_of_any_log = finding.rule == RuleId::not_logged;
      if (standing > gravest.standing) gravest = {standing, {}, is_of_any_log ? "nothing seen" : rule};
      const std::string when = fmt::format(" ({} to {})", to_text(finding.start), to_text(finding.end));
      latest_first.emplace(
          finding.start,
          std::tuple{standing, gpu, rule + ": " + finding.message + (is_of_any_log ? "" : when)});
    }
    return gravest;
  };
  const Remark of_the_node = tell_of(node.findings, {});
  for (const Track& track : node.tracks) {
    GpuView& row = view.gpus.emplace_back(view_of(track.info, track.points.until(view.now)));
    row.lock = track.lock;
    row.is_frozen = view.now - row.latest.time > std::max<Seconds>(2s, 4 * track.spacing());
    const Remark own = tell_of(track.findings, row.index);
    const Remark& gravest = of_the_node.standing > own.standing ? of_the_node : own;
    row.standing = gravest.standing;
    row.status = gravest.text;
    if (const auto lists = track.lists.until(view.now); !lists.empty())
      view.add_processes({.info = track.info,
                          .sampled_at = after(view.now, -node.clock_offset),
                          .processes = lists.back().processes});
  }
  for (const auto& [start, remark] : latest_first) {
    const auto& [standing, gpu, text] = remark;
    view.add_remark(standing, gpu, text);
  }
  return view;
}

Scene Recording::scene_at(Seconds position) const {
  Scene scene{.column = std::clamp<Seconds>(length() / longest_history, 1ms, 2s),
              .playhead = Playhead{.position = position, .length = length()}};
  for (const auto& [name, node] : nodes_) {
    scene.nodes.push_back(node_at(name, node, position));
    for (const Track& track : node.tracks) scene.column = std::max(scene.column, 2 * track.spacing());
  }
  Verdict& verdict = scene.playhead->verdict;
  for (const Finding& finding : summary_.findings)
    if (finding.start <= position) verdict = std::max(verdict, verdict_of(finding));
  if (position >= length()) verdict = *summary_.verdict;
  return scene;
}

void Playback::advance() {
  const Time now = BootClock::now();
  const Seconds passed = now - std::exchange(advanced_at_, now).value_or(now);
  if (!is_paused_) position_ = std::min(position_ + passed * speed_, recording_.length());
}

Scene Playback::scene() {
  advance();
  due_ = is_paused_ || position_ >= recording_.length() ? Time::max() : after(*advanced_at_, frame_time);
  Scene scene = recording_.scene_at(position_);
  scene.title = title_;
  scene.playhead->speed = speed_;
  scene.playhead->is_paused = is_paused_;
  return scene;
}

void Playback::press(Key key) {
  advance();
  const Seconds length = recording_.length();
  if (key == Key::pause && position_ >= length) {
    position_ = 0s;
    is_paused_ = false;
  } else if (key == Key::pause) {
    is_paused_ = !is_paused_;
  } else if (key == Key::earlier || key == Key::later) {
    const Seconds step = length / (key == Key::later ? seeks_to_the_end : -seeks_to_the_end);
    position_ = std::clamp(position_ + step, Seconds{0}, length);
  } else if (key == Key::faster || key == Key::slower) {
    speed_ = std::clamp(speed_ * (key == Key::faster ? 2 : 0.5), slowest_speed, fastest_speed);
  }
}

}  // namespace gputare::top
