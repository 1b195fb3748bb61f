"""--own takes in the user's own processes, and no stranger that bears the same name."""

from harness import SIM, read_until
from trial import Trial, gist, has_list


def test_a_name_means_the_users_own_processes_unless_another_is_named(shared_sim):
    node = shared_sim('gpus = "h100"')
    server = node.user2.spawn(SIM, "work", "--hold")
    read_until(server.stdout, "holding")

    def gate(user, flag, pattern, **options):
        return user.gputare("wait", "--timeout", "0", "--max-busy", "100%", flag, pattern, **options).code

    name = "name:gputare-sim"
    assert [gate(user, "--own", name) for user in (node.user2, node.user1, node)] == [0, 75, 75]
    named = [f"{name},user:{user}" for user in ("user2", 61002, "*", "outsider")]
    assert [gate(node.user1, "--own", pattern) for pattern in named] == [0, 0, 0, 75]
    assert gate(node.user1, "--ignore", name) == 0
    node.sudoers("user2 ALL=(root) NOPASSWD: ALL")
    assert gate(node.user2, "--own", name, under=["sudo", "-n"]) == 0

    # Whoever reads the record, a name means the processes of the user who made it.
    theirs = node.user1.run("--no-wait", "--own", name, cmd=["true"])
    own = node.user2.run("--no-wait", cmd=["true"])
    assert (theirs.code, own.code) == (90, 90)
    assert [node.gputare("report", "--own", name, run.record).code for run in (theirs, own)] == [90, 0]


def test_a_newcomer_that_a_name_lets_pass_gets_a_note(sim):
    node = sim("h100")
    trial = Trial(node, "--own", "name:python")
    pid = int(node.inject("tenant", "name=python"))
    run = trial.samples(2, has_list).finish()
    assert gist(run) == ("clean", {"presumed-ours"})
    assert f"pid {pid} (python" in run.err and "only a name in --own makes it the benchmark's" in run.err
    assert node.gputare("report", "--json", "--own", f"pid:{pid}", run.record).json["findings"] == []
