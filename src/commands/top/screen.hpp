#pragma once

#include <string>
#include <vector>

#include "commands/top/tables.hpp"

// The screen is a pure function of a scene, the user's choices and the room that there is.

namespace gputare::top {

enum class Key {
  quit,
  up,
  down,
  page_up,
  page_down,
  open,
  back,
  history,
  pause,
  earlier,
  later,
  faster,
  slower
};

/// What the user has chosen with the keys.
struct Choices {
  /// How many lines have been scrolled off the top of a node's view.
  std::size_t scroll = 0;
  std::size_t first_history = 0;
  /// The marked one of several nodes. Until the user moves the mark, it is on whichever node is worst.
  std::string node;
  /// That node is shown in place of the list.
  bool is_open = false;
};

/// There are no more lines than the canvas has, and none is wider.
std::vector<Line> draw(const Scene& scene, const Choices& choices, const Canvas& canvas);

Choices after_key(Key key, const Scene& scene, Choices choices, const Canvas& canvas);

}  // namespace gputare::top
