#include "session/config/flags/export.hpp"

#include <array>

#include "session/config/values.hpp"

namespace gputare {

std::span<const Option> export_flags() {
  constexpr unsigned of_a_record =
      command::run | command::start | command::stop | command::report | command::validate;
  constexpr unsigned with_a_result = of_a_record | command::experiments;
  // clang-format off
  static constexpr std::array flags{
      Option{"html", "FILE", "Exports", "One page with the result and its charts, which needs no network",
             with_a_result, [](Options& o, Text t) { return store(o.exports.html, parse_text(t)); }, Option::Kind::path},
      Option{"markdown", "FILE", "Exports", "The result as Markdown; it is appended if FILE is $GITHUB_STEP_SUMMARY",
             with_a_result, [](Options& o, Text t) { return store(o.exports.markdown, parse_text(t)); }, Option::Kind::path},
      Option{"junit", "FILE", "Exports", "The result as JUnit XML",
             with_a_result, [](Options& o, Text t) { return store(o.exports.junit, parse_text(t)); }, Option::Kind::path},
      Option{"csv", "FILE", "Exports", "A row for each sample of a run, or for each run or point of an experiment",
             with_a_result, [](Options& o, Text t) { return store(o.exports.csv, parse_text(t)); }, Option::Kind::path},
      Option{"trace", "FILE", "Exports", "The samples, phases and findings as a trace for Perfetto",
             of_a_record, [](Options& o, Text t) { return store(o.exports.trace, parse_text(t)); }, Option::Kind::path},
  };
  // clang-format on
  return flags;
}

}  // namespace gputare
