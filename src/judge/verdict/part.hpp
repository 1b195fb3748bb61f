#pragma once

#include <optional>
#include <vector>

#include "judge/verdict/outline.hpp"
#include "judge/verdict/phase_table.hpp"
#include "record/model/event.hpp"

namespace gputare {

inline bool is_a_part(const PartWanted& wanted) {
  return wanted.phase || wanted.window || wanted.from || wanted.to || wanted.from_elapsed ||
         wanted.to_elapsed;
}

/// The stretches that are to be judged, in order, or why they cannot be told.
using JudgedPart = Result<std::vector<Span>>;

/// The first of two passes over a run's events. A window is known only once CMD has ended.
class PartFinder {
 public:
  void observe(const Event& event);
  /// In place of the record's own.
  void use_window(const WindowRead& window) { window_ = window; }
  /// Call it once, after the last event. Where several things are wanted, it is the time that they share.
  JudgedPart find(const PartWanted& wanted);

 private:
  [[nodiscard]] JudgedPart phase(const std::string& name) const;
  [[nodiscard]] JudgedPart phases(const std::string& first, const std::vector<std::string>& others) const;
  [[nodiscard]] Result<Span> between(std::optional<Seconds> from, std::optional<Seconds> to) const;
  [[nodiscard]] Result<Span> elapsed(std::optional<Seconds> from, std::optional<Seconds> to) const;
  [[nodiscard]] Result<Span> written_window(const std::string& typed) const;

  /// Both passes must leave out the same events of a damaged record.
  Outline outline_;
  /// Added to a moment, it gives the Unix time.
  Seconds to_unix_{0};
  Window command_;
  Moment latest_ = Moment::min();
  PhaseTable phases_;
  std::optional<WindowRead> window_;
};

}  // namespace gputare
