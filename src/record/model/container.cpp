#include "record/model/container.hpp"

namespace gputare {

bool goes_by(const Container& container, const std::string& text) {
  // A shorter text, such as "db", is far more likely to be another container's name.
  constexpr std::size_t shortest_prefix = 6;
  return container.name == text || (!text.empty() && container.id == text) ||
         (text.size() >= shortest_prefix && container.id.starts_with(text));
}

std::string short_name(const Container& container) {
  constexpr std::size_t full_id = 64, short_id = 12;
  return container.name.value_or(container.id.size() == full_id ? container.id.substr(0, short_id)
                                                                : container.id);
}

}  // namespace gputare
