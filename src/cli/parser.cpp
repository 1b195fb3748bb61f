#include "cli/parser.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/commit.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "cli/help.hpp"

namespace gputare {
namespace {

using Arguments = std::vector<std::string>;

/// The spellings that other tools have made familiar.
constexpr auto short_flags =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"-g", "gpus"},
                                                                  {"-lgc", "lock-clocks"},
                                                                  {"--lock_gpu_freq", "lock-clocks"},
                                                                  {"-lmc", "lock-memory-clocks"},
                                                                  {"-pl", "power-limit"},
                                                                  {"-d", "duration"}});

std::string_view flag_name(std::string_view argument) { return argument.substr(0, argument.find('=')); }

/// Gives null if no command has such a flag.
const Option* option_spelled(std::string_view spelling, std::string_view timeout_flag = "") {
  for (const auto& [short_flag, name] : short_flags)
    if (spelling == short_flag) return find_option(option_table(), name);
  if (!spelling.starts_with("--")) return nullptr;
  return find_option(option_table(), spelling == "--timeout" ? timeout_flag : spelling.substr(2));
}

/// After a flag whose value was forgotten, the next flag must not become a file's name.
bool can_be_a_value(std::string_view word) {
  const std::string_view name = flag_name(word);
  return word != "--" && name != "--config" && name != "--help" && option_spelled(name) == nullptr;
}

bool takes_a_value(std::string_view flag) {
  const Option* const option = option_spelled(flag);
  return flag == "--config" || (option != nullptr && option->kind != Option::Kind::toggle);
}

constexpr std::size_t longest_word_compared = 64;

