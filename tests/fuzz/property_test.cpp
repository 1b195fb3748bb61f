// Every target on its seeds, on what fuzzing once found, and on seeded mutations.

#include <gtest/gtest.h>

#include "base/text.hpp"
#include "fuzz/mutator.hpp"
#include "fuzz/target.hpp"

namespace gputare::fuzz {
namespace {

testing::AssertionResult holds_for(const Target& target, const std::string& input) {
  try {
    target.check(input);
    return testing::AssertionSuccess();
  } catch (const std::exception& broken) {
    return testing::AssertionFailure() << broken.what() << "\ninput: " << printable(input);
  }
}

class Parser : public testing::TestWithParam<Target (*)()> {
 protected:
  const Target target_ = GetParam()();
};

TEST_P(Parser, KeepsItsPropertiesOnGoodInput) {
  for (const auto& seed : target_.seeds()) EXPECT_TRUE(holds_for(target_, seed));
}

TEST_P(Parser, KeepsThemOnPastFinds) {
  const Path folder = Path{"fuzz/finds"} / target_.name;
  for (const auto& name : list_folder(GPUTARE_SOURCE_DIR "/tests" / folder).value_or(Texts{}))
    EXPECT_TRUE(holds_for(target_, test_file(folder / name))) << name;
}

TEST_P(Parser, KeepsThemOnMutations) {
  Mutator mutator{target_};
  mutator.reseed(1);
  for (int round = 0; round < target_.rounds; ++round) ASSERT_TRUE(holds_for(target_, mutator.generate()));
}

INSTANTIATE_TEST_SUITE_P(Each, Parser, testing::ValuesIn(targets()),
                         [](const auto& test) { return std::string{test.param().name}; });

}  // namespace
}  // namespace gputare::fuzz
