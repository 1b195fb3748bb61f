#include "cli/manual.hpp"

#include <fmt/format.h>

#include <array>

#include "base/text.hpp"
#include "base/version.hpp"
#include "cli/flag_docs.hpp"
#include "cli/help.hpp"

namespace gputare {
namespace {

struct ManualEntry {
  std::string_view term;
  std::string_view text;
};

constexpr auto exit_statuses = std::to_array<ManualEntry>({
    {"93", "A setting could not be restored. The message has the command that mends it"},
    {"125", "gputare could not do its job: bad usage, no GPU, no driver, a lost GPU, a refused lock"},
    {"75", "The GPUs were not ready in time"},
    {"124", "COMMAND passed --time-limit"},
    {"COMMAND's own; 126, 127", "COMMAND failed, cannot be executed, was not found"},
    {"90, 91, 0", "The run was contaminated, inconclusive, clean"},
    {"92, 94", "compare found a regression; validate found wrong telemetry"},
});

constexpr auto files_used = std::to_array<ManualEntry>({
    {"/etc/gputare/config.toml", "The site's values for any flag. The keys are the flags' long names"},
    {"/var/tmp/gputare", "Leases and the journal of changed settings, for all users"},
    {"./gputare-runs", "The records of runs"},
});

constexpr auto variables_given = std::to_array<ManualEntry>({
    {"GPUTARE_RUN_ID", "Set for COMMAND: the run's id. A process that carries it counts as the benchmark's"},
    {"GPUTARE_GPUS", "Set for COMMAND: the GPUs' UUIDs, with commas"},
    {"GPUTARE_MARKS",
     "Set for COMMAND: a file. A line appended to it starts a phase of that name, and --end ends it"},
});

// roff would turn these into typographic ones, which no shell takes when they are pasted.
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

}  // namespace

std::string general_manual() {
  std::string page = opening("gputare", general_purpose, "gputare", "COMMAND [FLAGS]") + ".SH COMMANDS\n";
  for (const auto& subcommand : subcommands())
    page +=
        tagged(subcommand.name, fmt::format("{}. See gputare-{}(1)", subcommand.purpose, subcommand.name));
  page += ".SH OPTIONS\n" + tagged("--version", "Print the version and the commit") +
          tagged("--generate bash|zsh|man [COMMAND]", "Print a shell's completion, or a manual page");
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
    page += tagged(flag.term(), flag.text);
  }
  return page + closing(subcommand.example, "\\fBgputare\\fR(1) has the exit statuses.\n");
}

}  // namespace gputare
