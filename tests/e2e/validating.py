"""What the tests of `gputare validate` share."""

from harness import GPUTARE, Done, with_defaults

# Short steps. The retries are for a host so busy that the load stumbles.
BRIEF = ["-d", "0.6", "-r", "0.3", "--max-lag", "0.8", "--sync-count", "3", "--wait-timeout", "30"]
PROFILING = [str(field) for field in range(1001, 1013)]
BASIC = ["busy", "memory", "processes", "power", "clock"]


class Validated(Done):
    @property
    def results(self):
        return {(check["field"], check["index"]): check["result"] for check in self.json["checks"]}

    @property
    def failed(self):
        return {key for key, result in self.results.items() if result == "failed"}

    def check(self, field, index):
        (found,) = [
            check for check in self.json["checks"] if (check["field"], check["index"]) == (field, index)
        ]
        return found


def start(node, *flags, under=()):
    return node.spawn(*under, GPUTARE, "validate", "--json", *flags)


def finish(process):
    out, err = process.communicate(timeout=900)
    return Validated(process.returncode, out, err)


def validate(node, *flags, under=()):
    return finish(start(node, *with_defaults(BRIEF, flags), under=under))
