#pragma once

#include <string_view>

namespace gputare::output {

/// The files in exports/page, with the chart library. cmake/EmbedPage.cmake writes the definition.
struct PageFiles {
  std::string_view style;
  /// Empty if the build found no chart library.
  std::string_view script;
  /// In base 64, for the page's security policy.
  std::string_view script_sha256;
};

PageFiles page_files();

}  // namespace gputare::output
