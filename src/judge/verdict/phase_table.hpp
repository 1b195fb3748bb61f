#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "judge/verdict/window.hpp"
#include "record/model/summary.hpp"

namespace gputare {

/// A run's marks, as stretches of time. A phase lasts until the next mark, or CMD's end.
class PhaseTable {
 public:
  /// `phase` is its place in the order of first marks.
  struct Piece {
    Span span;
    std::size_t phase = 0;
  };

  void mark(Moment at, const Marked& mark);
  /// Cuts the stretches to CMD's time, and takes no more marks.
  void close(Span command);

  /// Those that `span` reaches. One that is still open has no end in sight.
  [[nodiscard]] std::span<const Piece> touching(Span span) const;
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  /// Nothing if it was never marked.
  [[nodiscard]] std::optional<std::vector<Span>> stretches_of(const std::string& name) const;
  /// With no energy yet, and times from CMD's start.
  [[nodiscard]] std::vector<Phase> phases(Moment origin) const;

 private:
  std::vector<std::string> names_;
  std::map<std::string, std::size_t> places_;
  std::vector<Piece> pieces_;
  bool is_open_ = false;
  bool is_closed_ = false;
  Moment latest_ = Moment::min();
};

}  // namespace gputare
