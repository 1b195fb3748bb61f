#include "output/formats/junit.hpp"

#include <fmt/format.h>

#include <map>

#include "output/formats/escape.hpp"

namespace gputare::output {
namespace {

struct Tally {
  int tests = 0;
  std::map<TestResult, int> results;
  Seconds time{0};

  void add(const TestCase& test) {
    ++tests;
    ++results[test.result];
    time += test.time;
  }

  std::string attributes() {
    return fmt::format(R"(tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3f}")", tests,
                       results[TestResult::failure], results[TestResult::error], results[TestResult::skipped],
                       time.count());
  }
};

std::string_view element_of(TestResult result) {
  if (result == TestResult::skipped) return "skipped";
  return result == TestResult::failure ? "failure" : "error";
}

std::string case_xml(const TestCase& test, int use) {
  std::string children;
  if (test.result != TestResult::passed)
    children = fmt::format(R"(<{0} message="{1}">{2}</{0}>)", element_of(test.result),
                           xml_text(test.reason.what), xml_text(test.reason.next_step));
  std::string output;
  for (const std::string& line : test.output_lines) output += xml_text(line) + '\n';
  if (!output.empty()) children += fmt::format("<system-out>{}</system-out>", output);
  return fmt::format("    <testcase classname=\"{}\" name=\"{}{}\" time=\"{:.3f}\">{}</testcase>\n",
                     xml_text(test.group), xml_text(test.name), use > 1 ? fmt::format(" ({})", use) : "",
                     test.time.count(), children);
}

std::string properties_xml(const TestSuite& suite) {
  std::string properties;
  for (const auto& [name, value] : suite.properties)
    properties += fmt::format(R"(<property name="{}" value="{}"/>)", xml_text(name), xml_text(value));
  return properties.empty() ? "" : fmt::format("    <properties>{}</properties>\n", properties);
}

}  // namespace

std::string to_junit(const TestReport& report) {
  Tally all;
  // CI servers tell cases apart by their group and name, even across suites.
  std::map<std::pair<std::string, std::string>, int> uses;
  std::string suites;
  for (const TestSuite& suite : report.suites) {
    Tally own;
    std::string body = properties_xml(suite);
    for (const TestCase& test : suite.cases) {
      own.add(test);
      all.add(test);
      body += case_xml(test, ++uses[{test.group, test.name}]);
    }
    suites += fmt::format("  <testsuite name=\"{}\" {}>\n{}  </testsuite>\n", xml_text(suite.name),
                          own.attributes(), body);
  }
  all.time = report.time;
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"{}\" {}>\n{}</testsuites>\n",
      xml_text(report.name), all.attributes(), suites);
}

TestSuite suite_of_error(std::string command, const Error& error) {
  TestSuite suite{.name = "gputare"};
  suite.cases.push_back(
      {.group = "gputare", .name = std::move(command), .result = TestResult::error, .reason = error});
  return suite;
}

}  // namespace gputare::output
