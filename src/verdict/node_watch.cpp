#include "verdict/node_watch.hpp"

#include <set>

#include "base/overloaded.hpp"

namespace gputare {

NodeWatch::NodeWatch(const RunCase& run, std::string name)
    : case_{.run = run, .name = std::move(name)}, checks_(checks_for(case_)) {}

GpuWatch* NodeWatch::find(const std::string& uuid) {
  if (const auto known = gpus_.find(uuid); known != gpus_.end()) return known->second.get();
  if (!hello_) return nullptr;
  const auto info = std::ranges::find(hello_->gpus, uuid, &GpuInfo::uuid);
  if (info == hello_->gpus.end()) {
    names_a_stranger_ = true;
    return nullptr;
  }
  return gpus_.emplace(uuid, std::make_unique<GpuWatch>(case_, *info)).first->second.get();
}

template <class Body>
void NodeWatch::pass_on(const std::string& uuid, Moment at, const Body& body) {
  if (GpuWatch* gpu = find(uuid)) gpu->add(at, body);
}

void NodeWatch::observe(Moment at, const Event::Body& body) {
  const Place place = case_.run.window.place(at);
  std::visit(Overloaded{
                 [&](const Hello& hello) {
                   hello_ = hello;
                   case_.lists_are_complete = hello.sees_host_pids;
                 },
                 [&](const Selected& selected) { select(selected); },
                 [&](const Locked& locked) {
                   for (const AppliedLock& lock : locked.locks)
                     if (GpuWatch* gpu = find(lock.gpu)) gpu->set_lock(lock);
                 },
                 [&](const WatchStarted& watch) {
                   if (case_.run.window.end || watch.interval <= 0s) return;
                   watched_ = true;
                   case_.interval = watch.interval;
                   case_.list_interval = std::max(watch.list_interval, watch.interval);
                 },
                 [&](const Sampled& sampled) { pass_on(sampled.gpu, at, sampled.sample); },
                 [&](const ProcessesListed& listed) { list(at, listed); },
                 [&](const SettingsRead& read) { pass_on(read.gpu, at, read); },
                 [&](const Fault& fault) { pass_on(fault.gpu, at, fault); },
                 [&](const HostSampled& host) {
                   for (const auto& check : checks_) check->on_host(at, place, host);
                 },
                 [&](const Unlocked& notice) {
                   for (const auto& check : checks_) check->on_unlocked(notice);
                 },
                 [&](const Trouble& trouble) { report_trouble(at, trouble); },
                 [](const auto& /*about_the_run*/) {},
             },
             body);
}

void NodeWatch::select(const Selected& selected) {
  selected_ = selected;
  for (const std::string& uuid : selected.gpus) find(uuid);
}

void NodeWatch::list(Moment at, const ProcessesListed& listed) {
  GpuWatch* const gpu = find(listed.gpu);
  if (gpu == nullptr) return;
  // Holders are counted over all of a vendor's devices, so they must account for the newcomers on them all.
  std::set<int> elsewhere;
  for (const auto& [uuid, other] : gpus_) {
    if (other.get() == gpu || other->subject().info.vendor != gpu->subject().info.vendor) continue;
    for (const Occupant& occupant : other->subject().roster.occupants())
      if (occupant.is_unresolved_newcomer()) elsewhere.insert(occupant.process.driver_pid);
  }
  for (const GpuProcess& process : listed.processes) elsewhere.erase(process.driver_pid);
  gpu->add(at, listed, static_cast<int>(elsewhere.size()));
}

void NodeWatch::report_trouble(Moment at, const Trouble& trouble) {
  for (const auto& [uuid, gpu] : gpus_)
    if (!trouble.gpu || *trouble.gpu == uuid) gpu->add(at, trouble);
  for (const auto& check : checks_) check->on_trouble(at, case_.run.window.place(at), trouble);
}

void NodeWatch::on_command_started() {
  for (const auto& [uuid, gpu] : gpus_) gpu->on_command_started();
}

std::vector<GpuWatch*> NodeWatch::gpus_to_judge() const {
  std::vector<GpuWatch*> judged;
  for (const auto& [uuid, gpu] : gpus_)
    if (!selected_ || std::ranges::count(selected_->gpus, uuid) > 0) judged.push_back(gpu.get());
  std::ranges::sort(judged, {}, [](const GpuWatch* gpu) { return gpu->subject().info.index; });

  const bool some_used =
      std::ranges::any_of(judged, [](const GpuWatch* gpu) { return gpu->use() >= Use::glimpsed; });
  if (some_used && selected_ && !selected_->named)
    std::erase_if(judged, [](const GpuWatch* gpu) { return gpu->use() == Use::unused; });
  return judged;
}

void NodeWatch::conclude(Summary& summary) {
  for (const auto& [uuid, gpu] : gpus_) gpu->close();
  const std::vector<GpuWatch*> judged = gpus_to_judge();
  Findings findings{summary.findings, case_.run, case_.name};
  for (GpuWatch* gpu : judged) {
    Findings about_gpu = findings.about(gpu->subject().info.uuid);
    gpu->conclude(about_gpu);
    summary.gpus.push_back(gpu->conditions().summary());
  }

  std::vector<JudgedGpu> peers;
  auto gpu_summary = summary.gpus.end() - std::ssize(judged);
  peers.reserve(judged.size());
  for (const GpuWatch* gpu : judged)
    peers.push_back({*gpu_summary++, gpu->use(), gpu->conditions().busy_time()});
  for (const auto& check : checks_) {
    check->on_judged(peers);
    check->conclude(findings);
  }
}

std::optional<std::string> NodeWatch::damage() const {
  if (!hello_) return "it does not describe the GPUs";
  if (!selected_ || selected_->gpus.empty()) return "it does not say which GPUs were chosen";
  if (!watched_) return "it does not say how often the GPUs were read";
  if (names_a_stranger_) return "it speaks of a GPU that it does not describe";
  for (const auto& [uuid, gpu] : gpus_)
    if (gpu->is_damaged()) return "a GPU's events are missing or out of order";
  return std::nullopt;
}

}  // namespace gputare
