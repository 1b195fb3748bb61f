#include "commands/validate/arguments.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "commands/validate/fields.hpp"
#include "session/config/option.hpp"

namespace gputare::validate {
namespace {

// Without -t every field is tried, so each gets less time than dcgmproftester's.
constexpr Seconds duration_of_a_chosen_field = 30s;
constexpr Seconds duration_in_a_survey = 4s;
constexpr Seconds link_duration_in_a_survey = 1s;
/// The profiling counters give nothing new sooner.
constexpr Seconds shortest_stretch = 200ms;

/// The values that stand at one point of the command line.
struct ValuesSoFar {
  Trial trial;
  std::optional<std::string> gpus;
  std::optional<Seconds> duration;
  /// These are in the units of the flags.
  std::optional<double> absolute;
  std::optional<double> least;
  std::optional<double> most;
  std::optional<double> match;
  /// The fields of the last -t, which still wait for their values.
  std::optional<std::vector<ChosenField>> fields;
  ValidateOptions wanted;
};

Result<double> parse_plain_number(Text typed) {
  const Text text = trim(typed);
  double number = -1;
  const auto* const end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  if (end == text.data() + text.size() && number >= 0 && number < 1e12) return number;
  return fail(fmt::format("'{}' is not a number of 0 or more", typed));
}

Result<Ratio> parse_part(Text text) {
  auto share = parse_share(text);
  if (share && *share >= Ratio{1})
    return fail(fmt::format("'{}' is too large", text), "give a percentage below 100");
  return share;
}

Result<Seconds> parse_span(Text text, Seconds most) {
  auto span = parse_duration(text);
  if (span && (*span <= 0s || *span > most))
    return fail(fmt::format("'{}' is out of range", text), "give more than 0 s and at most " + to_text(most));
  return span;
}

Result<> apply_mode(ValuesSoFar& now, Text list) {
  using Mode = std::pair<Text, bool Trial::*>;
  constexpr std::array modes{Mode{"generateload", &Trial::loads}, Mode{"report", &Trial::reports},
                             Mode{"validate", &Trial::judges}, Mode{"fast", &Trial::fast}};
  // Words that are not given keep their default, not their last value.
  for (const auto& [name, member] : modes) now.trial.*member = Trial{}.*member;
  for (const Text typed : split(list, ',')) {
    const auto word = lower_case(trim(typed));
    const bool on = !word.starts_with("no");
    const auto* const mode = std::ranges::find(modes, Text{word}.substr(on ? 0 : 2), &Mode::first);
    if (mode == modes.end())
      return fail(fmt::format("'{}' is not a mode", typed),
                  "choose from generateload, report, validate and fast, each also after no");
    now.trial.*mode->second = on;
  }
  return {};
}

Result<> apply_log_level(ValuesSoFar& now, Text text) {
  constexpr auto levels =
      std::to_array<Text>({"none", "fatal", "error", "warn", "warning", "info", "debug", "verb", "verbose"});
  const auto* const level = std::ranges::find(levels, lower_case(trim(text)));
  if (level == levels.end())
    return fail(fmt::format("'{}' is not a level", text),
                "choose one of none, fatal, error, warn, info, debug, verbose");
  now.wanted.logs_readings = level >= std::ranges::find(levels, "info");
  return {};
}

/// dcgmproftester's rule: a match, or a lone end, is widened by the tolerance.
std::optional<std::pair<double, double>> fixed_range(const ValuesSoFar& now) {
  const double share = now.trial.tolerance.value;
  const auto down = [&](double value) { return now.absolute ? value - *now.absolute : value * (1 - share); };
  const auto up = [&](double value) { return now.absolute ? value + *now.absolute : value * (1 + share); };
  if (now.match) return std::pair{down(*now.match), up(*now.match)};
  if (now.least && now.most) return std::pair{*now.least, *now.most};
  if (now.least) return std::pair{*now.least, up(now.absolute ? up(*now.least) : *now.least / (1 - share))};
  if (now.most) return std::pair{down(now.absolute ? down(*now.most) : *now.most / (1 + share)), *now.most};
  return std::nullopt;
}

Trial trial_for(const ValuesSoFar& now, ChosenField chosen) {
  Trial trial = now.trial;
  trial.field = chosen.field;
  trial.named = chosen.named;
  const Seconds in_a_survey = is_link(trial.field) ? link_duration_in_a_survey : duration_in_a_survey;
  trial.duration =
      now.duration.value_or(now.fields && number_of(trial.field) ? duration_of_a_chosen_field : in_a_survey);
  trial.stretch = std::max(trial.stretch, shortest_stretch);
  trial.judges = trial.judges && trial.reads;
  const double scale = flag_scale(unit_of(trial.field));
  if (now.absolute) trial.absolute_tolerance = *now.absolute * scale;
  if (const auto range = fixed_range(now)) {
    trial.least = range->first * scale;
    trial.most = range->second * scale;
  }
  return trial;
}

Result<> add_trials(ValuesSoFar& now) {
  if (now.match && (now.least || now.most))
    return fail("--match-value contradicts --min-value and --max-value", "give the one or the others");
  if (now.least && now.most && *now.least > *now.most) return fail("--min-value is above --max-value");
  if (!now.trial.loads && !now.trial.reads)
    return fail("with nogenerateload and --no-dcgm-validation there is nothing to do",
                "leave one of them out");
  for (const ChosenField chosen : now.fields.value_or(*parse_fields("all")))
    now.wanted.trials.push_back({trial_for(now, chosen), now.gpus});
  return {};
}

Result<> apply_fields(ValuesSoFar& now, Text list) {
  const auto earlier = now.fields ? add_trials(now) : Result<>{};
  return earlier.and_then([&] { return parse_fields(list); }).map([&](auto fields) {
    now.fields = std::move(fields);
  });
}

Result<> apply_gpus(ValuesSoFar& now, Text list) {
  if (trim(list).empty()) return fail("it is empty", "give indexes such as 0,1 or 0-3, or all");
  now.gpus = list;
  return {};
}

Result<> reset_switches(ValuesSoFar& now, Text /*none*/) {
  now.trial.at_maximum = now.trial.prints_tags = false;
  now.trial.reads = true;
  return {};
}

Result<> note_ignored(ValuesSoFar& now, std::string what, std::string next_step = {}) {
  Error warning{std::move(what), std::move(next_step)};
  if (std::ranges::count(now.wanted.warnings, warning) == 0)
    now.wanted.warnings.push_back(std::move(warning));
  return {};
}

template <bool Trial::* Member, bool Value>
Result<> set_switch(ValuesSoFar& now, Text /*none*/) {
  now.trial.*Member = Value;
  return {};
}

struct OwnFlag {
  Text letter;
  Text name;
  /// This is empty for a flag that takes no value.
  Text value_name;
  Text help;
  Result<> (*apply)(ValuesSoFar&, Text);
};

// clang-format off
constexpr std::array own_flags{
    OwnFlag{"-t", "--fieldId", "LIST",
            "1001 to 1012 or their names; busy, memory, processes, power, clock; or all, basic, profiling, nvlink, nonvlink "
            "(default: all). It may repeat, and takes the values that stand at the next -t or the end", apply_fields},
    OwnFlag{"-i", "--gpuIds", "LIST", "The GPUs for these fields, written as for --gpus", apply_gpus},
    OwnFlag{"-d", "--duration", "SECONDS", "For each field (default: 30 for a counter that -t chooses, else 4)",
            [](ValuesSoFar& s, Text t) { return store(s.duration, parse_span(t, 24h)); }},
    OwnFlag{"-r", "--report", "SECONDS", "For each step and reading (default: 1)",
            [](ValuesSoFar& s, Text t) { return store(s.trial.stretch, parse_span(t, 10s)); }},
    OwnFlag{"", "--mode", "LIST", "generateload, report, validate, fast, each also after no (default: all but fast)", apply_mode},
    OwnFlag{"-w", "--wait-to-check", "PERCENT", "The part of the duration whose readings are not judged (default: 0)",
            [](ValuesSoFar& s, Text t) { return store(s.trial.warm_up, parse_part(t)); }},
    OwnFlag{"", "--sync-count", "N", "How often a step is tried again after a miss (default: 1)",
            [](ValuesSoFar& s, Text t) { return store(s.trial.retries, parse_count(t, 0, 10)); }},
    OwnFlag{"", "--max-lag", "SECONDS", "How long a sensor may take to follow the load (default: 2.5)",
            [](ValuesSoFar& s, Text t) { return store(s.trial.max_lag, parse_span(t, 60s)); }},
    OwnFlag{"", "--percent-tolerance", "PERCENT", "How far a reading may be off (default: 10)",
            [](ValuesSoFar& s, Text t) { return (s.absolute.reset(), store(s.trial.tolerance, parse_part(t))); }},
    OwnFlag{"-a", "--absolute-tolerance", "VALUE", "The same as a ratio, or in MB/s, MiB, W or MHz; the later of the two counts",
            [](ValuesSoFar& s, Text t) { return store(s.absolute, parse_plain_number(t)); }},
    OwnFlag{"", "--min-value", "VALUE", "Accept a fixed range under the full load, from here",
            [](ValuesSoFar& s, Text t) { return store(s.least, parse_plain_number(t)); }},
    OwnFlag{"", "--max-value", "VALUE", "Likewise, up to here",
            [](ValuesSoFar& s, Text t) { return store(s.most, parse_plain_number(t)); }},
    OwnFlag{"-m", "--match-value", "VALUE", "Likewise, within the tolerance of this",
            [](ValuesSoFar& s, Text t) { return store(s.match, parse_plain_number(t)); }},
    OwnFlag{"", "--target-max-value", "", "Hold the full load in place of a ramp", set_switch<&Trial::at_maximum, true>},
    OwnFlag{"", "--no-dcgm-validation", "", "Only apply the loads", set_switch<&Trial::reads, false>},
    OwnFlag{"", "--dvs", "", "Print &&&& RUNNING, and PASSED, FAILED or WAIVED, for each field", set_switch<&Trial::prints_tags, true>},
    OwnFlag{"", "--reset", "", "Clear --target-max-value, --no-dcgm-validation and --dvs; it resets no GPU", reset_switches},
    OwnFlag{"", "--max-processes", "N", "How many GPUs are loaded at once (default: 0, all)",
            [](ValuesSoFar& s, Text t) { return store(s.trial.batch, parse_count(t, 0, 255)); }},
    OwnFlag{"", "--log-file", "FILE", "Write a copy of the output here (default: none)",
            [](ValuesSoFar& s, Text t) { return store(s.wanted.log_file, Result<Path>{t}); }},
    OwnFlag{"", "--log-level", "LEVEL", "Below info, the log gets only the results", apply_log_level},
    OwnFlag{"", "--cublas", "", "Ignored with a warning: the kernels are gputare's own",
            [](ValuesSoFar& s, Text) { return note_ignored(s, "--cublas is ignored: gputare's own kernels load the same pipes"); }},
    OwnFlag{"-c", "", "FILE", "Ignored with a warning: dcgmproftester never read it",
            [](ValuesSoFar& s, Text) { return note_ignored(s, "-c is ignored, as dcgmproftester ignores it", "gputare's own settings go in --config FILE"); }},
};
// clang-format on

Text flag_in(Text word) { return word.substr(0, word.find('=')); }

const OwnFlag* find_own_flag(Text word) {
  const Text name = flag_in(word);
  const auto* const flag = std::ranges::find_if(own_flags, [&](const OwnFlag& known) {
    return !name.empty() && (name == known.letter || lower_case(name) == lower_case(known.name));
  });
  return flag == own_flags.end() ? nullptr : flag;
}

bool value_follows(const OwnFlag& flag, Text word) {
  return !flag.value_name.empty() && flag_in(word) == word;
}

/// The values that were given since the last -t. Those before it are defaults, as in dcgmproftester.
class FreshValues {
 public:
  /// Returns the value to apply: a list grows, and any other value may only be repeated unchanged.
  Result<std::string> add(const OwnFlag& flag, Text name, Text value) {
    if (flag.letter == "-t") {
      std::erase_if(values_, [](const auto& each) { return !each.first->name.starts_with("--log-"); });
      return std::string{value};
    }
    const auto [known, is_new] = values_.try_emplace(&flag, value);
    if (is_new || known->second == value) return known->second;
    if (flag.value_name == "LIST") return known->second.append(",").append(value);
    return fail(
        contradiction_between(fmt::format("{} {}", name, known->second), fmt::format("{} {}", name, value)));
  }

