#include "report/blockers.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace gputare {

std::vector<Blocker> fold_blockers(std::span<const Blocker> blockers, std::span<const GpuInfo> gpus) {
  struct Alike {
    Blocker first;
    std::string_view text;
    std::vector<int> indexes;
  };
  // After a semicolon come times and rates, which differ a little from one GPU to the next.
  const auto gist = [](std::string_view text) { return text.substr(0, text.find(';')); };
  std::vector<Alike> groups;
  for (const auto& blocker : blockers) {
    const auto gpu = std::ranges::find_if(
        gpus, [&](const GpuInfo& info) { return blocker.message.starts_with(label(info) + ": "); });
    if (gpu == gpus.end()) {
      groups.push_back({blocker});
      continue;
    }
    const auto text = std::string_view{blocker.message}.substr(label(*gpu).size());
    auto group = std::ranges::find_if(groups, [&](const Alike& known) {
      return gist(known.text) == gist(text) && blocker.next_step == known.first.next_step;
    });
    if (group == groups.end()) group = groups.insert(group, {blocker, text});
    group->indexes.push_back(gpu->index);
  }
  std::vector<Blocker> lines;
  for (auto& [first, text, indexes] : groups) {
    if (indexes.size() > 1) first.message = fmt::format("{}{}", label_indexes(indexes), text);
    lines.push_back(std::move(first));
  }
  return lines;
}

std::string render_blockers(std::span<const Blocker> blockers, std::span<const GpuInfo> gpus) {
  constexpr std::size_t most_next_steps = 3;
  std::string text;
  std::vector<std::string> steps;
  for (const auto& line : fold_blockers(blockers, gpus)) {
    text += fmt::format("  {}\n", printable(line.message));
    if (line.next_step.empty() || steps.size() == most_next_steps ||
        std::ranges::count(steps, line.next_step) > 0)
      continue;
    text += fmt::format("    next: {}\n", printable(steps.emplace_back(line.next_step)));
  }
  return text;
}

}  // namespace gputare
