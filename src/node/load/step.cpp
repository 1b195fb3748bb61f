#include "node/load/step.hpp"

#include <algorithm>
#include <deque>
#include <thread>

#include "node/load/workload.hpp"

namespace gputare::load {
namespace {

// The period is well within the window of any utilization sensor, and long beside the microseconds between
// two launches.
constexpr Seconds period = 20ms;
constexpr Seconds shortest_batch = 20us;

/// The batches since the last report.
struct Stretch {
  Time start;
  Seconds took{0};
  double work = 0;
  double cycles = 0;
  double sm_seconds = 0;

  void add(const Batch& batch) {
    took += batch.took;
    work += batch.work;
    cycles += batch.cycles;
    sm_seconds += batch.sms * batch.took.count();
  }
};

LoadApplied event_for(const ApplyLoad& order, Time start) {
  return {
      .step = order.step, .kind = order.kind, .level = order.level, .start = start, .end = BootClock::now()};
}

/// Keeps a load running for its share of the time.
class Pacer {
 public:
  Pacer(const ApplyLoad& order, Load& workload, int sm_count)
      : order_(order), workload_(workload), sm_count_(sm_count) {}

  /// Returns the last stretch, having reported the others.
  Result<LoadApplied> run(const std::function<bool()>& must_end, const StretchSink& report) {
    while (!must_end() && left() > 0s) {
      if (const auto done = workload_.traits.duty >= 1 ? keep_full() : run_one_period(); !done)
        return fail(done.error());
      if (order_.report_interval && elapsed() >= next_report_ + *order_.report_interval &&
          left() > 5 * period) {
        next_report_ = std::max(next_report_ + *order_.report_interval, elapsed() - period);
        report(close_stretch());
      }
    }
    while (!queued_.empty())
      if (const auto done = collect_oldest(); !done) return fail(done.error());
    LoadApplied last = close_stretch();
    return workload_.check_at_end().map([&] { return last; });
  }

 private:
  [[nodiscard]] Seconds elapsed() const { return BootClock::now() - start_; }
  [[nodiscard]] Seconds left() const { return order_.duration.value_or(Seconds::max()) - elapsed(); }

  void queue(Seconds length) {
    workload_.start(started_++ % Load::slots, length);
    queued_.push_back(length);
  }

  Result<> collect_oldest() {
    const std::size_t slot = (started_ - queued_.size()) % Load::slots;
    queued_.pop_front();
    return workload_.collect(slot).map([&](const Batch& batch) {
      stretch_.add(batch);
      took_ += batch.took;
    });
  }

  // With batches waiting in the stream, the GPU stays busy while this thread is kept from its CPU.
  Result<> keep_full() {
    Seconds unplanned = left();
    for (const Seconds length : queued_) unplanned -= length;
    for (; queued_.size() < Load::slots && unplanned > shortest_batch; unplanned -= period)
      queue(std::min(period, unplanned));
    return queued_.empty() ? Result<>{} : collect_oldest();
  }

  // Each batch makes up for what the earlier ones fell short by, or ran over.
  Result<> run_one_period() {
    const Seconds period_end = elapsed() + std::min(period, left());
    const Seconds owed = std::min({workload_.traits.duty * period_end - took_, 2 * period, left()});
    if (owed >= shortest_batch) {
      queue(owed);
      if (auto done = collect_oldest(); !done) return done;
    }
    std::this_thread::sleep_for(period_end - elapsed());
    return {};
  }

  LoadApplied close_stretch() {
    const auto& traits = workload_.traits;
    LoadApplied event = event_for(order_, stretch_.start);
    event.held = traits.held;
    event.method = traits.method;
    event.remark = traits.remark;
    if (traits.occupancy > 0 && stretch_.took > 0s) {
      event.busy = {std::min(1.0, stretch_.took / Seconds{event.end - event.start})};
      event.sm_share = {stretch_.sm_seconds / stretch_.took.count() / sm_count_};
      event.occupancy = {traits.occupancy};
    }
    if (traits.unit == Load::Unit::flop) event.flop = Count{stretch_.work};
    if (traits.unit == Load::Unit::bytes) event.moved = Bytes{stretch_.work};
    if (stretch_.cycles > 0) {
      event.cycles = Count{stretch_.cycles};
      event.cycles_time = stretch_.took;
    }
    stretch_ = {.start = event.end};
    return event;
  }

  const ApplyLoad& order_;
  Load& workload_;
  int sm_count_;
  Time start_ = BootClock::now();
  Seconds next_report_{0};
  Seconds took_{0};
  Stretch stretch_{.start = start_};
  std::size_t started_ = 0;
  /// The lengths of the batches under way, oldest first.
  std::deque<Seconds> queued_;
};

Result<LoadApplied> prepare_and_run(Device& device, const ApplyLoad& order,
                                    const std::function<bool()>& must_end, const StretchSink& report) {
  const auto workload = prepare(device, order);
  if (!workload) return fail(workload.error());
  auto last = Pacer{order, **workload, device.facts().sm_count}.run(must_end, report);
  // After a failure, batches may still be using the memory that is about to be freed.
  if (!last) static_cast<void>(device.finish());
  return last;
}

}  // namespace

void run_step(Device& device, const ApplyLoad& order, const std::function<bool()>& must_end,
              const StretchSink& report) {
  const Time start = BootClock::now();
  const auto last = prepare_and_run(device, order, must_end, report);
  LoadApplied event = last.value_or(event_for(order, start));
  event.error = error_of(last);
  report(std::move(event));
}

}  // namespace gputare::load
