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

/// It is a stream, absent or empty, or starts as that flag's files do.
bool may_replace(const Output& output);

/// Where the output goes if the command has written its path: junit.gputare.xml for junit.xml.
Path beside(const Path& file);

/// Before a run: notes the file's state, by which one that the command appends to is told.
void note_state(const Output& output);

/// The file, or the one beside it if the file is the command's.
Path place_of(const Output& output);

/// Before a run, refuses another's file. One that has our own beside it is the command's from an earlier run,
/// and passes.
Result<> check_replaceable(const Output& output);

}  // namespace gputare::output
