#include "cli/invocation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>

#include "base/commit.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "cli/completion.hpp"
#include "cli/flag_scan.hpp"
#include "cli/help.hpp"
#include "cli/manual.hpp"
#include "cli/nearest_word.hpp"
#include "commands/validate/arguments.hpp"
#include "session/config/repeats.hpp"

namespace gputare {
namespace {

constexpr unsigned wrapping = command::run | command::sweep;
constexpr unsigned with_words =
    command::report | command::slurm | command::load | command::mark | command::compare;

using Arguments = std::vector<std::string>;

struct Respelling {
  std::string_view from;
  std::string_view to;
  unsigned commands;
};

// CLI11 takes a single dash for a run of short flags.
constexpr std::array respellings{Respelling{"-lgc", "--lock-clocks", command::all},
                                 Respelling{"--lock_gpu_freq", "--lock-clocks", command::all},
                                 Respelling{"-lmc", "--lock-memory-clocks", command::all},
                                 Respelling{"-pl", "--power-limit", command::all},
                                 Respelling{"--timeout", "--wait-timeout", command::wait},
                                 Respelling{"--timeout", "--check-timeout", command::check | command::doctor},
                                 Respelling{"-d", "--duration", command::load},
                                 Respelling{"-g", "--gpus", command::all}};

std::string_view flag_name(std::string_view argument) { return argument.substr(0, argument.find('=')); }

bool takes_a_value(std::string_view flag) {
  return flag == "--config" || flag == "-g" || std::ranges::any_of(option_table(), [&](const Option& option) {
           return flag.starts_with("--") && flag.substr(2) == option.name &&
                  option.kind != Option::Kind::toggle;
         });
}

// `--records a b` becomes `--records a --records b`, so that a shell's pattern can follow such a flag.
Arguments spread_lists(const Arguments& arguments) {
  Arguments spread;
  std::string list_flag;
  for (const std::string& word : arguments) {
    if (word.starts_with('-')) {
      const bool takes_a_list = std::ranges::any_of(option_table(), [&](const Option& option) {
        return option.value_name.ends_with("...") && flag_name(word) == fmt::format("--{}", option.name);
      });
      list_flag = takes_a_list ? flag_name(word) : "";
    } else if (!list_flag.empty() && spread.back() != list_flag) {
      spread.push_back(list_flag);
    }
    spread.push_back(word);
  }
  return spread;
}

// CLI11 rewrites arguments such as [a,b], so it never sees the operands. CMD starts after `--`, or at
// the first word that is no flag.
Arguments take_operands(Arguments& arguments, const Subcommand& subcommand) {
  Arguments flags;
  Arguments operands;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    const bool is_flag = word->size() > 1 && word->starts_with('-');
    if (*word == "--" || (!is_flag && (subcommand.set & wrapping) != 0 &&
                          std::find(word, arguments.end(), "--") == arguments.end())) {
      operands.insert(operands.end(), word + (*word == "--" ? 1 : 0), arguments.end());
      break;
    }
    for (const auto& [from, to, commands] : respellings)
      if ((commands & subcommand.set) != 0 && flag_name(*word) == from) word->replace(0, from.size(), to);
    (is_flag || (subcommand.set & with_words) == 0 ? flags : operands).push_back(*word);
    if (word->ends_with('=') && takes_a_value(flag_name(*word))) {
      flags.back().pop_back();  // CLI11 would take the next word for the empty value.
      flags.emplace_back();
    } else if (takes_a_value(*word) && word + 1 != arguments.end() && word[1] != "--") {
      flags.push_back(*++word);
    }
  }
  arguments = std::move(flags);
  return operands;
}

std::string suggest(std::string_view typed, const Subcommand& subcommand) {
  const auto name =
      normal_name(flag_name(typed).substr(std::min(typed.find_first_not_of('-'), flag_name(typed).size())));
  if (!typed.starts_with("--") || name.size() < 2) return "";
  const auto flags_where = [&](const auto& matches) {
    Arguments flags;
    for (const auto& option : option_table())
      if ((option.commands & subcommand.set) != 0 && matches(option.name))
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

Result<> settle_repeats(const Arguments& config_files, Flags& flags) {
  if (const auto other = std::ranges::adjacent_find(config_files, std::not_equal_to{});
      other != config_files.end())
    return fail(contradiction_between("--config " + other[0], "--config " + other[1]));
  return combine_repeats(flags.uses).map([&](std::vector<Flags::Use>&& uses) {
    flags.uses = std::move(uses);
  });
}

void parse_flags(Arguments arguments, Invocation& invocation) {
  const auto& subcommand = *invocation.subcommand;
  std::vector<const Option*> options;
  std::vector<KnownFlag> known;
  for (const auto& option : option_table()) {
    if ((option.commands & subcommand.set) == 0) continue;
    options.push_back(&option);
    known.push_back({fmt::format("{}--{}", option.name == "gpus" ? "-g," : "", option.name),
                     option.kind != Option::Kind::toggle});
  }
  known.push_back({"--config"});

  const auto scan = scan_flags(known, std::move(arguments));
  const auto see_help = fmt::format("see gputare {} --help", subcommand.name);
  if (scan.wants_help) invocation.answer = help_for(subcommand);
  if (scan.error) invocation.error = {*scan.error, see_help};
  if (!scan.unknown.empty())
    invocation.error = {
        fmt::format("the {} command does not take '{}'", subcommand.name, scan.unknown.front()),
        suggest(scan.unknown.front(), subcommand) + see_help};
  if (!scan.values.back().empty()) invocation.flags.config = scan.values.back().back();
  for (std::size_t i = 0; i < options.size(); ++i)
    for (const auto& value : scan.values[i]) invocation.flags.uses.push_back({options[i], value});
  if (!invocation.error) invocation.error = error_of(settle_repeats(scan.values.back(), invocation.flags));
}

std::optional<Error> check_operands(const Invocation& invocation) {
  const auto& subcommand = *invocation.subcommand;
  if ((subcommand.set & wrapping) != 0 && invocation.operands.empty())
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

Invocation generate(const Arguments& what) {
  if (what == Arguments{"bash"}) return {.answer = bash_completion()};
  if (what == Arguments{"zsh"}) return {.answer = zsh_completion()};
  if (what == Arguments{"man"}) return {.answer = general_manual()};
  for (const auto& subcommand : subcommands())
    if (what == Arguments{"man", std::string{subcommand.name}}) return {.answer = manual_for(subcommand)};
  return {.error = Error{fmt::format("--generate cannot make '{}'", join(what, " ")),
                         "give bash, zsh, man, or man and a command's name"}};
}

}  // namespace

std::optional<std::string> Invocation::flag(std::string_view name) const {
  std::optional<std::string> last;
  for (const auto& [option, value] : flags.uses)
    if (option->name == name) last = value;
  return last;
}

Invocation parse_arguments(Arguments arguments) {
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
  const auto table = subcommands();
  const auto subcommand = std::ranges::find(table, *name, &Subcommand::name);
  if (subcommand == table.end()) {
    Arguments names;
    for (const auto& known : table) names.emplace_back(known.name);
    const auto nearest = nearest_words(*name, names);
    return {.error = Error{fmt::format("'{}' is not a gputare command", *name),
                           nearest.empty() ? "choose one of " + join(names, ", ")
                                           : fmt::format("did you mean {}? Or see gputare --help",
                                                         join(nearest, " or "))}};
  }
  arguments.erase(name);
  Invocation invocation{.subcommand = &*subcommand};
  if (subcommand->set == command::compare) arguments = spread_lists(arguments);
  if (subcommand->set == command::validate)
    invocation.operands = validate::take_own_flags(arguments, takes_a_value);
  std::ranges::move(take_operands(arguments, *subcommand), std::back_inserter(invocation.operands));
  parse_flags(std::move(arguments), invocation);
  if (!invocation.error) invocation.error = check_operands(invocation);
  return invocation;
}

}  // namespace gputare
