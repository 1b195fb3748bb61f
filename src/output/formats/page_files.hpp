#pragma once

#include <string_view>

namespace gputare::output {

/// The files in formats/page, with the chart library. cmake/EmbedPage.cmake writes the definition of
/// `page_files`.
struct PageFiles {
  std::string_view style;
  /// The script is empty if the build found no chart library.
  std::string_view script;
  /// The script's hash in base 64, for the page's security policy.
  std::string_view script_sha256;
};

PageFiles page_files();

}  // namespace gputare::output
