#include "session/suite/command_words.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/text.hpp"

namespace gputare {
namespace {

struct ShellWord {
  std::string_view spelling;
  std::string text;
};

bool is_shell_line(const std::vector<std::string>& command) {
  constexpr auto shells = std::to_array<std::string_view>({"sh", "bash", "dash", "zsh"});
  return command.size() == 3 && command[1].starts_with('-') && command[1].ends_with('c') &&
         std::ranges::count(shells, std::filesystem::path{command[0]}.filename().native()) > 0;
}

/// The word that `line` starts with. It is empty if the line starts with a blank or an operator.
ShellWord first_shell_word(std::string_view line) {
  constexpr std::string_view ends_of_a_word = " \t\n;&|<>()";
  std::string text;
  char closing = 0;
  std::size_t at = 0;
  for (; at < line.size() && (closing != 0 || ends_of_a_word.find(line[at]) == std::string_view::npos);
       ++at) {
    const char c = line[at];
    if (c == '\\' && closing != '\'' && at + 1 < line.size()) {
      if (line[++at] != '\n') text += line[at];
    } else if (closing == 0 && (c == '\'' || c == '"')) {
      closing = c;
    } else if (closing == 0 && (c == '`' || line.substr(at).starts_with("$("))) {
      closing = c == '`' ? c : ')';
      text += '$';
    } else if (c == closing) {
      closing = 0;
    } else {
      text += c;
    }
  }
  return {line.substr(0, std::min(at, line.size())), std::move(text)};
}

/// The words of the line's last command, up to its first redirection or pipe.
std::vector<ShellWord> last_shell_command(std::string_view line) {
  std::vector<ShellWord> words;
  enum class Place { between_commands, in_a_command, past_its_words } place = Place::between_commands;
  while (!line.empty()) {
    ShellWord word = first_shell_word(line);
    const std::string_view rest = line.substr(word.spelling.size());
    const bool is_a_descriptor = parse_integer<int>(word.spelling) && rest.find_first_of("<>") == 0;
    std::size_t length = std::max<std::size_t>(word.spelling.size(), 1);
    if (line.starts_with('#')) {
      length = std::min(line.find('\n'), line.size());
    } else if (line.starts_with("&&") || line.find_first_of(";\n(") == 0) {
      place = Place::between_commands;
      length = line.starts_with("&&") ? 2 : 1;
    } else if (is_a_descriptor || line.find_first_of("&|<>)") == 0) {
      place = Place::past_its_words;
    } else if (!word.spelling.empty() && word.spelling != "\\\n" && place != Place::past_its_words) {
      if (place == Place::between_commands) words.clear();
      place = Place::in_a_command;
      words.push_back(std::move(word));
    }
    line.remove_prefix(length);
  }
  return words;
}

/// Unlike `shell_words`, this keeps every byte, since the text is for a shell and not for a reader.
std::string quoted_for_a_shell(std::string_view word) {
  std::string text = "'";
  for (const char c : word) text += c == '\'' ? R"('\'')" : std::string(1, c);
  return text + '\'';
}

}  // namespace

CommandWords::CommandWords(std::vector<std::string> command) : command_(std::move(command)) {
  const auto found = is_shell_line(command_) ? last_shell_command(command_.back()) : std::vector<ShellWord>{};
  is_a_line_ = !found.empty();
  if (!is_a_line_) {
    words_ = command_;
    return;
  }
  const std::string_view line = command_.back();
  before_.assign(line.begin(), found.front().spelling.begin());
  after_.assign(found.back().spelling.end(), line.end());
  for (const auto& [spelling, text] : found) {
    words_.push_back(text);
    spellings_.emplace(text, spelling);
  }
}

std::vector<std::string> CommandWords::command_with(std::span<const std::string> words) const {
  if (!is_a_line_) return {words.begin(), words.end()};
  std::vector<std::string> spelled;
  spelled.reserve(words.size());
  for (const std::string& word : words) {
    const auto known = spellings_.find(word);
    spelled.push_back(known != spellings_.end() ? known->second : quoted_for_a_shell(word));
  }
  return {command_[0], command_[1], before_ + join(spelled, " ") + after_};
}

bool CommandWords::has_elsewhere(std::string_view text) const {
  return before_.find(text) != std::string::npos || after_.find(text) != std::string::npos;
}

bool CommandWords::is_redirected() const { return after_.find_first_of(">|") != std::string::npos; }

bool CommandWords::can_resolve(std::string_view path) const {
  return !is_a_line_ || (path.find_first_of("$~") == std::string_view::npos &&
                         (path.starts_with('/') || before_.find("cd ") == std::string::npos));
}

}  // namespace gputare
