#pragma once

#include <poll.h>

#include <memory>
#include <vector>

#include "base/result.hpp"
#include "commands/top/screen.hpp"

namespace gputare::top {

/// Sets the C library's locale to UTF-8 if the user's is, so that a `Line` knows its width.
Glyphs adopt_locale();

/// The whole of the terminal on standard output, through ncurses. It is put back as it was when this object
/// ends, at Ctrl-Z, and if the process crashes. There can be only one.
class Terminal {
 public:
  static Result<std::unique_ptr<Terminal>> open();
  virtual ~Terminal() = default;

  /// Follows the terminal's size, and returns it.
  virtual Canvas fit(Glyphs glyphs) = 0;
  /// Sends the terminal only what differs from the lines before.
  virtual void show(const std::vector<Line>& lines) = 0;

  [[nodiscard]] virtual pollfd interest() const = 0;
  /// Returns the keys that have been pressed. A terminal that has gone away gives `Key::quit`.
  virtual std::vector<Key> take_keys() = 0;
};

}  // namespace gputare::top
