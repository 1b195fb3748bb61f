#include "commands/health/snapshot.hpp"

#include <algorithm>
#include <set>
#include <type_traits>

#include "node/selection/selection.hpp"
#include "record/codec/fields/event.hpp"
#include "record/model/telemetry_fields.hpp"
#include "session/client/supervisor.hpp"

namespace gputare::health {
namespace {

constexpr Seconds read_interval = 250ms;
constexpr Seconds time_for_counters_to_move = 200ms;
/// Time that is kept free for writing the report.
constexpr Seconds time_to_conclude = 300ms;

/// A call gets only a share of --timeout, so the advice on a slow one needs that flag too.
Error with_both_timeouts(Error error) {
  if (error.next_step.ends_with("--driver-timeout")) error.next_step += " and --timeout";
  return error;
}

/// Most of AMD's GPUs tell of a slowdown only by counters, which one sample cannot compare.
bool needs_a_second_sample(const GpuState& gpu) {
  return gpu.sampled_at && gpu.sample.throttle_reasons.is(Missing::not_read);
}

class SnapshotReader {
 public:
  SnapshotReader(const CheckOptions& options, const Deadline& deadline)
      : options_(options), deadline_(deadline), supervisor_(options) {
    supervisor_.show_all_gpus();
    start_times_ = supervisor_.on_start_time(deadline.allow_for_start);
    events_ = supervisor_.on_event([this](const Event& event, const GpuState* /*sampled*/) {
      if (const auto* const read = std::get_if<HealthRead>(&event.body)) answered_.insert(read->gpu);
    });
  }

  Result<> open() {
    return supervisor_.open(options_.driver_timeout, [this] { return deadline(); });
  }

  Result<> choose() {
    const auto& gpus = supervisor_.node().hello().gpus;
    if (gpus.empty()) return {};
    return select_listed(gpus, options_.gpus.value_or("all")).map([&](const Selection& selection) {
      chosen_ = selection.indexes;
      std::ranges::sort(chosen_);
    });
  }

  void read_gpus(Seconds interval) {
    std::vector<std::string> uuids;
    for (const int index : chosen_)
      if (const GpuInfo& gpu = supervisor_.node().at(index).info; !gpu.error) uuids.push_back(gpu.uuid);
    const Watch watch{.gpus = uuids, .interval = interval, .list_interval = interval, .live = true};
    supervisor_.send(watch);
    supervisor_.send(QueryHealth{uuids});
    const auto is_settled = [&](const std::string& uuid) {
      return answered_.contains(uuid) || supervisor_.hung_call({uuid}, options_.driver_timeout);
    };
    wait_until(deadline(), [&] { return std::ranges::all_of(uuids, is_settled); });
    if (std::ranges::any_of(supervisor_.node().gpus(), needs_a_second_sample)) sample_again(watch);
  }

  void wait_until(Time limit, const std::function<bool()>& is_over) {
    limit = std::min(limit, deadline());
    while (!is_over() && supervisor_.can_go_on() && BootClock::now() < limit) supervisor_.poll(limit);
  }

  [[nodiscard]] NodeSnapshot result() const {
    NodeSnapshot found{.hello = supervisor_.node().hello(), .start_time = start_time()};
    for (auto& driver : found.hello.drivers)
      if (driver.error) driver.error = with_both_timeouts(*driver.error);
    for (const int index : chosen_) {
      const GpuState& gpu = supervisor_.node().at(index);
      found.gpus.push_back({gpu, why_unread(gpu)});
    }
    return found;
  }

  [[nodiscard]] Seconds start_time() const { return supervisor_.start_time(); }
  [[nodiscard]] bool has_lost_agent() const { return supervisor_.agent_loss().has_value(); }

 private:
  [[nodiscard]] Time deadline() const { return after(deadline_.time, -time_to_conclude); }

  void sample_again(const Watch& watch) {
    wait_until(after(BootClock::now(), time_for_counters_to_move), [] { return false; });
    const Time asked = BootClock::now();
    supervisor_.send(watch);
    const auto is_awaited = [&](const GpuState& gpu) {
      return needs_a_second_sample(gpu) && gpu.sampled_at < asked &&
             !supervisor_.hung_call({gpu.info.uuid}, options_.driver_timeout);
    };
    wait_until(deadline(), [&] { return std::ranges::none_of(supervisor_.node().gpus(), is_awaited); });
  }

  [[nodiscard]] std::optional<Unread> why_unread(const GpuState& gpu) const {
    if (const auto error = unusable(gpu)) return Unread{with_both_timeouts(*error), gpu.info.forbidden};
    if (const auto hung = supervisor_.hung_call({gpu.info.uuid}, options_.driver_timeout))
      return Unread{with_both_timeouts(*hung)};
    if (answered_.contains(gpu.info.uuid)) return std::nullopt;
    if (const auto going = supervisor_.can_go_on(); !going) return Unread{going.error(), !has_lost_agent()};
    const auto slow = supervisor_.hung_call({gpu.info.uuid}, 0s);
    return Unread{slow ? with_both_timeouts(*slow) : Error{"it has not answered in time", "raise --timeout"},
                  true};
  }

  const CheckOptions& options_;
  const Deadline& deadline_;
  Supervisor supervisor_;
  std::vector<int> chosen_;
  /// The GPUs that have answered the health query.
  std::set<std::string> answered_;
  Subscription start_times_;
  Subscription events_;
};

}  // namespace

NodeSnapshot read_node(CheckOptions options, const Deadline& deadline,
                       const std::function<bool(const Hello&, const GpuSnapshot&)>& may_improve) {
  const Time start = BootClock::now();

  options.driver_timeout = std::min(options.driver_timeout, options.timeout * 0.4);
  SnapshotReader reader{options, deadline};
  if (const auto opened = reader.open(); !opened)
    return {.unread = Unread{with_both_timeouts(opened.error()), !reader.has_lost_agent()}};
  if (const auto chosen = reader.choose(); !chosen) {
    NodeSnapshot found = reader.result();
    found.unread = {chosen.error(), true};
    return found;
  }

  const bool waits = may_improve && options.empty_within > 0s;
  reader.read_gpus(waits ? read_interval : options.timeout);
  const auto is_final = [&] {
    const NodeSnapshot now = reader.result();
    return std::ranges::none_of(now.gpus,
                                [&](const GpuSnapshot& gpu) { return may_improve(now.hello, gpu); });
  };
  if (waits) reader.wait_until(after(start, reader.start_time() + options.empty_within), is_final);
  return reader.result();
}

std::vector<NamedReading> readings_of(const GpuSnapshot& gpu) {
  std::vector<NamedReading> readings;
  const auto add = [&]<class T>(std::string_view key, const Reading<T>& reading) {
    if (reading.is(Missing::not_read) || key == "driver_seconds") return;
    std::erase_if(readings, [&](const NamedReading& earlier) { return earlier.key == key; });
    if (!reading) {
      readings.push_back({key, reading.error()});
    } else if constexpr (std::is_constructible_v<NamedReading::Value, T>) {
      readings.push_back({key, NamedReading::Value{*reading}});
    } else {
      readings.push_back({key, NamedReading::Value{reading->value}});
    }
  };
  for (const TelemetryField& field : plain_fields) add(field.key, field.get(gpu.state.sample));
  GpuHealth health = gpu.state.health;
  fields(add, health);
  return readings;
}

}  // namespace gputare::health
