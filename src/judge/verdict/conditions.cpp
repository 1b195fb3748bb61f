#include "judge/verdict/conditions.hpp"

#include "record/model/health.hpp"

namespace gputare {
namespace {

template <class T>
void raise_to(std::optional<T>& peak, const Reading<T>& reading) {
  if (reading && (!peak || *reading > *peak)) peak = *reading;
}

template <class T>
std::optional<T> as(std::optional<double> number) {
  return number ? std::optional{T{*number}} : std::nullopt;
}

}  // namespace

void Conditions::Tally::add(const Sample& sample, double weight) {
  if (sample.busy) busy.add(sample.busy->value, weight);
  if (sample.busy.is(Missing::asleep)) busy.add(0, weight);
  if (sample.power) power.add(sample.power->value, weight);
  raise_to(hottest, sample.temperature);
  raise_to(fullest, sample.memory_used);
}

// A profiling counter is a mean since its last reading, so the first reading after CMD's end covers CMD too.
[[gnu::noinline]] void Conditions::add_counters(const Tick& tick) {
  counters_.resize(profiling_fields.size());
  for (std::size_t row = 0; row < counters_.size(); ++row) {
    auto& [mean, last_read] = counters_[row];
    const TelemetryField& field = profiling_fields[row];
    const auto value = field.get(tick.sample);
    if (value.is(Missing::not_read)) continue;
    if (value) mean.add(*value, gpu_.run.window.overlap({last_read.value_or(Moment{}), tick.at}).count());
    last_read = tick.at;
    if (mean.value() || !value)
      field.set(profile_->values, mean.value() ? Reading<double>{*mean.value()} : value);
  }
}

void Conditions::add(const Tick& tick) {
  if (profile_) add_counters(tick);
  if (tick.is_extra) {
    if (tick.sample.driver_time && gpu_.run.window.period(tick.at) == Period::during)
      driver_time_ = driver_time_.value_or(0s) + *tick.sample.driver_time;
    return;
  }
  phases_.add(tick, energy_.add(tick));
  const Window& window = gpu_.run.window;
  if (window.is_a_part() ? !speaks_for_part(tick, window) : tick.period != Period::during) {
    if (window.period(tick.at) == Period::before) around_ = {};
    around_.add(tick.sample, 1);
    if (tick.sample.clock) around_.clocks.add(tick.sample.clock->value, 1);
    return;
  }
  ++samples_;
  // A log's first row stands for no time, and may be its only one.
  const double weight =
      samples_ == 1 && gpu_.run.header.log ? std::max(tick.weight.count(), 1e-9) : tick.weight.count();
  inside_.add(tick.sample, weight);
  // The clocks of idle samples count only if no sample was busy.
  if (tick.sample.clock && busy_clocks_.empty()) inside_.clocks.add(tick.sample.clock->value, weight);
  const bool may_work = tick.busy || !tick.sample.busy;
  if (may_work && may_have_worked_ && last_limit_ && last_limit_ != gpu_.power_limit)
    ++limit_changes_at_work_;
  may_have_worked_ = may_work;
  last_limit_ = gpu_.power_limit;
  if (tick.sample.driver_time) driver_time_ = driver_time_.value_or(0s) + *tick.sample.driver_time;
  if (!tick.busy) return;
  busy_time_ += tick.weight;
  if (tick.sample.clock) busy_clocks_.add(tick.sample.clock->value, weight);
}

void Conditions::add(const Fault& fault) {
  if (fault.xid && is_application_xid(*fault.xid)) application_xids_.insert(*fault.xid);
}

GpuSummary Conditions::summary() const {
  const Tally& tally = samples_ > 0 ? inside_ : around_;
  const Histogram& clocks = busy_clocks_.empty() ? tally.clocks : busy_clocks_;
  return {.node = gpu_.node.name,
          .info = gpu_.info,
          .power_limit = gpu_.power_limit,
          .lock = gpu_.lock(),
          .settings = gpu_.settings(),
          .settings_adopted = gpu_.own_lock && gpu_.own_lock->adopted,
          .clock_median = as<Megahertz>(clocks.median()),
          .clock_min = as<Megahertz>(clocks.quantile(0)),
          .clock_max = as<Megahertz>(clocks.quantile(1)),
          .busy_mean = as<Ratio>(tally.busy.value()),
          .busy_time = busy_time_,
          .power_mean = as<Watts>(tally.power.value()),
          .temperature_peak = tally.hottest,
          .memory_peak = tally.fullest,
          .energy = energy_.total(),
          .application_xids = {application_xids_.begin(), application_xids_.end()},
          .profile = profile_,
          .samples = samples_,
          .driver_time = driver_time_};
}

}  // namespace gputare
