"""The cluster that the Slurm tests stand on."""

import json
from pathlib import Path

from cluster import Cluster
from harness import GPUTARE, is_alive


def test_every_task_and_hook_sees_the_gpus_of_its_own_node(slurm):
    cluster = slurm(scenario=["2xh100", "2xt4"], prolog="gputare status", epilog="gputare status")
    job = cluster.allocate()
    done = job.srun("--export=NONE", "--output=%N-%t.json", GPUTARE, "status", "--json")
    assert done.code == 0, done.err
    models = [
        json.loads(next(job.folder.glob(f"*-{task}.json")).read_text())["gpus"][0]["name"] for task in "01"
    ]
    assert "H100" in models[0] and "T4" in models[1]
    assert job.srun("grep", f"freezer:.*/job_{job.id}/", "/proc/self/cgroup").code == 0

    assert job.srun("printenv", "CUDA_VISIBLE_DEVICES").out == "0,1\n" * 2

    job.end()
    for hook in ("prolog", "epilog"):
        assert "H100" in cluster.hook_output(hook, "n1") and "T4" in cluster.hook_output(hook, "n2")

    batch = cluster.sbatch("gputare status; exit 3", "--nodelist=n2", nodes=1).finish()
    assert batch.code == 3 and "T4" in batch.out


def test_a_cluster_leaves_nothing_behind(tmp_path, clean_env):
    cluster = Cluster(tmp_path, clean_env)
    try:
        task = cluster.allocate().spawn("srun", "-N1", "-wn2", "sh", "-c", "echo $$; exec sleep 1000")
        pid = int(task.stdout.readline())
        cluster.freeze("n2")
        pids = cluster.processes("n1") | cluster.processes("n2")
    finally:
        cluster.close()
    assert pid in pids and not any(map(is_alive, pids))
    assert not any(map(Path.exists, (cluster.daemons.folder, cluster.daemons.cgroup)))
