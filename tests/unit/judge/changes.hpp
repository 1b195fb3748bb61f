#pragma once

#include <gtest/gtest.h>

#include <set>
#include <type_traits>

#include "built_run.hpp"

// What the verdict's tests say their cases with.

namespace gputare::built {

using Events = std::vector<Event>;
using Reasons = ThrottleReasons;

/// "VERDICT rule rule ...", each rule once.
inline std::string gist(const Summary& summary) {
  std::string text{summary.verdict ? name_of(*summary.verdict) : "none"};
  std::set<RuleId> seen;
  for (const Finding& finding : summary.findings)
    if (seen.insert(finding.rule).second) text.append(" ").append(name_of(finding.rule));
  return text;
}

struct Row {
  const char* when;
  const char* want;
  Run run;
};

inline void expect(const std::vector<Row>& rows) {
  for (const auto& [when, want, run] : rows) EXPECT_EQ(gist(judged(run)), want) << "when " << when;
}

using Change = std::function<void(Look&)>;

inline Change between(double from, double to, const Change& change) {
  return [=](Look& look) {
    if (look.in(from, to)) change(look);
  };
}
inline Change both(const Change& one, const Change& other) {
  return [=](Look& look) {
    one(look);
    other(look);
  };
}
inline Change joins(const GpuProcess& process) {
  return [=](Look& look) { look.processes.push_back(process); };
}
inline Change runs_at(double clock, std::uint64_t reasons = 0) {
  return [=](Look& look) {
    look.sample.clock = Megahertz{clock};
    look.flag(reasons);
  };
}
inline Change flags(std::uint64_t reasons) {
  return [=](Look& look) { look.flag(reasons); };
}
template <class T>
Change reads(Reading<T> Sample::* member, std::type_identity_t<Reading<T>> reading) {
  return [=](Look& look) { look.sample.*member = reading; };
}
inline Change holds_unlisted(Bytes size) {
  return [=](Look& look) { look.unlisted = size; };
}
inline Change raises_xid(int xid) {
  return [=](Look& look) { look.fault = Fault{.xid = xid}; };
}
inline Change on_gpu(int gpu, const Change& change) {
  return [=](Look& look) {
    if (look.gpu == gpu) change(look);
  };
}
inline void idles(Look& look) { look.idle(); }
inline void is_silent(Look& look) { look.silent = true; }

constexpr double ever = 1e9;

}  // namespace gputare::built
