#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "crew/crew.hpp"
#include "model/outcome.hpp"
#include "report/load_result.hpp"
#include "run/choice.hpp"
#include "run/console.hpp"
#include "run/lead.hpp"

namespace gputare::cli {
namespace {

constexpr Seconds load_report_interval = 1s;
// All of it would leave nothing for the host where the GPU shares its memory.
constexpr Ratio usual_memory_level = percent(50);

Error unknown_load(std::string what) {
  return {std::move(what),
          fmt::format("choose from {}, or give a DCGM field from 1001 to 1012", all_names<LoadKind>())};
}

/// By its own name, or by the number or the name of its DCGM field.
Result<LoadKind> parse_load(std::string_view text) {
  std::string name = normal_name(text);
  for (const std::string_view prefix : {"dcgm-fi-prof-", "pipe-"})
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  for (const std::string_view suffix : {"-active", "-bytes"})
    if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
  if (name == "gr-engine") return LoadKind::duty_cycle;
  if (name == "sm") return LoadKind::sm_count;
  if (name == "sm-occupancy") return LoadKind::occupancy;
  const auto field = parse_integer<int>(name);
  if (const auto kind = field ? load_for_field(*field) : from_name<LoadKind>(name)) return *kind;
  return fail(unknown_load(fmt::format("'{}' is not a load", text)));
}

Result<std::vector<ApplyLoad>> plan_loads(const std::vector<std::string>& operands, const Options& options) {
  std::vector<ApplyLoad> plan;
  const std::string list = join(operands, ",");
  if (operands.empty()) return fail(unknown_load("no load was named"));
  for (const auto word : split(list, ',')) {
    const auto kind = parse_load(word);
    if (!kind) return fail(kind.error());
    plan.push_back(
        {.step = static_cast<int>(plan.size()),
         .kind = *kind,
         .level = options.load_level.value_or(*kind == LoadKind::memory ? usual_memory_level : Ratio{1}),
         .duration = options.load_duration,
         .bytes = options.load_size,
         .report_interval = load_report_interval});
  }
  if (plan.size() > 1 && !options.load_duration)
    return fail("several loads run in turn, and the first would never end",
                "give --duration, which is for each");
  if (options.load_size && std::ranges::count(plan, LoadKind::memory, &ApplyLoad::kind) == 0)
    return fail("--size is only for the memory load", "use --level for the others");
  return plan;
}

/// The user's loads, one after another, on all of the chosen GPUs at once.
class LoadSession {
 public:
  LoadSession(Lead& lead, std::vector<ApplyLoad> plan)
      : lead_(lead),
        plan_(std::move(plan)),
        crew_(
            uses_nvlink() ? Crew::Peers::wanted : Crew::Peers::unneeded,
            [this](const Event& event) { take(event); }, [this](const Reply& reply) { note(reply.error); }) {
    lead_.also_wait_for = [this] { return crew_.interests(); };
    lead_.on_child = [this](int pid, int status) { crew_.note_exit(pid, status); };
  }

  void run(const OpenLoad& setup) {
    gpus_ = setup.gpus;
    carry_out(setup);
    for (ApplyLoad& order : plan_) {
      if (must_end()) break;
      for (const GpuInfo& gpu : gpus_) order.gpus.push_back(gpu.uuid);
      carry_out(order);
    }
    std::ranges::sort(totals, {},
                      [](const LoadTotal& each) { return std::pair{each.applied.step, each.gpu.index}; });
  }

  std::vector<LoadTotal> totals;
  std::optional<Error> error;

 private:
  [[nodiscard]] bool must_end() const { return error || lead_.interruption(); }

  [[nodiscard]] bool uses_nvlink() const {
    return std::ranges::any_of(plan_, [](const ApplyLoad& order) {
      return order.kind == LoadKind::nvlink_tx || order.kind == LoadKind::nvlink_rx;
    });
  }

  void carry_out(const Request::Body& request) {
    crew_.submit({.body = request});
    latest_.clear();
    bool ending = false;
    for (crew_.tend(); !crew_.is_idle(); crew_.tend()) {
      if (must_end() && std::holds_alternative<OpenLoad>(request)) return;
      if (must_end() && !std::exchange(ending, true)) crew_.submit({.body = EndLoad{}});
      lead_.pump(after(BootClock::now(), 500ms));
    }
  }

  void note(const std::optional<Error>& failure) {
    if (!error) error = failure;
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
    auto total = std::ranges::find_if(totals, [&](const LoadTotal& each) {
      return each.applied.step == stretch.step && each.gpu.uuid == stretch.gpu;
    });
    if (total != totals.end()) {
      total->add(stretch);
    } else {
      total = totals.insert(total, fresh);
      if (stretch.remark) warn({fmt::format("{}: {}", label(fresh.gpu), *stretch.remark)});
    }
    if (stretch.error) note(failed_to("load " + label(fresh.gpu), *stretch.error).value());
    if (!must_end()) show_progress(fresh, stretch.end - total->applied.start);
  }

  /// A line, once every GPU has reported.
  void show_progress(const LoadTotal& stretch, Seconds elapsed) {
    std::erase_if(latest_, [&](const LoadTotal& each) { return each.gpu.uuid == stretch.gpu.uuid; });
    latest_.push_back(stretch);
    if (latest_.size() < gpus_.size()) return;
    std::ranges::sort(latest_, {}, [](const LoadTotal& each) { return each.gpu.index; });
    const bool is_whole = stretch.applied.end - stretch.applied.start >= 0.9 * load_report_interval;
    if (is_whole && can_tell()) tell(render_load_progress(latest_, elapsed));
    latest_.clear();
  }

  Lead& lead_;
  std::vector<ApplyLoad> plan_;
  std::vector<GpuInfo> gpus_;
  std::map<std::string, std::optional<std::string>> parts_;
  std::vector<LoadTotal> latest_;
  Crew crew_;
};

/// Chooses the GPUs, and leaves the environment as a command on them would have it.
Result<OpenLoad> find_gpus_to_load(Lead& lead, const Options& options) {
  const auto selection =
      lead.open(options.driver_timeout).and_then([&] { return choose_gpus(lead.node(), options); });
  lead.dismiss_agent();
  if (!selection) return fail(selection.error());
  for (const auto& [name, value] : selection->environment)
    value ? ::setenv(name.c_str(), value->c_str(), 1) : ::unsetenv(name.c_str());
  OpenLoad setup{.driver_timeout = options.driver_timeout};
  for (const int index : selection->indexes) setup.gpus.push_back(lead.node().at(index).info);
  return setup;
}

}  // namespace

int load(const Invocation& invocation) {
  const auto options = resolve_options(invocation.flags);
  if (!options) return refuse(invocation, options.error());
  const auto plan = plan_loads(invocation.operands, *options);
  if (!plan) return refuse(invocation, plan.error());
  Lead lead{*options};
  const auto setup = find_gpus_to_load(lead, *options);
  if (const auto signal = lead.interruption()) end_by_signal(*signal);
  if (!setup) return refuse(invocation, setup.error());

  bool succeeded = false;
  {
    LoadSession session{lead, *plan};
    session.run(*setup);
    succeeded =
        print(options->json ? loads_json(session.totals, session.error, is_simulated(lead.node().hello()))
                            : render_loads(session.totals, output_style())) &&
        !session.error;
    if (session.error) tell(*session.error);
  }
  if (const auto signal = lead.interruption()) end_by_signal(*signal);
  return succeeded ? exit_code::ok : exit_code::error;
}

}  // namespace gputare::cli
