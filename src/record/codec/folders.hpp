#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/os/files.hpp"
#include "base/result.hpp"

namespace gputare {

constexpr std::string_view record_extension = ".jsonl";
/// In an experiment's folder. Its extension is another, so that FOLDER/*.jsonl is just the records.
constexpr std::string_view experiment_index_name = "experiment.ndjson";

/// "20260102T030405Z-1a2b3c4d": now, and the start of the id.
std::string dated_name(std::string_view id);

/// A folder that `compare` or `sweep` has written.
bool is_experiment(const Path& path);

/// ./gputare-runs, then the places to fall back on where that cannot be written.
std::vector<Path> default_record_folders();

/// For a file that is about to be written in a default folder: makes that folder, with its .gitignore. The
/// one in the shared temporary folder is private. Returns the mode for the file.
SystemResult<mode_t> prepare_default_folder(const Path& file);

/// The last one written, where a run that started here would write; in a Slurm job, by that job. It may be an
/// experiment's folder.
Result<Path> newest_record();

/// The records in this one's folder, and of its name in the folders beside that, which are of the same Slurm
/// step's tasks, with it and in order of name.
std::vector<Path> with_sibling_records(const Path& record);

}  // namespace gputare
