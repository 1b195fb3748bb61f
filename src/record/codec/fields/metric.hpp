#pragma once

#include "record/model/metric.hpp"

namespace gputare {

void fields(auto& f, Metric& x) {
  f("name", x.name);
  f("value", x.value);
  f.unless_empty("unit", x.unit);
  f("better", x.better);
  f("error", x.error);
  f.defaulted("grounds", x.grounds);
  f("flaw", x.flaw);
  f("completed_requests", x.completed_requests);
}

void fields(auto& f, MetricsRead& x) { f("metrics", x.metrics); }

void fields(auto& f, WindowRead& x) {
  f("from_unix_seconds", x.from);
  f("to_unix_seconds", x.to);
  f("error", x.error);
}

}  // namespace gputare