/// How many letters must be added, dropped, changed or swapped with their neighbour.
std::size_t slips_between(std::string_view a, std::string_view b) {
  std::vector slips(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      std::size_t& here = slips[i][j];
      here = i == 0 || j == 0 ? i + j
                              : std::min({slips[i - 1][j] + 1, slips[i][j - 1] + 1,
                                          slips[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0U : 1U)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        here = std::min(here, slips[i - 2][j - 2] + 1);
    }
  }
  return slips.back().back();
}

/// The words of `known` that `typed` is most likely a slip for, or short for. There are none if all are far
/// from it.
std::vector<std::string> nearest_words(std::string_view typed, std::span<const std::string> known) {
  const std::string word = lower_case(typed.substr(0, longest_word_compared));
  std::size_t fewest = word.size() <= 4 ? 1 : 2;
  std::vector<std::string> nearest;
  for (const std::string& candidate : known) {
    const bool shares_a_start =
        word.size() > 1 && (candidate.starts_with(word) || word.starts_with(candidate));
    const std::size_t slips = std::min(slips_between(word, candidate), shares_a_start ? 1 : fewest + 1);
    if (slips < fewest) nearest.clear();
    if (slips <= fewest) nearest.push_back(candidate);
    fewest = std::min(fewest, slips);
  }
  return nearest;
}

std::string suggest(std::string_view typed, const Subcommand& subcommand) {
  const auto name =
      normal_name(flag_name(typed).substr(std::min(typed.find_first_not_of('-'), flag_name(typed).size())));
  if (!typed.starts_with("--") || name.size() < 2) return "";
  const auto flags_where = [&](const auto& matches) {
    Arguments flags;
    for (const auto& option : option_table())
      if (subcommand.takes_flag(option.name) && matches(option.name))
        flags.push_back(fmt::format("--{}", option.name));
    return flags;
  };
  constexpr std::size_t telling_prefix = 4;
  auto near = flags_where([&](std::string_view known) { return known.starts_with(name); });
  if (near.empty() && name.size() >= telling_prefix)
    near = flags_where([&](std::string_view known) {
      return known.find(name.substr(0, telling_prefix)) != std::string_view::npos;
    });
  if (near.empty())
    near = nearest_words("--" + name, flags_where([](std::string_view /*known*/) { return true; }));
  return near.empty() ? "" : fmt::format("did you mean {}? Or ", join(near, " or "));
}

/// Sorts the words that follow a command's name into its flags and its operands.
class FlagParser {
 public:
  FlagParser(const Subcommand& subcommand, ParsedArguments& parsed)
      : subcommand_(subcommand), parsed_(parsed) {}

  void parse(const Arguments& words) {
    const bool has_separator = std::ranges::count(words, "--") > 0;
    for (auto word = words.begin(); word != words.end(); ++word) {
      const bool is_flag = word->size() > 1 && word->starts_with('-');
      // The benchmark's command line starts after --, or else at the first word that is no flag.
      if (*word == "--" ||
          (!is_flag && !has_separator && subcommand_.takes == Subcommand::Operands::command_line)) {
        parsed_.invocation.operands.insert(parsed_.invocation.operands.end(), word + (is_flag ? 1 : 0),
                                           words.end());
        break;
      }
      const std::string* const next = word + 1 != words.end() && can_be_a_value(word[1]) ? &word[1] : nullptr;
      if (!is_flag) take_word(*word);
      if (is_flag && take_flag(*word, next)) ++word;
    }
    // The order of the table is the one in which flags are applied, whatever order they were typed in.
    auto& uses = parsed_.invocation.flags.uses;
    std::vector<FlagUse> ordered;
    for (const Option& option : option_table())
      std::ranges::copy_if(uses, std::back_inserter(ordered),
                           [&](const FlagUse& use) { return use.option == &option; });
    uses = std::move(ordered);
    if (parsed_.error) return;
    parsed_.error = error_of(
        combine_repeats(uses).map([&](std::vector<FlagUse>&& combined) { uses = std::move(combined); }));
  }

 private:
  [[nodiscard]] std::string see_help() const {
    return fmt::format("see gputare {} --help", subcommand_.name);
  }

  void refuse(Error error) {
    if (!parsed_.error) parsed_.error = std::move(error);
  }

  void refuse_unknown(std::string_view word) {
    refuse({fmt::format("the {} command does not take '{}'", subcommand_.name, word),
            suggest(word, subcommand_) + see_help()});
  }

  void take_word(const std::string& word) {
    if (list_ != nullptr) return parsed_.invocation.flags.uses.push_back({list_, word});
    subcommand_.takes == Subcommand::Operands::words ? parsed_.invocation.operands.push_back(word)
                                                     : refuse_unknown(word);
  }

  /// Returns whether the next word was the flag's value.
  bool take_flag(const std::string& word, const std::string* next) {
    list_ = nullptr;
    if (word == "-h" || word == "--help") {
      parsed_.answer = help_for(subcommand_);
      return false;
    }
    std::string_view spelling = flag_name(word);
    std::optional<std::string> value;
    if (spelling != word) value = word.substr(spelling.size() + 1);
    if (word.starts_with("-g") && spelling != "-g")
      std::tie(spelling, value) = std::pair{"-g", word.substr(2)};

    const Option* const option = option_spelled(spelling, subcommand_.timeout_flag);
    if (option != nullptr && option->kind == Option::Kind::toggle && !value) value = "true";
    const bool takes_next = !value && next != nullptr && (option != nullptr || spelling == "--config");
    if (takes_next) value = *next;

    if (spelling != "--config" && (option == nullptr || !subcommand_.takes_flag(option->name))) {
      refuse_unknown(word);
    } else if (!value) {
      refuse({fmt::format("--{} needs a value", option != nullptr ? option->name : "config"), see_help()});
    } else {
      use(option, *value);
    }
    return takes_next;
  }

  /// A null `option` is --config.
  void use(const Option* option, const std::string& value) {
    Flags& flags = parsed_.invocation.flags;
    if (option != nullptr) {
      flags.uses.push_back({option, value});
      if (option->value_name.ends_with("...")) list_ = option;
      return;
    }
    if (flags.config && *flags.config != value)
      refuse(contradiction_between("--config " + flags.config->native(), "--config " + value));
    flags.config = value;
  }

  const Subcommand& subcommand_;
  ParsedArguments& parsed_;
  /// The last flag, if it takes all the words that follow it, as a shell's pattern gives them.
  const Option* list_ = nullptr;
};

std::optional<Error> check_operands(const Invocation& invocation) {
  const auto& subcommand = *invocation.subcommand;
  if (subcommand.takes == Subcommand::Operands::command_line && invocation.operands.empty())
    return Error{"there is no command to run", fmt::format("put it after --, as in: {}", subcommand.example)};
  if (subcommand.operands.empty() && !invocation.operands.empty())
    return Error{
        fmt::format("the {} command does not take '{}'", subcommand.name, invocation.operands.front()),
        "to run a command, use gputare run -- COMMAND"};
  return std::nullopt;
}

// Flags that every command takes may also come before its name.
Arguments::iterator find_name(Arguments& arguments) {
  auto word = arguments.begin();
  while (word != arguments.end() && word->starts_with('-') && *word != "--")
    word += takes_a_value(*word) && word + 1 != arguments.end() ? 2 : 1;
  return word;
}

ParsedArguments generate(const Arguments& what) {
  if (what == Arguments{"bash"}) return {.answer = bash_completion()};
  if (what == Arguments{"zsh"}) return {.answer = zsh_completion()};
  if (what == Arguments{"man"}) return {.answer = general_manual()};
  if (what == Arguments{"markdown"}) return {.answer = flags_reference()};
  for (const auto& subcommand : subcommands())
    if (what == Arguments{"man", std::string{subcommand.name}}) return {.answer = manual_for(subcommand)};
  return {.error = Error{fmt::format("--generate cannot make '{}'", join(what, " ")),
                         "give bash, zsh, markdown, man, or man and a command's name"}};
}

}  // namespace

