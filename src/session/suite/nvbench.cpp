// nvbench takes any number of outputs. gputare adds two: a Markdown log into the pipe, whose lines are
// flushed as each state starts, and a JSON file, which is written at the end.

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <iterator>
#include <map>
#include <utility>

#include "base/os/scratch_file.hpp"
#include "base/stats/statistics.hpp"
#include "base/text.hpp"
#include "judge/metrics/document.hpp"
#include "judge/metrics/formats.hpp"
#include "judge/metrics/spec.hpp"
#include "session/suite/suite.hpp"

namespace gputare {
namespace {

using Arguments = std::vector<std::string>;

constexpr std::size_t largest_nvbench_result = std::size_t{256} << 20U;

/// The name that `recognise_metrics` gives a state.
std::string name_of_case(std::string_view benchmark, std::string_view axes) {
  return fmt::format("{}{}{}", benchmark, axes.empty() ? "" : "/", axes);
}

std::string name_of_state(const Document& benchmark, const Document& state) {
  return name_of_case(text_member(benchmark, "name"), text_member(state, "name"));
}

/// Reads "[3/8] copy [Device=0 Elements=2^20]". Early versions do not count the states.
std::string state_in_log(std::string_view text) {
  if (const auto count = text.find("] "); text.starts_with('[') && count != std::string_view::npos)
    text.remove_prefix(count + 2);
  auto axes = text.find(" [Device=");
  if (axes == std::string_view::npos) axes = text.find(" [");
  if (axes == std::string_view::npos || !text.ends_with(']')) return std::string{text};
  return name_of_case(text.substr(0, axes), text.substr(axes + 2, text.size() - axes - 3));
}

/// The log's account of one state, which is all that is left of it after a crash.
struct LoggedState {
  std::string name;
  std::optional<double> seconds;
  std::optional<std::string> failure;
  bool is_skipped = false;

  void read(std::string_view level, std::string_view text) {
    if (level == "Skip:") is_skipped = true;
    if (level == "Fail:") failure = "the case failed: " + printable(text);
    // The first time is the one that counts, as in "Pass: Cold: 0.250000ms GPU, ...".
    const auto words = split(text, ' ');
    if (level != "Pass:" || seconds || words.size() < 2 || !words[1].ends_with("ms")) return;
    if (const auto time = parse_real(words[1].substr(0, words[1].size() - 2))) seconds = *time / 1e3;
  }
};

/// Makes the case of a state that may have run several times. `exact` has its times from the JSON result.
Metric figure_of_state(const std::vector<const LoggedState*>& runs, std::vector<double> exact) {
  Metric figure{.name = runs.front()->name, .unit = "s", .grounds = Grounds::wording};
  std::vector<double> logged;
  for (const LoggedState* const run : runs) {
    if (run->seconds) logged.push_back(*run->seconds);
    if (!run->failure) continue;
    figure.error = Error{*run->failure, "mend it, or leave it out with --benchmark and --axis"};
    figure.flaw = Flaw::unfinished_work;
    return figure;
  }
  if (exact.empty() && logged.empty()) {
    figure.error = Error{"nvbench gave it no time"};
  } else {
    figure.value = median_of(exact.empty() ? std::move(logged) : std::move(exact));
  }
  return figure;
}

/// Returns the --axis that chooses this value, unless nvbench would read its text as a list or a range.
std::optional<std::string> axis_argument(const Document& benchmark, const Document& value) {
  const std::string name = text_member(value, "name");
  const std::string text = text_member(value, "value");
  if (text.empty() || trim(text) != text || (name + text).find_first_of("[],:") != std::string::npos ||
      name.find('=') != std::string::npos)
    return std::nullopt;
  for (const Document& axis : member(benchmark, "axes"))
    if (text_member(axis, "name") == name && text_member(axis, "flags") == "pow2")
      return fmt::format("{}[pow2]={:.0f}", name, std::log2(parse_real(text).value_or(1)));
  return fmt::format("{}={}", name, text);
}

/// The arguments that narrow a benchmark down to this state.
Arguments arguments_of_state(const Document& benchmark, const Document& state) {
  Arguments arguments;
  if (text_member(state, "name").starts_with("Device="))
    arguments = {"--devices", fmt::to_string(number_of(member(state, "device")).value_or(0))};
  for (const Document& value : member(state, "axis_values"))
    if (auto axis = axis_argument(benchmark, value)) arguments.insert(arguments.end(), {"--axis", *axis});
  return arguments;
}

struct NvbenchOutput {
  std::string flag;
  std::string file;

  [[nodiscard]] bool is_json() const { return flag.starts_with("--json"); }
  [[nodiscard]] bool is_a_stream() const { return file == "stdout" || file == "stderr" || is_stream(file); }
};

/// A command line by the scopes of its options. One that follows a --benchmark is for that benchmark alone.
struct NvbenchArguments {
  /// The program, and the options that are for all benchmarks.
  Arguments common;
  /// Each --benchmark, with its options.
  std::vector<Arguments> benchmarks;
  std::vector<NvbenchOutput> outputs;

