#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <optional>
#include <vector>

#include "base/text.hpp"
#include "commands/load/load_result.hpp"
#include "commands/load/worker_pool.hpp"
#include "commands/subcommand.hpp"
#include "output/console.hpp"
#include "record/model/outcome.hpp"
#include "session/client/choice.hpp"
#include "session/client/supervisor.hpp"

namespace gputare {
namespace {

/// How often a load reports its progress.
constexpr Seconds load_report_interval = 1s;

struct AppliedLoads {
  std::vector<LoadTotal> totals;
  /// The first error, which ended the remaining loads.
  std::optional<Error> error;
};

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

/// Chooses the GPUs, and leaves the environment as a command on them would have it.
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

/// Applies the loads one after another, each on all of the GPUs at once. Progress goes to standard error.
AppliedLoads apply_loads(Supervisor& supervisor, const OpenLoad& setup, std::vector<ApplyLoad> plan) {
  return LoadSession{supervisor, std::move(plan)}.run(setup);
}

struct LoadOptions : Options {
  std::optional<Ratio> level;
  std::optional<Seconds> duration;
  std::optional<Bytes> size;
};

constexpr Text load_group =
    "The load (idle, duty-cycle, sm-count, occupancy, tensor, dram, fp64, fp32, fp16, pcie-tx, pcie-rx,\n"
    "nvlink-tx, nvlink-rx, memory; or a DCGM field from 1001 to 1012)";

std::vector<Option> load_flags() {
  // clang-format off
  return {
    {"level", "PERCENT", load_group,
     "Of the SMs for sm-count, of their threads for occupancy, of the free memory for memory, else of the time "
     "(default: 100%; for memory 50%)",
     [](LoadOptions& o, Text t) { return store(o.level, parse_share(t)); }},
    {"duration", "DURATION", load_group, "How long each load runs; also -d (default: until interrupted)",
     [](LoadOptions& o, Text t) { return store(o.duration, parse_at_least(t, 10ms)); }},
    {"size", "SIZE", load_group, "How much the memory load holds, in place of --level",
     [](LoadOptions& o, Text t) { return store(o.size, parse_bytes(t)); }},
  };
  // clang-format on
}

// Taking all of the memory would leave none for the host where the GPU shares it.
constexpr Ratio usual_memory_level = percent(50);

Error unknown_load(std::string what) {
  return {std::move(what),
          fmt::format("choose from {}, or give a DCGM field from 1001 to 1012", all_names<LoadKind>())};
}

/// Finds a load by its own name, or by the number or the name of its DCGM field.
Result<LoadKind> parse_load(std::string_view text) {
  std::string name = normal_name(text);
  for (const std::string_view prefix : {"dcgm-fi-prof-", "pipe-"})
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  for (const std::string_view suffix : {"-active", "-bytes"})
    if (name.ends_with(suffix)) name.erase(name.size() - suffix.size());
  if (name == "gr-engine") return LoadKind::duty_cycle;
  if (name == "sm") return LoadKind::sm_count;
  if (name == "sm-occupancy") return LoadKind::occupancy;
  const auto field = parse_integer<int>(name);
  if (const auto kind = field ? load_for_field(*field) : from_name<LoadKind>(name)) return *kind;
  return fail(unknown_load(fmt::format("'{}' is not a load", text)));
}

Result<std::vector<ApplyLoad>> plan_loads(const std::vector<std::string>& operands,
                                          const LoadOptions& options) {
  std::vector<ApplyLoad> plan;
  const std::string list = join(operands, ",");
  if (operands.empty()) return fail(unknown_load("no load was named"));
  for (const auto word : split(list, ',')) {
    const auto kind = parse_load(word);
    if (!kind) return fail(kind.error());
    plan.push_back(
        {.step = static_cast<int>(plan.size()),
         .kind = *kind,
         .level = options.level.value_or(*kind == LoadKind::memory ? usual_memory_level : Ratio{1}),
         .duration = options.duration,
         .bytes = options.size,
         .report_interval = load_report_interval});
  }
  if (plan.size() > 1 && !options.duration)
    return fail("several loads run in turn, and the first would never end",
                "give --duration, which is for each");
  if (options.size && std::ranges::count(plan, LoadKind::memory, &ApplyLoad::kind) == 0)
    return fail("--size is only for the memory load", "use --level for the others");
  return plan;
}

Result<CommandResult> load_gpus(const Invocation& invocation) {
  const auto options = resolve_options<LoadOptions>(invocation.flags);
  if (!options) return fail(options.error());
  const auto plan = plan_loads(invocation.operands, *options);
  if (!plan) return fail(plan.error());
  Supervisor supervisor{*options};
  const auto setup = find_gpus_to_load(supervisor, *options);
  if (const auto signal = supervisor.interruption()) return CommandResult{.signal = signal};
  if (!setup) return fail(setup.error());

  const auto [totals, error] = apply_loads(supervisor, *setup, *plan);
  return CommandResult{.exit_code = error ? exit_code::error : exit_code::ok,
                       .as_json = options->json,
                       .text = render_loads(totals, output_style()),
                       .json = loads_json(totals, error, is_simulated(supervisor.node().hello())),
                       .errors = error ? std::vector{*error} : std::vector<Error>{},
                       .signal = supervisor.interruption()};
}

}  // namespace

Subcommand load_command() {
  return {.name = "load",
          .purpose = "Apply a known load, and print the throughput that it reaches",
          .example = "gputare load tensor dram --gpus 0 --duration 10s",
          .operands = "LOAD...",
          .takes = Subcommand::Operands::words,
          .shared_flags = {flag_set::driver, "gpus"},
          .own_flags = load_flags(),
          .execute = load_gpus};
}

}  // namespace gputare
