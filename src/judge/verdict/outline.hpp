#pragma once

#include <algorithm>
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

}  // namespace gputare
