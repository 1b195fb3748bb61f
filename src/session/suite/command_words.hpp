#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gputare {

/// The words that start a suite, which can be changed. If CMD is `sh -c LINE`, as each of `compare`'s is,
/// they are those of the line's last command, and the rest of the line stays as it is.
class CommandWords {
 public:
  explicit CommandWords(std::vector<std::string> command);

  /// The words without their quotes. Variables in them are not expanded.
  [[nodiscard]] const std::vector<std::string>& words() const { return words_; }
  /// Returns CMD with these words in place of the suite's.
  [[nodiscard]] std::vector<std::string> command_with(std::span<const std::string> words) const;

  /// Whether a shell line has this text outside the suite's words.
  [[nodiscard]] bool has_elsewhere(std::string_view text) const;
  /// Whether a shell line sends the suite's output to a file or a pipe.
  [[nodiscard]] bool is_redirected() const;
  /// Whether this path, which is part of a word, names the same file for gputare as for the suite.
  [[nodiscard]] bool can_resolve(std::string_view path) const;

 private:
  std::vector<std::string> command_;
  bool is_a_line_ = false;
  std::vector<std::string> words_;
  /// How the line spells each word.
  std::map<std::string, std::string> spellings_;
  std::string before_;
  std::string after_;
};

}  // namespace gputare
