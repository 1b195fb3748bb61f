#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "output/result.hpp"
#include "session/config/layers.hpp"

namespace gputare {

struct Subcommand;

/// A command line that has been parsed.
struct Invocation {
  const Subcommand* subcommand = nullptr;
  Flags flags;
  /// The words that are no flags: the benchmark's command line, records, and so on.
  std::vector<std::string> operands;

  /// What was typed for a flag. A config file does not count.
  [[nodiscard]] std::optional<std::string> flag(std::string_view name) const { return flags.value_of(name); }
  /// Whether --json was typed, which is all that is known when the options are wrong.
  [[nodiscard]] bool wants_json() const { return flag("json").has_value(); }
};

/// A flag as the help, the manual and the shells' completions show it.
struct FlagDoc {
  /// With their dashes, the short one first.
  std::vector<std::string> spellings;
  /// Empty if the flag takes no value.
  std::string value_name;
  std::string group;
  std::string text;
};

/// Everything about one of gputare's commands. Its help, manual page and completion are made from this.
struct Subcommand {
  enum class Operands { none, words, command_line };

  std::string_view name;
  std::string_view purpose;
  std::string_view example;
  /// What follows the flags in the usage line, and how it is parsed.
  std::string_view operands;
  Operands takes = Operands::none;
  /// The names of the flags that it takes and that are defined elsewhere, with blanks between them. All
  /// commands take `flag_set::basic`.
  std::vector<std::string_view> shared_flags;
  std::vector<Option> own_flags;
  /// Shared flags whose usual help would mislead here. Each has its long spelling alone.
  std::vector<FlagDoc> reworded_flags;
  /// The flag that --timeout is short for.
  std::string_view timeout_flag;
  /// An error is given to `refuse`.
  Result<CommandResult> (*execute)(const Invocation&) = nullptr;
  /// Makes the result for an error, if the command's JSON or exit code for one is not the usual.
  CommandResult (*failure)(const Invocation&, const Error&) = nullptr;

  /// For flags whose order matters, which the command parses itself: they are moved from `words` to its
  /// operands.
  std::vector<std::string> (*take_ordered_flags)(
      std::vector<std::string>& words, const std::function<bool(std::string_view)>& takes_a_value) = nullptr;
  std::vector<FlagDoc> (*ordered_flag_docs)() = nullptr;

  [[nodiscard]] bool takes_flag(std::string_view flag) const;
};

namespace flag_set {
constexpr std::string_view basic = "json sysfs procfs devfs state-dir socket";
constexpr std::string_view driver = "driver-timeout driver-start-timeout";
constexpr std::string_view gate =
    "gpus any max-memory max-busy max-temperature settle wait-timeout own ignore lookup-timeout";
constexpr std::string_view lock = "lock-clocks lock-memory-clocks power-limit vboost lock-optional force";
constexpr std::string_view run =
    "profiling no-wait time-limit interval record summary kill-leftovers commit label";
constexpr std::string_view verdict =
    "own ignore expect-clocks rule fail-on phase window metric higher-is-better lower-is-better";
constexpr std::string_view slurm_job = "slurm slurm-job slurm-timeout";
constexpr std::string_view exports = "html markdown junit csv";
}  // namespace flag_set

/// The files that this command writes. A config file may name others, for other commands.
output::OutputFiles output_files(const Invocation& invocation, const Options& options);

/// Those of a command's files that it is safe to write after bad usage. The error should take the place of an
/// earlier result in them.
output::OutputFiles files_after_an_error(const Invocation& invocation);

/// Writes the result's JSON to --summary, and the error to the page, the Markdown and the JUnit file, which
/// name it `command`.
void export_error(CommandResult& result, const Invocation& invocation, std::string_view command,
                  const Error& error);

/// The result for bad usage, or for an error that a command has returned.
CommandResult refuse(const Invocation& invocation, const Error& error);

// README.md says where each command is defined.
Subcommand run_command();
Subcommand start_command();
Subcommand stop_command();
Subcommand mark_command();
Subcommand wait_command();
Subcommand status_command();
Subcommand who_command();
Subcommand top_command();
Subcommand report_command();
Subcommand compare_command();
Subcommand history_command();
Subcommand sweep_command();
Subcommand validate_command();
Subcommand lock_command();
Subcommand restore_command();
Subcommand load_command();
Subcommand check_command();
Subcommand doctor_command();
Subcommand monitor_command();
Subcommand daemon_command();
Subcommand slurm_command();

}  // namespace gputare
