#include "node/load/calls.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace gputare::load {

Error compile_error(std::string_view what, const Error& cause, std::string_view log) {
  constexpr std::size_t longest_log = 1000;
  std::string line{trim(log.substr(0, std::min(log.find('\0'), longest_log)))};
  std::ranges::replace(line, '\n', ' ');
  return {fmt::format("cannot compile {}: {}{}{}", what, cause.what, line.empty() ? "" : "; its log: ", line),
          cause.next_step};
}

}  // namespace gputare::load
