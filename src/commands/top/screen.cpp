#include "commands/top/screen.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>

#include "base/text.hpp"

namespace gputare::top {
namespace {

/// The title and the headline stay in place while the rest scrolls.
constexpr std::size_t fixed_lines = 2;
constexpr std::size_t fewest_lines_of_remarks = 3;

void append(std::vector<Line>& lines, std::vector<Line> more) {
  std::ranges::move(more, std::back_inserter(lines));
}

std::size_t less_by(std::size_t number, std::size_t less) { return number - std::min(number, less); }

bool has_a_list(const Scene& scene) {
  return scene.nodes.size() != 1 || (!scene.title.empty() && !scene.playhead);
}

/// The node that is shown in full, or null if the list is shown.
const NodeView* open_node(const Scene& scene, const Choices& choices) {
  if (!has_a_list(scene)) return &scene.nodes.front();
  const auto node = std::ranges::find(scene.nodes, choices.node, &NodeView::name);
  return choices.is_open && node != scene.nodes.end() ? &*node : nullptr;
}

std::size_t place_of_mark(const std::vector<const NodeView*>& nodes, const Choices& choices) {
  const auto marked = std::ranges::find(nodes, choices.node, &NodeView::name);
  return marked == nodes.end() ? 0 : static_cast<std::size_t>(marked - nodes.begin());
}

std::vector<int> ready_gpus(const NodeView& node) {
  std::vector<int> ready;
  for (const GpuView& gpu : node.gpus)
    if (gpu.standing == Standing::ready && !node.trouble) ready.push_back(gpu.index);
  return ready;
}

Line title_line(const Scene& scene, const NodeView* node, const Canvas& canvas) {
  Line title{scene.title, Tone::strong};
  if (node == nullptr) {
    title.add("  " + counted(scene.nodes.size(), "node") + ", worst first");
  } else {
    if (!scene.playhead || has_a_list(scene))
      title.add((scene.title.empty() ? "" : ", ") + node->name, Tone::strong);
    title.add("  " + node->hardware);
  }
  if (!canvas.is_a_screen()) return title;
  const char* const keys = node == nullptr     ? "enter open  q quit"
                           : has_a_list(scene) ? "esc back  h history  q quit"
                                               : "h history  q quit";
  const Line hint{keys, Tone::faint};
  if (canvas.width < 2 * hint.width()) return title;
  return title.cut_to(canvas.width - hint.width() - 2).pad_to(canvas.width - hint.width()).add(hint);
}

/// "0:03.2", "1:05:00".
std::string stopwatch_text(Seconds time) {
  const auto tenths = static_cast<long long>(time.count() * 10);
  if (time < 1h) return fmt::format("{}:{:02}.{}", tenths / 600, tenths / 10 % 60, tenths % 10);
  return fmt::format("{}:{:02}:{:02}", tenths / 36000, tenths / 600 % 60, tenths / 10 % 60);
}

Line playhead_line(const Playhead& playhead, const Canvas& canvas) {
  const bool is_over = playhead.position >= playhead.length;
  Line line{fmt::format("{}{}", name_of(playhead.verdict), is_over ? "" : " so far"),
            tone_of(standing_of(playhead.verdict))};
  line.add(fmt::format("  {} of {}", stopwatch_text(playhead.position), stopwatch_text(playhead.length)));
  if (!is_over) line.add(playhead.is_paused ? ", paused" : fmt::format(" at {:g}x", playhead.speed));
  const Line hint{"space pause  < > seek  + - speed", Tone::faint};
  if (canvas.is_a_screen() && line.width() + 2 + hint.width() <= canvas.width)
    line.pad_to(canvas.width - hint.width()).add(hint);
  return line;
}

Line headline(const Scene& scene, const NodeView* node, const Canvas& canvas) {
  if (scene.playhead) return playhead_line(*scene.playhead, canvas);
  if (node != nullptr) {
    const auto ready = ready_gpus(*node);
    return ready.empty() ? Line{"No benchmark could start now", Tone::doubtful}
                         : Line{"A benchmark could start now on " + label_indexes(ready), Tone::good};
  }
  const auto unready = std::ranges::count_if(scene.nodes, [](const NodeView& each) {
    return each.gpus.empty() || ready_gpus(each).size() < each.gpus.size();
  });
  if (unready == 0) return Line{"A benchmark could start now on every node", Tone::good};
  return Line{
      fmt::format("No benchmark could start now on {} of {}", unready, counted(scene.nodes.size(), "node")),
      Tone::doubtful};
}

std::vector<Line> node_body(const Scene& scene, const NodeView& node, const Choices& choices,
                            const Canvas& canvas) {
  auto lines = gpu_table(node, scene.column, choices.first_history, canvas);
  std::multimap<Standing, Remark, std::greater<>> gravest_first;
  for (const Remark& remark : node.remarks) gravest_first.emplace(remark.standing, remark);
  if (node.trouble)
    gravest_first.emplace(Standing::unreadable, Remark{Standing::unreadable, {}, *node.trouble});
  std::vector<Remark> remarks;
  remarks.reserve(gravest_first.size());
  for (auto& [standing, remark] : gravest_first) remarks.push_back(std::move(remark));
  auto processes = process_table(node);
  // Where not all fits, the lesser remarks move below the processes, and one line says that there is more.
  const std::size_t room = less_by(canvas.height, fixed_lines + lines.size() + processes.size());
  std::vector<std::vector<Line>> paragraphs;
  std::size_t needed = 0;
  for (const auto& [standing, gpus, text] : remarks) {
    const Line lead{gpus.empty() ? "" : label_indexes(gpus) + ":", tone_of(standing)};
    needed += paragraphs.emplace_back(wrapped(lead, text, canvas.width)).size();
  }
  std::size_t left = needed <= room ? needed : std::max(less_by(room, 1), fewest_lines_of_remarks);
  // The lines on healthy runs and their queues stay together.
  const auto last = needed <= room
                        ? paragraphs.end()
                        : paragraphs.begin() + std::ranges::count_if(remarks, [](const Remark& remark) {
                            return remark.standing > Standing::undisturbed;
                          });
  auto paragraph = paragraphs.begin();
  for (; paragraph != last && paragraph->size() <= left; ++paragraph) {
    left -= paragraph->size();
    append(lines, std::move(*paragraph));
  }
  if (!processes.empty() && needed < room) lines.emplace_back();
  append(lines, std::move(processes));
  for (; paragraph != paragraphs.end(); ++paragraph) append(lines, std::move(*paragraph));
  return lines;
}

/// Keeps `room` lines, from `first` on. If some are left out, the last of those lines says so.
std::vector<Line> scrolled(std::vector<Line> lines, std::size_t first, std::size_t room) {
  if (lines.size() <= room) return lines;
  const std::size_t shown = less_by(room, 1);
  first = std::min(first, lines.size() - shown);
  const std::size_t below = lines.size() - shown - first;
  lines.erase(lines.begin(), lines.begin() + static_cast<std::ptrdiff_t>(first));
  lines.resize(shown);
  const std::string more = first == 0   ? fmt::format("{} more below", below)
                           : below == 0 ? fmt::format("{} more above", first)
                                        : fmt::format("{} more above, {} below", first, below);
  lines.emplace_back(more + ": scroll with the arrow keys", Tone::faint);
  return lines;
}

std::vector<Line> list_body(const Scene& scene, const Choices& choices, const Canvas& canvas) {
  const auto nodes = worst_first(scene.nodes);
  const std::size_t marked = place_of_mark(nodes, choices);
  auto rows = node_table(nodes, canvas.is_a_screen() && !nodes.empty() ? nodes[marked] : nullptr);
  std::vector lines{rows.front()};
  rows.erase(rows.begin());
  const std::size_t room = less_by(canvas.height, fixed_lines + 1);
  append(lines, scrolled(std::move(rows), less_by(marked + 2, room), room));
  return lines;
}

std::size_t moved(std::size_t place, Key key, std::size_t page, std::size_t last) {
  const std::size_t step = key == Key::up || key == Key::down ? 1 : page;
  place = std::min(place, last);
  return key == Key::up || key == Key::page_up ? less_by(place, step) : std::min(place + step, last);
}

}  // namespace

std::vector<Line> draw(const Scene& scene, const Choices& choices, const Canvas& canvas) {
  const NodeView* const node = open_node(scene, choices);
  std::vector lines{title_line(scene, node, canvas), headline(scene, node, canvas)};
  append(lines, node == nullptr ? list_body(scene, choices, canvas)
                                : scrolled(node_body(scene, *node, choices, canvas), choices.scroll,
                                           less_by(canvas.height, fixed_lines)));
  lines.resize(std::min(lines.size(), canvas.height));
  for (Line& line : lines) line.cut_to(canvas.width);
  return lines;
}

Choices after_key(Key key, const Scene& scene, Choices choices, const Canvas& canvas) {
  const NodeView* const node = open_node(scene, choices);
  const auto nodes = worst_first(scene.nodes);
  if (nodes.empty()) return choices;
  const std::size_t page = std::max<std::size_t>(less_by(canvas.height, fixed_lines + 1), 1);
  if (key == Key::history) ++choices.first_history;
  if (key == Key::back) choices.is_open = false;
  if (key == Key::open && node == nullptr)
    return {.first_history = choices.first_history,
            .node = nodes[place_of_mark(nodes, choices)]->name,
            .is_open = true};
  if (key != Key::up && key != Key::down && key != Key::page_up && key != Key::page_down) return choices;
  if (node == nullptr) {
    choices.node = nodes[moved(place_of_mark(nodes, choices), key, page, nodes.size() - 1)]->name;
  } else {
    choices.scroll =
        moved(choices.scroll, key, page, less_by(node_body(scene, *node, choices, canvas).size(), page));
  }
  return choices;
}

}  // namespace gputare::top
