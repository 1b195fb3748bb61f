#include "session/config/layers.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "base/os/user.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "node/process/listeners.hpp"
#include "output/console.hpp"
#include "session/config/option.hpp"

namespace gputare {
namespace {

constexpr std::size_t largest_file = std::size_t{1} << 20U;
// toml++ bounds the nesting of brackets but not that of a.b.c, which it follows by recursion.
constexpr int most_dots = 4096;

Result<std::string> scalar_text(const toml::node& node) {
  if (const auto* const text = node.as_string()) return text->get();
  if (const auto* const whole = node.as_integer()) return std::to_string(whole->get());
  if (const auto* const number = node.as_floating_point()) return fmt::format("{}", number->get());
  if (const auto* const toggle = node.as_boolean()) return std::string{toggle->get() ? "true" : "false"};
  return fail("it must be a string, a number, true or false");
}

Result<std::vector<std::string>> texts_of(const toml::node& node) {
  const auto* const list = node.as_array();
  if (list == nullptr)
    return scalar_text(node).map([](const std::string& text) { return std::vector{text}; });
  std::vector<std::string> texts;
  for (const auto& item : *list) {
    auto text = scalar_text(item);
    if (!text) return fail(text.error());
    texts.push_back(std::move(*text));
  }
  return texts;
}

Result<> parse_into(Seconds& value, std::string_view text) {
  return parse_duration(text).map([&](Seconds parsed) { value = parsed; });
}

Result<> parse_into(Bytes& value, std::string_view text) {
  return parse_bytes(text).map([&](Bytes parsed) { value = parsed; });
}

// A threshold's key ends in its unit, so a bare number is in that unit: 0.05 is 5%.
template <class Tag>
Result<> parse_into(Quantity<Tag>& value, std::string_view text) {
  constexpr bool is_ratio = std::is_same_v<Quantity<Tag>, Ratio>;
  if constexpr (is_ratio) {
    if (text.ends_with('%')) return parse_percent(text).map([&](Ratio parsed) { value = parsed; });
  }
  double number = -1;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (rest != text.data() + text.size() || !std::isfinite(number) || number < 0 || (is_ratio && number > 1))
    return fail(
        fmt::format("'{}' is not {}", text, is_ratio ? "a ratio from 0 to 1" : "a number of 0 or more"));
  value = {number};
  return {};
}

Result<> set_threshold(Thresholds& thresholds, std::string_view key, std::string_view text) {
  std::optional<Result<>> outcome;
  std::vector<std::string> keys;
  Thresholds::for_each(thresholds, [&](const char* name, auto& member) {
    keys.emplace_back(name);
    if (normal_name(name) == normal_name(key)) outcome = parse_into(member, text);
  });
  return outcome ? *outcome : fail("no threshold has that name", "choose one of " + join(keys, ", "));
}

Result<> set_option(OptionTable table, Options& options, const Path& folder, std::string_view key,
                    const toml::node& value) {
  const Option* const option = find_option(table, normal_name(key));
  if (option == nullptr)
    return fail("unknown key",
                "keys are the flags of gputare run --help without their dashes, or the tables [rules], "
                "[thresholds], [baseline] and [daemon]");
  auto texts = texts_of(value);
  if (!texts) return fail(texts.error());
  if (option->kind != Option::Kind::repeated && option->kind != Option::Kind::several)
    *texts = {join(*texts, ",")};
  std::vector<FlagUse> items;
  items.reserve(texts->size());
  for (std::string& text : *texts) items.push_back({option, std::move(text)});
  auto uses = combine_repeats(items);
  if (!uses) return fail(uses.error());
  for (FlagUse& use : *uses) {
    std::string& text = use.value;
    if (option->kind == Option::Kind::path && !text.empty()) text = folder / text;
    if (auto applied = option->apply(options, text); !applied) return applied;
  }
  return {};
}

// A line that is added at the end of a file falls into its last table.
Result<> refuse_top_level_key(OptionTable table, std::string_view key) {
  if (find_option(table, normal_name(key)) == nullptr) return {};
  return fail("it does not belong in this table", "move it to the top of the file, above the first [table]");
}

Result<> expect_key_among(OptionTable table, std::string_view key, const std::vector<std::string>& keys) {
  if (std::ranges::count(keys, normal_name(key)) > 0) return {};
  if (auto placed = refuse_top_level_key(table, key); !placed) return placed;
  return fail("unknown key", "the keys of this table are " + join(keys, ", "));
}

Result<> set_baseline(OptionTable table, Options& options, std::string_view key, const toml::node& value) {
  std::vector<std::string> keys;
  for (const auto& [kind, name] : names(SettingKind{})) keys.emplace_back(name);
  Options as_flags;
  as_flags.settings = options.baseline;
  return expect_key_among(table, key, keys)
      .and_then([&] { return set_option(table, as_flags, {}, key, value); })
      .map([&] { options.baseline = as_flags.settings; });
}

Result<> set_daemon_rule(OptionTable table, Options& options, std::string_view key, const toml::node& value) {
  std::vector<std::string> keys;
  for (const auto& option : table)
    if (option.group == "The daemon") keys.emplace_back(option.name);
  return expect_key_among(table, key, keys).and_then([&] {
    return set_option(table, options, {}, key, value);
  });
}

class Applier {
 public:
  Applier(OptionTable known, const Path& file, Options& options)
      : known_(known), file_(file), options_(options) {}

