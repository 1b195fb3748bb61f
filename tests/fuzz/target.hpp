#pragma once

#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/files.hpp"
#include "base/result.hpp"

// A target feeds any bytes to one of our parsers, and checks what must hold whatever they are. libFuzzer
// drives it through libfuzzer_main.cpp, and the seeded property test through property_test.cpp.

namespace gputare::fuzz {

using Texts = std::vector<std::string>;

struct Target {
  /// Its file's in targets/, and its folder's in finds/.
  std::string_view name;
  void (*check)(std::string_view input);
  /// Good inputs, for mutation to start from.
  Texts (*seeds)();
  /// What mutation may put in, beside the seeds' own words.
  std::vector<std::string_view> words;
  /// How many inputs the property test tries.
  int rounds = 2000;
};

/// Those that are linked into this program.
std::vector<Target (*)()>& targets();

struct Registration {
  explicit Registration(Target (*describe)()) noexcept { targets().push_back(describe); }
};

struct Broken : std::logic_error {
  using std::logic_error::logic_error;
};

inline void require(bool holds, const char* property) {
  if (!holds) throw Broken{property};
}

/// Nothing in it but a line's end can steer a terminal.
void require_printable(std::string_view text);

/// It names a cause and a next step, and may be shown.
void require_helpful(const Error& error);

/// Takes the input's next part, up to a form feed.
std::string_view take_part(std::string_view& input);

/// This process's own. It is removed at a clean exit.
const Path& scratch_folder();

/// Writes `text` to a file in the scratch folder, and gives its path.
Path scratch_file(const Path& name, std::string_view text);

/// A file under tests/.
std::string test_file(const Path& name);

/// These files of fuzz/record, one after another.
std::string seed_record(std::initializer_list<std::string_view> parts);

}  // namespace gputare::fuzz
