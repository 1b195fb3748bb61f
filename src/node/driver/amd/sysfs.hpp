#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/files.hpp"
#include "base/reading.hpp"

// The functions below reach the driver's files inside a `DriverCall`. `name` must be a literal: it is what a
// hung call is reported as.

namespace gputare::amd {

SystemResult<std::string> read_bytes(const Path& file, const char* name);

/// The trimmed text of FOLDER/NAME.
SystemResult<std::string> read_text(const Path& folder, const char* name);

SystemResult<> write_line(const Path& folder, const char* name, std::string_view line);

SystemResult<std::vector<std::string>> list_names(const Path& folder, const char* name);

bool has_file(const Path& folder, const char* name);

/// The numbers N of the names that read PREFIX + N, in rising order.
std::vector<int> numbered(const std::vector<std::string>& names, std::string_view prefix = {});

/// Parses a file that holds one decimal number. Anything else is `garbled`.
Reading<std::uint64_t> parse_number(std::string_view text);

/// Whether the error means that the file's process or device has gone.
bool has_vanished(SystemError error);

/// What an error means for a reading. Use it only for files that can be read while the GPU sleeps.
Missing missing_for(SystemError error);

}  // namespace gputare::amd
