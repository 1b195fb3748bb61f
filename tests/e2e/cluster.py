"""A real Slurm cluster on this machine, with a simulated GPU node behind each slurmd.

    cluster = slurm(nodes=4, scenario="2xh100", epilog="gputare slurm epilog")
    job = cluster.allocate()
    job.run("--slurm", cmd="srun gputare-sim work")
    cluster.nodes["n3"].inject("thermal", "gpu=1")

The nodes share one host name, /proc and /tmp, and their GPUs have the same UUIDs.
"""

import re
import shlex
import time
from contextlib import ExitStack

from harness import BIN, SHOW_ENVIRONMENT, Done, Host, Node, eventually, read_environment
from slurm_daemons import SlurmDaemons, kill_members, members, set_freezer, skip_unless_slurm_can_run


class SlurmHost(Host):
    """Somewhere with no GPU from which the cluster can be reached."""

    def __init__(self, folder, env, daemons):
        super().__init__(folder, env)
        self.daemons = daemons

    def spawn(self, *words, **options):
        return super().spawn(*self.daemons.enter, *words, **options)

    def srun(self, *words, **options):
        return self.call("srun", *words, **options)


class Job(SlurmHost):
    """Commands run here as they would in the shell of an `salloc`."""

    def __init__(self, folder, env, daemons, job_id):
        super().__init__(folder, env, daemons)
        self.id = job_id

    def field(self, name):
        """One of the fields that `scontrol show job` prints."""
        return re.search(rf"\b{name}=(\S*)", self.daemons.ask("scontrol", "show", "job", self.id))[1]

    def steps(self):
        """The running steps' ids, such as "7.0", by name."""
        lines = self.daemons.ask("squeue", "-h", "--steps", f"--jobs={self.id}", "-o%i %j").splitlines()
        return {name: step for step, name in (line.split(" ", 1) for line in lines)}

    def cancel(self, *flags):
        self.daemons.ask("scancel", *flags, self.id)

    def await_end(self):
        """Returns once the job's epilogs have ended."""

        def has_ended():
            time.sleep(0.08)  # Each look costs a process.
            return self.field("JobState") not in ("PENDING", "CONFIGURING", "RUNNING", "COMPLETING")

        eventually(has_ended, f"the end of job {self.id}")

    def end(self):
        self.cancel()
        self.await_end()


class BatchJob(Job):
    def output(self, stream="out"):
        file = self.folder / f"slurm-{self.id}.{stream}"
        return file.read_text(errors="replace") if file.exists() else ""

    def finish(self):
        """Waits for the end. The code is minus the signal, if one ended the script."""
        self.await_end()
        code, signal = map(int, self.field("ExitCode").split(":"))
        return Done(-signal or code, self.output("out"), self.output("err"))


