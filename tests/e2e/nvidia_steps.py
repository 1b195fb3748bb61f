"""Steps that the NVIDIA tests share."""

from harness import SIM, eventually

MIB = 2**20
GIB = 2**30


def work(*flags, seconds=0.1):
    return [SIM, "work", "--seconds", str(seconds), *flags]


def hold(*flags):
    """A benchmark that lasts until `finish()`."""
    return [SIM, "work", "--hold", *flags]


def truth(node, key):
    """One of the simulator's own figures, for each GPU."""
    return [gpu[key] for gpu in node.state()["gpus"]]


def status(node, *flags):
    done = node.gputare("status", "--json", *flags)
    assert done.code == 0, done.err
    return done.json["gpus"]


def processes(node, *flags):
    """Those of the first GPU."""
    done = node.gputare("who", "--json", *flags)
    assert done.code == 0, done.err
    return done.json["gpus"][0]["processes"]


def look_once(node, *flags, **options):
    return node.gputare("wait", "--timeout", "0", "--json", *flags, **options)


def messages(entries):
    return "\n".join(entry["message"] for entry in entries)


def await_samples(run, count, matches=lambda sample: True):
    """Waits until CMD has started and `count` more samples match."""
    run.await_event("command-started")
    known = len(run.events("sample"))
    eventually(lambda: sum(map(matches, run.events("sample")[known:])) >= count, f"{count} more samples")


def await_busy_seconds(run, seconds):
    """Waits until the record shows the GPU fully busy for so long."""

    def long_enough():
        times = [sample["time_us"] for sample in run.events("sample") if sample["busy_ratio"] == 1]
        return times and times[-1] - times[0] >= seconds * 1e6

    eventually(long_enough, f"{seconds} s of work")
