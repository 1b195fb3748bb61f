#include "cli/help.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.hpp"
#include "base/version.hpp"
#include "cli/parser.hpp"

namespace gputare {
namespace {

constexpr std::string_view general_purpose =
    "Wait for empty GPUs, lock their clocks, run a benchmark, and say whether to trust its number";

/// "-g, --gpus LIST".
std::string term_of(const FlagDoc& flag) {
  return join(flag.spellings, ", ") + (flag.value_name.empty() ? "" : " ") + flag.value_name;
}

FlagDoc document(const Option& option, const Subcommand& subcommand) {
  FlagDoc flag{{fmt::format("--{}", option.name)},
               std::string{option.value_name},
               std::string{option.group},
               std::string{option.help}};
  if (option.name == "gpus") flag.spellings.emplace(flag.spellings.begin(), "-g");
  if (option.name == "wait-timeout" && subcommand.timeout_flag == option.name)
    flag.text += "; also --timeout";
  if (option.variable != nullptr) flag.text += fmt::format("; also ${}", option.variable);
  return flag;
}

constexpr std::size_t text_column = 30;
constexpr std::size_t line_width = 100;

std::string entry(std::string_view term, std::string_view text) {
  std::string lines = fmt::format("  {:<{}}", term, text_column - 3);
  std::size_t width = lines.size();
  bool term_overflows = width >= text_column;
  for (const auto word : split(text, ' ')) {
    if (std::exchange(term_overflows, false) || width + 1 + word.size() > line_width) {
      width = text_column - 1;
      lines += '\n' + std::string(width, ' ');
    }
    lines.append(" ").append(word);
    width += 1 + word.size();
  }
  return lines + '\n';
}

struct ManualEntry {
  std::string_view term;
  std::string_view text;
};

constexpr auto exit_statuses = std::to_array<ManualEntry>({
    {"93", "A setting could not be restored. The message has the command that fixes it"},
    {"125", "gputare could not do its job: bad usage, no GPU, no driver, a lost GPU, a refused lock"},
    {"75", "The GPUs were not ready in time"},
    {"124", "COMMAND passed --time-limit"},
    {"COMMAND's own; 126, 127", "COMMAND failed, cannot be executed, was not found"},
    {"90, 91, 0", "The run was contaminated, inconclusive, clean"},
    {"92, 94", "compare found a regression; validate found wrong telemetry"},
});

constexpr auto files_used = std::to_array<ManualEntry>({
    {"/etc/gputare/config.toml", "This machine's values for any flag. The keys are the flags' long names"},
    {"/var/tmp/gputare", "Leases and the journal of changed settings, for all users"},
    {"./gputare-runs", "The records of runs"},
});

constexpr auto variables_given = std::to_array<ManualEntry>({
    {"GPUTARE_RUN_ID", "Set for COMMAND: the run's id. A process that carries it counts as the benchmark's"},
    {"GPUTARE_GPUS", "Set for COMMAND: the GPUs' UUIDs, with commas"},
    {"GPUTARE_MARKS",
     "Set for COMMAND: a file. A line appended to it starts a phase of that name, and --end ends it"},
});

// roff would turn hyphens and quotes into typographic ones, which no shell takes when they are pasted.
std::string roff(std::string_view text) {
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char character : text) {
    switch (character) {
      case '\\': escaped += "\\e"; break;
      case '-': escaped += "\\-"; break;
      case '\'': escaped += "\\(aq"; break;
      case '"': escaped += "\\(dq"; break;
      case '^': escaped += "\\(ha"; break;
      case '~': escaped += "\\(ti"; break;
      case '\n': escaped += ' '; break;
      default: escaped += character;
    }
  }
  return escaped;
}

std::string tagged(std::string_view term, std::string_view text) {
  return fmt::format(".TP\n\\fB{}\\fR\n{}.\n", roff(term), roff(text));
}

std::string tagged(std::span<const ManualEntry> entries) {
  std::string text;
  for (const auto& entry : entries) text += tagged(entry.term, entry.text);
  return text;
}

std::string opening(std::string_view page, std::string_view purpose, std::string_view name,
                    std::string_view rest) {
  return fmt::format(
      ".TH {0} 1 \"\" \"gputare {1}\"\n.nh\n.ad l\n.SH NAME\n{0} \\- {2}\n.SH SYNOPSIS\n\\fB{3}\\fR {4}\n",
      roff(page), version, roff(purpose), name, roff(trim(rest)));
}

std::string closing(std::string_view example, std::string_view see_also) {
  return fmt::format(".SH EXAMPLE\n{}\n.SH SEE ALSO\n{}The full manual is installed in share/doc/gputare.\n",
                     roff(example), see_also);
}

std::string markdown_cell(std::string_view text, std::string_view special) {
  std::string cell;
  for (const char character : text)
    cell.append(special.find(character) == std::string_view::npos ? "" : "\\").push_back(character);
  return cell;
}

std::string markdown_of(const std::vector<FlagDoc>& flags) {
  std::string text;
  std::string group;
  for (const FlagDoc& flag : flags) {
    if (std::exchange(group, flag.group) != flag.group)
      text += fmt::format("\n{}:\n\n| Flag | Meaning |\n|---|---|\n", group);
    text += fmt::format("| `{}` | {} |\n", markdown_cell(term_of(flag), "|"),
                        markdown_cell(flag.text, "|\\*_[]<$"));
  }
  return text;
}

}  // namespace

