#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/result.hpp"
#include "base/time.hpp"

namespace gputare::output {

enum class TestResult { passed, failure, error, skipped };

struct TestCase {
  /// JUnit's `classname`.
  std::string group;
  /// A name that comes twice in a group gets a number.
  std::string name;
  Seconds time{0};
  TestResult result = TestResult::passed;
  /// Why the case did not pass.
  Error reason;
  std::vector<std::string> output_lines;
};

struct TestSuite {
  std::string name;
  std::vector<std::pair<std::string, std::string>> properties;
  std::vector<TestCase> cases;
};

struct TestReport {
  std::string name;
  Seconds time{0};
  std::vector<TestSuite> suites;
};

std::string to_junit(const TestReport& report);

/// A suite whose one case is an error: `command`, such as "compare", could not do its job.
TestSuite suite_of_error(std::string command, const Error& error);

}  // namespace gputare::output