  explicit NvbenchArguments(const Arguments& words) {
    constexpr auto output_flags =
        std::to_array<std::string_view>({"--json", "--jsonbin", "--csv", "--markdown", "--md"});
    for (std::size_t at = 0; at < words.size(); ++at) {
      const std::string& word = words[at];
      if (std::ranges::count(output_flags, word) > 0 && at + 1 < words.size()) {
        outputs.push_back({word, words[++at]});
        continue;
      }
      if (word == "--benchmark" || word == "-b") benchmarks.emplace_back();
      const bool is_common = benchmarks.empty() || word == "--quiet" || word == "-q" || word == "--color";
      (is_common ? common : benchmarks.back()).push_back(word);
    }
  }
};

class Nvbench final : public Suite {
 public:
  using Suite::Suite;
  Nvbench(const Nvbench&) = delete;
  Nvbench& operator=(const Nvbench&) = delete;
  ~Nvbench() override { remove_json_file(); }

  Result<> read_flags() {
    for (const NvbenchOutput& output : typed_.outputs) {
      if (!merges() || !output.is_json()) continue;
      if (output.file == "stdout") {
        print_result_at_the_end();
      } else if (auto added =
                     add_result_file(output.flag, output.file == "stderr" ? "/dev/stderr" : output.file);
                 !added) {
        return added;
      }
    }
    return {};
  }

  Result<Launch> begin(const Path& pipe, const CaseNames& only) override {
    remove_json_file();
    ++runs_;
    run_ = {.is_whole = only.empty(), .json_file = pipe.native() + ".json"};
    run_.json_lock = create_scratch_file(run_.json_file);
    if (!run_.json_lock)
      return fail(fmt::format("cannot create {}: {}", run_.json_file.native(), last_error().value().text()),
                  "make room in $TMPDIR or /tmp");

    Arguments words = typed_.common;
    for (const Arguments& benchmark : benchmarks_for(only))
      words.insert(words.end(), benchmark.begin(), benchmark.end());
    for (const NvbenchOutput& output : typed_.outputs)
      if (const auto file = place_for(output)) words.insert(words.end(), {output.flag, *file});
    words.insert(words.end(), {"--markdown", pipe, "--json", run_.json_file});
    return Launch{command().command_with(words)};
  }

  std::vector<Boundary> follow(std::string_view bytes) override {
    constexpr std::size_t width_of_level = 5;
    std::vector<Boundary> boundaries;
    run_.unread += bytes;
    auto lines = split(run_.unread, '\n');
    std::string rest{lines.back()};
    lines.pop_back();
    for (const std::string_view line : lines) {
      const auto level = trim(line.substr(0, width_of_level));
      const auto text = trim(line.substr(std::min(line.size(), width_of_level)));
      if (level == "Run:" || line == "```") {
        const bool is_a_case = run_.is_in_a_state && !run_.states.back().is_skipped;
        boundaries.push_back(is_a_case ? run_.states.back().name : Boundary{});
        run_.is_in_a_state = level == "Run:";
        if (run_.is_in_a_state) run_.states.push_back({state_in_log(text)});
      } else if (run_.is_in_a_state) {
        run_.states.back().read(level, text);
      }
    }
    run_.unread = std::move(rest);
    return boundaries;
  }

  Result<std::vector<Metric>> figures() override {
    run_.text = read_file(run_.json_file, largest_nvbench_result).value_or("");
    run_.document = parse_document(run_.text).value_or(Document{});
    if (run_.is_in_a_state) run_.states.back().failure = "the suite ended during this case";
    std::map<std::string, std::vector<double>> exact;
    for (const Metric& metric : recognise_metrics(run_.document).value_or(std::vector<Metric>{}))
      if (metric.value) exact[metric.name].push_back(*metric.value);
    std::map<std::string, std::vector<const LoggedState*>> by_name;
    for (const LoggedState& state : run_.states)
      if (!state.is_skipped) by_name[state.name].push_back(&state);

    std::vector<Metric> metrics;
    for (const LoggedState& state : run_.states)
      if (const auto runs = by_name.extract(state.name))
        metrics.push_back(figure_of_state(runs.mapped(), std::move(exact[state.name])));
    if (!metrics.empty()) return metrics;
    return fail("nvbench reported no case",
                "check that it has a state that is not skipped; a wrapper must pass its arguments on");
  }