class Cluster(SlurmHost):
    """Commands run here as they would on a login node. `nodes["n1"]` runs them on n1, outside any job.

    `scenario` is a built-in name or the text of a TOML file; a list gives one to each node.
    `prolog` and `epilog` are shell scripts. `settings` add to slurm.conf, or replace its lines.
    `binaries` are those that tasks and hooks find on their PATH.
    """

    def __init__(
        self, folder, env, nodes=2, scenario="2xh100", prolog="", epilog="", settings=None, binaries=BIN
    ):
        skip_unless_slurm_can_run()
        scenarios = scenario if isinstance(scenario, list) else [scenario] * nodes
        env = {name: value for name, value in env.items() if not re.match("S(RUN|BATCH|ALLOC)_", name)}
        self._binaries = binaries
        with ExitStack() as cleanup:
            self.nodes = {}
            for number, each in enumerate(scenarios, 1):
                self.nodes[f"n{number}"] = node = start_node(folder / f"n{number}", env, each, binaries)
                cleanup.callback(node.close)
            self._gpus = {name: len(node.state()["gpus"]) for name, node in self.nodes.items()}
            daemons = SlurmDaemons(self._gpus, settings or {})
            cleanup.callback(daemons.close)

            (folder / "no-gpus").mkdir()
            own = {"SYSFS": "no-gpus", "STATE_DIR": "state", "SOCKET": "daemon.sock"}
            login = {f"GPUTARE_{name}": str(folder / path) for name, path in own.items()}
            super().__init__(folder, env | login | {"SLURM_CONF": str(daemons.conf)}, daemons)
            for name, node in self.nodes.items():
                (daemons.folder / f"{name}.env").touch()
                node.env.setdefault("GPUTARE_SOCKET", f"{daemons.folder}/{name}.sock")
                node.env["SLURM_CONF"] = str(daemons.conf)
                self.export(name, {key: value for key, value in node.env.items() if is_nodes_own(key)})
            self._set_task_prolog()
            self.set_hooks(prolog, epilog)
            self._cleanup = cleanup.pop_all()

    def export(self, node, variables):
        """Gives variables to every later task and hook on a node, whatever `--export` says."""
        self.nodes[node].env.update(variables)
        with (self.daemons.folder / f"{node}.env").open("a") as file:
            file.writelines(f"export {name}={value}\n" for name, value in variables.items())

    def _set_task_prolog(self):
        """A task keeps its own PATH, behind the folders that the simulator adds."""
        usual = self.env["PATH"].split(":")
        lines = [f'cat "{self.daemons.folder}/$SLURMD_NODENAME.env"', "case $SLURMD_NODENAME in"]
        for name, node in self.nodes.items():
            added = [folder for folder in node.env["PATH"].split(":") if folder not in usual]
            path = ":".join([*added, str(self._binaries), "${PATH:-/usr/bin:/bin}"])
            lines.append(f'{name}) echo "export PATH={path}" ;;')
        self.daemons.set_hook("TaskProlog", "\n".join([*lines, "esac"]))

    def set_hooks(self, prolog="", epilog=""):
        """As on a real node, the scripts get no PATH but that to gputare and the system's programs."""
        folder = self.daemons.folder
        for name, script in (("prolog", prolog), ("epilog", epilog)):
            lines = [
                f'exec >>"{folder}/log/{name}-$SLURMD_NODENAME.log" 2>&1',
                f"export PATH={shlex.quote(str(self._binaries))}:/usr/sbin:/usr/bin:/sbin:/bin",
                f'while read -r _ each; do export "$each"; done <"{folder}/$SLURMD_NODENAME.env"',
                script,
            ]
            self.daemons.set_hook(name.title(), "\n".join(lines))

    def hook_output(self, hook, node):
        """All that the "prolog" or the "epilog" has printed on a node."""
        return self.daemons.logs(f"{hook}-{node}")

    def _request(self, nodes, gpus):
        gpus = min(self._gpus.values()) if gpus is None else gpus
        return [f"--nodes={nodes or len(self.nodes)}", *([f"--gres=gpu:{gpus}"] if gpus else [])]

    def allocate(self, *flags, nodes=None, gpus=None, under=()):
        """By default every node, and every GPU of each."""
        salloc = self.spawn(*under, "salloc", *self._request(nodes, gpus), *flags, *SHOW_ENVIRONMENT)
        env = read_environment(salloc)
        return self._adopt(Job, env, env["SLURM_JOB_ID"])

    def sbatch(self, script, *flags, nodes=None, gpus=None, under=()):
        """A script that begins with #! makes its own request."""
        whole = script.startswith("#!")
        request = [] if whole else self._request(nodes, gpus)
        files = ["--output=slurm-%j.out", "--error=slurm-%j.err"]
        sbatch = self.spawn(*under, "sbatch", "--parsable", *files, *request, *flags)
        out, err = sbatch.communicate(script if whole else f"#!/bin/bash\n{script}\n")
        assert sbatch.returncode == 0, err
        return self._adopt(BatchJob, self.env, out.strip())

    def _adopt(self, kind, env, job_id):
        job = kind(self.folder, env, self.daemons, job_id)
        job.run_numbers = self.run_numbers
        self._cleanup.callback(job.close)
        return job

    def locks(self):
        """The locked clock of every GPU that has one, by (node, index)."""
        gpus = ((name, gpu) for name, node in self.nodes.items() for gpu in node.state()["gpus"])
        return {(name, gpu["index"]): gpu["lock_mhz"] for name, gpu in gpus if gpu["lock_mhz"]}

    def node_state(self, node):
        """Such as ("drain", "Epilog error")."""
        return tuple(self.daemons.ask("sinfo", "-hNn", node, "-o%t %E").strip().split(" ", 1))

    def processes(self, node):
        """The PIDs of slurmd and of all that it has started."""
        return members(self.daemons.cgroup / node)

    def crash(self, node):
        """Kills all of them at once. The node's GPUs stay as they are."""
        kill_members(self.daemons.cgroup / node)

    def freeze(self, node):
        (self.daemons.cgroup / node / "freezer.state").write_text("FROZEN")

    def thaw(self, node):
        set_freezer(self.daemons.cgroup / node, "THAWED")

    def close(self):
        print(self.daemons.logs()[-20_000:])  # pytest shows it if the test has failed
        super().close()
        self._cleanup.close()


def start_node(folder, env, scenario, binaries):
    folder.mkdir()
    if "=" in scenario:
        (folder / "scenario.toml").write_text(scenario)
        scenario = folder / "scenario.toml"
    return Node(folder, env, scenario, simulator=binaries / "gputare-sim")


def is_nodes_own(variable):
    return variable.startswith(("GPUTARE_", "ASAN_", "UBSAN_", "TSAN_")) or variable == "LD_LIBRARY_PATH"
