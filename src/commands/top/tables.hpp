#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "commands/top/line.hpp"
#include "commands/top/view.hpp"
#include "output/run/summary.hpp"

// The tables of the screen. The first line of each is its heading.

namespace gputare::top {

/// The room that there is to draw in. A pipe has no limits, and gets no histories.
struct Canvas {
  static constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

  std::size_t width = unlimited;
  std::size_t height = unlimited;
  Glyphs glyphs = Glyphs::ascii;

  [[nodiscard]] bool is_a_screen() const { return height != unlimited; }
};

std::optional<Tone> tone_of(Standing standing);

/// Each of a GPU's five readings has a history. Where they do not all fit, those from `first_history` on are
/// drawn.
std::vector<Line> gpu_table(const NodeView& node, Seconds column, std::size_t first_history,
                            const Canvas& canvas);

std::vector<Line> process_table(const NodeView& node);

std::vector<const NodeView*> worst_first(const std::vector<NodeView>& nodes);

/// `chosen` gets a mark, if it is one of the nodes.
std::vector<Line> node_table(const std::vector<const NodeView*>& nodes, const NodeView* chosen);

}  // namespace gputare::top
