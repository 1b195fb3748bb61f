#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "base/result.hpp"

namespace gputare {

/// A regular expression in Perl's syntax, with a limit on the work for one search.
class Pattern {
 public:
  struct Match {
    std::size_t start = 0;
    std::size_t end = 0;
    /// The first group that took part; all of the match if the pattern has none. It points into the text.
    std::string_view value;
  };
  /// Whether the text is only a piece of its line.
  struct Cut {
    bool at_start = false;
    bool at_end = false;
  };

  static Result<Pattern> compile(std::string_view text);

  /// The first match from `offset` on. It fails if the search passes the limit.
  Result<std::optional<Match>> find(std::string_view text, std::size_t offset, Cut cut);

 private:
  struct Compiled;
  explicit Pattern(std::shared_ptr<Compiled> compiled) : compiled_(std::move(compiled)) {}

  std::shared_ptr<Compiled> compiled_;
};

}  // namespace gputare