 private:
  std::map<const OwnFlag*, std::string> values_;
};

}  // namespace

std::vector<std::string> take_own_flags(std::vector<std::string>& words,
                                        const std::function<bool(std::string_view)>& takes_a_value) {
  std::vector<std::string> own;
  std::vector<std::string> others;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const OwnFlag* const flag = find_own_flag(*word);
    auto& list = flag != nullptr ? own : others;
    list.push_back(*word);
    const bool has_value = flag != nullptr ? value_follows(*flag, *word) : takes_a_value(*word);
    if (has_value && word + 1 != words.end()) list.push_back(*++word);
  }
  words = std::move(others);
  return own;
}

Result<ValidateOptions> parse_options(std::span<const std::string> words) {
  ValuesSoFar now;
  FreshValues fresh;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (find_own_flag(*word) == nullptr)
      return fail(fmt::format("the validate command does not take '{}'", *word),
                  "fields go after -t; see gputare validate --help");
    const OwnFlag& flag = *find_own_flag(*word);
    const Text name = flag_in(*word);
    Text value = Text{*word}.substr(std::min(name.size() + 1, word->size()));
    if (flag.value_name.empty() && name != *word) return fail(fmt::format("{} takes no value", name));
    if (value_follows(flag, *word)) {
      if (++word == words.end())
        return fail(fmt::format("{} needs a value", name), "see gputare validate --help");
      value = *word;
    }
    const auto whole = fresh.add(flag, name, value);
    if (!whole) return fail(whole.error());
    if (const auto applied = flag.apply(now, *whole); !applied)
      return fail(fmt::format("{}: {}", name, applied.error().what), applied.error().next_step);
  }
  return add_trials(now).map([&] { return std::move(now.wanted); });
}

std::vector<FlagDoc> own_flag_docs() {
  std::vector<FlagDoc> docs;
  for (const OwnFlag& flag : own_flags) {
    FlagDoc& doc = docs.emplace_back(FlagDoc{
        {}, std::string{flag.value_name}, "Field flags, as in dcgmproftester", std::string{flag.help}});
    for (const auto spelling : {flag.letter, flag.name})
      if (!spelling.empty()) doc.spellings.emplace_back(spelling);
  }
  return docs;
}

}  // namespace gputare::validate
