#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "judge/verdict/phase_table.hpp"
#include "judge/verdict/window.hpp"
#include "record/model/event.hpp"
#include "record/model/summary.hpp"

namespace gputare {

/// Checks that the events which frame a run are all there, once each, and in order.
class Outline {
 public:
  /// Returns false for an event that is out of place, and should be left out.
  bool admit(const Event::Body& body);

  /// What is wrong with the record of a run whose CMD started. A missing last line does not count.
  [[nodiscard]] std::optional<std::string> damage() const;

  template <class Kind>
  [[nodiscard]] bool has() const {
    return seen_[index_of<Kind>(static_cast<const EventVariant*>(nullptr))];
  }

 private:
  template <class Kind, class... Kinds>
  static consteval std::size_t index_of(const std::variant<Kinds...>* /*tag*/) {
    constexpr std::array is_it{std::is_same_v<Kind, Kinds>...};
    return static_cast<std::size_t>(std::ranges::find(is_it, true) - is_it.begin());
  }

  [[nodiscard]] bool is_in_place(const Event::Body& body) const;

  std::array<bool, std::variant_size_v<EventVariant>> seen_{};
  std::optional<std::string> misplaced_;
  /// A log describes its GPUs anew when the first row of one more comes.
  bool is_of_a_log_ = false;
};

inline bool is_a_part(const PartWanted& wanted) {
  return wanted.phase || wanted.window || wanted.from || wanted.to || wanted.from_elapsed ||
         wanted.to_elapsed;
}

/// The stretches that are to be judged, in order, or why they cannot be told.
using JudgedPart = Result<std::vector<Span>>;

/// Finds the part that is to be judged, in the first of two passes over a run's events. It takes two, since a
/// window is known only once CMD has ended.
class PartFinder {
 public:
  void observe(const Event& event);
  /// Uses this window in place of the record's own.
  void use_window(const WindowRead& window) { window_ = window; }
  /// Call this once, after the last event. Where several things are wanted, the part is the time that they
  /// share.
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
