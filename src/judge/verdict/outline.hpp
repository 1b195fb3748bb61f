#pragma once

#include <array>
#include <optional>
#include <string>
#include <variant>

#include "record/model/event.hpp"

namespace gputare {

/// Checks that the events which frame a run are all there, once each, and in order.
class Outline {
 public:
  /// False for an event that is out of place, and is best left out.
  bool admit(const Event::Body& body);

  /// What is wrong with the record of a run whose CMD started, but for a missing end.
  [[nodiscard]] std::optional<std::string> damage() const;

  template <class Kind>
  [[nodiscard]] bool has() const {
    return seen_.at(Event::Body{std::in_place_type<Kind>}.index());
  }

 private:
  [[nodiscard]] bool is_in_place(const Event::Body& body) const;

  std::array<bool, std::variant_size_v<Event::Body>> seen_{};
  std::optional<std::string> misplaced_;
  /// A log describes its GPUs anew when the first row of one more comes.
  bool is_of_a_log_ = false;
};

}  // namespace gputare
