#pragma once

#include <fmt/format.h>

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/names.hpp"
#include "base/quantity_text.hpp"
#include "base/result.hpp"
#include "session/config/options.hpp"

namespace gputare {

using Text = std::string_view;

/// Sets one member of a command's options from a flag's value. A config file is shared by all commands, so
/// the flag may be another command's: then its value is only checked.
class OptionSetter {
 public:
  template <class Own>
  OptionSetter(Result<> (*set)(Own&, Text))
      : set_([set](Options& options, Text text) {
          if (auto* const own = dynamic_cast<Own*>(&options)) return set(*own, text);
          Own unused;
          return set(unused, text);
        }) {}
  template <class Lambda>
    requires requires(Lambda lambda) { +lambda; }
  OptionSetter(Lambda lambda) : OptionSetter(+lambda) {}

  Result<> operator()(Options& options, Text text) const { return set_(options, text); }

 private:
  std::function<Result<>(Options&, Text)> set_;
};

/// One flag, which is also a key of the config file. If its value is a LIST, several uses add up.
struct Option {
  enum class Kind {
    value,
    path,      // in a config file, it is relative to that file
    repeated,  // each use adds one item
    several,   // the uses of one command line or config key reach `apply` together, a line each
    toggle,    // as a flag, it takes no value
  };

  std::string_view name;
  std::string_view value_name;
  /// The heading under which --help lists it.
  std::string_view group;
  std::string_view help;
  OptionSetter apply;
  Kind kind = Kind::value;
  /// The environment variable that sets it too.
  const char* variable = nullptr;
  /// For a repeated flag, this tells what one use sets, so that a second use for the same thing can be
  /// refused. It gives an empty text for a value that is wrong.
  std::string (*subject)(Text text) = nullptr;
};

/// Every command's flags.
using OptionTable = std::span<const Option>;

/// Gives null if no flag has this name.
const Option* find_option(OptionTable table, std::string_view name);

/// Names in flags and config files are the same in any letter case, and with `_` for `-`.
std::string normal_name(std::string_view name);

/// One use of a flag, or one item of a config key.
struct FlagUse {
  const Option* option;
  std::string value;
};

/// Joins the uses of a flag that adds up into one. It fails where a use would drop an earlier one's value.
Result<std::vector<FlagUse>> combine_repeats(const std::vector<FlagUse>& uses);

/// The error for two flags, as typed, of which only one can hold.
Error contradiction_between(std::string_view first, std::string_view second);

/// The flags of `Options` that several commands take.
std::vector<Option> common_flags();
/// The flags that choose the part of a run that is judged, and the benchmark's metrics.
std::vector<Option> metric_flags();
/// The flags that say where the host keeps things. --help lists them last.
std::vector<Option> host_flags();

/// Sets a rule's effect, as --rule ID=EFFECT does.
Result<> set_rule(Policy& policy, std::string_view id, std::string_view effect);

// The tables of flags read their values with these.

template <class Target, class Value>
Result<> store(Target& target, Result<Value> parsed) {
  return parsed.map([&](const Value& value) { target = value; });
}

template <class Value>
Result<> append(std::vector<Value>& target, Result<Value> parsed) {
  return parsed.map([&](const Value& value) { target.push_back(value); });
}

template <NamedEnum Enum>
Result<Enum> parse_choice(Text text, Text what) {
  if (const auto value = from_name<Enum>(normal_name(text))) return *value;
  return fail(fmt::format("'{}' is not {}", text, what), "choose one of " + all_names<Enum>());
}

Result<bool> parse_toggle(Text text);
/// Accepts any text but an empty one.
Result<std::string> parse_text(Text text);
Result<Seconds> parse_at_least(Text text, Seconds least);
Result<int> parse_count(Text text, int least, int most);
/// Reads a percentage. A bare number under 1 is refused, since it may as well be meant as a ratio.
Result<Ratio> parse_share(Text text);
/// Reads a clock to lock at.
Result<Megahertz> parse_lock(Text text);

}  // namespace gputare
