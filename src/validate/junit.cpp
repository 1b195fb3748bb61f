#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "validate/exports.hpp"

namespace gputare::validate {
namespace {

/// XML 1.0 cannot hold control characters even as references, nor U+FFFE and U+FFFF.
std::string xml_text(std::string_view text) {
  static const std::map<std::string_view, std::string_view> escapes{{"&", "&amp;"},
                                                                    {"<", "&lt;"},
                                                                    {">", "&gt;"},
                                                                    {"\"", "&quot;"},
                                                                    {"\xef\xbf\xbe", "\\ufffe"},
                                                                    {"\xef\xbf\xbf", "\\uffff"}};
  const std::string plain = printable(text);
  std::string escaped;
  for (std::string_view rest = plain; !rest.empty();) {
    const auto escape =
        std::ranges::find_if(escapes, [&](const auto& entry) { return rest.starts_with(entry.first); });
    escaped += escape == escapes.end() ? rest.substr(0, 1) : escape->second;
    rest.remove_prefix(escape == escapes.end() ? 1 : escape->first.size());
  }
  return escaped;
}

struct Suite {
  int tests = 0;
  int failures = 0;
  int errors = 0;
  int skipped = 0;
  Seconds time{0};
  std::string body;
  /// A field may be tried twice, and a case's name must be its own.
  std::map<std::string, int> uses;

  [[nodiscard]] std::string counts() const {
    return fmt::format(R"(tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3f}")", tests, failures,
                       errors, skipped, time.count());
  }

  void add_case(std::string_view group, std::string name, Seconds length, std::string_view children) {
    if (const int use = ++uses[name]; use > 1) name += fmt::format(" ({})", use);
    ++tests;
    time += length;
    body += fmt::format("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">{}</testcase>\n", group,
                        xml_text(name), length.count(), children);
  }
};

std::string reason_element(std::string_view element, const Error& reason) {
  return fmt::format(R"(<{0} message="{1}">{2}</{0}>)", element, xml_text(reason.what),
                     xml_text(reason.next_step));
}

std::string readings_element(const FieldCheck& check) {
  std::string lines;
  for (const Point& point : check.points)
    lines += fmt::format("{}: expected {}, measured {}\n", name_of(point.role),
                         point.expected ? value_text(*point.expected, point.unit) : "-",
                         point.measured ? value_text(*point.measured, point.unit)
                                        : std::string{name_of(point.measured.error())});
  return lines.empty() ? "" : fmt::format("<system-out>{}</system-out>", lines);
}

void add_check(Suite& suite, const FieldCheck& check, bool simulated) {
  if (suite.tests == 0)
    suite.body = fmt::format(
        R"(    <properties><property name="uuid" value="{}"/><property name="model" value="{}"/><property name="simulated" value="{}"/></properties>)"
        "\n",
        xml_text(check.gpu.uuid), xml_text(check.gpu.name), simulated);
  std::string outcome;
  if (check.result == CheckResult::failed) {
    ++suite.failures;
    outcome = reason_element("failure", check.reason);
  } else if (check.load_failed) {
    ++suite.errors;
    outcome = reason_element("error", check.reason);
  } else if (check.result != CheckResult::passed) {
    ++suite.skipped;
    outcome =
        reason_element("skipped", check.result == CheckResult::unjudged ? Error{"no judgement was asked for"}
                                                                        : check.reason);
  }
  suite.add_case(fmt::format("gpu{}", check.gpu.index), title_of(check.field), check.duration,
                 outcome + readings_element(check));
}

std::vector<Error> junit_errors(const Validation& validation, const Summary& run) {
  auto errors = errors_of(validation, run);
  // Skipped cases alone would show as green.
  const int code = exit_code_of(validation, run);
  if (errors.empty() && code != exit_code::ok && code != exit_code::wrong_telemetry)
    errors.push_back({fmt::format("what was asked for could not all be checked (exit code {})", code)});
  return errors;
}

}  // namespace

std::string validation_junit(const Validation& validation, const Summary& run) {
  constexpr int no_gpu = -1;
  std::map<int, Suite> suites;
  for (const FieldCheck& check : validation.checks) add_check(suites[check.gpu.index], check, run.simulated);
  for (const Error& error : junit_errors(validation, run)) {
    ++suites[no_gpu].errors;
    suites[no_gpu].add_case("gputare", "validate", 0s, reason_element("error", error));
  }
  Suite all{.time = run.duration.value_or(0s)};
  for (const auto& [index, suite] : suites) {
    all.tests += suite.tests;
    all.failures += suite.failures;
    all.errors += suite.errors;
    all.skipped += suite.skipped;
    all.body +=
        fmt::format("  <testsuite name=\"{}\" {}>\n{}  </testsuite>\n",
                    index == no_gpu ? "gputare" : fmt::format("GPU {}", index), suite.counts(), suite.body);
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"gputare validate\" "
      "{}>\n{}</testsuites>\n",
      all.counts(), all.body);
}

}  // namespace gputare::validate
