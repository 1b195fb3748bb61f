#include "session/config/options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/os/user.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "session/config/flags/daemon.hpp"
#include "session/config/flags/hook.hpp"
#include "session/config/values.hpp"

namespace gputare {
namespace {

constexpr Seconds shortest_interval = 10ms;
constexpr int largest_pid = 1 << 22;

Result<> apply_clock(Options& options, Text text) {
  auto& settings = options.settings;
  settings.clock.reset();
  settings.named_clock = from_name<NamedClock>(normal_name(text));
  if (settings.named_clock) return {};
  return store(settings.clock, parse_lock(text)).map_error([](Error error) {
    error.next_step += ", or give base or max";
    return error;
  });
}

Result<> apply_memory_clock(Options& options, Text text) {
  options.settings.memory_clock.reset();
  // Megatron-Bridge's way to say "no lock".
  return trim(text) == "-1" ? Result<>{} : store(options.settings.memory_clock, parse_lock(text));
}

Result<MemoryLimit> parse_memory_limit(Text text) {
  if (trim(text).ends_with('%'))
    return parse_percent(text).map([](Ratio share) { return MemoryLimit{.share = share}; });
  // Shell gates count in ratios, percent or MiB, and none means bytes by such a number.
  if (const auto bare = parse_real(text); bare && *bare > 0 && *bare < 1e6)
    return fail(fmt::format("'{}' needs a unit", text), "write it like 10%, 512MiB or 2g");
  return parse_bytes(text).map([](Bytes size) { return MemoryLimit{.bytes = size}; });
}

Result<ProcessPattern> parse_name_pattern(Text text) {
  constexpr Text user_mark = ",user:";
  const auto mark = lower_case(text).rfind(user_mark);
  if (mark == std::string::npos) return ProcessPattern{.name_glob = std::string{text}};
  const auto name = trim(text.substr(0, mark));
  const auto user = trim(text.substr(mark + user_mark.size()));
  if (name.empty() || user.empty())
    return fail(fmt::format("'name:{}' lacks the name or the user", text),
                "write it like 'name:vllm*,user:ana'");
  return ProcessPattern{.name_glob = std::string{name}, .user = std::string{user}};
}

Result<ProcessPattern> parse_pattern(Text text) {
  const auto colon = text.find(':');
  const auto kind = normal_name(text.substr(0, colon));
  const auto rest = colon == Text::npos ? Text{} : trim(text.substr(colon + 1));
  if (const auto pid = parse_integer<int>(rest); kind == "pid" && pid && *pid > 0)
    return ProcessPattern{.pid = pid};
  if (kind == "name" && !rest.empty()) return parse_name_pattern(rest);
  if (kind == "container" && !rest.empty()) return ProcessPattern{.container = std::string{rest}};
  return fail(fmt::format("'{}' does not name a process", text),
              "write it like pid:4100, 'name:vllm*', 'name:vllm*,user:ana' or container:server");
}

// On a shared node, a colleague's server has the same name as ours.
Result<> apply_own(Options& options, Text text) {
  return parse_pattern(text).map([&](ProcessPattern pattern) {
    if (pattern.name_glob && !pattern.user)
      pattern.user = std::to_string(options.policy.uid.value_or(benchmark_uid()));
    options.policy.own.push_back(std::move(pattern));
  });
}

std::string subject_of_rule(Text text) { return "rule " + normal_name(text.substr(0, text.find('='))); }

Result<> apply_rule(Options& options, Text text) {
  const auto equals = text.find('=');
  if (equals == Text::npos)
    return fail(fmt::format("'{}' does not say which effect", text), "write it like throttled=note");
  return set_rule(options.policy, text.substr(0, equals), text.substr(equals + 1));
}

Result<> apply_slurm_job(Options& options, Text text) {
  const auto id = trim(text);
  const auto parts = split(id, id.find('_') == Text::npos ? '+' : '_');
  if (parts.size() > 2 ||
      !std::ranges::all_of(parts, [](Text part) { return parse_integer<unsigned>(part).has_value(); }))
    return fail(fmt::format("'{}' is not a job's id", text),
                "give one as squeue shows it, such as 4100 or 4100_7");
  options.slurm = true;
  options.slurm_job = id;
  return {};
}

using enum Option::Kind;
using command::gated, command::locking, command::judged, command::running, command::experiments;
constexpr unsigned job_wide =
    command::run | command::wait | command::lock | command::restore | command::status | command::who;
constexpr unsigned with_gpus =
    command::all & ~(command::stop | command::daemon | command::slurm | command::mark);

// clang-format off
constexpr std::array common_flags{
    Option{"gpus", "LIST", "Options",
           "Indexes, ranges, UUIDs or their prefixes, PCI addresses, or all "
           "(default: for status, who, check, doctor, monitor and report, all; else those that the *_VISIBLE_DEVICES variables show)",
           with_gpus, [](Options& o, Text t) { return store(o.gpus, parse_text(t)); }},
    Option{"any", "N", "Options", "Take the first N of those GPUs that are ready",
           gated, [](Options& o, Text t) { return store(o.any, parse_count(t, 1, 1024)); }},
    Option{"json", "", "Options", "Print one JSON document (run prints it on standard error)",
           command::all, [](Options& o, Text t) { return store(o.json, parse_toggle(t)); }, toggle},
    Option{"profiling", "", "Options", "Also read NVIDIA's profiling counters: SMs, pipes, DRAM, PCIe, NVLink. It can disturb a profiler",
           running | command::status | command::monitor, [](Options& o, Text t) { return store(o.profiling, parse_toggle(t)); }, toggle},

    Option{"max-memory", "SIZE|PERCENT", "The gate",
           "Most memory that no allowed process explains (default: 10%; 1GiB on a headless NVIDIA GPU)",
           command::slurm | command::check | gated, [](Options& o, Text t) { return store(o.policy.gate.max_memory, parse_memory_limit(t)); }},
    Option{"max-busy", "PERCENT", "The gate", "Highest utilization (default: 5%)",
           command::slurm | gated, [](Options& o, Text t) { return store(o.policy.gate.max_busy, parse_share(t)); }},
    Option{"max-temperature", "CELSIUS", "The gate", "Highest temperature, to start each run equally cool (default: none)",
           gated, [](Options& o, Text t) { return store(o.policy.gate.max_temperature, parse_temperature(t)); }},
    Option{"settle", "DURATION", "The gate", "How long the GPUs must stay ready (default: 0s)",
           gated, [](Options& o, Text t) { return store(o.policy.gate.settle, parse_duration(t)); }},
    Option{"wait-timeout", "DURATION", "The gate", "Longest wait; 0 looks once (default: 15m)",
           gated, [](Options& o, Text t) { return store(o.policy.gate.timeout, parse_duration(t)); }},
    Option{"no-wait", "", "The gate", "Skip the gate, but not the verdict",
           running | command::validate, [](Options& o, Text t) { return store(o.no_wait, parse_toggle(t)); }, toggle},

    Option{"own", "pid:N|name:GLOB|container:NAME_OR_ID", "Other processes",
           "It is part of the benchmark, with its descendants. A name means your own processes, and name:GLOB,user:USER that user's; repeatable",
           gated | judged, apply_own, repeated},
    Option{"ignore", "pid:N|name:GLOB|container:NAME_OR_ID", "Other processes", "It is harmless, with its descendants; repeatable",
           command::slurm | command::check | gated | judged, [](Options& o, Text t) { return append(o.policy.ignore, parse_pattern(t)); }, repeated},
    Option{"container-names", "", "Other processes", "Ask docker, podman or nerdctl for the names that no file gives",
           command::who | command::monitor, [](Options& o, Text t) { return store(o.container_names, parse_toggle(t)); }, toggle},

    Option{"lock-clocks", "MHZ|base|max", "Settings", "Lock the GPUs' clock (also -lgc, --lock_gpu_freq)",
           locking, apply_clock},
    Option{"lock-memory-clocks", "MHZ", "Settings", "Lock the memory's clock (also -lmc)",
           locking, apply_memory_clock},
    Option{"power-limit", "WATTS", "Settings", "Set the power limit (also -pl)",
           locking, [](Options& o, Text t) { return store(o.settings.power_limit, parse_power(t)); }},
    Option{"vboost", "N", "Settings", "Set NVIDIA's vboost slider, which trades the memory side's clock for the cores'",
           locking, [](Options& o, Text t) { return store(o.settings.vboost, parse_count(t, 0, 100)); }},
    Option{"lock-optional", "", "Settings", "Go on without the settings where they are refused, and say so",
           locking, [](Options& o, Text t) { return store(o.lock_optional, parse_toggle(t)); }, toggle},
    Option{"force", "", "Settings", "Set a GPU on which another user works, or make a lock that outlives its Slurm job; in restore, also end the holds of runs that are at work",
           locking | command::restore, [](Options& o, Text t) { return store(o.force, parse_toggle(t)); }, toggle},
    Option{"for", "DURATION", "Settings", "Restore after this long at the latest",
           command::lock, [](Options& o, Text t) { return store(o.lock_duration, parse_at_least(t, 100ms)); }},

    Option{"time-limit", "DURATION", "The run", "End the run after this long, and exit 124 (default: 0, none)",
           running, [](Options& o, Text t) { return store(o.time_limit, parse_duration(t)); }},
    Option{"interval", "DURATION", "The run", "Time between samples (default: 100ms; for a log that has no times, 1s)",
           running | command::report, [](Options& o, Text t) { return store(o.interval, parse_at_least(t, shortest_interval)); }},
    Option{"record", "FILE", "The run", "Where to write the record; for compare and sweep, a folder (default: a new one in ./gputare-runs; report saves a log only if asked)",
           running | command::validate | command::report, [](Options& o, Text t) { return store(o.record, parse_text(t)); }, path},
    Option{"columns", "LIST", "The run", "The columns of a log that has no header, by nvidia-smi's field names; - passes one over",
           command::report, [](Options& o, Text t) { return store(o.columns, parse_text(t)); }},
    Option{"summary", "FILE", "The run", "Write the result here as JSON, however the run ends",
           running | command::stop, [](Options& o, Text t) { return store(o.summary, parse_text(t)); }, path},
    Option{"retries", "N", "The run", "Run again while it is contaminated, up to N times; every record is kept (default: 0; in compare, as --runs; in sweep, 3)",
           command::run | experiments, [](Options& o, Text t) { return store(o.retries, parse_count(t, 0, 1000)); }},
    Option{"kill-leftovers", "", "The run", "End the run's processes that are still on a GPU when it is over",
           running, [](Options& o, Text t) { return store(o.kill_leftovers, parse_toggle(t)); }, toggle},
    Option{"parent", "PID", "The run", "The process that stands in for COMMAND (default: the calling shell)",
           command::start | command::stop, [](Options& o, Text t) { return store(o.parent, parse_count(t, 1, largest_pid)); }},
    Option{"env-file", "FILE", "The run", "Write the variables that COMMAND would get here, for the shell to source",
           command::start, [](Options& o, Text t) { return store(o.env_file, parse_text(t)); }, path},

    Option{"expect-clocks", "MHZ", "The verdict", "Judge the clock against a lock that was made elsewhere",
           judged, [](Options& o, Text t) { return store(o.policy.expected_clock, parse_lock(t)); }},
    Option{"rule", "ID=EFFECT", "The verdict", "Make a rule's effect contaminated, inconclusive, note or off; repeatable",
           judged, apply_rule, repeated, nullptr, subject_of_rule},
    Option{"fail-on", "VERDICT", "The verdict", "Exit non-zero on: inconclusive (the default), contaminated, or never",
           judged, [](Options& o, Text t) { return store(o.policy.fail_on, parse_choice<FailOn>(t, "a verdict to fail on")); }},

    Option{"slurm", "", "Slurm", "Cover every node of the Slurm job that this is run in",
           job_wide, [](Options& o, Text t) { return store(o.slurm, parse_toggle(t)); }, toggle},
    Option{"slurm-job", "ID", "Slurm", "The same for a running job of yours, from outside it",
           job_wide, apply_slurm_job},
    Option{"slurm-timeout", "DURATION", "Slurm", "How long Slurm may take to answer, and to start gputare on the nodes (default: 1m)",
           job_wide, [](Options& o, Text t) { return store(o.slurm_timeout, parse_at_least(t, 1s)); }},
};

constexpr std::array host_flags{
    Option{"driver-timeout", "DURATION", "The host", "How long one driver call may hang (default: 10s)",
           command::all & ~command::report, [](Options& o, Text t) { return store(o.driver_timeout, parse_at_least(t, 100ms)); }},
    Option{"driver-start-timeout", "DURATION", "The host", "How long NVIDIA's driver may take to start, which is slow without persistence mode (default: 1m)",
           command::all & ~command::report, [](Options& o, Text t) { return store(o.driver_start_timeout, parse_at_least(t, 100ms)); }},
    Option{"lookup-timeout", "DURATION", "The host", "How long squeue or a container client may take to give names; 0 asks none (default: 2s)",
           gated | command::who | command::monitor, [](Options& o, Text t) { return store(o.lookup_timeout, parse_duration(t)); }},
    Option{"sysfs", "DIR", "The host", "In place of /sys",
           command::all, [](Options& o, Text t) { return store(o.sysfs, parse_text(t)); }, path, "GPUTARE_SYSFS"},
    Option{"procfs", "DIR", "The host", "The host's /proc, where a container has it mounted",
           command::all, [](Options& o, Text t) { return store(o.procfs, parse_text(t)); }, path, "GPUTARE_PROCFS"},
    Option{"devfs", "DIR", "The host", "In place of /dev, for the device files that prove a GPU to the daemon",
           command::all, [](Options& o, Text t) { return store(o.devfs, parse_text(t)); }, path, "GPUTARE_DEVFS"},
    Option{"state-dir", "DIR", "The host", "Where leases and the journal are kept, for all users (default: /var/tmp/gputare)",
           command::all, [](Options& o, Text t) { return store(o.state_dir, parse_text(t)); }, path, "GPUTARE_STATE_DIR"},
    Option{"socket", "PATH", "The host", "The daemon's socket (default: /run/gputare/daemon.sock)",
           command::all, [](Options& o, Text t) { return store(o.socket, parse_text(t)); }, path, "GPUTARE_SOCKET"},
};
// clang-format on

}  // namespace

std::span<const Option> option_table() {
  static const auto table = [] {
    std::vector<Option> all;
    for (const auto part : std::initializer_list<std::span<const Option>>{
             common_flags, load_flags(), daemon_flags(), hook_flags(), metric_flags(), compare_flags(),
             sweep_flags(), export_flags(), monitor_flags(), check_flags(), host_flags})
      all.insert(all.end(), part.begin(), part.end());
    return all;
  }();
  return table;
}

const Option* find_option(std::string_view name) {
  const auto table = option_table();
  const auto found = std::ranges::find(table, name, &Option::name);
  return found == table.end() ? nullptr : &*found;
}

Result<> set_rule(Policy& policy, std::string_view id, std::string_view effect) {
  return parse_choice<RuleId>(id, "a rule").and_then([&](RuleId rule) {
    return parse_choice<Effect>(effect, "an effect").map([&](Effect chosen) {
      policy.effects[rule] = chosen;
    });
  });
}

std::string normal_name(std::string_view name) {
  auto normal = lower_case(trim(name));
  std::ranges::replace(normal, '_', '-');
  return normal;
}

}  // namespace gputare
