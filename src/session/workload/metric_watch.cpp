#include "session/workload/metric_watch.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace gputare {
namespace {

bool reads_output(const Options& options) {
  return std::ranges::any_of(options.figures.metrics, [](const MetricSpec& metric) { return !metric.file; });
}

}  // namespace

Error names_no_metric(const Direction& direction) {
  return {fmt::format("--{}-is-better {} names no metric", name_of(direction.better), direction.name),
          "spell it as in --metric, or as the summary does"};
}

Result<> check_figure_options(const Options& options) {
  const auto& metrics = options.figures.metrics;
  if (options.parent && reads_output(options))
    return fail("a regex metric needs the command's output, which gputare start does not see",
                "use --metric NAME=json:FILE:/POINTER, or gputare run");
  if (metrics.empty() || std::ranges::any_of(metrics, &MetricSpec::is_whole_file)) return {};
  for (const Direction& direction : options.figures.directions)
    if (std::ranges::count(metrics, direction.name, &MetricSpec::name) == 0)
      return fail(names_no_metric(direction));
  return {};
}

FigureWatch::FigureWatch(const Options& options) : options_(options) {
  if (const auto window = parse_window(options.policy.part.window.value_or(""))) window_ = *window;
}

Result<> FigureWatch::attach(Subject& subject) {
  if (options_.validating) return {};  // A config file may have metrics, for `run`.
  std::vector<Path> files;
  for (const MetricSpec& metric : options_.figures.metrics)
    if (metric.file) files.push_back(*metric.file);
  if (window_) files.push_back(window_->file);
  files_ = ResultReader::before_run(files);
  if (!options_.hides_output && !reads_output(options_)) return {};
  return Relay::start(options_.figures.metrics, options_.hides_output).map([&](Relay&& relay) {
    subject.redirect(relay.take_streams());
    relay_.emplace(std::move(relay));
  });
}

void FigureWatch::note_end() {
  ended_ = true;
  if (relay_) relay_->note_end();
}

std::vector<Event::Body> FigureWatch::read() {
  std::vector<Event::Body> events;
  if (!ended_ || !files_) return events;
  Relay::Heard heard = relay_ ? relay_->collect() : Relay::Heard{};
  tail_ = std::move(heard.tail);
  auto figures = files_->figures(options_.figures.metrics, heard.figures);
  if (!figures.empty()) {
    for (const Direction& unused : apply_directions(figures, options_.figures.directions))
      warnings_.push_back(names_no_metric(unused));
    events.emplace_back(FiguresRead{std::move(figures)});
  }
  if (window_) events.emplace_back(files_->window(*window_));
  return events;
}

std::vector<Error> FigureWatch::conclude(Lead& lead, bool may_wait) {
  if (relay_ && ended_)
    if (auto loss = relay_->await_delivery(lead, may_wait ? Time::max() : after(BootClock::now(), 1s)))
      warnings_.push_back(std::move(*loss));
  return std::move(warnings_);
}

}  // namespace gputare
