"""What the tests of --slurm share."""

from pathlib import Path

from harness import eventually, read_until

LOCK = ("--lock-clocks", "1410")
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
NODES = ["n1", "n2", "n3", "n4"]


def train(seconds=0.5):
    return ["srun", "gputare-sim", "work", "--gpus", "all", "--seconds", str(seconds)]


def start_locked(host, *flags, **options):
    """A run with every node locked, whose command lasts until its input is closed."""
    running = host.start(*(flags or ["--slurm"]), *LOCK, cmd="echo started; cat", **options)
    read_until(running.process.stdout, "started")
    return running


def name_of(pid):
    try:
        return Path(f"/proc/{pid}/comm").read_text().strip()
    except OSError:
        return None


def node_runner(cluster, node):
    return next(pid for pid in cluster.processes(node) if name_of(pid) == "gputare-runner")


def await_unlocked(cluster):
    eventually(lambda: not cluster.locks(), "the restore of every node")


def gaps(done):
    """The nodes on which the run's evidence is lacking."""
    return sorted({finding["node"] for finding in done.findings("telemetry-gap")})
