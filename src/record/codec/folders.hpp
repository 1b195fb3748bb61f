#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/os/files.hpp"
#include "base/result.hpp"

namespace gputare {

constexpr std::string_view record_extension = ".jsonl";
/// The index in an experiment's folder. It has another extension, so that FOLDER/*.jsonl is just the records.
constexpr std::string_view experiment_index_name = "experiment.ndjson";

/// The present time and the start of the id, as in "20260102T030405Z-1a2b3c4d".
std::string dated_name(std::string_view id);

/// Whether the path is a folder that `compare` or `sweep` has written.
bool is_experiment(const Path& path);

/// ./gputare-runs, then the places to fall back on where that cannot be written.
std::vector<Path> default_record_folders();

/// Makes the default folder that a file is about to be written in, with its .gitignore, and returns the mode
/// for the file. The folder under the shared temporary folder is private.
SystemResult<mode_t> prepare_default_folder(const Path& file);

/// The newest record in the folder where a run that started here would write. In a Slurm job, only that job's
/// records count. The result may be an experiment's folder.
Result<Path> newest_record();

/// This record and those of the other tasks of its Slurm step, in order of name. They are looked for in the
/// record's folder, and under the same name in the folders beside that one.
std::vector<Path> with_sibling_records(const Path& record);

}  // namespace gputare