std::vector<FlagDoc> flag_docs(const Subcommand& subcommand) {
  std::vector<FlagDoc> flags =
      subcommand.ordered_flag_docs != nullptr ? subcommand.ordered_flag_docs() : std::vector<FlagDoc>{};
  const auto add = [&](FlagDoc flag) {
    const auto last_of_its_group = std::find_if(
        flags.rbegin(), flags.rend(), [&](const FlagDoc& other) { return other.group == flag.group; });
    flags.insert(last_of_its_group == flags.rend() ? flags.end() : last_of_its_group.base(), std::move(flag));
  };
  for (const FlagDoc& flag : subcommand.reworded_flags) add(flag);
  for (const Option& option : option_table()) {
    const auto rewords_it = [&](const FlagDoc& flag) {
      return flag.spellings.back().substr(2) == option.name;
    };
    if (subcommand.takes_flag(option.name) && std::ranges::none_of(subcommand.reworded_flags, rewords_it))
      add(document(option, subcommand));
  }
  add({{"--config"},
       "FILE",
       "The host",
       "A TOML file of these flags, read over /etc/gputare/config.toml; also $GPUTARE_CONFIG"});
  return flags;
}

std::string general_help() {
  std::string text = fmt::format("{}.\n\nUsage: gputare COMMAND [FLAGS]\n\n", general_purpose);
  for (const auto& subcommand : subcommands())
    text += fmt::format("  {:<9} {}\n", subcommand.name, subcommand.purpose);
  return text + fmt::format(
                    "\ngputare COMMAND --help lists a command's flags. gputare --version gives the version "
                    "and the commit.\n"
                    "gputare --generate bash|zsh prints a shell's completion, and --generate man [COMMAND] a "
                    "manual page.\n\nExample: {}\n",
                    subcommands().front().example);
}

std::string help_for(const Subcommand& subcommand) {
  std::string text =
      fmt::format("{}.\n\nUsage: gputare {} [FLAGS]{}{}\n", subcommand.purpose, subcommand.name,
                  subcommand.operands.empty() ? "" : " ", subcommand.operands);
  std::string group;
  for (const auto& flag : flag_docs(subcommand)) {
    if (std::exchange(group, flag.group) != flag.group) text += fmt::format("\n{}:\n", group);
    text += entry(term_of(flag), flag.text);
  }
  return text + fmt::format("\nExample: {}\n", subcommand.example);
}

std::string general_manual() {
  std::string page = opening("gputare", general_purpose, "gputare", "COMMAND [FLAGS]") + ".SH COMMANDS\n";
  for (const auto& subcommand : subcommands())
    page +=
        tagged(subcommand.name, fmt::format("{}. See gputare-{}(1)", subcommand.purpose, subcommand.name));
  page += ".SH OPTIONS\n" + tagged("--version", "Print the version and the commit") +
          tagged("--generate bash|zsh|markdown|man [COMMAND]",
                 "Print a shell's completion, all flags as Markdown, or a manual page");
  page += ".SH EXIT STATUS\nThe first that applies. \\fBcheck\\fR alone uses 0 to 3, as Nagios does.\n" +
          tagged(exit_statuses);
  page += ".SH ENVIRONMENT\n" + tagged(variables_given) + ".SH FILES\n" + tagged(files_used);
  return page + closing(subcommands().front().example, "");
}

std::string manual_for(const Subcommand& subcommand) {
  std::string page =
      opening(fmt::format("gputare-{}", subcommand.name), subcommand.purpose,
              fmt::format("gputare {}", subcommand.name), fmt::format("[FLAGS] {}", subcommand.operands));
  page += ".SH FLAGS\n";
  std::string group;
  for (const auto& flag : flag_docs(subcommand)) {
    // A group's heading may go on to list values, which would not fit on a line.
    if (std::exchange(group, flag.group) != flag.group) {
      const auto aside = group.find(" (");
      page += fmt::format(".SS {}\n", roff(group.substr(0, aside)));
      if (aside != std::string::npos) page += roff(group.substr(aside + 1)) + '\n';
    }
    page += tagged(term_of(flag), flag.text);
  }
  return page + closing(subcommand.example, "\\fBgputare\\fR(1) has the exit statuses.\n");
}

std::string flags_reference() {
  std::string page =
      "# Flags\n\n"
      "`gputare --generate markdown` writes this page from the table that `--help` is made from. A flag's "
      "long name is also its key in\n"
      "a [config file](config.md). The flags under \"The host\" stand once, [at the "
      "end](#flags-about-the-host).\n";
  const auto is_of_the_host = [](const FlagDoc& flag) { return flag.group == "The host"; };
  for (const Subcommand& subcommand : subcommands()) {
    auto flags = flag_docs(subcommand);
    std::vector<std::string> of_the_host;
    for (const FlagDoc& flag : flags)
      if (is_of_the_host(flag)) of_the_host.push_back('`' + flag.spellings.back() + '`');
    std::erase_if(flags, is_of_the_host);
    page +=
        fmt::format("\n## gputare {0}\n\n{1}.\n\n```text\ngputare {0} {2}\n```\n{3}\nThe host: {4}.\n",
                    subcommand.name, subcommand.purpose, trim(fmt::format("[FLAGS] {}", subcommand.operands)),
                    markdown_of(flags), join(of_the_host, ", "));
  }
  auto flags = flag_docs(subcommands().front());
  std::erase_if(flags, std::not_fn(is_of_the_host));
  return page + "\n## Flags about the host\n" + markdown_of(flags);
}

}  // namespace gputare
