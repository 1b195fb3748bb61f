#pragma once

#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "os/files.hpp"

namespace gputare {

constexpr std::string_view record_extension = ".jsonl";

/// ./gputare-runs, then the places to fall back on where that cannot be written.
std::vector<Path> default_record_folders();

/// The last one written, where a run that started here would write.
Result<Path> newest_record();

/// The records in this one's folder that are of the same Slurm step's tasks, with it and in order of name.
std::vector<Path> with_sibling_records(const Path& record);

}  // namespace gputare
