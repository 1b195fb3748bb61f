#include "judge/verdict/part.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/overloaded.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"

namespace gputare {
namespace {

/// Times in whole seconds can lie this far outside the run that wrote them.
constexpr Seconds most_overhang = 1s;
constexpr std::size_t most_phases_named = 8;
/// A Unix time in seconds will not reach this for three thousand years.
constexpr Seconds implausibly_late{1e11};
/// No run was this soon after 1970.
constexpr Seconds implausibly_early{1e8};

std::string advice_on_times(Seconds latest) {
  if (latest > implausibly_late) return "give Unix times in seconds, not in smaller units";
  return fmt::format(
      "give this run's Unix times, by the clock of the host where gputare ran; gputare report --from and "
      "--to judge the record again{}",
      latest < implausibly_early ? ", and also take a time from the start, with its unit: 30s" : "");
}

JudgedPart cut_to(const JudgedPart& part, const Result<Span>& bounds) {
  if (!part) return part;
  if (!bounds) return fail(bounds.error());
  std::vector<Span> left;
  for (const Span& stretch : *part)
    if (const Span shared = stretch.within(*bounds); shared.length() > 0s) left.push_back(shared);
  if (left.empty())
    return fail("the phase and the times that are to be judged do not overlap", "give only one of them");
  return left;
}

}  // namespace

bool Outline::is_in_place(const Event::Body& body) const {
  if (has<RunEnded>()) return false;
  const bool started = has<CommandStarted>();
  return std::visit(Overloaded{
                        [&](const RunStarted&) { return std::ranges::count(seen_, true) == 0; },
                        [&](const Hello&) { return !started || is_of_a_log_; },
                        [&](const Selected&) { return !started || is_of_a_log_; },
                        [&](const GateEnded&) { return !started; },
                        [&](const Locked&) { return !started; },
                        [&](const CommandStarted&) { return !started && !has<CommandEnded>(); },
                        [&](const CommandEnded&) { return !has<CommandEnded>(); },
                        [](const auto&) { return true; },
                    },
                    body);
}

bool Outline::admit(const Event::Body& body) {
  if (is_in_place(body)) {
    seen_.at(body.index()) = true;
    if (const auto* const header = std::get_if<RunStarted>(&body)) is_of_a_log_ = header->log.has_value();
    return true;
  }
  if (!misplaced_) misplaced_ = std::visit([](const auto& event) { return std::string{event.tag}; }, body);
  return false;
}

std::optional<std::string> Outline::damage() const {
  const auto lacks = [](std::string_view tag) { return fmt::format("it has no \"{}\" event", tag); };
  if (misplaced_) return fmt::format("a \"{}\" event is out of place", *misplaced_);
  if (!has<RunStarted>()) return lacks(RunStarted::tag);
  if (!has<Hello>()) return lacks(Hello::tag);
  if (!has<GateEnded>()) return lacks(GateEnded::tag);
  if (!has<CommandStarted>()) return lacks(CommandStarted::tag);
  if (has<RunEnded>() && !has<CommandEnded>()) return lacks(CommandEnded::tag);
  if (has<Released>() && !has<Locked>()) return lacks(Locked::tag);
  return std::nullopt;
}

void PartFinder::observe(const Event& event) {
  if (!outline_.admit(event.body)) return;
  const Moment at = moment_of(event.time);
  latest_ = std::max(latest_, at);
  std::visit(Overloaded{
                 [&](const RunStarted& started) { to_unix_ = started.unix_time - at; },
                 [&](const CommandStarted&) { command_.start = command_.start.value_or(at); },
                 [&](const CommandEnded&) { command_.end = command_.end.value_or(at); },
                 [&](const Marked& mark) {
                   if (!command_.end) phases_.mark(at, mark);
                 },
                 [&](const WindowRead& read) { window_ = read; },
                 [](const auto&) {},
             },
             event.body);
}

JudgedPart PartFinder::find(const PartWanted& wanted) {
  if (!command_.start) return fail("the command never started");
  command_.end = std::max(*command_.start, command_.end.value_or(latest_));
  phases_.close(command_.whole());
  JudgedPart part = wanted.phase ? phases(*wanted.phase, wanted.other_phases) : std::vector{command_.whole()};
  if (wanted.window) part = cut_to(part, written_window(*wanted.window));
  if (wanted.from || wanted.to) part = cut_to(part, between(wanted.from, wanted.to));
  if (wanted.from_elapsed || wanted.to_elapsed)
    part = cut_to(part, elapsed(wanted.from_elapsed, wanted.to_elapsed));
  return part;
}

Result<Span> PartFinder::elapsed(std::optional<Seconds> from, std::optional<Seconds> to) const {
  const Span run = command_.whole();
  if (to && *to <= from.value_or(0s))
    return fail(fmt::format("the window from {} to {} does not end after it starts",
                            to_text(from.value_or(0s)), to_text(*to)),
                "give the start first");
  const Span inside = Span{run.first + from.value_or(0s), to ? run.first + *to : run.last}.within(run);
  if (inside.length() > 0s) return inside;
  return fail(fmt::format("the window from {} lies outside the run, which lasted {}",
                          to_text(from.value_or(0s)), to_text(run.length())),
              "give an earlier --from");
}

JudgedPart PartFinder::phase(const std::string& name) const {
  const auto stretches = phases_.stretches_of(name);
  if (stretches && !stretches->empty()) return *stretches;
  if (stretches)
    return fail(fmt::format("the phase '{}' has no length", name),
                "mark it where its work starts, not where it ends");
  const std::span marked{phases_.names()};
  const std::string others =
      marked.empty() ? ""
                     : fmt::format("; these were: {}{}",
                                   join(marked.first(std::min(marked.size(), most_phases_named)), ", "),
                                   marked.size() > most_phases_named ? ", ..." : "");
  return fail(fmt::format("the phase '{}' was never marked{}", name, others),
              "have the command run gputare mark NAME, or judge the record again with gputare report --phase "
              "NAME or --whole-run");
}

JudgedPart PartFinder::phases(const std::string& first, const std::vector<std::string>& others) const {
  JudgedPart all = phase(first);
  if (!all) return all;
  for (const std::string& name : others) {
    auto more = phase(name);
    if (!more) return more;
    all->insert(all->end(), more->begin(), more->end());
  }
  return joined(std::move(*all));
}

Result<Span> PartFinder::between(std::optional<Seconds> from, std::optional<Seconds> to) const {
  const Span run = command_.whole();
  const Span asked{from ? *from - to_unix_ : run.first, to ? *to - to_unix_ : run.last};
  const std::string window =
      fmt::format("the window{}{}", from ? fmt::format(" from {:.3f}", from->count()) : "",
                  to ? fmt::format(" to {:.3f}", to->count()) : "");
  if (from && to && *to <= *from)
    return fail(window + " does not end after it starts", "give the start first");
  const Span inside = asked.within(run);
  if (inside.length() > 0s && asked.first >= run.first - most_overhang &&
      asked.last <= run.last + most_overhang)
    return inside;
  return fail(fmt::format("{} {} outside the run, which lasted from {:.3f} to {:.3f}", window,
                          inside.length() > 0s ? "reaches" : "lies", (run.first + to_unix_).count(),
                          (run.last + to_unix_).count()),
              advice_on_times(std::max(from, to).value_or(0s)));
}

Result<Span> PartFinder::written_window(const std::string& typed) const {
  if (window_ && window_->from && window_->to) return between(window_->from, window_->to);
  const Error why = window_ && window_->error
                        ? *window_->error
                        : Error{"the record does not hold its times",
                                "give them to gputare report, with --window or --from and --to"};
  return fail(fmt::format("the window {} is unknown: {}", typed, why.what), why.next_step);
}

}  // namespace gputare
