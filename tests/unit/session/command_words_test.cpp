#include "session/suite/command_words.hpp"

#include <gtest/gtest.h>

namespace gputare {
namespace {

using Words = std::vector<std::string>;

TEST(CommandWords, AddsAWordToTheLastCommandOfAShellLineAndKeepsTheRest) {
  const struct {
    const char* line;
    Words words;
    const char* amended;
  } cases[] = {
      {"./bench", {"./bench"}, R"(./bench 'it'\''s')"},
      {"cd a && N=1 ./bench -b 'x y'",
       {"N=1", "./bench", "-b", "x y"},
       R"(cd a && N=1 ./bench -b 'x y' 'it'\''s')"},
      {"make; ./bench 2>&1 | tee log", {"./bench"}, R"(make; ./bench 'it'\''s' 2>&1 | tee log)"},
      {"./bench || true", {"./bench"}, R"(./bench 'it'\''s' || true)"},
      {"(./bench \"a;b\" c\\ d);", {"./bench", "a;b", "c d"}, R"((./bench "a;b" c\ d 'it'\''s');)"},
      {"./bench $(a; b) # c; d", {"./bench", "$(a; b"}, R"(./bench $(a; b) 'it'\''s' # c; d)"},
      {"./bench \\\n -q\n", {"./bench", "-q"}, "./bench -q 'it'\\''s'\n"},
  };
  for (const auto& [line, words, amended] : cases) {
    const CommandWords command{{"/bin/bash", "-ec", line}};
    EXPECT_EQ(command.words(), words) << line;
    Words more = command.words();
    more.emplace_back("it's");
    EXPECT_EQ(command.command_with(more), (Words{"/bin/bash", "-ec", amended}));
  }
}

TEST(CommandWords, TakesAnyOtherCommandAsItIs) {
  const Words typed{"python", "-c", "a; b > $c"};
  const CommandWords command{typed};
  EXPECT_EQ(command.words(), typed);
  EXPECT_EQ(command.command_with(typed), typed);
  EXPECT_FALSE(command.is_redirected());
  EXPECT_TRUE(command.can_resolve("$c"));
}

}  // namespace
}  // namespace gputare
