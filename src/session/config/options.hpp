#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/files.hpp"
#include "record/model/daemon_rules.hpp"
#include "record/model/hook.hpp"
#include "record/model/lock.hpp"
#include "record/model/policy.hpp"
#include "session/config/flags/check.hpp"
#include "session/config/flags/compare.hpp"
#include "session/config/flags/export.hpp"
#include "session/config/flags/load.hpp"
#include "session/config/flags/metric.hpp"
#include "session/config/flags/monitor.hpp"
#include "session/config/flags/sweep.hpp"
#include "session/config/typed_flag.hpp"

namespace gputare {

/// The user's own layers as they were given, for a node that has neither the command line nor the file.
struct TypedOptions {
  std::optional<std::string> config_file;
  std::string config_text;
  std::vector<TypedFlag> flags;
};

/// Everything that flags, the environment and config files can set.
struct Options {
  Path sysfs = "/sys";
  std::optional<Path> procfs;
  Path devfs = "/dev";
  /// Writable by every user on every distribution, and unlike /tmp seldom private to a job.
  Path state_dir = "/var/tmp/gputare";
  Path socket = "/run/gputare/daemon.sock";
  Seconds driver_timeout = 10s;
  Seconds driver_start_timeout = 1min;
  std::optional<std::string> gpus;
  std::optional<int> any;
  bool json = false;
  /// Set by the commands that show every GPU, whatever the visibility variables say.
  bool shows_all_gpus = false;
  Seconds lookup_timeout = 2s;
  bool container_names = false;

  Policy policy;
  bool no_wait = false;
  GpuSettings settings;
  GpuSettings baseline;
  DaemonRules daemon;
  bool lock_optional = false;
  bool force = false;
  std::optional<Seconds> lock_duration;

  std::optional<Path> record;
  std::optional<Path> summary;
  Seconds interval = 100ms;
  /// Of a log that has no header.
  std::optional<std::string> columns;
  bool profiling = false;
  /// No flag: `validate` acts on each sample as it comes, and chooses the profiling counters itself.
  bool validating = false;
  std::optional<Seconds> time_limit;
  /// Nothing leaves it to the command.
  std::optional<int> retries;
  bool kill_leftovers = false;
  /// No flag: `compare` keeps its commands' output from the user's streams.
  bool hides_output = false;
  /// The shell that stands in for CMD, under `start`.
  std::optional<int> parent;
  std::optional<Path> env_file;

  bool slurm = false;
  std::optional<std::string> slurm_job;
  Seconds slurm_timeout = 1min;
  TypedOptions typed;

  LoadOptions load;
  HookOptions hooks;
  MetricOptions metrics;
  ExportOptions exports;
  CompareOptions compare;
  SweepOptions sweep;
  MonitorOptions monitor;
  CheckOptions check;
};

namespace command {
enum Set : unsigned {
  run = 1U << 0U,
  wait = 1U << 1U,
  status = 1U << 2U,
  who = 1U << 3U,
  report = 1U << 4U,
  restore = 1U << 5U,
  lock = 1U << 6U,
  start = 1U << 7U,
  stop = 1U << 8U,
  daemon = 1U << 9U,
  slurm = 1U << 10U,
  mark = 1U << 11U,
  compare = 1U << 12U,
  sweep = 1U << 13U,
  monitor = 1U << 14U,
  load = 1U << 15U,
  validate = 1U << 16U,
  check = 1U << 17U,
  doctor = 1U << 18U,
  all = ~0U,
};

constexpr unsigned experiments = compare | sweep;
constexpr unsigned running = run | start | experiments;
constexpr unsigned gated = running | wait | validate;
constexpr unsigned locking = running | lock | validate;
constexpr unsigned judged = running | report;
}  // namespace command

/// One flag, which is also a key of the config file. The uses of one whose value is a LIST add up.
struct Option {
  enum class Kind {
    value,
    path,      // in a config file, relative to that file
    repeated,  // each use adds one
    several,   // the uses of one command line or config key add up, and reach `apply` together, a line each
    toggle,    // takes no value as a flag
  };

  std::string_view name;
  std::string_view value_name;
  std::string_view group;
  std::string_view help;
  unsigned commands;
  Result<> (*apply)(Options&, std::string_view text);
  Kind kind = Kind::value;
  const char* variable = nullptr;
  /// For a repeated flag: what this use sets, where a later use could set the same again. Empty if it is
  /// wrong.
  std::string (*subject)(std::string_view text) = nullptr;
};

std::span<const Option> option_table();

/// Null if no flag has this name.
const Option* find_option(std::string_view name);

/// "ID=EFFECT", as --rule takes it.
Result<> set_rule(Policy& policy, std::string_view id, std::string_view effect);

/// Names in flags and config files are the same in any letter case, and with `_` for `-`.
std::string normal_name(std::string_view name);

}  // namespace gputare