std::span<const Subcommand> subcommands() {
  static const std::vector table{run_command(),      start_command(),   stop_command(),    mark_command(),
                                 wait_command(),     status_command(),  who_command(),     top_command(),
                                 report_command(),   compare_command(), history_command(), sweep_command(),
                                 validate_command(), lock_command(),    restore_command(), load_command(),
                                 check_command(),    doctor_command(),  monitor_command(), daemon_command(),
                                 slurm_command()};
  return table;
}

const Subcommand* find_subcommand(std::string_view name) {
  const auto found = std::ranges::find(subcommands(), name, &Subcommand::name);
  return found == subcommands().end() ? nullptr : &*found;
}

OptionTable option_table() {
  static const auto table = [] {
    std::vector<Option> all = common_flags();
    std::ranges::move(metric_flags(), std::back_inserter(all));
    for (const Subcommand& subcommand : subcommands())
      std::ranges::copy(subcommand.own_flags, std::back_inserter(all));
    std::ranges::move(host_flags(), std::back_inserter(all));
    return all;
  }();
  return table;
}

ParsedArguments parse_arguments(Arguments arguments) {
  if (!arguments.empty() && arguments.front() == "help") arguments.front() = "--help";
  if (!arguments.empty() && arguments.front() == "--generate")
    return generate({arguments.begin() + 1, arguments.end()});
  const auto name = find_name(arguments);
  if (name == arguments.end()) {
    const auto given = [&](std::string_view flag) { return std::ranges::count(arguments, flag) > 0; };
    if (given("--version"))
      return {.answer = fmt::format("gputare {} (commit {})\n", version, source_commit())};
    if (given("--help") || given("-h")) return {.answer = general_help()};
    return {.error = Error{"no command was given", "see gputare --help"}};
  }
  const Subcommand* const subcommand = find_subcommand(*name);
  if (subcommand == nullptr) {
    Arguments names;
    for (const auto& known : subcommands()) names.emplace_back(known.name);
    const auto nearest = nearest_words(*name, names);
    return {.error = Error{fmt::format("'{}' is not a gputare command", *name),
                           nearest.empty() ? "choose one of " + join(names, ", ")
                                           : fmt::format("did you mean {}? Or see gputare --help",
                                                         join(nearest, " or "))}};
  }
  arguments.erase(name);
  ParsedArguments parsed{{subcommand, {option_table()}}};
  if (subcommand->take_ordered_flags != nullptr)
    parsed.invocation.operands = subcommand->take_ordered_flags(arguments, takes_a_value);
  FlagParser{*subcommand, parsed}.parse(arguments);
  if (!parsed.error) parsed.error = check_operands(parsed.invocation);
  return parsed;
}

}  // namespace gputare
