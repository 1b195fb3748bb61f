#pragma once

#include "session/config/option.hpp"

namespace gputare {

/// Applies a TOML file: flags' names as keys, and the tables [rules], [thresholds], [baseline] and [daemon].
/// An error names the file and the line. The valid keys are applied all the same, so that the error can be
/// written to the summary that they name.
Result<> apply_config_file(OptionTable table, const Path& file, Options& options);

/// `apply_config_file` reads the file with the first of these, and applies its text with the second.
Result<std::string> read_config_file(const Path& file);
Result<> apply_config_text(OptionTable table, const Path& file, std::string_view text, Options& options);

}  // namespace gputare