  std::vector<Error> end(const CaseNames& counted) override {
    remove_json_file();
    Progress run = std::exchange(run_, {});
    if (run.is_whole) {
      learn_choices(run.document);
      set_result(std::move(run.text));
    }
    if (run.is_whole || !merges() || counted.empty()) return {};
    auto warnings = merge(run.document, counted);
    for (const NvbenchOutput& output : typed_.outputs)
      if (!output.is_json() && !output.is_a_stream())
        warnings.push_back({fmt::format("{} is of the first attempt, and the repeated cases are in {}",
                                        output.file, beside(output)),
                            "only a file of --json gets each case's last result"});
    return warnings;
  }

 private:
  struct Progress {
    bool is_whole = true;
    Path json_file;
    UniqueFd json_lock;
    std::string unread;
    std::vector<LoggedState> states;
    bool is_in_a_state = false;
    std::string text;
    Document document;
  };

  void remove_json_file() {
    if (run_.json_lock) ::unlink(run_.json_file.c_str());
    run_.json_lock.reset();
  }

  [[nodiscard]] std::string beside(const NvbenchOutput& output) const {
    return with_tag(output.file, fmt::format("attempt{}", runs_));
  }

  /// Where this run writes one of the user's outputs, if it does. --jsonbin keeps its samples in a folder
  /// that is named after its file, so a retry needs a file of its own for them.
  [[nodiscard]] std::optional<std::string> place_for(const NvbenchOutput& output) const {
    if (output.is_a_stream()) return merges() && output.is_json() ? std::nullopt : std::optional{output.file};
    if (run_.is_whole) return output.file;
    if (!merges() || output.flag == "--json") return std::nullopt;
    return beside(output);
  }

  /// A state's name rounds its numbers and may have blanks in its axes, so only a result says how to choose
  /// it.
  void learn_choices(const Document& document) {
    const Document& benchmarks = member(document, "benchmarks");
    choices_.clear();
    CaseNames names;
    for (std::size_t index = 0; benchmarks.is_array() && index < benchmarks.size(); ++index) {
      const Document& benchmark = benchmarks[index];
      const std::string name = text_member(benchmark, "name");
      // nvbench takes a name that starts with a digit for an index, and of two equal names it finds the
      // first.
      const bool is_plain = names.insert(name).second && name.find_first_of("0123456789") != 0;
      const Arguments head = typed_.benchmarks.size() == benchmarks.size()
                                 ? typed_.benchmarks[index]
                                 : Arguments{"--benchmark", is_plain ? name : std::to_string(index)};
      for (const Document& state : member(benchmark, "states")) {
        Arguments choice = head;
        std::ranges::move(arguments_of_state(benchmark, state), std::back_inserter(choice));
        choices_.emplace(name_of_state(benchmark, state), std::move(choice));
      }
    }
  }

  /// One --benchmark for each case, or the user's own if the cases cannot be chosen.
  [[nodiscard]] std::vector<Arguments> benchmarks_for(const CaseNames& only) const {
    std::set<Arguments> chosen;
    std::size_t length = 0;
    for (const std::string& name : only) {
      const auto [first, last] = choices_.equal_range(name);
      if (first == last) return typed_.benchmarks;
      for (auto choice = first; choice != last; ++choice)
        if (chosen.insert(choice->second).second) length += join(choice->second, "' '").size();
    }
    if (chosen.empty() || length > longest_choice_of_cases) return typed_.benchmarks;
    return {chosen.begin(), chosen.end()};
  }

  /// Puts the states of the counted cases in place of their earlier ones.
  std::vector<Error> merge(const Document& later, const CaseNames& counted) {
    std::map<std::string, std::deque<const Document*>> repeated;
    for (const Document& benchmark : member(later, "benchmarks"))
      for (const Document& state : member(benchmark, "states"))
        if (const auto name = name_of_state(benchmark, state); counted.contains(name))
          repeated[name].push_back(&state);
    Document merged = parse_document(result()).value_or(Document{});
    if (repeated.empty() || !member(merged, "benchmarks").is_array()) {
      if (result_files().empty() && !prints_its_result()) return {};
      return {
          {"the suite's JSON result is still the first attempt's, since nvbench wrote none to amend it "
           "with"}};
    }
    for (Document& benchmark : merged["benchmarks"]) {
      if (!member(benchmark, "states").is_array()) continue;
      for (Document& state : benchmark["states"]) {
        auto& states = repeated[name_of_state(benchmark, state)];
        if (states.empty()) continue;
        state = *states.front();
        states.pop_front();
      }
    }
    return amend_result(merged.dump(2) + '\n');
  }

  const NvbenchArguments typed_{command().words()};
  /// The arguments that run each state of the last whole run.
  std::multimap<std::string, Arguments> choices_;
  int runs_ = 0;
  Progress run_;
};

}  // namespace

Result<std::unique_ptr<Suite>> make_nvbench(CommandWords command, bool merges) {
  auto suite = std::make_unique<Nvbench>(std::move(command), merges);
  if (const auto read = suite->read_flags(); !read) return fail(read.error());
  return std::unique_ptr<Suite>{std::move(suite)};
}

}  // namespace gputare
