// Google Benchmark flushes its JSON file after each case, whatever it shows on the console. So that file is
// pointed at the pipe, and gputare writes the file that the user asked for.
//
// Each flag has a variable of the same name in capitals, which the flag overrides. A variable also reaches a
// suite behind a wrapper that passes no arguments on, so gputare sets the variables and amends only the flags
// that the user has typed.

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <tuple>
#include <utility>

#include "base/text.hpp"
#include "judge/metrics/document.hpp"
#include "judge/metrics/formats.hpp"
#include "session/suite/suite.hpp"

namespace gputare {
namespace {

constexpr std::string_view benchmark_flag_prefix = "--benchmark_";

std::string variable_of_flag(std::string_view name) {
  std::string variable = fmt::format("BENCHMARK_{}", name);
  for (char& c : variable) c = static_cast<char>(std::toupper(c));
  return variable;
}

/// The value that this word gives the flag. A switch may have none, and is then on.
std::optional<std::string> value_in_word(std::string_view word, std::string_view name) {
  const std::string flag = fmt::format("{}{}", benchmark_flag_prefix, name);
  if (word == flag) return "";
  if (!word.starts_with(flag + '=')) return std::nullopt;
  return std::string{word.substr(flag.size() + 1)};
}

std::optional<std::string> benchmark_flag(const CommandWords& command, std::string_view name) {
  auto value = environment_variable(variable_of_flag(name).c_str());
  for (const std::string& word : command.words())
    if (auto typed = value_in_word(word, name)) value = std::move(typed);
  return value;
}

bool is_switched_on(const std::optional<std::string>& value) {
  constexpr auto off = std::to_array<std::string_view>({"0", "f", "n", "false", "no", "off"});
  return value && std::ranges::count(off, lower_case(*value)) == 0;
}

void set_benchmark_flag(Suite::Launch& launch, std::string_view name, const std::string& value) {
  launch.environment.push_back({variable_of_flag(name), value});
  for (std::string& word : launch.command)
    if (value_in_word(word, name)) word = fmt::format("{}{}={}", benchmark_flag_prefix, name, value);
}

/// The filter is a POSIX extended expression, in which a backslash before ] or } is an error.
std::string as_literal(std::string_view text) {
  std::string literal;
  for (const char c : text) {
    if (std::string_view{R"(.[\()*+?{|^$)"}.find(c) != std::string_view::npos) literal += '\\';
    literal += c;
  }
  return literal;
}

/// A family's name is given once, as in ^(gemm/(1|2)|copy)$, so that thousands of cases fit.
std::string filter_for(const CaseNames& cases) {
  std::vector<std::string> choices;
  std::map<std::string, std::vector<std::string>> families;
  for (const std::string& name : cases) {
    const auto slash = name.find('/');
    if (slash == std::string::npos || slash + 1 == name.size()) {
      choices.push_back(as_literal(name));
    } else {
      families[name.substr(0, slash)].push_back(as_literal(name.substr(slash + 1)));
    }
  }
  for (const auto& [family, rests] : families)
    choices.push_back(fmt::format("{}/({})", as_literal(family), join(rests, "|")));
  return fmt::format("^({})$", join(choices, "|"));
}

// The reporter indents each row in this way, and escapes the newlines in its strings.
constexpr std::string_view start_of_rows = "\n  \"benchmarks\": [";
constexpr std::string_view start_of_row = "\n    {\n";
constexpr std::string_view end_of_row = "\n    }";

/// One repetition or aggregate. Rows are merged as text, since they may hold a bare NaN.
struct BenchmarkRow {
  std::size_t start = 0;
  std::string text;
  Document fields;

