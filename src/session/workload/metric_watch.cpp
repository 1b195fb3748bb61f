#include "session/workload/metric_watch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"

namespace gputare {
namespace {

bool reads_output(const Options& options) {
  return std::ranges::any_of(options.metrics.specs, [](const MetricSpec& spec) { return !spec.file; });
}

void add_new_metrics(std::vector<Metric>& metrics, std::vector<Metric> more) {
  std::set<std::string> names;
  for (const Metric& metric : metrics) names.insert(metric.name);
  for (Metric& metric : more)
    if (!names.contains(metric.name)) metrics.push_back(std::move(metric));
}

}  // namespace

Error names_no_metric(const Direction& direction) {
  return {fmt::format("--{}-is-better {} names no metric", name_of(direction.better), direction.name),
          "spell it as in --metric, or as the summary does"};
}

Result<> check_metric_options(const Options& options) {
  const auto& specs = options.metrics.specs;
  if (options.parent && reads_output(options))
    return fail("a regex metric needs the command's output, which gputare start does not see",
                "use --metric NAME=json:FILE:/POINTER, or gputare run");
  if (specs.empty() || options.metrics.suite || std::ranges::any_of(specs, &MetricSpec::is_whole_file))
    return {};
  for (const Direction& direction : options.metrics.directions)
    if (std::ranges::count(specs, direction.name, &MetricSpec::name) == 0)
      return fail(names_no_metric(direction));
  return {};
}

MetricWatch::MetricWatch(const Options& options, bool hides_output, SuiteWatch* suite)
    : options_(options), hides_output_(hides_output), suite_(suite) {
  if (const auto window = parse_window(options.policy.part.window.value_or(""))) window_ = *window;
}

Result<> MetricWatch::attach(Workload& workload, std::vector<VariableChange>& environment) {
  std::vector<Path> files;
  for (const MetricSpec& spec : options_.metrics.specs)
    if (spec.file) files.push_back(*spec.file);
  if (window_) files.push_back(window_->file);
  files_ = ResultReader::before_run(files);
  if (suite_ != nullptr) {
    auto launch = suite_->begin();
    if (!launch) return fail(launch.error());
    workload.replace_command(std::move(launch->command));
    environment.insert(environment.end(), launch->environment.begin(), launch->environment.end());
  }
  if (!hides_output_ && !reads_output(options_)) return {};
  return Relay::start(options_.metrics.specs, hides_output_).map([&](Relay&& relay) {
    workload.redirect(relay.take_streams());
    relay_.emplace(std::move(relay));
  });
}

void MetricWatch::note_end(std::vector<Metric> reported) {
  ended_ = true;
  reported_ = std::move(reported);
  if (relay_) relay_->note_end();
}

std::vector<Metric> MetricWatch::read_metrics(std::span<const Metric> matched) {
  if (suite_ == nullptr) return files_->metrics(options_.metrics.specs, matched);
  // The suite's result files are whole only once it has ended. A --metric may name the same cases again.
  std::vector<Metric> metrics = suite_->end(warnings_);
  if (!suite_->leaves_fresh_files()) return metrics;
  add_new_metrics(metrics, files_->metrics(options_.metrics.specs, matched));
  return metrics;
}

std::vector<Event::Body> MetricWatch::read() {
  std::vector<Event::Body> events;
  if (!ended_ || !files_) return events;
  Relay::Heard heard = relay_ ? relay_->collect() : Relay::Heard{};
  tail_ = std::move(heard.tail);
  auto metrics = read_metrics(heard.metrics);
  add_new_metrics(metrics, std::move(reported_));
  if (!metrics.empty()) {
    for (const Direction& unused : apply_directions(metrics, options_.metrics.directions))
      if (suite_ == nullptr || suite_->has_all_cases()) warnings_.push_back(names_no_metric(unused));
    events.emplace_back(MetricsRead{std::move(metrics)});
  }
  if (window_) events.emplace_back(files_->window(*window_));
  return events;
}

std::vector<Error> MetricWatch::conclude(Supervisor& supervisor, bool may_wait) {
  if (relay_ && ended_)
    if (auto loss = relay_->await_delivery(supervisor, may_wait ? Time::max() : after(BootClock::now(), 1s)))
      warnings_.push_back(std::move(*loss));
  return std::move(warnings_);
}

}  // namespace gputare
