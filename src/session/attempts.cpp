#include "session/attempts.hpp"

#include <fmt/format.h>

#include "output/console.hpp"

namespace gputare {

Path attempt_record(const Path& record, std::size_t attempt) {
  return with_tag(record, fmt::format("attempt{}", attempt));
}

void warn_of_stale_attempts(const Path& record, std::size_t kept) {
  std::size_t last = kept;
  while (file_exists(attempt_record(record, last + 1))) ++last;
  if (last == kept) return;
  const Path first = attempt_record(record, kept + 1);
  warn({last == kept + 1 ? fmt::format("{} is of an earlier run", first.native())
                         : fmt::format("{} to {} are of an earlier run", first.native(),
                                       attempt_record(record, last).filename().native()),
        "move it away if you need it: a later retry replaces a record of that name"});
}

}  // namespace gputare
