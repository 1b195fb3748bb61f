#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "record/model/metric.hpp"

// What a metric's unit, its name and the words around it say that it is.

namespace gputare {

enum class Meaning {
  unknown,
  rate,  // work for a second or a joule: "tok/s", "throughput", "tflops"
  time,  // "ms", "p99_latency", "s/it"
  cost,  // less is better, and there may be none of it: "error rate", "stddev"
};

Meaning meaning_in(std::string_view words);

/// The time or the rate that `text` starts with, as in " ms, ..." or " tokens per second". It points into
/// `text`, and is empty if there is none.
std::string_view unit_at_start(std::string_view text);

/// Decides which way is better, by the metric's unit, else its name, else `label`. A time of zero becomes no
/// metric. What has been decided already stays.
void interpret(Metric& metric, std::string_view label = {});

/// It has no value because it was a time of zero, though some requests may have failed as well.
bool was_a_time_of_zero(const Metric& metric);

/// What turns a number in the unit `from` into one in the unit `to`, if anything does.
std::optional<double> conversion_factor(std::string_view from, std::string_view to);

/// What a serving benchmark says of its requests.
struct Requests {
  double completed = 0;
  std::optional<double> sent;
};

/// Its metrics are of the completed requests alone, so a server that fails the hard ones looks fast.
void weigh_requests(const Requests& requests, Metric& metric);

/// Makes the metrics of several runs fit to be held against each other, by name. Each takes the unit that the
/// first run gives, or loses its value. One that is of fewer requests than another has left work undone.
/// Only the first `leading` runs set those standards.
void align_metrics(std::span<std::vector<Metric>* const> runs, std::size_t leading);

}  // namespace gputare
