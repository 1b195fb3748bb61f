#include "session/config/layers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "base/os/user.hpp"
#include "output/console.hpp"
#include "session/config/config_file.hpp"

namespace gputare {
namespace {

std::optional<std::string> non_empty_variable(const char* name) {
  auto value = name == nullptr ? std::nullopt : environment_variable(name);
  return value && !value->empty() ? value : std::nullopt;
}

Result<> apply(const Option& option, std::string_view origin, const std::string& text, Options& options) {
  const auto applied = option.apply(options, text);
  return applied ? applied
                 : fail(fmt::format("{}: {}", origin, applied.error().what), applied.error().next_step);
}

}  // namespace

std::optional<std::string> Flags::value_of(std::string_view name) const {
  std::optional<std::string> last;
  for (const auto& [option, value] : uses)
    if (option->name == name) last = value;
  return last;
}

std::optional<Path> users_config(const Flags& flags) {
  if (flags.table.empty()) return std::nullopt;
  return flags.config ? flags.config : std::optional<Path>{non_empty_variable("GPUTARE_CONFIG")};
}

Result<> apply_user_layers(const Flags& flags, Options& options) {
  const auto file = users_config(flags);
  auto& typed = options.typed;
  Result<> outcome;
  if (file) {
    const auto text = flags.config_text ? *flags.config_text : read_config_file(*file);
    outcome = text.and_then(
        [&](const std::string& read) { return apply_config_text(flags.table, *file, read, options); });
    typed = {file->native(), text.value_or("")};
  }
  for (const auto& [option, value] : flags.uses) typed.flags.push_back({std::string{option->name}, value});
  for (const auto& option : flags.table)
    if (const auto value = non_empty_variable(option.variable); value && outcome)
      outcome = apply(option, option.variable, *value, options);
  for (const auto& [option, value] : flags.uses)
    if (outcome) outcome = apply(*option, fmt::format("--{}", option->name), value, options);
  return outcome;
}

Flags flags_for_a_node(OptionTable table, const TypedOptions& typed) {
  Flags flags{table};
  if (typed.config_file) flags = {table, *typed.config_file, typed.config_text};
  const auto use = [&](std::string_view name, const std::string& value) {
    if (const Option* const option = find_option(table, name)) flags.uses.push_back({option, value});
  };
  for (const auto& [name, value] : typed.flags) use(name, value);
  use("slurm", "false");
  return flags;
}

void apply_sound_settings(const Flags& flags, Options& options) {
  options.policy.uid = benchmark_uid();
  std::ignore = apply_config_file(flags.table, site_config, options);
  if (const auto file = users_config(flags))
    std::ignore = flags.config_text ? apply_config_text(flags.table, *file, *flags.config_text, options)
                                    : apply_config_file(flags.table, *file, options);
  for (const auto& option : flags.table)
    if (const auto value = non_empty_variable(option.variable)) std::ignore = option.apply(options, *value);
  for (const auto& [option, value] : flags.uses) std::ignore = option->apply(options, value);
}

Result<> apply_all_layers(const Flags& flags, Options& options) {
  options.policy.uid = benchmark_uid();
  const auto site =
      file_exists(site_config) ? apply_config_file(flags.table, site_config, options) : Result<>{};
  return site.and_then([&] { return apply_user_layers(flags, options); });
}

Result<bool> apply_despite_config(const Flags& flags, Options& options) {
  const auto whole = resolve_options(flags);
  if (whole) return (options = *whole, false);
  Options as_typed;
  for (const auto& [option, value] : flags.uses)
    if (const auto applied = apply(*option, fmt::format("--{}", option->name), value, as_typed); !applied)
      return fail(applied.error());
  warn({"going on without what cannot be read: " + whole.error().what, whole.error().next_step});
  apply_sound_settings(flags, options);
  std::ignore = apply_user_layers(flags, as_typed);
  options.typed = std::move(as_typed.typed);
  return true;
}

}  // namespace gputare
