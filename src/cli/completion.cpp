#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/text.hpp"
#include "cli/help.hpp"
#include "cli/parser.hpp"
#include "record/model/load.hpp"

namespace gputare {
namespace {

/// What a shell can offer in one place of a command line.
struct Offer {
  enum class Kind { nothing, words, files, folders, command };

  Kind kind = Kind::nothing;
  /// The words have blanks between them.
  std::string words;
};

template <NamedEnum Enum>
Offer offer_names(std::string_view suffix = "") {
  std::vector<std::string> words;
  for (const auto& row : names(Enum{})) words.push_back(fmt::format("{}{}", row.name, suffix));
  return {Offer::Kind::words, join(words, " ")};
}

// In a usage line, capitals stand for something to fill in, and small letters for themselves.
Offer offer_for(std::string_view placeholder) {
  using enum Offer::Kind;
  if (placeholder == "FILE" || placeholder == "PATH" || placeholder.find("RECORD") != std::string_view::npos)
    return {files};
  if (placeholder == "DIR") return {folders};
  if (placeholder.starts_with("-- COMMAND")) return {command};
  if (placeholder == "LOAD...") return offer_names<LoadKind>();
  if (placeholder == "VERDICT") return offer_names<FailOn>();
  if (placeholder == "ID=EFFECT") return offer_names<RuleId>("=");
  std::vector<std::string> literal;
  for (const auto choice : split(placeholder, '|'))
    if (!choice.empty() && std::ranges::all_of(choice, [](unsigned char c) { return std::islower(c) != 0; }))
      literal.emplace_back(choice);
  return {literal.empty() ? nothing : words, join(literal, " ")};
}

std::string for_bash(const Offer& offer) {
  using enum Offer::Kind;
  switch (offer.kind) {
    case words: return fmt::format("-W '{}'", offer.words);
    case files: return "-f";
    case folders: return "-d";
    case command: return "-c";
    case nothing: break;
  }
  return "-W ''";
}

std::string for_zsh(const Offer& offer) {
  using enum Offer::Kind;
  switch (offer.kind) {
    case words:
      return offer.words.ends_with('=') ? fmt::format("{{compadd -S \"\" {}}}", offer.words)
                                        : fmt::format("({})", offer.words);
    case files: return "_files";
    case folders: return "_files -/";
    case command: return "_normal";
    case nothing: break;
  }
  return " ";
}

/// Escapes text for a field of one of zsh's specifications, inside single quotes.
std::string zsh_field(std::string_view text) {
  std::string escaped;
  for (const char character : text) {
    if (std::string_view{"[]:\\$`"}.find(character) != std::string_view::npos) escaped += '\\';
    escaped += character == '\'' ? "'\\''" : std::string(1, character);
  }
  return escaped;
}

constexpr std::string_view bash_frame =
    R"(# bash completion for gputare, as gputare --generate bash prints it.
_gputare() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} before=${{COMP_WORDS[COMP_CWORD - 1]}} flags='' operand=() offer=() i
  # bash splits --flag=value into three words.
  if [[ $word == = ]]; then word=; elif [[ $before == = ]]; then before=${{COMP_WORDS[COMP_CWORD - 2]}}; fi
  if ((COMP_CWORD == 1)); then
    flags='--help --version --generate' operand=(-W '{}')
  else
    case ${{COMP_WORDS[1]}} in
    --generate) operand=(-W 'bash zsh man') ;;
{}    *) return ;;
    esac
  fi
  for ((i = 2; i < COMP_CWORD; i++)); do
    [[ ${{COMP_WORDS[i]}} == -- ]] || continue
    if [[ ${{operand[0]}} != -c ]]; then
      offer=("${{operand[@]}}")
    elif declare -F _command_offset >/dev/null; then
      _command_offset $((i + 1))
      return
    elif ((i + 1 == COMP_CWORD)); then
      offer=(-c)
    else
      offer=(-f)
    fi
    break
  done
  if ((${{#offer[@]}} == 0)); then
    if [[ $word == -* || ${{operand[*]}} == '-W ' ]]; then offer=(-W "$flags"); else offer=("${{operand[@]}}"); fi
  fi
  mapfile -t COMPREPLY < <(compgen "${{offer[@]}}" -- "$word")
  [[ ${{offer[0]}} == -W ]] || compopt -o filenames 2>/dev/null
  [[ ${{COMPREPLY[0]-}} != *= ]] || compopt -o nospace 2>/dev/null
}}
complete -F _gputare gputare
)";

constexpr std::string_view zsh_frame = R"(#compdef gputare
# zsh completion for gputare, as gputare --generate zsh prints it.
_gputare() {{
  if ((CURRENT == 2)); then
    local -a subcommands=(
{}    )
    _describe command subcommands
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}

if [[ $funcstack[1] == _gputare ]]; then _gputare "$@"; else compdef _gputare gputare; fi
)";

}  // namespace

std::string bash_completion() {
  std::vector<std::string> names;
  std::string cases;
  for (const auto& subcommand : subcommands()) {
    names.emplace_back(subcommand.name);
    std::string flags = "--help";
    std::string values;
    for (const auto& flag : flag_docs(subcommand)) {
      flags += ' ' + flag.spellings.back();
      if (!flag.value_name.empty())
        values += fmt::format("      {}) offer=({}) ;;\n", join(flag.spellings, " | "),
                              for_bash(offer_for(flag.value_name)));
    }
    cases +=
        fmt::format("    {})\n      flags='{}' operand=({})\n      case $before in\n{}      esac\n      ;;\n",
                    subcommand.name, flags, for_bash(offer_for(subcommand.operands)), values);
  }
  return fmt::format(bash_frame, join(names, " "), cases);
}

std::string zsh_completion() {
  std::string names;
  std::string cases;
  for (const auto& subcommand : subcommands()) {
    names += fmt::format("      '{}:{}'\n", subcommand.name, zsh_field(subcommand.purpose));
    cases += fmt::format("  {})\n    _arguments -S '--help[List the flags]'", subcommand.name);
    for (const auto& flag : flag_docs(subcommand)) {
      const bool valued = !flag.value_name.empty();
      const auto value =
          valued ? fmt::format(":{}:{}", zsh_field(flag.value_name), for_zsh(offer_for(flag.value_name)))
                 : "";
      for (const auto& spelling : flag.spellings)
        cases += fmt::format(" \\\n      '*{}{}[{}]{}'", spelling,
                             valued && spelling.starts_with("--") ? "=" : "", zsh_field(flag.text), value);
    }
    if (const Offer operand = offer_for(subcommand.operands); !subcommand.operands.empty())
      cases += fmt::format(" \\\n      '*:{}{}:{}'", operand.kind == Offer::Kind::command ? "::" : "",
                           zsh_field(subcommand.operands), for_zsh(operand));
    cases += "\n    ;;\n";
  }
  return fmt::format(zsh_frame, names, cases);
}

}  // namespace gputare
