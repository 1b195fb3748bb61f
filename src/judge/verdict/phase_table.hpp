#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "judge/verdict/window.hpp"
#include "record/model/event.hpp"
#include "record/model/summary.hpp"

namespace gputare {

/// Sorts the spans, and joins those that overlap or meet.
std::vector<Span> joined(std::vector<Span> spans);

/// A run's marks, as stretches of time. A plain mark's phase lasts until the next plain mark. One that is
/// opened lasts until it is closed, so it may overlap others. CMD's end ends them all.
class PhaseTable {
 public:
  /// Some of a phase's time. `phase` is the phase's place in the order of first marks, and each attempt at a
  /// phase has a place of its own.
  struct Piece {
    Span span;
    std::size_t phase = 0;
  };

  /// Any further phase that is opened is left out.
  static constexpr std::size_t most_open_phases = 64;

  void mark(Moment at, const Marked& mark);
  /// Cuts the stretches to CMD's time, and takes no more marks.
  void close(Span command);

  /// The pieces that `span` reaches. Each lies between two neighbouring marks, and one that is still open
  /// ends at `Moment::max()`.
  [[nodiscard]] std::span<const Piece> touching(Span span) const;
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] bool has_a_mark_by(Moment at) const { return first_ <= at; }
  /// No later mark can lie before this time.
  [[nodiscard]] Moment settled_until() const { return is_closed_ ? Moment::max() : latest_; }
  /// This is known once the table is closed.
  [[nodiscard]] Seconds duration_of(std::size_t phase) const { return durations_.at(phase); }
  /// The stretches of the phase with this name, or else of all whose names fit it as a shell's pattern. It is
  /// unset if there is no such phase.
  [[nodiscard]] std::optional<std::vector<Span>> stretches_of(const std::string& name) const;
  /// The last stretch that had ended by this time, if any had.
  [[nodiscard]] std::optional<Piece> last_ended(Moment by) const;
  /// The phases, with times counted from `origin` and without their conditions or verdicts.
  [[nodiscard]] std::vector<Phase> phases(Moment origin) const;

  /// Whether, by this time, a later attempt had taken the place of this phase or of one that it lies in.
  [[nodiscard]] bool is_replaced(std::size_t phase, Moment by = Moment::max()) const;
  /// The time from the start of each attempt that was replaced by then, less `leeway`, to the next one's
  /// start.
  [[nodiscard]] std::vector<Span> replaced_time(Moment by, Seconds leeway) const;
  /// Whether `span` reaches a replaced attempt, and apart from such only the phases that they lie in.
  [[nodiscard]] bool reaches_only_replaced(Span span, Moment by) const;

 private:
  struct Attempt {
    int number = 1;
    Moment start{0};
    /// The phase a/b lies in the phase a, if that was open when it began.
    std::optional<std::size_t> outer;
    std::optional<Moment> replaced;
  };
  struct Open {
    /// Its place in `stretches_`.
    std::size_t stretch = 0;
    /// Each rank of a job may open the same phase, which then lasts until the last has closed it.
    int holders = 1;
  };

  void enter(const std::string& name, bool is_again);
  void leave(const std::string& name);
  [[nodiscard]] std::optional<std::size_t> open_phase_around(const std::string& name) const;
  void start_pieces();

  std::vector<std::string> names_;
  std::vector<Attempt> attempts_;
  /// The place of each name's last attempt.
  std::map<std::string, std::size_t> places_;
  /// In the order of their starts.
  std::vector<Piece> stretches_;
  std::vector<Piece> pieces_;
  std::vector<Seconds> durations_;
  std::map<std::string, Open> open_;
  /// The phase of the last plain mark.
  std::optional<std::string> current_;
  bool is_closed_ = false;
  Moment first_ = Moment::max();
  Moment latest_ = Moment::min();
};

}  // namespace gputare
