#include "cli/help.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "validate/arguments.hpp"

namespace gputare {
namespace {

constexpr std::size_t text_column = 30;
constexpr std::size_t line_width = 100;

std::string entry(std::string_view term, std::string_view text) {
  std::string lines = fmt::format("  {:<{}}", term, text_column - 3);
  std::size_t width = lines.size();
  for (const auto word : split(text, ' ')) {
    if (width + 1 + word.size() > line_width) {
      width = text_column - 1;
      lines += '\n' + std::string(width, ' ');
    }
    lines.append(" ").append(word);
    width += 1 + word.size();
  }
  return lines + '\n';
}

std::string entry(const Option& option, const Subcommand& subcommand) {
  auto text = std::string{option.help};
  if (option.name == "wait-timeout" && subcommand.set == command::wait) text += "; also --timeout";
  if (option.variable != nullptr) text += fmt::format("; also ${}", option.variable);
  return entry(fmt::format("{}--{} {}", option.name == "gpus" ? "-g, " : "", option.name, option.value_name),
               text);
}

}  // namespace

std::string general_help() {
  std::string text =
      "Wait for empty GPUs, lock their clocks, run a benchmark, and say whether to trust its number.\n\n"
      "Usage: gputare COMMAND [FLAGS]\n\n";
  for (const auto& subcommand : subcommands())
    text += fmt::format("  {:<9} {}\n", subcommand.name, subcommand.purpose);
  return text + fmt::format("\ngputare COMMAND --help lists a command's flags.\n\nExample: {}\n",
                            subcommands().front().example);
}

std::string help_for(const Subcommand& subcommand) {
  std::string text =
      fmt::format("{}.\n\nUsage: gputare {} [FLAGS]{}{}\n", subcommand.purpose, subcommand.name,
                  subcommand.operands.empty() ? "" : " ", subcommand.operands);
  if (subcommand.set == command::validate) {
    text += "\nField flags, as in dcgmproftester:\n";
    for (const auto& flag : validate::own_flags_help()) text += entry(flag.term, flag.text);
  }
  std::string_view group;
  for (const auto& option : option_table()) {
    if ((option.commands & subcommand.set) == 0) continue;
    if (std::exchange(group, option.group) != option.group) text += fmt::format("\n{}:\n", group);
    text += entry(option, subcommand);
  }
  text += entry("--config FILE",
                "A TOML file of these flags, read over /etc/gputare/config.toml; also $GPUTARE_CONFIG");
  return text + fmt::format("\nExample: {}\n", subcommand.example);
}

}  // namespace gputare
