#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <string_view>

#include "fuzz/target.hpp"

namespace gputare::fuzz {

/// Changes text by whole numbers, words, strings and lines, so that most of what it makes gets past the
/// syntax and reaches the code behind. One seed gives the same inputs with any standard library.
class Mutator {
 public:
  explicit Mutator(const Target& target);

  void reseed(std::uint32_t seed) { random_.seed(seed); }
  [[nodiscard]] const Texts& seeds() const { return seeds_; }

  /// One change.
  void mutate(std::string& text);

  /// A seed after a few changes or, now and then, words in no order.
  std::string generate();

 private:
  std::size_t below(std::size_t limit) { return limit == 0 ? 0 : random_() % limit; }
  std::string_view pick(const auto& choices) { return choices[below(choices.size())]; }

  /// A whole run of characters that `belongs` accepts. Empty, at the end, if there is none.
  std::string_view some_run(std::string_view text, bool (*belongs)(char));
  std::string_view some_value(std::string_view text);
  std::string some_number(std::string_view text);

  Texts seeds_;
  Texts words_;
  std::minstd_rand random_{std::random_device{}()};
};

}  // namespace gputare::fuzz
