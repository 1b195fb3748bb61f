#pragma once

#include <optional>
#include <span>

#include "os/files.hpp"

namespace gputare {

struct Option;

struct ExportOptions {
  std::optional<Path> html;
  std::optional<Path> csv;
  std::optional<Path> trace;
  std::optional<Path> markdown;
};

std::span<const Option> export_flags();

}  // namespace gputare
