#include "output/blockers.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/quantity_text.hpp"
#include "base/text.hpp"

namespace gputare {
namespace {

/// A blocker's message without the name of its GPU.
struct BlockerText {
  std::string_view whole;
  /// The part that two messages must share to be folded into one line.
  std::string_view gist;
  Bytes size{0};
};

BlockerText blocker_text(std::string_view whole, Sizes sizes) {
  // After a semicolon come times and rates, which differ a little from one GPU to the next.
  const auto gist = whole.substr(0, whole.find(';'));
  const auto after_unit = gist.find(' ', gist.find(' ') + 1);
  if (sizes == Sizes::each || after_unit == std::string_view::npos) return {whole, gist};
  const auto size = parse_bytes(gist.substr(0, after_unit));
  return size ? BlockerText{whole, gist.substr(after_unit), *size} : BlockerText{whole, gist};
}

}  // namespace

std::vector<Blocker> fold_blockers(std::span<const Blocker> blockers, std::span<const GpuInfo> gpus,
                                   Sizes sizes) {
  struct Alike {
    Blocker first;
    BlockerText largest;
    bool sizes_differ = false;
    std::vector<int> indexes;
  };
  const auto prefix = [](const GpuInfo& info) { return label(info) + ": "; };
  std::vector<Alike> groups;
  for (const auto& blocker : blockers) {
    const auto gpu = std::ranges::find_if(
        gpus, [&](const GpuInfo& info) { return blocker.message.starts_with(prefix(info)); });
    if (gpu == gpus.end()) {
      groups.push_back({blocker});
      continue;
    }
    const auto text = blocker_text(std::string_view{blocker.message}.substr(prefix(*gpu).size()), sizes);
    auto group = std::ranges::find_if(groups, [&](const Alike& known) {
      return !known.indexes.empty() && known.largest.gist == text.gist &&
             blocker.next_step == known.first.next_step;
    });
    if (group == groups.end()) group = groups.insert(group, {blocker, text});
    group->sizes_differ = group->sizes_differ || text.size != group->largest.size;
    if (text.size > group->largest.size) group->largest = text;
    group->indexes.push_back(gpu->index);
  }
  std::vector<Blocker> lines;
  lines.reserve(groups.size());
  for (auto& [first, largest, sizes_differ, indexes] : groups) {
    if (indexes.size() > 1)
      first.message =
          fmt::format("{}: {}{}", label_indexes(indexes), sizes_differ ? "up to " : "", largest.whole);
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
