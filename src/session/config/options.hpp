#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "judge/metrics/spec.hpp"
#include "output/files/outputs.hpp"
#include "record/model/daemon_rules.hpp"
#include "record/model/event.hpp"
#include "record/model/lock.hpp"
#include "record/model/policy.hpp"

namespace gputare {

/// A flag's name, and its value as one would type it. Another node, or a later `report`, applies it anew.
struct TypedFlag {
  std::string name;
  std::string value;
};

/// Its keys in JSON, as in record/codec/fields.hpp.
void fields(auto& f, TypedFlag& x) {
  f("name", x.name);
  f("value", x.value);
}

/// The user's own layers as they were given, for a node that has neither the command line nor the file.
struct TypedOptions {
  std::optional<std::string> config_file;
  std::string config_text;
  std::vector<TypedFlag> flags;
};

struct MetricOptions {
  std::vector<MetricSpec> specs;
  std::vector<Direction> directions;
  std::optional<SuiteKind> suite;
  /// A stored run is to be judged whole, whatever part its record names.
  bool whole_run = false;
};

/// What flags, the environment and config files say about the host, the GPUs and a run. A command with flags
/// of its own derives its options from these.
struct Options {
  Options() = default;
  Options(const Options&) = default;
  Options(Options&&) = default;
  Options& operator=(const Options&) = default;
  Options& operator=(Options&&) = default;
  /// It is virtual so that a `OptionSetter` can tell which command's options it has been given.
  virtual ~Options() = default;

  Path sysfs = "/sys";
  std::optional<Path> procfs;
  Path devfs = "/dev";
  /// Writable by every user on every distribution, and unlike /tmp seldom private to a job.
  Path state_dir = "/var/tmp/gputare";
  Path socket = usual_daemon_socket;
  Seconds driver_timeout = 10s;
  Seconds driver_start_timeout = 1min;
  std::optional<std::string> gpus;
  std::optional<int> any;
  bool json = false;
  Seconds lookup_timeout = 2s;
  bool container_names = false;
  std::optional<Path> termination_log;

  Policy policy;
  /// Why the server of an --own port:N was not found. That is an error only for the commands that need it.
  std::optional<Error> missing_server;
  bool no_wait = false;
  GpuSettings settings;
  GpuSettings baseline;
  DaemonRules daemon;
  bool lock_optional = false;
  bool force = false;
  std::optional<Seconds> lock_duration;

  std::optional<Path> record;
  Seconds interval = 100ms;
  std::optional<std::string> commit;
  Labels labels;

  bool profiling = false;
  std::optional<Seconds> time_limit;
  /// If this is not set, the command has its own default.
  std::optional<int> retries;
  bool kill_leftovers = false;
  /// Under `start`, the shell that stands in for the benchmark's command.
  std::optional<int> parent;

  bool slurm = false;
  std::optional<std::string> slurm_job;
  Seconds slurm_timeout = 1min;
  TypedOptions typed;

  MetricOptions metrics;
  output::OutputFiles files;
};

/// How long a keeper may take to undo what it holds. It gives up on a call after --driver-timeout by itself,
/// so this is a little longer.
inline Seconds time_to_restore(const Options& options) { return options.driver_timeout + 2s; }

}  // namespace gputare
