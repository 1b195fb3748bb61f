#include "commands/top/job.hpp"

#include <algorithm>

#include "commands/top/live_node.hpp"
#include "record/codec/json_reader.hpp"
#include "record/codec/json_writer.hpp"

namespace gputare::top {

void fields(auto& f, Point& x) {
  f("time_us", x.time);
  f("clock", x.clock);
  f("power", x.power);
  f("busy", x.busy);
  f("memory", x.memory);
  f("temperature", x.temperature);
  f("power_limit", x.power_limit);
  f("reasons", x.reasons);
}

void fields(auto& f, GpuView& x) {
  f("index", x.index);
  f("top_clock", x.top_clock);
  f("memory_total", x.memory_total);
  f("lock", x.lock);
  f("latest", x.latest);
  f("frozen", x.is_frozen);
  f("standing", x.standing);
  f("status", x.status);
}

void fields(auto& f, ProcessView& x) {
  f("gpus", x.gpus);
  f("pid", x.pid);
  f("anonymous", x.is_anonymous);
  f("user", x.user);
  f("age", x.age);
  f("memory", x.memory);
  f("place", x.place);
  f("command", x.command);
}

void fields(auto& f, Remark& x) {
  f("standing", x.standing);
  f("gpus", x.gpus);
  f("text", x.text);
}

void fields(auto& f, NodeView& x) {
  f("hardware", x.hardware);
  f("now_us", x.now);
  f("gpus", x.gpus);
  f("processes", x.processes);
  f("remarks", x.remarks);
  f("trouble", x.trouble);
  f("incomplete", x.is_incomplete);
}

namespace {

/// So many nodes a second, in all, send their view.
constexpr double views_a_second = 100;
constexpr Seconds shortest_silence = 5s;
constexpr Seconds pause_between_scenes = 250ms;

Seconds interval_in_a_job(const TypedOptions& typed, std::size_t nodes) {
  return std::max(interval_of(typed), Seconds{static_cast<double>(nodes) / views_a_second});
}

class Viewer final : public OrderHandler {
 public:
  Viewer(Supervisor& supervisor, const Options& options, Seconds interval, SupervisorLink& connection)
      : supervisor_(supervisor),
        connection_(connection),
        interval_(interval),
        node_(supervisor, options, interval) {
    if (const auto opened = node_.open(LiveNode::Scope::gpus_of_the_job, /*is_in_a_hurry=*/false); !opened)
      give_up(opened.error());
  }

  Answer obey(const Order& /*order*/) override { return {}; }

  [[nodiscard]] Time deadline() const override {
    return has_failed_ ? Time::max() : std::max(node_.due(), rested_at_);
  }

  void on_tick() override {
    if (BootClock::now() < deadline()) return;
    if (const auto& loss = supervisor_.agent_loss()) return give_up(*loss);
    const NodeView view = node_.scene().nodes.front();
    connection_.send(View{json::to_line(view)});
    if (!view.is_incomplete) rested_at_ = after(view.now, interval_ * 0.75);
  }

 private:
  void give_up(const Error& error) {
    has_failed_ = true;
    connection_.send(View{json::to_line(NodeView{.trouble = error.what})});
  }

  Supervisor& supervisor_;
  SupervisorLink& connection_;
  Seconds interval_;
  LiveNode node_;
  Time rested_at_;
  bool has_failed_ = false;
};

}  // namespace

LiveJob::LiveJob(Supervisor& supervisor, const Options& options)
    : options_(options),
      node_runners_(supervisor, options, {.on_view = [this](const Runner& runner, const std::string& view) {
                      take(runner, view);
                    }}) {}

Result<> LiveJob::open() {
  const auto job = find_allocation(options_, /*needs_its_own_gpus=*/false);
  if (!job) return fail(job.error());
  job_id_ = job->job_id;
  auto started =
      node_runners_.start(*job, {.mode = RunnerMode::view, .typed = options_.typed}, options_.slurm_timeout);
  interval_ = interval_in_a_job(options_.typed, node_runners_.runners().size());
  opened_at_ = BootClock::now();
  due_ = after(opened_at_, pause_between_scenes);
  return started;
}

void LiveJob::take(const Runner& runner, std::string_view encoded) {
  Heard& heard = heard_[runner.index];
  try {
    heard.view = json::read_new<NodeView>(json::Json::parse(encoded, nullptr, false));
  } catch (const json::Malformed&) {
    return;  // The next view takes its place, and a node that sends only such views counts as silent.
  }
  heard.at = BootClock::now();
  for (const GpuView& gpu : heard.view->gpus)
    remember(heard.histories[gpu.index], gpu.latest, column_for(interval_));
  due_ = std::min(due_, after(shown_at_, pause_between_scenes));
}

NodeView LiveJob::view_from(const Runner& runner, Time now) {
  Heard& heard = heard_[runner.index];
  NodeView view = heard.view.value_or(NodeView{});
  view.name = runner.node;
  if (view.trouble) return view;
  if (!heard.view && runner.answer && runner.answer->error) {
    view.trouble = runner.answer->error->what;
  } else if (runner.state != Runner::State::serving && !runner.loss.what.empty()) {
    view.trouble = runner.loss.what;
  } else if (!heard.view) {
    view.trouble = "its driver is being opened";
    view.is_incomplete = now - opened_at_ < options_.slurm_timeout;
    return view;
  } else if (now - heard.at > shortest_silence + 2 * interval_) {
    view.trouble = "it has been silent for " + short_age(now - heard.at);
  }
  view.is_incomplete = view.is_incomplete && !view.trouble;
  for (GpuView& gpu : view.gpus) {
    gpu.history = heard.histories[gpu.index];
    gpu.is_frozen = gpu.is_frozen || view.trouble;
  }
  return view;
}

Scene LiveJob::scene() {
  shown_at_ = BootClock::now();
  due_ = after(shown_at_, 1s);
  Scene scene{.title = "job " + job_id_, .column = column_for(interval_)};
  for (const Runner& runner : node_runners_.runners()) scene.nodes.push_back(view_from(runner, shown_at_));
  return scene;
}

std::unique_ptr<OrderHandler> make_viewer(Supervisor& supervisor, const Options& options,
                                          const RunnerConfig& config, SupervisorLink& connection) {
  return std::make_unique<Viewer>(supervisor, options,
                                  interval_in_a_job(config.typed, static_cast<std::size_t>(config.nodes)),
                                  connection);
}

}  // namespace gputare::top
