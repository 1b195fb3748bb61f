#include "judge/verdict/node_watch.hpp"

#include "base/overloaded.hpp"
#include "record/model/sample_window.hpp"

namespace gputare {
namespace {

/// So many ticks and their samples stay in the processor's fastest cache, while one rule after the other
/// reads them.
constexpr std::size_t most_waiting_ticks = 50;

}  // namespace

NodeWatch::NodeWatch(const RunContext& run, std::string name)
    : context_{.run = run, .name = std::move(name)}, rules_(rules_for(context_)) {}

GpuWatch* NodeWatch::find(const std::string& uuid) {
  if (const auto known = gpus_.find(uuid); known != gpus_.end()) return known->second.get();
  if (!hello_) return nullptr;
  const auto info = std::ranges::find(hello_->gpus, uuid, &GpuInfo::uuid);
  if (info == hello_->gpus.end()) {
    names_an_unknown_gpu_ = true;
    return nullptr;
  }
  return gpus_.emplace(uuid, std::make_unique<GpuWatch>(context_, *info)).first->second.get();
}

template <class Body>
void NodeWatch::pass_on(const std::string& uuid, Moment at, const Body& body) {
  if (GpuWatch* gpu = find(uuid)) gpu->add(at, body);
}

void NodeWatch::observe(const Event& event) {
  if (const std::string* const uuid = sampled_gpu(event)) return take_samples(event, *uuid);
  const Moment at = moment_of(event.time) + lag_;
  const Period period = context_.run.window.period(at);
  std::visit(Overloaded{
                 [&](const Hello& hello) {
                   hello_ = hello;
                   context_.lists_are_complete = hello.sees_host_pids;
                   context_.sandboxed = std::ranges::any_of(hello.gpus, &GpuInfo::sandboxed);
                   if (!hello.gpus.empty()) context_.engine = hello.gpus.front().engine;
                 },
                 [&](const Selected& selected) { select(selected); },
                 [&](const Locked& locked) {
                   for (const AppliedLock& lock : locked.locks)
                     if (GpuWatch* gpu = find(lock.gpu)) gpu->set_lock(lock);
                 },
                 [&](const Delegated& /*gpus*/) { delegates_ = true; },
                 [&](const WatchStarted& watch) { start_watch(at, watch); },
                 [&](const ProcessesListed& listed) { list(at, listed); },
                 [&](const UnwatchedListed& unwatched) { list_unwatched(at, unwatched.list); },
                 [&](const SettingsRead& read) { pass_on(read.gpu, at, read); },
                 [&](const Fault& fault) { pass_on(fault.gpu, at, fault); },
                 [&](const ProfilingOpened& opened) { pass_on(opened.gpu, at, opened); },
                 [&](const HostSampled& host) {
                   for (const auto& rule : rules_) rule->on_host(at, period, host);
                   for (const auto& [uuid, gpu] : gpus_) gpu->add(at, host);
                 },
                 [&](const Lingered& lingered) {
                   for (const auto& rule : rules_) rule->on_lingered(lingered);
                 },
                 [&](const Unlocked& notice) {
                   for (const auto& rule : rules_) rule->on_unlocked(notice);
                 },
                 [&](const Trouble& trouble) { report_trouble(at, trouble); },
                 [](const auto& /*about_the_run*/) {},
             },
             event.body);
}

void NodeWatch::start_watch(Moment at, const WatchStarted& watch) {
  if (const auto& end = context_.run.lifetime.end) {
    // The closing snapshot is asked for after CMD's end, but its time may say otherwise. A node's clock is
    // set against the supervisor's by a round trip, and drifts from then on.
    if (at <= *end) lag_ += *end - at + 1us;
  } else if (watch.interval > 0s) {
    watched_ = true;
    context_.interval = watch.interval;
    context_.list_interval = std::max(watch.list_interval, watch.interval);
  }
}

void NodeWatch::take_samples(const Event& event, const std::string& uuid) {
  GpuWatch* const gpu = find(uuid);
  // A job has thousands of GPUs, which take turns with this one buffer.
  thread_local std::vector<Tick> buffer;
  std::vector<Tick>& waiting = buffer;
  const bool is_sound = for_each_sample(event, [&](Time time, const Sample& sample) {
    if (gpu == nullptr) return;
    const bool lacks_places = sample.process_count && gpu->context().roster.lacks_places();
    if (lacks_places || waiting.size() == most_waiting_ticks) gpu->pass_on(waiting);
    if (lacks_places) count_holders_again(*gpu);
    gpu->add(moment_of(time) + lag_, sample, waiting);
  });
  if (gpu != nullptr) gpu->pass_on(waiting);
  has_bad_window_ = has_bad_window_ || !is_sound;
}

void NodeWatch::select(const Selected& selected) {
  selected_ = selected;
  for (const std::string& uuid : selected.gpus) find(uuid);
}

std::set<int> NodeWatch::new_processes_beside(const GpuWatch& gpu) const {
  std::set<int> pids;
  for (const auto& [uuid, other] : gpus_) {
    if (other.get() == &gpu || other->context().info.vendor != gpu.context().info.vendor) continue;
    for (const RosterEntry& entry : other->context().roster.processes())
      if (entry.is_new_and_unresolved() && entry.can_work()) pids.insert(entry.process.driver_pid);
  }
  return pids;
}

void NodeWatch::list(Moment at, const ProcessesListed& listed) {
  GpuWatch* const gpu = find(listed.gpu);
  if (gpu == nullptr) return;
  auto elsewhere = new_processes_beside(*gpu);
  for (const GpuProcess& process : listed.processes) elsewhere.erase(process.driver_pid);
  gpu->add(at, listed, static_cast<int>(elsewhere.size()));
  unwatched_.note_watched(gpu->context().roster.processes());
}

void NodeWatch::list_unwatched(Moment at, const ProcessesListed& listed) {
  if (!hello_) return;
  const auto info = std::ranges::find(hello_->gpus, listed.gpu, &GpuInfo::uuid);
  names_an_unknown_gpu_ = names_an_unknown_gpu_ || info == hello_->gpus.end();
  if (info == hello_->gpus.end()) return;
  unwatched_.add(at, *info, listed);
  for (const auto& [uuid, gpu] : gpus_) unwatched_.note_watched(gpu->context().roster.processes());
}

// When this GPU's list last changed, another GPU's list may still have had a process that had gone, and that
// took up one of our device holders. An unchanged list makes no event, so the holders are counted again at
// each sample that read the list.
void NodeWatch::count_holders_again(GpuWatch& gpu) const {
  auto elsewhere = new_processes_beside(gpu);
  for (const RosterEntry& entry : gpu.context().roster.processes()) elsewhere.erase(entry.process.driver_pid);
  gpu.reconsider_new_processes(static_cast<int>(elsewhere.size()));
}

void NodeWatch::report_trouble(Moment at, const Trouble& trouble) {
  for (const auto& [uuid, gpu] : gpus_)
    if (!trouble.gpu || *trouble.gpu == uuid) gpu->add(at, trouble);
  for (const auto& rule : rules_) rule->on_trouble(at, context_.run.window.period(at), trouble);
}

void NodeWatch::on_command_started() {
  const Seconds offset = hello_ ? hello_->clock_offset.value_or(0s) : 0s;
  context_.identity = identity_on(context_.name, context_.run.header);
  note_command_start(context_.identity, context_.run.command, context_.run.lifetime.whole().first - offset);
  for (const auto& [uuid, gpu] : gpus_) gpu->on_command_started();
  unwatched_.on_command_started();
}

std::vector<GpuWatch*> NodeWatch::selected_gpus() const {
  std::vector<GpuWatch*> chosen;
  for (const auto& [uuid, gpu] : gpus_)
    if (!selected_ || std::ranges::count(selected_->gpus, uuid) > 0) chosen.push_back(gpu.get());
  std::ranges::sort(chosen, {}, [](const GpuWatch* gpu) { return gpu->context().info.index; });
  return chosen;
}

bool NodeWatch::has_looked_since(Moment at) const {
  return std::ranges::all_of(selected_gpus(), [&](const GpuWatch* gpu) { return gpu->looked_at() >= at; });
}

void NodeWatch::close() {
  for (const auto& [uuid, gpu] : gpus_) gpu->close();
}

bool NodeWatch::saw_a_gpu_used() const {
  return std::ranges::any_of(selected_gpus(),
                             [](const GpuWatch* gpu) { return gpu->use() >= Use::glimpsed; });
}

void NodeWatch::conclude(Summary& summary, bool some_gpu_was_used, std::vector<const GpuWatch*>& judged) {
  const bool only_the_used = some_gpu_was_used && selected_ && !selected_->named;
  Findings findings{summary.findings, context_.run, context_.name};
  std::vector<Use> uses;
  for (GpuWatch* gpu : selected_gpus()) {
    if (uses.emplace_back(gpu->use()) == Use::unused && only_the_used) continue;
    Findings about_gpu = findings.about(gpu->context().info.uuid);
    gpu->conclude(about_gpu);
    GpuSummary& added = summary.gpus.emplace_back(gpu->conditions().summary());
    for (const DriverInfo& driver : hello_->drivers)
      if (driver.vendor == added.info.vendor) added.driver = driver.version;
    judged.push_back(gpu);
  }
  unwatched_.conclude(findings, !uses.empty() && std::ranges::count(uses, Use::unused) == std::ssize(uses));
  for (const auto& rule : rules_) {
    rule->on_uses(uses);
    rule->conclude(findings);
  }
}

std::optional<std::string> NodeWatch::damage() const {
  if (!hello_) return "it does not describe the GPUs";
  const bool has_gpus = selected_ && !selected_->gpus.empty();
  const bool needs_none =
      gpus_.empty() && (delegates_ || (selected_ && (context_.run.spans_nodes || context_.run.has_siblings)));
  if (!has_gpus && !needs_none) return "it does not say which GPUs were chosen";
  if (has_bad_window_) return "a window of samples cannot be unpacked";
  if (has_gpus && !watched_) return "it does not say how often the GPUs were read";
  if (names_an_unknown_gpu_) return "it speaks of a GPU that it does not describe";
  for (const auto& [uuid, gpu] : gpus_)
    if (gpu->is_damaged()) return "a GPU's events are missing or out of order";
  return std::nullopt;
}

}  // namespace gputare
