// A record's way to the files of `gputare report`: its judged part, the checks of a validation, and every
// export. The `records` target is several times as fast, and stops at the summary of a whole run.

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "commands/validate/output.hpp"
#include "commands/validate/validate.hpp"
#include "fuzz/target.hpp"
#include "output/formats/document.hpp"
#include "output/run/exports.hpp"
#include "output/run/summary.hpp"
#include "session/rejudge.hpp"

namespace gputare::fuzz {
namespace {

constexpr auto npos = std::string_view::npos;

void check_json(std::string_view text) { require(nlohmann::json::accept(text), "it is JSON"); }

/// Takes off `text` what stands before `end`, and that too.
std::string_view take_until(std::string_view& text, std::string_view end) {
  const auto at = text.find(end);
  require(at != npos, "what was opened is closed");
  const auto taken = text.substr(0, at);
  text.remove_prefix(at + end.size());
  return taken;
}

/// Someone's text that became a tag would leave it open, or close one of ours.
void check_markup(std::string_view text) {
  require_printable(text);
  std::vector<std::string_view> open;
  while (text.find('<') != npos) {
    require(take_until(text, "<").find('>') == npos, "text holds no end of a tag");
    const auto tag = take_until(text, ">");
    const auto name = tag.substr(0, tag.find(' '));
    require(tag.find('<') == npos && std::ranges::count(tag, '"') % 2 == 0, "text stays within its quotes");
    if (name == "script") {
      const auto data = take_until(text, "</script>");
      require(tag.ends_with("json\"") && data.find('<') == npos, "a script among the results is data");
      check_json(data);
    } else if (name.starts_with('/')) {
      require(!open.empty() && open.back() == name.substr(1), "elements nest");
      open.pop_back();
    } else if (!tag.ends_with('/') && !tag.ends_with('?')) {
      open.push_back(name);
    }
  }
  require(open.empty(), "every element ends");
}

void check_page(std::string_view page) {
  take_until(page, "<body>");
  check_markup(take_until(page, "<footer>"));
}

int count_unescaped(std::string_view line, char sign) {
  int count = 0;
  for (std::size_t at = 0; at < line.size(); at += line[at] == '\\' ? 2 : 1)
    count += line[at] == sign ? 1 : 0;
  return count;
}

void check_markdown(std::string_view text) {
  require_printable(text);
  int bars = 0;
  bool fenced = false;
  for (const auto line : split(text, '\n')) {
    require(!line.starts_with("::"), "no line is a command to GitHub's runner");
    if (line == "```" || line == "```text") fenced = !fenced;
    if (fenced || line.starts_with('`')) continue;
    require(count_unescaped(line, '<') == (line.find("<br>Next: ") == npos ? 0 : 1), "no text is a tag");
    const int own = count_unescaped(line, '|');
    require(own == 0 || bars == 0 || own == bars, "a table's rows are of one width");
    bars = own;
  }
  require(!fenced, "a fence is closed");
}

void check_csv(std::string_view text) {
  require_printable(text);
  const auto columns = std::ranges::count(take_until(text, "\n"), ',');
  while (!text.empty()) {
    long commas = 0;
    bool quoted = false;
    bool starts_cell = true;
    for (const char c : take_until(text, "\n")) {
      require(!starts_cell || (c != '=' && c != '+' && c != '@'), "no cell is a formula");
      quoted = quoted != (c == '"');
      const bool ends_cell = c == ',' && !quoted;
      commas += ends_cell ? 1 : 0;
      starts_cell = ends_cell || (starts_cell && c == '"');
    }
    require(!quoted && commas == columns, "a row has a cell for each heading");
  }
}

std::string produced_by(const output::Producer& produce) {
  const Path file = scratch_folder() / "export";
  require(output::produce_file(file, produce).has_value(), "a record that was judged can be exported");
  return read_file(file, std::size_t{1} << 28U).value_or("");
}

void check_exports(const output::Contents& contents) {
  const output::Document document = contents.document();
  check_page(to_html(document));
  check_markdown(to_markdown(document));
  check_markup(to_junit(contents.junit()));
  check_csv(produced_by(contents.csv));
  check_json(produced_by(contents.trace));
}

void check_stretches(const std::vector<Stretch>& stretches) {
  Seconds last{0};
  for (const auto& [start, end] : stretches) {
    require(last <= start && start <= end, "stretches start with CMD or later, and follow each other");
    last = end;
  }
}

void check_judged_run(const output::JudgedRun& run) {
  const Summary& summary = run.summary;
  check_stretches(summary.judged_part);
  for (const Phase& phase : summary.phases) check_stretches(phase.stretches);
  if (summary.duration && summary.command_duration)
    require(*summary.duration <= *summary.command_duration * (1 + 1e-9),
            "a part is no longer than the whole");
  require_printable(render_summary(summary, {}, run.timeline));
  require(summary_json(summary).find("\"garbled\"") == npos, "every figure is finite");
  check_exports(contents_of(run));
}

void check_validation(const validate::Validation& validation, const output::JudgedRun& run) {
  using validate::CheckResult;
  for (const validate::FieldCheck& check : validation.checks) {
    require(check.result != CheckResult::failed || !check.reason.what.empty(), "a failure says why");
    require(check.result != CheckResult::passed || !check.points.empty(), "a pass rests on a reading");
  }
  if (exit_code_of(validation, run.summary) == exit_code::ok)
    require(validation.complete && validation.count(CheckResult::failed) == 0,
            "only a whole validation with no failure exits 0");
  require_printable(render_validation(validation, run.summary, {}));
  check_json(validation_json(validation, run.summary));
  check_exports(validation_contents(validation, run));
}

void check_report(std::string_view text) {
  const Path record = scratch_file("run.jsonl", text);
  TimelineFold fold{page_detail};
  validate::StoredValidation stored;
  auto summary = judge_record(
      record, [](Policy&) {},
      [&](const Event& event) {
        fold.observe(event);
        stored.observe(event);
      });
  if (!summary) return;
  const output::JudgedRun run{std::move(*summary), std::move(fold).finish(record)};
  if (const auto validation = stored.finish()) {
    check_validation(*validation, run);
  } else {
    check_judged_run(run);
  }
}

Texts report_seeds() {
  const auto with = [](std::string record, std::string_view key, std::string_view instead) {
    return record.replace(record.find(key), key.size(), instead);
  };
  const auto wanting = [&](const std::string& record, std::string_view part) {
    return with(record, R"("fail_on")", fmt::format(R"({},"fail_on")", part));
  };
  const std::string validation = with(seed_record({"start", "validation", "end"}), R"("command":["b"])",
                                      R"("command":["gputare","load","--serve"])");
  return {wanting(seed_record({"start", "quiet", "end"}), R"("phase":"timed","window":"json:f:/a,/b")"),
          wanting(seed_record({"start", "quiet", "troubled", "end"}), R"("phase":"rest")"),
          wanting(seed_record({"start", "windows", "end"}),
                  R"("from_unix_seconds":1798183091,"to_unix_seconds":1798183093.5)"),
          seed_record({"start", "troubled", "end"}),
          seed_record({"job", "end"}),
          validation,
          with(validation, R"("field":"busy")", R"("field":"power")"),
          with(validation, R"("field":"busy")", R"("field":"clock")")};
}

const Registration reports{[] {
  return Target{
      "reports",
      check_report,
      report_seeds,
      {"</script>",   "<b>",         "\\\"",    "&",         "|",         "```",       "::",
       "=1+",         ",",           ";@",      "\\n",       "\\\\",      "timed",     "GPU-b",
       "device-lost", "in-use",      "amd",     "memory",    "processes", "sm-active", "tensor-active",
       "dram-active", "fp64-active", "pcie-tx", "nvlink-rx", "alone",     "aftermath", "tensor"},
      100};
}};

}  // namespace
}  // namespace gputare::fuzz
