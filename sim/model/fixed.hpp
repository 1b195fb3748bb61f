// Containers that hold no pointers, so that they can live in a mapped file or cross a socket.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>

namespace gputare::sim {

template <std::size_t Capacity>
class FixedText {
 public:
  static constexpr std::size_t capacity = Capacity;

  FixedText() = default;
  /// Keeps as much of `text` as fits.
  explicit FixedText(std::string_view text) { text.copy(letters_.data(), Capacity); }

  const char* c_str() const { return letters_.data(); }
  std::string_view view() const { return letters_.data(); }
  bool empty() const { return letters_[0] == '\0'; }

 private:
  std::array<char, Capacity + 1> letters_{};
};

template <class T, std::size_t Capacity>
class FixedVector {
 public:
  static constexpr std::size_t capacity = Capacity;

  T* begin() { return items_.data(); }
  T* end() { return items_.data() + size_; }
  const T* begin() const { return items_.data(); }
  const T* end() const { return items_.data() + size_; }
  T& operator[](std::size_t index) { return items_[index]; }
  const T& operator[](std::size_t index) const { return items_[index]; }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  bool full() const { return size_ == Capacity; }

  /// When full, the oldest item makes room.
  void push_back(const T& item) {
    if (full()) {
      std::shift_left(begin(), end(), 1);
      --size_;
    }
    items_[size_++] = item;
  }

  template <class Predicate>
  void erase_if(Predicate predicate) {
    size_ = static_cast<std::size_t>(std::remove_if(begin(), end(), predicate) - begin());
  }

 private:
  std::array<T, Capacity> items_{};
  std::size_t size_ = 0;
};

}  // namespace gputare::sim
