#pragma once

#include <optional>
#include <string_view>

#include "base/os/files.hpp"
#include "base/result.hpp"

// An output replaces only an empty file, or what gputare wrote for the same flag.

namespace gputare::output {

/// A file that a command writes under a flag, such as "--csv".
struct Output {
  std::string_view flag;
  std::optional<Path> file;
};

/// Whether the file is a stream, is absent or empty, or starts as the files of its flag do.
bool may_replace(const Output& output);

/// Where the output goes if the command has written its path: junit.gputare.xml for junit.xml.
Path beside(const Path& file);

/// Notes the file's state before a run, so that `place_of` can tell if the benchmark appends to it.
void note_state(const Output& output);

/// Where the output is written: its own path, or the one beside it if the benchmark has written that file.
Path place_of(const Output& output);

/// Refuses, before a run, a file that gputare did not write. A file passes if gputare's own lies beside it,
/// since the benchmark then wrote it in an earlier run.
Result<> check_replaceable(const Output& output);

}  // namespace gputare::output
