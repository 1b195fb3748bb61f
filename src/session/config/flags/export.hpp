#pragma once

#include <optional>
#include <span>

#include "base/os/files.hpp"

namespace gputare {

struct Option;

struct ExportOptions {
  std::optional<Path> html;
  std::optional<Path> csv;
  std::optional<Path> trace;
  std::optional<Path> markdown;
  std::optional<Path> junit;

  [[nodiscard]] bool any() const { return html || csv || trace || markdown || junit; }
};

std::span<const Option> export_flags();

}  // namespace gputare
