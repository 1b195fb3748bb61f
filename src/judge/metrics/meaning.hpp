#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "record/model/metric.hpp"

// Works out what a metric is from its unit, its name and the words around it, and makes the metrics of
// several runs comparable.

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

/// Decides whether higher or lower is better, from the metric's unit, else its name, else `label`. A
/// direction that has been decided already stays. A time of zero loses its value, since it is no measurement.
void interpret(Metric& metric, std::string_view label = {});

/// Whether the metric has no value because it was a time of zero. Some requests may have failed as well.
bool was_a_time_of_zero(const Metric& metric);

/// What turns a number in the unit `from` into one in the unit `to`, if anything does.
std::optional<double> conversion_factor(std::string_view from, std::string_view to);

/// Also converts between prefixes, as from GB/s to TB/s, and between a rate and its inverse. That can be off
/// by 2.4% for each prefix, since some tools mean 1,024 by one, so the reader must be told of it.
std::optional<double> rescaled(double value, std::string_view from, std::string_view to);

/// What a serving benchmark says of its requests.
struct Requests {
  double completed = 0;
  std::optional<double> sent;
};

/// Marks the metric as unfinished work if some requests failed. A serving benchmark measures only the
/// completed requests, so a server that fails the hard ones looks fast.
void weigh_requests(const Requests& requests, Metric& metric);

/// Makes the metrics of one name comparable across runs. Each is converted to the first run's unit, or loses
/// its value. A metric of fewer requests than another run completed is marked as unfinished work. Only the
/// first `leading` runs set the unit and the number of requests.
void align_metrics(std::span<std::vector<Metric>* const> runs, std::size_t leading);

}  // namespace gputare