  [[nodiscard]] std::size_t end() const { return start + text.size(); }
  [[nodiscard]] std::string name() const { return text_member(fields, "run_name"); }
  /// The fit of a family's complexity has rows of its own, which belong to no case.
  [[nodiscard]] bool is_a_fit() const { return fields.contains("big_o") || fields.contains("rms"); }
  [[nodiscard]] double number(std::string_view key) const {
    return number_of(member(fields, key)).value_or(0);
  }
  [[nodiscard]] std::pair<double, double> place() const {
    return {number("family_index"), number("per_family_instance_index")};
  }
};

std::optional<BenchmarkRow> next_row(std::string_view text, std::size_t from) {
  const auto start = text.find(start_of_row, from);
  const auto end = start == std::string_view::npos ? start : text.find(end_of_row, start);
  if (end == std::string_view::npos) return std::nullopt;
  const auto row = text.substr(start, end + end_of_row.size() - start);
  return BenchmarkRow{start, std::string{row}, parse_document(row).value_or(Document{})};
}

/// A filter numbers the families and their cases anew, so a repeated row takes its numbers from the first.
std::string with_place_of(const BenchmarkRow& first, std::string row) {
  for (const std::string_view key : {"family_index", "per_family_instance_index"}) {
    const std::string label = fmt::format("\n      \"{}\": ", key);
    if (const auto at = row.find(label); at != std::string::npos)
      row.replace(at, row.find(',', at) - at, fmt::format("{}{}", label, first.number(key)));
  }
  return row;
}

Error interleaving_error() {
  return {"--suite cannot tell when a case ran, since the suite interleaves its cases at random",
          "leave out --benchmark_enable_random_interleaving"};
}

class GoogleBenchmark final : public Suite {
 public:
  using Suite::Suite;

  Result<> read_flags() {
    if (is_switched_on(benchmark_flag(command(), "enable_random_interleaving")))
      return fail(interleaving_error());
    if (command().has_elsewhere("--benchmark_out"))
      return fail("--suite can change --benchmark_out only in the last command of a shell line",
                  "make the suite the line's last command");
    if (merges() && benchmark_flag(command(), "format") == "json") print_result_at_the_end();
    const std::string file = benchmark_flag(command(), "out").value_or("");
    if (file.empty()) return {};
    if (const auto format = benchmark_flag(command(), "out_format"); format.value_or("json") != "json")
      return fail(
          fmt::format("--suite needs the suite's file in JSON, and --benchmark_out_format is {}", *format),
          fmt::format("leave that flag out; --benchmark_format={} prints the same table", *format));
    return add_result_file("--benchmark_out", file);
  }

  Result<Launch> begin(const Path& pipe, const CaseNames& only) override {
    run_ = {.is_whole = only.empty()};
    if (run_.is_whole && !result_files().empty())
      if (auto opened = open_copy(result_files().front()); !opened) return fail(opened.error());

    Launch launch{command().words()};
    set_benchmark_flag(launch, "out", pipe);
    set_benchmark_flag(launch, "out_format", "json");
    if (prints_its_result()) set_benchmark_flag(launch, "format", "console");
    if (const std::string filter = filter_for(only);
        !only.empty() && filter.size() <= longest_choice_of_cases)
      set_benchmark_flag(launch, "filter", filter);
    launch.command = command().command_with(launch.command);
    return launch;
  }

  std::vector<Boundary> follow(std::string_view bytes) override {
    copy_to_file(bytes);
    run_.text += bytes;
    std::vector<Boundary> boundaries;
    while (true) {
      auto row = next_row(run_.text, run_.read_to);
      const auto unread = std::string_view{run_.text}.substr(0, row ? row->start : std::string_view::npos);
      // A wrapper may run several programs, each of which starts a list of rows.
      if (const auto list = unread.find(start_of_rows, run_.read_to); list != std::string_view::npos) {
        run_.read_to = list + start_of_rows.size();
        run_.last_place.reset();
        boundaries.emplace_back();
      } else if (row) {
        take_row(std::move(*row), boundaries);
      } else {
        return boundaries;
      }
    }
  }

