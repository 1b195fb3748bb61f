#pragma once

#include <memory>
#include <optional>
#include <utility>

namespace gputare {

/// An optional for a large value that seldom changes. Copies share it, so each takes the room of two
/// pointers, and no copy sees another's change.
template <class T>
class Shared {
 public:
  using value_type = T;

  Shared() = default;
  Shared(T value) : value_(std::make_shared<T>(std::move(value))) {}
  Shared(std::optional<T> value) : value_(value ? std::make_shared<T>(std::move(*value)) : nullptr) {}

  explicit operator bool() const { return value_ != nullptr; }
  const T& operator*() const { return *value_; }
  const T* operator->() const { return value_.get(); }

  /// Makes a private copy of the value and returns it. Finish changing it before this object is copied again.
  T& edit() {
    value_ = std::make_shared<T>(*value_);
    return *value_;
  }

  friend bool operator==(const Shared& a, const Shared& b) {
    return a.value_ == b.value_ || (a && b && *a == *b);
  }

 private:
  std::shared_ptr<T> value_;
};

}  // namespace gputare
