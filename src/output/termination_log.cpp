#include "output/termination_log.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "base/text.hpp"
#include "output/console.hpp"

namespace gputare {
namespace {

/// The kubelet keeps the last 4,096 bytes, and the verdict comes first.
constexpr std::size_t longest_message = 4096;
constexpr std::string_view cut_notice = "(the container's log has the rest)\n";

std::string without_colours(std::string text) {
  for (std::size_t start = 0; (start = text.find("\x1b[", start)) != std::string::npos;)
    text.erase(start, std::min(text.find('m', start), text.size()) - start + 1);
  return text;
}

}  // namespace

Result<> append_termination_message(const Path& file, std::string_view command, const CommandResult& result) {
  std::string text = fmt::format("gputare {}: exit code {}\n", command, result.exit_code);
  for (const Error& error : result.errors) text += render_error(error, {});
  text += without_colours(result.text);
  if (text.size() > longest_message) {
    text.resize(text.rfind('\n', longest_message - cut_notice.size() - 1) + 1);
    text += cut_notice;
  }
  // The kubelet mounts the file itself, so it cannot be replaced by another.
  const UniqueFd log{::open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, 0666)};
  return (log ? write_all(log.get(), text) : last_error()).map_error([&](SystemError cause) {
    return Error{fmt::format("cannot write {}: {}", printable(file.native()), cause.text()),
                 "give --termination-log the container's terminationMessagePath"};
  });
}

}  // namespace gputare
