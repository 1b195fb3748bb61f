#pragma once

#include "session/config/option.hpp"

namespace gputare {

/// Applies a TOML file: flags' names as keys, and the tables [rules], [thresholds], [baseline] and [daemon].
/// An error names the file and the line. The sound keys are applied all the same, so that it can be
/// written to the summary that they name.
Result<> apply_config_file(OptionTable table, const Path& file, Options& options);

/// The two halves of that.
Result<std::string> read_config_file(const Path& file);
Result<> apply_config_text(OptionTable table, const Path& file, std::string_view text, Options& options);

}  // namespace gputare