  Result<> apply(const toml::table& document) {
    return for_each(document, [&](const toml::key& key, const toml::node& value) -> Result<> {
      const auto name = normal_name(key.str());
      const auto* const table = value.as_table();
      if (table != nullptr && (name == "baseline" || name == "daemon")) {
        const auto set = name == "baseline" ? set_baseline : set_daemon_rule;
        return for_each(*table, [&](const toml::key& inner, const toml::node& item) {
          return locate(inner, set(known_, options_, inner.str(), item));
        });
      }
      if (table == nullptr || (name != "rules" && name != "thresholds"))
        return locate(key, set_option(known_, options_, file_.parent_path(), key.str(), value));
      return for_each(*table, [&](const toml::key& inner, const toml::node& item) {
        if (const auto placed = refuse_top_level_key(known_, inner.str()); !placed)
          return locate(inner, placed);
        return locate(inner, scalar_text(item).and_then([&](const std::string& text) {
          return name == "rules" ? set_rule(options_.policy, inner.str(), text)
                                 : set_threshold(options_.policy.thresholds, inner.str(), text);
        }));
      });
    });
  }

 private:
  template <class Visit>
  Result<> for_each(const toml::table& table, Visit visit) const {
    std::set<std::string> seen;
    Result<> first_failure;
    for (const auto& [key, value] : table) {
      auto done = seen.insert(normal_name(key.str())).second
                      ? visit(key, value)
                      : locate(key, fail("it is set twice, in two spellings"));
      if (first_failure) first_failure = std::move(done);
    }
    return first_failure;
  }

  [[nodiscard]] Result<> locate(const toml::key& key, const Result<>& outcome) const {
    if (outcome) return {};
    return fail(fmt::format("{}, line {}: {}: {}", file_.native(), key.source().begin.line, key.str(),
                            outcome.error().what),
                outcome.error().next_step);
  }

  OptionTable known_;
  const Path& file_;
  Options& options_;
};

Result<std::string> read_config_file(const Path& file) {
  const auto action = "read the config file " + file.native();
  const auto text = read_file(file, largest_file + 1);
  if (!text) return failed_to(action, {text.error().text(), "check --config and GPUTARE_CONFIG"});
  if (text->size() > largest_file)
    return failed_to(action, {"it is larger than 1 MiB", "check that it is the right file"});
  if (text->starts_with("\xFF\xFE") || text->starts_with("\xFE\xFF"))
    return failed_to(action, {"it is UTF-16", "save it as UTF-8"});
  return *text;
}

Result<> apply_config_text(OptionTable table, const Path& file, std::string_view text, Options& options) {
  if (std::ranges::count(text, '.') > most_dots)
    return fail(fmt::format("{} has over {} dots, so its keys may nest too deep", file.native(), most_dots),
                "check that it is the right file");
  try {
    return Applier{table, file, options}.apply(toml::parse(text));
  } catch (const toml::parse_error& error) {
    return fail(fmt::format("{}, line {}: {}", file.native(), error.source().begin.line, error.description()),
                "it is TOML, where a value with a unit needs quotes: wait-timeout = \"5m\"");
  }
}

/// Applies a TOML file: flags' names as keys, and the tables [rules], [thresholds], [baseline] and [daemon].
/// An error names the file and the line. The valid keys are applied all the same, so that the error can be
/// written to the summary that they name.
Result<> apply_config_file(OptionTable table, const Path& file, Options& options) {
  return read_config_file(file).and_then(
      [&](const std::string& text) { return apply_config_text(table, file, text, options); });
}

std::optional<std::string> non_empty_variable(const char* name) {
  auto value = name == nullptr ? std::nullopt : environment_variable(name);
  return value && !value->empty() ? value : std::nullopt;
}

Result<> apply(const Option& option, std::string_view origin, const std::string& text, Options& options) {
  const auto applied = option.apply(options, text);
  return applied ? applied
                 : fail(fmt::format("{}: {}", origin, applied.error().what), applied.error().next_step);
}

/// Gives each port's pattern the PIDs of its server, and returns why a server was not found. A record's
/// policy has the PIDs of its own time already.
std::optional<Error> resolve_ports(std::vector<ProcessPattern>& patterns, const Path& procfs) {
  std::set<int> ports;
  for (const ProcessPattern& pattern : patterns)
    if (pattern.port) ports.insert(*pattern.port);
  std::erase_if(patterns, [](const ProcessPattern& pattern) { return pattern.port && !pattern.pid; });
  std::optional<Error> missing;
  for (const int port : ports) {
    if (std::ranges::count(patterns, port, &ProcessPattern::port) > 0) continue;
    const auto pids = find_listeners(procfs, port);
    if (!pids)
      missing = failed_to(fmt::format("find the server of --own port:{}", port), pids.error()).value();
    for (const int pid : pids.value_or(std::vector<int>{})) patterns.push_back({.pid = pid, .port = port});
  }
  return missing;
}

Result<> find_servers(Options& options) {
  const auto is_a_port = [](const ProcessPattern& pattern) { return pattern.port && !pattern.pid; };
  Policy& policy = options.policy;
  if (options.slurm &&
      (std::ranges::any_of(policy.own, is_a_port) || std::ranges::any_of(policy.ignore, is_a_port)))
    return fail("port:N names a server of this node only, so it cannot go with --slurm",
                "name the server with name:GLOB");
  const Path procfs = options.procfs.value_or("/proc");
  options.missing_server = resolve_ports(policy.own, procfs);
  // A server that is not there need not be ignored.
  resolve_ports(policy.ignore, procfs);
  return {};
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
  return outcome.and_then([&] { return find_servers(options); });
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
  if (whole) {
    options = *whole;
    return false;
  }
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
