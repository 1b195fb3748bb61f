#include <array>

#include "cli/commands.hpp"
#include "output/console.hpp"
#include "output/node_json.hpp"
#include "record/model/outcome.hpp"

namespace gputare {
namespace {

constexpr std::array table{
    Subcommand{"run", command::run,
               "Wait for the GPUs, lock their clocks, run COMMAND, restore, and judge the run",
               "-- COMMAND...", "gputare run --gpus 0 --lock-clocks 1410 -- ./bench_gemm --size 8192",
               cli::run, cli::refuse_run},
    Subcommand{"start", command::start,
               "Wait for the GPUs, lock their clocks, and watch a script's lines until gputare stop", "",
               "gputare start -lgc 1410 || exit; ./server & ./client; kill $!; gputare stop", cli::start,
               cli::refuse_run},
    Subcommand{"stop", command::stop, "End the run that gputare start began: restore, and judge it", "",
               "gputare stop --summary result.json", cli::stop, cli::refuse},
    Subcommand{"mark", command::mark, "From inside a run: start the phase NAME, or end the current one",
               "NAME|--end", "gputare run --phase timed -- sh -c './warm_up; gputare mark timed; ./bench'",
               cli::mark, cli::refuse},
    Subcommand{"wait", command::wait, "Wait until the GPUs are empty and idle", "",
               "gputare wait --timeout 10m && ./bench_gemm", cli::wait, cli::refuse_wait},
    Subcommand{"status", command::status, "Show the GPUs and their state", "", "gputare status --json",
               cli::status, cli::refuse},
    Subcommand{"who", command::who, "Show which processes hold each GPU", "", "gputare who --gpus 0-3",
               cli::who, cli::refuse},
    Subcommand{"report", command::report,
               "Judge records, or logs of nvidia-smi and its kin (default: the newest record)",
               "[RECORD|LOG|-]...", "gputare report --rule power-capped=contaminated", cli::report,
               cli::refuse},
    Subcommand{"compare", command::compare,
               "Run commands in turns, and say how each differs from the first, and how surely",
               "'COMMAND A' 'COMMAND B'...",
               "gputare compare --lock-clocks base './bench --old' './bench --new'", cli::compare,
               cli::refuse_compare},
    Subcommand{"sweep", command::sweep,
               "Measure COMMAND against clock or power limit, or find the highest clock that it holds",
               "-- COMMAND...", "gputare sweep --clocks 900-1800:150 --html sweep.html -- ./bench_gemm",
               cli::sweep, cli::refuse_sweep},
    Subcommand{"validate", command::validate,
               "Apply known loads, and check that the GPUs' telemetry reports them", "[FIELD FLAGS]",
               "gputare validate -t busy,1004 -d 10 --junit validate.xml", cli::validate_telemetry,
               cli::refuse_validate},
    Subcommand{"lock", command::lock,
               "Lock settings, and leave them until gputare restore or the Slurm job's end", "",
               "gputare lock --gpus 0-3 --lock-clocks 1410 --for 2h", cli::lock, cli::refuse},
    Subcommand{"restore", command::restore, "Put back what gputare lock set, or a killed run left", "",
               "gputare restore", cli::restore, cli::refuse},
    Subcommand{"load", command::load, "Apply a known load, and print the throughput that it reaches",
               "LOAD...", "gputare load tensor dram --gpus 0 --duration 10s", cli::load, cli::refuse},
    Subcommand{"check", command::check, "Check the health of the node's GPUs, as a Nagios plugin", "",
               "gputare check --expect-gpus 8", cli::check, cli::refuse_check},
    Subcommand{"doctor", command::doctor, "Say what works on this host, what does not, and how to mend it",
               "", "gputare doctor --json > doctor.json", cli::doctor, cli::refuse},
    Subcommand{"monitor", command::monitor,
               "Serve metrics for Prometheus, with the jobs, containers and pods on each GPU", "",
               "gputare monitor --listen 0.0.0.0:9400 --dcgm-names", cli::monitor_gpus, cli::refuse},
    Subcommand{"daemon", command::daemon,
               "Let users who are not root change settings, within a site's limits", "",
               "sudo gputare daemon --group gpu-users --max-power-limit 600", cli::daemon, cli::refuse},
    Subcommand{"slurm", command::slurm,
               "Check a job's GPUs before it starts, or restore and drain them after it, as Slurm's hook",
               "prolog|epilog", "gputare slurm epilog --kill --drain-on restore-failed,leftovers", cli::slurm,
               cli::refuse_slurm},
};

}  // namespace

std::span<const Subcommand> subcommands() { return table; }

int cli::refuse(const Invocation& invocation, const Error& error) {
  print_message(error);
  if (invocation.flag("json")) print(error_json(error));
  return exit_code::error;
}

}  // namespace gputare
