"""A real Prometheus scrapes the monitor on a real Slurm cluster; and the files of packaging/monitoring."""

import json
import re
import textwrap

from harness import ROOT, read_until
from scraping import Monitor, Prometheus, promtool
from test_monitor import PROMISED
from test_who import ID, UID, Fixture

SHIPPED = ROOT / "packaging/monitoring"


def test_a_query_gives_each_jobs_gpus_and_every_panel_has_data(slurm, sim, host):
    hooks = {
        name: f"exec gputare slurm {name} --gpu-numbers index --prolog-timeout 50"
        for name in ("prolog", "epilog")
    }
    cluster = slurm(nodes=1, scenario="4xh100", **hooks)
    # A node outside Slurm, for the panels of pods and faults.
    other = Fixture(sim("h100"))
    other.holder(100, f"0::/kubepods/pod{UID}/{ID}")
    monitors = {
        "n1": Monitor(cluster.nodes["n1"], "--refresh", "500ms", "--lookup-timeout", "30", "--dcgm-names"),
        "other": Monitor(other.node, "--refresh", "500ms", "--procfs", other.root / "proc"),
    }
    prometheus = Prometheus(host, monitors, SHIPPED / "alerts.yml")
    other.node.inject("xid", "code=48")

    train = cluster.allocate("--job-name", "train", gpus=2)
    read_until(train.spawn("srun", "gputare-sim", "work", "--hold").stdout, "holding")
    name = 'idle "a"\\\nb'
    idle = cluster.sbatch("exec sleep 1000", "--job-name", name, gpus=1)
    keys = ("instance", "gpu", "job_id", "job_name", "username", "num_nodes")
    trains = {("n1", gpu, train.id, "train", "root", "1") for gpu in "01"}
    prometheus.await_labels("gputare_gpu_job_info", keys, trains | {("n1", "2", idle.id, name, "root", "1")})
    prometheus.await_labels("gputare_gpu_job_processes > 0", ("gpu", "job_id"), {("0", train.id)})
    by_dcgm = {("0", train.id), ("1", train.id), ("2", idle.id), ("3", None)}
    prometheus.await_labels("DCGM_FI_DEV_GPU_UTIL", ("gpu", "hpc_job"), by_dcgm)
    prometheus.await_labels("gputare_gpu_xid_errors_total", ("instance", "xid"), {("other", "48")})

    panels = json.loads((SHIPPED / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    queries += re.findall(r"```promql\n(.*?)```", (ROOT / "docs/guides/monitor.md").read_text(), re.DOTALL)
    assert len(queries) > 20
    assert [query for query in queries if not prometheus.query(query.replace("$instance", ".+"))] == []

    idle.end()
    prometheus.await_labels("gputare_gpu_job_info", keys, trains)


def test_promtool_accepts_the_alerts_and_the_collectors_scrape_settings(tmp_path):
    assert promtool("check", "rules", "--lint-fatal", SHIPPED / "alerts.yml")[0] == 0
    code, said = promtool("test", "rules", SHIPPED / "alerts_test.yml")
    assert code == 0, said
    rules = (SHIPPED / "alerts.yml").read_text()
    assert set(re.findall(r"gputare_\w+", rules)) <= set(PROMISED)
    assert all(
        name in (SHIPPED / "alerts_test.yml").read_text() for name in re.findall(r"alert: (\w+)", rules)
    )

    scrapes = re.search(
        r"^    config:\n(.*?)\n\n", (SHIPPED / "otel-collector.yml").read_text(), re.S | re.M
    )[1]
    (tmp_path / "scrapes.yml").write_text(textwrap.dedent(scrapes))
    assert "job_name" in scrapes and promtool("check", "config", tmp_path / "scrapes.yml")[0] == 0
