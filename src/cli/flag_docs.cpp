#include "cli/flag_docs.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "commands/validate/arguments.hpp"

namespace gputare {
namespace {

FlagDoc document(const Option& option, const Subcommand& subcommand) {
  FlagDoc flag{{fmt::format("--{}", option.name)},
               std::string{option.value_name},
               std::string{option.group},
               std::string{option.help}};
  if (option.name == "gpus") flag.spellings.emplace(flag.spellings.begin(), "-g");
  if (option.name == "wait-timeout" && subcommand.set == command::wait) flag.text += "; also --timeout";
  if (option.variable != nullptr) flag.text += fmt::format("; also ${}", option.variable);
  return flag;
}

FlagDoc document(const validate::FlagHelp& own) {
  FlagDoc flag{{}, std::string{own.value_name}, "Field flags, as in dcgmproftester", std::string{own.text}};
  for (const auto spelling : {own.letter, own.name})
    if (!spelling.empty()) flag.spellings.emplace_back(spelling);
  return flag;
}

}  // namespace

std::string FlagDoc::term() const {
  return join(spellings, ", ") + (value_name.empty() ? "" : " ") + value_name;
}

std::vector<FlagDoc> flag_docs(const Subcommand& subcommand) {
  std::vector<FlagDoc> flags;
  if (subcommand.set == command::validate)
    for (const auto& own : validate::own_flags_help()) flags.push_back(document(own));
  for (const auto& option : option_table())
    if ((option.commands & subcommand.set) != 0) flags.push_back(document(option, subcommand));
  flags.push_back({{"--config"},
                   "FILE",
                   "The host",
                   "A TOML file of these flags, read over /etc/gputare/config.toml; also $GPUTARE_CONFIG"});
  return flags;
}

}  // namespace gputare