  Result<std::vector<Metric>> figures() override {
    if (run_.is_interleaved) return fail(interleaving_error());
    if (run_.text.empty())
      return fail(
          "Google Benchmark reported no case",
          "check its filter; a wrapper must keep the variable BENCHMARK_OUT, and give no --benchmark_out "
          "of its own");
    Document rows = Document::array();
    for (const BenchmarkRow& row : run_.rows) rows.push_back(row.fields);
    const Document document{{"context", Document::object()}, {"benchmarks", std::move(rows)}};
    return recognise_metrics(document).map_error([](const Error& cause) {
      return Error{"the suite's result gives no figure: " + cause.what, "run the suite by itself to see why"};
    });
  }

  std::vector<Error> end(const CaseNames& counted) override {
    Progress run = std::exchange(run_, {});
    if (run.is_whole) set_result(std::move(run.text));
    if (run.copy_error) return {cannot_write_result(result_files().front(), *run.copy_error)};
    if (run.is_whole || !merges() || counted.empty()) return {};
    return merge(run.rows, counted);
  }

 private:
  struct Progress {
    bool is_whole = true;
    std::string text;
    std::size_t read_to = 0;
    std::vector<BenchmarkRow> rows;
    std::optional<std::pair<double, double>> last_place;
    bool is_interleaved = false;
    UniqueFd copy;
    std::optional<SystemError> copy_error;
  };

  Result<> open_copy(const Path& file) {
    run_.copy = UniqueFd{::open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)};
    return run_.copy ? Result<>{} : fail(cannot_write_result(file, last_error().value()));
  }

  // An earlier result stays until the suite has started, and the file then grows as it would without gputare.
  void copy_to_file(std::string_view bytes) {
    if (!run_.copy || run_.copy_error) return;
    if (run_.text.empty()) std::ignore = ::ftruncate(run_.copy.get(), 0);
    if (const auto written = write_all(run_.copy.get(), bytes); !written) run_.copy_error = written.error();
  }

  void take_row(BenchmarkRow row, std::vector<Boundary>& boundaries) {
    run_.read_to = row.end();
    if (row.is_a_fit()) return;
    // Only their order shows that a wrapper has had the cases' repetitions interleaved.
    if (row.place() < run_.last_place && row.number("repetitions") > 1) run_.is_interleaved = true;
    if (row.place() != run_.last_place || row.name() != run_.rows.back().name())
      boundaries.push_back(member(row.fields, "skipped") == true ? Boundary{} : row.name());
    run_.last_place = row.place();
    run_.rows.push_back(std::move(row));
  }

  /// Puts the rows of the counted cases where their earlier rows were.
  std::vector<Error> merge(const std::vector<BenchmarkRow>& later, const CaseNames& counted) {
    std::map<std::string, std::vector<std::string>> unplaced;
    for (const BenchmarkRow& row : later) unplaced[row.name()].push_back(row.text);
    std::string merged;
    std::size_t done = 0;
    std::optional<double> amended_family;
    bool has_stale_fit = false;
    while (const auto row = next_row(result(), done)) {
      const std::string_view between = std::string_view{result()}.substr(done, row->start - done);
      done = row->end();
      if (row->is_a_fit() || !counted.contains(row->name())) {
        has_stale_fit = has_stale_fit || (row->is_a_fit() && amended_family == row->place().first);
        merged.append(between).append(row->text);
      } else if (auto rows = unplaced.extract(row->name())) {
        amended_family = row->place().first;
        for (std::string& text : rows.mapped()) text = with_place_of(*row, std::move(text));
        merged.append(between).append(join(rows.mapped(), ","));
      } else if (between != ",") {
        merged.append(between);
      }
    }
    auto warnings = amend_result(merged + result().substr(done));
    if (has_stale_fit && (prints_its_result() || !result_files().empty()))
      warnings.push_back(
          {"the BigO and RMS rows of the suite's result are still fitted to the first attempt"});
    return warnings;
  }

  Progress run_;
};

}  // namespace

Result<std::unique_ptr<Suite>> make_google_benchmark(CommandWords command, bool merges) {
  auto suite = std::make_unique<GoogleBenchmark>(std::move(command), merges);
  if (const auto read = suite->read_flags(); !read) return fail(read.error());
  return std::unique_ptr<Suite>{std::move(suite)};
}

}  // namespace gputare
