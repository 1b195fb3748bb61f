#include "record/logs/log_events.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "record/logs/survey.hpp"

namespace gputare::logs {
namespace {

constexpr Seconds default_interval = 1s;
/// A record's times must be exact in a double.
constexpr Seconds longest_log{9e9};
/// So many steps in a row at another pace are a new pace, and no longer gaps or a burst.
constexpr int steps_of_a_new_pace = 4;

/// Turns one GPU's times into times since the log's start that never step back.
class RowClock {
 public:
  Seconds place(Seconds since_start, Seconds interval) {
    // A clock that was set back, as at the end of summer time, stays behind. After one wrong time it catches
    // up.
    if (since_start >= last_) shift_ = 0s;
    if (has_rows_ && since_start + shift_ < last_ - interval) {
      shift_ = last_ + interval - since_start;
      ++steps_back_;
    }
    const Seconds at = std::clamp(since_start + shift_, last_, longest_log);
    step_ = std::exchange(has_rows_, true) ? at - last_ : 0s;
    return last_ = at;
  }

  [[nodiscard]] Seconds next(Seconds interval) const { return has_rows_ ? last_ + interval : 0s; }
  [[nodiscard]] Seconds step() const { return step_; }
  [[nodiscard]] std::size_t steps_back() const { return steps_back_; }

 private:
  bool has_rows_ = false;
  Seconds last_{0};
  Seconds step_{0};
  Seconds shift_{0};
  std::size_t steps_back_ = 0;
};

class EventMaker {
 public:
  EventMaker(Survey survey, const LogOptions& options, const OnEvent& visit)
      : survey_(std::move(survey)),
        visit_(visit),
        interval_(survey_.source.has_times ? survey_.interval.value_or(default_interval)
                                           : options.interval.value_or(default_interval)) {
    emit(RunStarted{.gputare_version = std::string{version},
                    .run_id = fmt::format("{:016x}", survey_.fingerprint),
                    .unix_time = survey_.start,
                    .policy = options.policy,
                    .log = survey_.source});
    announce_gpus();
    emit(GateEnded{.skipped = true});
    emit(WatchStarted{interval_, interval_});
    emit(CommandStarted{});
    if (!survey_.source.has_times) {
      remark(fmt::format("the log has no times, so its rows are taken to be {} apart{}", to_text(interval_),
                         options.interval ? "" : "; --interval sets that"));
    } else if (options.interval) {
      remark("the log has times of its own, so --interval is not used");
    }
  }

  Result<> add(const Row& row) {
    const std::size_t place = survey_.gpus.place_of(row, survey_.tool);
    if (place == LoggedGpus::most) return fail(too_many_gpus());
    if (place == lanes_.size()) announce_gpus();
    Lane& lane = lanes_[place];
    const Seconds at =
        lane.clock.place(row.time ? *row.time - survey_.start : lane.clock.next(interval_), interval_);
    lane.event.time = Time{BootClock::duration{std::llrint(at / 1us)}};
    latest_ = std::max(latest_, lane.event.time);
    follow_pace(lane);
    pass_settings(lane, row);
    pass_sample(lane, row);
    return {};
  }

  void finish(const RowReader& reader) {
    if (const auto [count, first] = reader.strays(); first)
      remark(fmt::format("passed over {} of the log; {}", counted(count, "line"), first->what));
    if (const auto& [count, first] = reader.garbled(); first)
      remark(fmt::format("{} had a cell that cannot be read; {}", counted(count, "row"), first->what));
    std::size_t steps_back = 0;
    for (const Lane& lane : lanes_) steps_back = std::max(steps_back, lane.clock.steps_back());
    if (steps_back > 0)
      remark(fmt::format("the log's clock steps back {}; the rows after that are taken to follow on",
                         counted(steps_back, "time")));
    emit(CommandEnded{});
    emit(RunEnded{});
  }

 private:
  static constexpr std::array setting_facts{Fact::power_limit, Fact::application_clock};

  struct Lane {
    /// This event is always a `Sampled`, which each row fills anew.
    Event event;
    RowClock clock;
    std::array<double, setting_facts.size()> settings{};
    bool has_shown_a_slowdown = false;
    int steps_off_pace = 0;
  };

  void emit(Event::Body body) const { visit_({latest_, "", std::move(body)}); }
  void remark(std::string message) const { emit(Trouble{std::nullopt, std::move(message)}); }

