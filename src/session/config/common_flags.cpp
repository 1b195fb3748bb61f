// The flags that several commands take. A flag that only one command has is defined beside that command.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/date_text.hpp"
#include "base/os/user.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "session/config/option.hpp"

namespace gputare {
namespace {

constexpr Seconds shortest_interval = 10ms;
constexpr int largest_pid = 1 << 22;
constexpr int largest_port = 65535;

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
  // Megatron-Bridge says "no lock" with -1.
  return trim(text) == "-1" ? Result<>{} : store(options.settings.memory_clock, parse_lock(text));
}

Result<MemoryLimit> parse_memory_limit(Text text) {
  if (trim(text).ends_with('%'))
    return parse_percent(text).map([](Ratio share) { return MemoryLimit{.share = share}; });
  // The shell scripts that this flag replaces count in ratios, percent or MiB, so nobody means bytes by such
  // a small number.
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
  if (const auto port = parse_integer<int>(rest);
      kind == "port" && port && *port > 0 && *port <= largest_port)
    return ProcessPattern{.port = port};
  if (kind == "name" && !rest.empty()) return parse_name_pattern(rest);
  if (kind == "container" && !rest.empty()) return ProcessPattern{.container = std::string{rest}};
  return fail(fmt::format("'{}' does not name a process", text),
              "write it like pid:4100, port:8000, 'name:vllm*', 'name:vllm*,user:ana' or container:server");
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

std::string subject_of_label(Text text) {
  return fmt::format("label {}", trim(text.substr(0, text.find('='))));
}

Result<> apply_label(Options& options, Text text) {
  const auto equals = text.find('=');
  const Text key = trim(text.substr(0, equals));
  if (equals == Text::npos || key.empty())
    return fail(fmt::format("'{}' does not give a key and a value", text), "write it like dtype=fp8");
  return store(options.labels[std::string{key}], parse_text(trim(text.substr(equals + 1))));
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

// The command line's metric takes the place of a config file's of the same name.
Result<> apply_metric(Options& options, Text text) {
  return parse_metric(text).map([&](MetricSpec&& spec) {
    std::erase_if(options.metrics.specs, [&](const MetricSpec& earlier) {
      return earlier.name == spec.name && (!spec.name.empty() || earlier.file == spec.file);
    });
    options.metrics.specs.push_back(std::move(spec));
  });
}

std::string subject_of_metric(Text text) {
  const auto spec = parse_metric(text);
  return spec && !spec->name.empty() ? "metric " + spec->name : "";
}

template <Better Way>
Result<> apply_direction(Options& options, Text text) {
  return parse_text(trim(text)).map([&](const std::string& name) {
    options.metrics.directions.push_back({name, Way});
  });
}

std::string subject_of_direction(Text text) { return fmt::format("direction {}", trim(text)); }

Result<> apply_phases(Options& options, Text lines) {
  std::vector<std::string> names;
  for (const Text line : split(lines, '\n')) {
    const auto name = parse_text(trim(line));
    if (!name) return fail(name.error());
    if (std::ranges::count(names, *name) == 0) names.push_back(*name);
  }
  options.policy.part.phase = names.front();
  options.policy.part.other_phases.assign(names.begin() + 1, names.end());
  return {};
}

Result<> apply_window(Options& options, Text text) {
  return parse_window(text).map([&](const WindowSpec& /*valid*/) { options.policy.part.window = text; });
}

/// A bare number is a Unix time, so a time from the start needs its unit.
Result<> apply_bound(std::optional<Seconds>& on_the_clock, std::optional<Seconds>& elapsed, Text text) {
  const auto number = parse_real(text);
  on_the_clock = number && *number >= 0 ? Seconds{*number} : DateReader{}.read(trim(text));
  elapsed.reset();
  if (on_the_clock || store(elapsed, parse_duration(text))) return {};
  return fail(
      fmt::format("'{}' is not a time", text),
      "give a time from the start (30s), a date and time ('2026-08-03 20:44:30'), or a Unix time in seconds");
}

constexpr Text part_group = "The part that counts";
constexpr Text metric_group = "The benchmark's own metrics";

}  // namespace

std::vector<Option> common_flags() {
  // clang-format off
  return {
    {"gpus", "LIST", "Options",
     "Indexes, ranges, UUIDs or their prefixes, PCI addresses, or all "
     "(default: for status, who, check, doctor, monitor and report, all; else those that the *_VISIBLE_DEVICES variables show)",
     [](Options& o, Text t) { return store(o.gpus, parse_text(t)); }},
    {"any", "N", "Options", "Take the first N of those GPUs that are ready",
     [](Options& o, Text t) { return store(o.any, parse_count(t, 1, 1024)); }},
    {"json", "", "Options", "Print one JSON document (run prints it on standard error)",
     [](Options& o, Text t) { return store(o.json, parse_toggle(t)); }, toggle},
    {"profiling", "", "Options", "Also read NVIDIA's profiling counters: SMs, pipes, DRAM, PCIe, NVLink. It can disturb a profiler",
     [](Options& o, Text t) { return store(o.profiling, parse_toggle(t)); }, toggle},

    {"max-memory", "SIZE|PERCENT", "Waiting for empty GPUs (the gate)",
     "Most memory that no allowed process explains (default: 10%; 1GiB on a headless NVIDIA GPU)",
     [](Options& o, Text t) { return store(o.policy.gate.max_memory, parse_memory_limit(t)); }},
    {"max-busy", "PERCENT", "Waiting for empty GPUs (the gate)", "Highest utilization (default: 5%)",
     [](Options& o, Text t) { return store(o.policy.gate.max_busy, parse_share(t)); }},
    {"max-temperature", "CELSIUS", "Waiting for empty GPUs (the gate)", "Highest temperature, to start each run equally cool (default: none)",
     [](Options& o, Text t) { return store(o.policy.gate.max_temperature, parse_temperature(t)); }},
    {"settle", "DURATION", "Waiting for empty GPUs (the gate)", "How long the GPUs must stay ready (default: 0s)",
     [](Options& o, Text t) { return store(o.policy.gate.settle, parse_duration(t)); }},
    {"wait-timeout", "DURATION", "Waiting for empty GPUs (the gate)", "Longest wait; 0 checks once (default: 15m)",
     [](Options& o, Text t) { return store(o.policy.gate.timeout, parse_duration(t)); }},
    {"no-wait", "", "Waiting for empty GPUs (the gate)", "Skip the gate, but not the verdict",
     [](Options& o, Text t) { return store(o.no_wait, parse_toggle(t)); }, toggle},

    {"own", "pid:N|port:N|name:GLOB|container:NAME_OR_ID", "Other processes",
     "It is part of the benchmark, with its descendants. A port means the server that listens on it, whose GPUs are then the default. A name means your own processes, and name:GLOB,user:USER that user's; repeatable",
     apply_own, repeated},
    {"ignore", "pid:N|port:N|name:GLOB|container:NAME_OR_ID", "Other processes", "It is harmless, with its descendants; repeatable",
     [](Options& o, Text t) { return append(o.policy.ignore, parse_pattern(t)); }, repeated},
    {"container-names", "", "Other processes", "Ask docker, podman or nerdctl for the names that no file gives",
     [](Options& o, Text t) { return store(o.container_names, parse_toggle(t)); }, toggle},

    {"lock-clocks", "MHZ|base|max", "Settings", "Lock the GPUs' clock (also -lgc, --lock_gpu_freq)",
     apply_clock},
    {"lock-memory-clocks", "MHZ", "Settings", "Lock the memory's clock (also -lmc)",
     apply_memory_clock},
    {"power-limit", "WATTS", "Settings", "Set the power limit (also -pl)",
     [](Options& o, Text t) { return store(o.settings.power_limit, parse_power(t)); }},
    {"vboost", "N", "Settings", "Set NVIDIA's vboost slider, which trades the memory side's clock for the cores'",
     [](Options& o, Text t) { return store(o.settings.vboost, parse_count(t, 0, 100)); }},
    {"lock-optional", "", "Settings", "Go on without the settings where they are refused, and say so",
     [](Options& o, Text t) { return store(o.lock_optional, parse_toggle(t)); }, toggle},
    {"force", "", "Settings", "Set a GPU on which another user works, or make a lock that outlives its Slurm job; in restore, also end the holds of runs that are at work",
     [](Options& o, Text t) { return store(o.force, parse_toggle(t)); }, toggle},

    {"time-limit", "DURATION", "The run", "End the run after this long, and exit 124 (default: 0, none)",
     [](Options& o, Text t) { return store(o.time_limit, parse_duration(t)); }},
    {"interval", "DURATION", "The run", "Time between samples (default: 100ms; in top, 500ms; for a log that has no times, 1s)",
     [](Options& o, Text t) { return store(o.interval, parse_at_least(t, shortest_interval)); }},
    {"record", "FILE", "The run", "Where to write the record; for compare and sweep, a folder (default: a new one in ./gputare-runs; report saves a log only if asked)",
     [](Options& o, Text t) { return store(o.record, parse_text(t)); }, path},
    {"summary", "FILE", "The run", "Write the result here as JSON, however the run ends",
     [](Options& o, Text t) { return store(o.files.summary, parse_text(t)); }, path},
    {"commit", "ID", "The run", "The commit or version of the code that is measured, for history (default: the commit of the working folder)",
     [](Options& o, Text t) { return store(o.commit, parse_text(trim(t))); }},
    {"label", "KEY=VALUE", "The run", "Store this with the run; history keeps runs with other labels apart; repeatable",
     apply_label, repeated, nullptr, subject_of_label},
    {"retries", "N", "The run", "Run again while it is contaminated, up to N times; every record is kept (default: 0; in compare, as --runs; in sweep, 3)",
     [](Options& o, Text t) { return store(o.retries, parse_count(t, 0, 1000)); }},
    {"kill-leftovers", "", "The run", "End the run's processes that are still on a GPU when it is over",
     [](Options& o, Text t) { return store(o.kill_leftovers, parse_toggle(t)); }, toggle},
    {"parent", "PID", "The run", "The process that stands in for COMMAND (default: the calling shell)",
     [](Options& o, Text t) { return store(o.parent, parse_count(t, 1, largest_pid)); }},

    {"expect-clocks", "MHZ", "The verdict", "Judge the clock against a lock that was made elsewhere",
     [](Options& o, Text t) { return store(o.policy.expected_clock, parse_lock(t)); }},
    {"rule", "ID=EFFECT", "The verdict", "Make a rule's effect contaminated, inconclusive, note or off; repeatable",
     apply_rule, repeated, nullptr, subject_of_rule},
    {"fail-on", "VERDICT", "The verdict", "The mildest verdict that fails: inconclusive (the default), contaminated, or never",
     [](Options& o, Text t) { return store(o.policy.fail_on, parse_choice<FailOn>(t, "a verdict to fail on")); }},

    {"slurm", "", "Slurm", "Cover every node of the Slurm job that this is run in",
     [](Options& o, Text t) { return store(o.slurm, parse_toggle(t)); }, toggle},
    {"slurm-job", "ID", "Slurm", "The same for a running job of yours, from outside it",
     apply_slurm_job},
    {"slurm-timeout", "DURATION", "Slurm", "How long Slurm may take to answer, and to start gputare on the nodes (default: 1m)",
     [](Options& o, Text t) { return store(o.slurm_timeout, parse_at_least(t, 1s)); }},

    {"html", "FILE", "Exports", "One page with the result and its charts, which needs no network",
     [](Options& o, Text t) { return store(o.files.html, parse_text(t)); }, Option::Kind::path},
    {"markdown", "FILE", "Exports", "The result as Markdown; it is appended if FILE is $GITHUB_STEP_SUMMARY",
     [](Options& o, Text t) { return store(o.files.markdown, parse_text(t)); }, Option::Kind::path},
    {"junit", "FILE", "Exports", "The result as JUnit XML",
     [](Options& o, Text t) { return store(o.files.junit, parse_text(t)); }, Option::Kind::path},
    {"csv", "FILE", "Exports", "A row for each sample of a run, or for each run or point of an experiment",
     [](Options& o, Text t) { return store(o.files.csv, parse_text(t)); }, Option::Kind::path},
    {"termination-log", "FILE", "Exports", "Append the exit code and the result here, in at most 4 KiB, as a Kubernetes termination message",
     [](Options& o, Text t) { return store(o.termination_log, parse_text(t)); }, Option::Kind::path},
    {"trace", "FILE", "Exports", "The samples, phases and findings as a trace for Perfetto",
     [](Options& o, Text t) { return store(o.files.trace, parse_text(t)); }, Option::Kind::path},
  };
  // clang-format on
}

std::vector<Option> metric_flags() {
  // clang-format off
  return {
    {"phase", "NAME", part_group, "Judge only the phases with this name, or whose names fit this pattern; repeatable",
     apply_phases, Option::Kind::several},
    {"window", "file:FILE|json:FILE:/START,/END", part_group,
     "Judge only the time that a result of vLLM, SGLang or AIPerf measured, and give joules_per_token; or that between two Unix times in FILE",
     apply_window},
    {"from", "TIME", part_group, "Judge only from this time: one from the start such as 30s, a date and time, or a Unix time",
     [](Options& o, Text t) { return apply_bound(o.policy.part.from, o.policy.part.from_elapsed, t); }},
    {"to", "TIME", part_group, "Judge only up to this time",
     [](Options& o, Text t) { return apply_bound(o.policy.part.to, o.policy.part.to_elapsed, t); }},
    {"whole-run", "", part_group, "Judge all of a stored run, though it was run with --phase or --window",
     [](Options& o, Text t) { return store(o.metrics.whole_run, parse_toggle(t)); }, Option::Kind::toggle},

    {"metric", "file:FILE|NAME=regex:RE|NAME=json:FILE:/POINTER", metric_group,
     R"(Group 1 of the last match in COMMAND's output, as in 'ms=regex:(\d[\d.,eE+-]*) ms', or a number in a file that it writes. )"
     "file:FILE takes each case of Google Benchmark, nvbench, pytest-benchmark, hyperfine, llama-bench, vLLM, SGLang, AIPerf, "
     "nccl-tests, Triton's perf_report or a flat JSON object. In compare, a bare name such as energy_joules picks a figure; repeatable",
     apply_metric, Option::Kind::repeated, nullptr, subject_of_metric},
    {"suite", "google-benchmark|nvbench", metric_group,
     "Follow the cases of COMMAND, which is such a suite: each gets a figure and a verdict, and --retries repeats only those that are not clean",
     [](Options& o, Text t) { return store(o.metrics.suite, parse_choice<SuiteKind>(t, "a kind of suite")); }},
    {"higher-is-better", "NAME", metric_group, "More of that metric is better (default: where its name or unit says that it is a rate); repeatable",
     apply_direction<Better::higher>, Option::Kind::repeated, nullptr, subject_of_direction},
    {"lower-is-better", "NAME", metric_group, "Less of that metric is better, whatever its name or unit says; repeatable",
     apply_direction<Better::lower>, Option::Kind::repeated, nullptr, subject_of_direction},
  };
  // clang-format on
}

std::vector<Option> host_flags() {
  // clang-format off
  return {
    {"driver-timeout", "DURATION", "The host", "How long one driver call may hang (default: 10s)",
     [](Options& o, Text t) { return store(o.driver_timeout, parse_at_least(t, 100ms)); }},
    {"driver-start-timeout", "DURATION", "The host", "How long NVIDIA's driver may take to start, which is slow without persistence mode (default: 1m)",
     [](Options& o, Text t) { return store(o.driver_start_timeout, parse_at_least(t, 100ms)); }},
    {"lookup-timeout", "DURATION", "The host", "How long squeue, a container client or git may take to answer; 0 asks none (default: 2s)",
     [](Options& o, Text t) { return store(o.lookup_timeout, parse_duration(t)); }},
    {"sysfs", "DIR", "The host", "In place of /sys",
     [](Options& o, Text t) { return store(o.sysfs, parse_text(t)); }, path, "GPUTARE_SYSFS"},
    {"procfs", "DIR", "The host", "The host's /proc, where a container has it mounted",
     [](Options& o, Text t) { return store(o.procfs, parse_text(t)); }, path, "GPUTARE_PROCFS"},
    {"devfs", "DIR", "The host", "In place of /dev, for the device files that prove a GPU to the daemon",
     [](Options& o, Text t) { return store(o.devfs, parse_text(t)); }, path, "GPUTARE_DEVFS"},
    {"state-dir", "DIR", "The host", "Where leases and the journal are kept, for all users (default: /var/tmp/gputare)",
     [](Options& o, Text t) { return store(o.state_dir, parse_text(t)); }, path, "GPUTARE_STATE_DIR"},
    {"socket", "PATH", "The host", "The daemon's socket (default: /run/gputare/daemon.sock)",
     [](Options& o, Text t) { return store(o.socket, parse_text(t)); }, path, "GPUTARE_SOCKET"},
  };
  // clang-format on
}

Result<> set_rule(Policy& policy, std::string_view id, std::string_view effect) {
  return parse_choice<RuleId>(id, "a rule").and_then([&](RuleId rule) {
    return parse_choice<Effect>(effect, "an effect").map([&](Effect chosen) {
      policy.effects[rule] = chosen;
    });
  });
}

}  // namespace gputare
