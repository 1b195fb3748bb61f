#include "node/driver/nvidia/sudo_rules.hpp"

#include <fnmatch.h>
#include <regex.h>

#include <optional>

#include "base/text.hpp"

namespace gputare::nvidia {
namespace {

/// sudo takes a pattern between ^ and $ for a regular expression, and any other for a wildcard.
bool fits(const std::string& pattern, const std::string& text, int wildcard_flags) {
  if (!pattern.starts_with('^') || !pattern.ends_with('$'))
    return ::fnmatch(pattern.c_str(), text.c_str(), wildcard_flags) == 0;
  regex_t expression;
  if (::regcomp(&expression, pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0) return false;
  const bool found = ::regexec(&expression, text.c_str(), 0, nullptr, 0) == 0;
  ::regfree(&expression);
  return found;
}

bool names_program(const std::string& pattern, const Path& program) {
  const Path named = pattern.ends_with('/') ? pattern / program.filename() : Path{pattern};
  std::error_code absent;
  return fits(named, program, FNM_PATHNAME) ||
         (named.filename() == program.filename() && std::filesystem::equivalent(named, program, absent));
}

bool covers(std::string_view rule, const Path& program, const std::string& arguments) {
  // A digest may stand before the path. sudo itself checks that.
  while (rule.starts_with("sha") && rule.find(' ') != std::string_view::npos)
    rule = trim(rule.substr(rule.find(' ')));
  if (rule == "ALL") return true;
  const auto blank = rule.find(' ');
  return names_program(std::string{rule.substr(0, blank)}, program) &&
         (blank == std::string_view::npos || fits(std::string{trim(rule.substr(blank))}, arguments, 0));
}

/// Whether the last of `wanted` in a list such as "ALL, !root" is affirmed. Returns nothing if the list has
/// none of them.
std::optional<bool> last_mention(std::string_view list, std::initializer_list<std::string_view> wanted) {
  std::optional<bool> affirmed;
  for (const auto piece : split(list, ',')) {
    const auto item = trim(piece);
    for (const auto word : wanted)
      if (item.substr(item.starts_with('!') ? 1 : 0) == word) affirmed = !item.starts_with('!');
  }
  return affirmed;
}

}  // namespace

bool needs_no_password(std::string_view listing, const Path& program, const std::string& arguments) {
  bool asks_by_default = true;
  bool in_defaults = false;
  bool as_root = false;
  bool asks = true;
  bool granted = false;
  for (const auto line : split(listing, '\n')) {
    if (!line.starts_with(' ')) in_defaults = line.starts_with("Matching Defaults");
    if (in_defaults) {
      asks_by_default = last_mention(line, {"authenticate"}).value_or(asks_by_default);
    } else if (const auto users = find_value(trim(line), "RunAsUsers", ':')) {
      as_root = last_mention(*users, {"ALL", "root", "#0", "%root"}).value_or(false);
      asks = asks_by_default;
    } else if (const auto options = find_value(trim(line), "Options", ':')) {
      asks = last_mention(*options, {"authenticate"}).value_or(asks);
    } else if (as_root && line.starts_with('\t')) {
      // The last rule that covers a command decides.
      const bool forbids = trim(line).starts_with('!');
      if (covers(trim(line).substr(forbids ? 1 : 0), program, arguments)) granted = !forbids && !asks;
    }
  }
  return granted;
}

}  // namespace gputare::nvidia
