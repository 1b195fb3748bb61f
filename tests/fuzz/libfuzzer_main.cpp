// libFuzzer's entry points, for the one target that is linked in.

#include <cstdint>
#include <cstdlib>
#include <span>
#include <string>

#include "fuzz/mutator.hpp"
#include "fuzz/target.hpp"

namespace {

using namespace gputare;

const fuzz::Target& the_target() {
  static const fuzz::Target target = fuzz::targets().at(0)();
  return target;
}

fuzz::Mutator& the_mutator() {
  static fuzz::Mutator mutator{the_target()};
  return mutator;
}

}  // namespace

extern "C" {

std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t room);

/// --seeds=FOLDER puts the target's seeds there first. libFuzzer passes over flags with two dashes.
int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  constexpr std::string_view flag = "--seeds=";
  for (const std::string_view argument : std::span{*arguments, static_cast<std::size_t>(*count)}) {
    if (!argument.starts_with(flag)) continue;
    const Path folder = argument.substr(flag.size());
    int number = 0;
    for (const auto& seed : the_mutator().seeds())
      fuzz::require(replace_file(folder / ("seed-" + std::to_string(++number)), seed).has_value(),
                    "the folder for seeds can be written");
  }
  return 0;
}

int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  the_target().check({data, size});
  return 0;
}

std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t room, unsigned seed) {
  if (seed % 3 == 0) return LLVMFuzzerMutate(data, size, room);
  std::string text{data, size};
  the_mutator().reseed(seed);
  the_mutator().mutate(text);
  return text.copy(data, room);
}
}