  /// This is called again for each GPU whose first row comes late.
  void announce_gpus() {
    const std::vector<GpuInfo>& gpus = survey_.gpus.all();
    Hello hello{.drivers = {{gpus.front().vendor, survey_.driver, true}}, .gpus = gpus};
    std::ranges::sort(hello.gpus, {}, &GpuInfo::index);
    Selected selected{.named = true};
    for (const GpuInfo& gpu : hello.gpus) selected.gpus.push_back(gpu.uuid);
    emit(std::move(hello));
    emit(std::move(selected));
    while (lanes_.size() < gpus.size()) {
      const std::string& uuid = gpus[lanes_.size()].uuid;
      lanes_.push_back({{.body = Sampled{uuid}}});
      if (survey_.has_profiling) emit(ProfilingOpened{uuid, "dcgm"});
    }
  }

  /// Logs that were appended to one file need not share a pace.
  void follow_pace(Lane& lane) {
    const Seconds step = lane.clock.step();
    if (step <= 0s) return;
    const int side = step > 2 * interval_ ? 1 : 3 * step < interval_ ? -1 : 0;
    lane.steps_off_pace = lane.steps_off_pace * side > 0 ? lane.steps_off_pace + side : side;
    // An interval that is taken to be too short would make gaps, so a quicker pace needs more steps to count.
    if (lane.steps_off_pace < steps_of_a_new_pace && lane.steps_off_pace > -8 * steps_of_a_new_pace) return;
    lane.steps_off_pace = 0;
    interval_ = std::clamp<Seconds>(step, 1ms, 24h);
    emit(WatchStarted{interval_, interval_});
  }

  void pass_settings(Lane& lane, const Row& row) const {
    bool changed = false;
    for (std::size_t at = 0; at < setting_facts.size(); ++at)
      if (const auto value = row.fact(setting_facts.at(at)))
        changed = std::exchange(lane.settings.at(at), *value) != *value || changed;
    if (!changed) return;
    SettingsRead read{std::get<Sampled>(lane.event.body).gpu};
    const auto [limit, application_clock] = lane.settings;
    const auto usual = row.fact(Fact::default_power_limit);
    if (limit > 0)
      read.settings.push_back(
          setting_of(power_limit_setting, Watts{limit}, usual ? std::optional{Watts{*usual}} : std::nullopt));
    if (application_clock > 0)
      read.settings.push_back(setting_of(application_clock_setting, Megahertz{application_clock}));
    visit_({lane.event.time, "", std::move(read)});
  }

  void pass_sample(Lane& lane, const Row& row) const {
    Sample& sample = std::get<Sampled>(lane.event.body).sample;
    sample = row.sample;
    if (sample.memory_used) sample.memory_used = *sample.memory_used * memory_factor(row, survey_.tool);
    if (sample.throttle_reasons && !row.tells_of_power_cap) {
      // Throttle reasons that lack the power cap would make each fall at that limit look unexplained. So they
      // count only from the first slowdown that they show.
      constexpr auto slowdowns =
          ThrottleReasons::thermal | ThrottleReasons::power_brake | ThrottleReasons::hardware_slowdown;
      lane.has_shown_a_slowdown = lane.has_shown_a_slowdown || sample.throttle_reasons->any_of(slowdowns);
      if (!lane.has_shown_a_slowdown) sample.throttle_reasons = Missing::not_supported;
    }
    visit_(lane.event);
  }

  Survey survey_;
  const OnEvent& visit_;
  Seconds interval_;
  Time latest_{};
  std::vector<Lane> lanes_;
};

}  // namespace

Result<> read_log(TextInput& input, const LogOptions& options, const OnEvent& visit) {
  auto survey = survey_start(input.block(), options.layout);
  if (!survey) return fail(survey.error());
  EventMaker events{std::move(*survey), options, visit};
  RowReader reader{options.layout};
  for (Result<bool> more = true; more.value_or(true); more = input.advance()) {
    if (!more) return fail(more.error());
    for (std::string_view lines = input.block(); !lines.empty();) {
      const Row* const row = reader.read(take_line(lines));
      if (row == nullptr) continue;
      if (auto added = events.add(*row); !added) return added;
    }
  }
  return check_legible(reader).map([&] { events.finish(reader); });
}

}  // namespace gputare::logs
