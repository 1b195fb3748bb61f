#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gputare {

/// A few values by name, for names that come in turn, as the GPUs of a stream of samples do. The search
/// starts after the last hit, so that it mostly takes one comparison.
template <class T>
class TurnIndex {
 public:
  /// Returns null for an unknown name. The next `add` invalidates the pointer.
  T* find(std::string_view name) {
    for (std::size_t tries = 0; tries < entries_.size(); ++tries) {
      if (++last_ >= entries_.size()) last_ = 0;
      if (entries_[last_].first == name) return &entries_[last_].second;
    }
    return nullptr;
  }

  T& add(std::string_view name, T value) {
    last_ = entries_.size();
    return entries_.emplace_back(name, std::move(value)).second;
  }

  [[nodiscard]] auto begin() { return entries_.begin(); }
  [[nodiscard]] auto end() { return entries_.end(); }

 private:
  std::vector<std::pair<std::string, T>> entries_;
  std::size_t last_ = 0;
};

}  // namespace gputare
