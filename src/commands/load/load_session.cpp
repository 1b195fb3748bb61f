#include "commands/load/load_session.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "commands/load/worker_pool.hpp"
#include "output/console.hpp"
#include "session/client/choice.hpp"

namespace gputare {
namespace {

class LoadSession {
 public:
  LoadSession(Supervisor& supervisor, std::vector<ApplyLoad> plan)
      : supervisor_(supervisor),
        plan_(std::move(plan)),
        pool_(
            uses_nvlink() ? WorkerPool::Peers::wanted : WorkerPool::Peers::unneeded,
            [this](const Event& event) { take(event); }, [this](const Reply& reply) { note(reply.error); }) {
    descriptors_ = supervisor_.also_wait_for([this] { return pool_.interests(); });
    children_ = supervisor_.on_child([this](int pid, int status) { pool_.note_exit(pid, status); });
  }

  AppliedLoads run(const OpenLoad& setup) {
    gpus_ = setup.gpus;
    carry_out(setup);
    for (ApplyLoad& order : plan_) {
      if (must_end()) break;
      for (const GpuInfo& gpu : gpus_) order.gpus.push_back(gpu.uuid);
      carry_out(order);
    }
    std::ranges::sort(totals_, {},
                      [](const LoadTotal& each) { return std::pair{each.applied.step, each.gpu.index}; });
    return {std::move(totals_), error_};
  }

 private:
  [[nodiscard]] bool must_end() const { return error_ || supervisor_.interruption(); }

  [[nodiscard]] bool uses_nvlink() const {
    return std::ranges::any_of(plan_, [](const ApplyLoad& order) {
      return order.kind == LoadKind::nvlink_tx || order.kind == LoadKind::nvlink_rx;
    });
  }

  void carry_out(const Request::Body& request) {
    pool_.submit({.body = request});
    latest_.clear();
    bool ending = false;
    for (pool_.on_tick(); !pool_.is_idle(); pool_.on_tick()) {
      if (must_end() && std::holds_alternative<OpenLoad>(request)) return;
      if (must_end() && !std::exchange(ending, true)) pool_.submit({.body = EndLoad{}});
      supervisor_.poll(after(BootClock::now(), 500ms));
    }
  }

  void note(const std::optional<Error>& failure) {
    if (!error_) error_ = failure;
  }

  [[nodiscard]] const GpuInfo& gpu_named(const std::string& uuid) const {
    return *std::ranges::find(gpus_, uuid, &GpuInfo::uuid);
  }

  void take(const Event& event) {
    if (const auto* const opened = std::get_if<LoadOpened>(&event.body)) take_opened(*opened);
    if (const auto* const stretch = std::get_if<LoadApplied>(&event.body)) take_stretch(*stretch);
  }

  void take_opened(const LoadOpened& opened) {
    const std::string gpu = label(gpu_named(opened.gpu));
    if (opened.error) note(failed_to("load " + gpu, *opened.error).value());
    parts_[opened.gpu] = opened.part;
    for (const auto& [kind, reason] : opened.unsupported)
      if (std::ranges::count(plan_, kind, &ApplyLoad::kind) > 0)
        note(Error{fmt::format("{} cannot take the {} load: {}", gpu, name_of(kind), reason),
                   "leave that load out, or choose other GPUs with --gpus"});
  }

  void take_stretch(const LoadApplied& stretch) {
    const LoadTotal fresh{gpu_named(stretch.gpu), parts_[stretch.gpu], stretch};
    auto total = std::ranges::find_if(totals_, [&](const LoadTotal& each) {
      return each.applied.step == stretch.step && each.gpu.uuid == stretch.gpu;
    });
    if (total != totals_.end()) {
      total->add(stretch);
    } else {
      total = totals_.insert(total, fresh);
      if (stretch.remark) warn({fmt::format("{}: {}", label(fresh.gpu), *stretch.remark)});
    }
    if (stretch.error) note(failed_to("load " + label(fresh.gpu), *stretch.error).value());
    if (!must_end()) show_progress(fresh, stretch.end - total->applied.start);
  }

  /// Prints a line once every GPU has reported.
  void show_progress(const LoadTotal& stretch, Seconds elapsed) {
    std::erase_if(latest_, [&](const LoadTotal& each) { return each.gpu.uuid == stretch.gpu.uuid; });
    latest_.push_back(stretch);
    if (latest_.size() < gpus_.size()) return;
    std::ranges::sort(latest_, {}, [](const LoadTotal& each) { return each.gpu.index; });
    const bool is_whole = stretch.applied.end - stretch.applied.start >= 0.9 * load_report_interval;
    if (is_whole && can_print_message()) print_message(render_load_progress(latest_, elapsed));
    latest_.clear();
  }

  Supervisor& supervisor_;
  std::vector<ApplyLoad> plan_;
  std::vector<GpuInfo> gpus_;
  std::map<std::string, std::optional<std::string>> parts_;
  std::vector<LoadTotal> latest_;
  std::vector<LoadTotal> totals_;
  std::optional<Error> error_;
  WorkerPool pool_;
  Subscription descriptors_;
  Subscription children_;
};

}  // namespace

Result<OpenLoad> find_gpus_to_load(Supervisor& supervisor, const Options& options) {
  const auto selection = supervisor.open(options.driver_timeout).and_then([&] {
    return choose_gpus(supervisor.node(), options);
  });
  supervisor.dismiss_agent();
  if (!selection) return fail(selection.error());
  for (const auto& [name, value] : selection->environment)
    value ? ::setenv(name.c_str(), value->c_str(), 1) : ::unsetenv(name.c_str());
  OpenLoad setup{.driver_timeout = options.driver_timeout};
  for (const int index : selection->indexes) setup.gpus.push_back(supervisor.node().at(index).info);
  return setup;
}

AppliedLoads apply_loads(Supervisor& supervisor, const OpenLoad& setup, std::vector<ApplyLoad> plan) {
  return LoadSession{supervisor, std::move(plan)}.run(setup);
}

}  // namespace gputare
