"""The Containerfile, the chart and the example Job on a cluster of one node, with a real kubelet.

It runs in an enclosure, in Kubernetes' own mode for a user namespace, so it changes nothing on the host.
The simulator stands for the driver, and a RuntimeClass that mounts it for NVIDIA's container toolkit.
"""

import json
import os
import shutil

import pytest
import yaml
from enclosure import PODMAN_CONFIG, Enclosure
from harness import BIN, SHOW_ENVIRONMENT, read_environment, read_until, require, slow
from images import write_base
from kube import CHART, JOB, ControlPlane, kube_tool
from trial import PATIENT
from users import public_folder

pytestmark = [slow, pytest.mark.heavy]

CONTAINERD = """
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/containerd/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{bin_dir = "{programs}/usr/lib/cni", conf_dir = "{folder}/cni"}}
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.runc.base_runtime_spec = "{folder}/spec.json"
"""
NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}],
}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "featureGates": {"KubeletInUserNamespace": True},
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "address": "127.0.0.1",
    "cgroupDriver": "cgroupfs",
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "resolvConf": "",
    "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
    "imageGCHighThresholdPercent": 100,
    "oomScoreAdj": 0,
}


def succeed(done):
    assert done.code == 0, done.out + done.err
    return done


def build_images(host, folder):
    """Builds the real Containerfile, and writes it to images.tar with the pause and benchmark images."""
    write_base(
        folder / "base.tar", "apt", "passwd", "libmicrohttpd12", "libfmt9", "libtomlplusplus3", "libfuse3-3"
    )
    (context := folder / "packages").mkdir()
    succeed(host.call("cpack", "-G", "DEB", "--config", BIN.parent / "CPackConfig.cmake", "-B", context))
    (folder / "containers.conf").write_text(PODMAN_CONFIG)
    (context / "patient.toml").write_text(PATIENT)
    (context / "pause").write_text('FROM base\nENTRYPOINT ["sleep", "infinity"]\n')
    (context / "bench").write_text("FROM gputare:1\nCOPY patient.toml /etc/gputare/config.toml\n")
    enclosure = Enclosure(folder / "builder")
    try:
        podman = [*enclosure.enter, f"CONTAINERS_CONF={folder}/containers.conf", "podman"]
        succeed(host.call(*podman, "import", folder / "base.tar", "localhost/base"))
        recipes = {
            "gputare": CHART.parent / "Containerfile",
            "pause": context / "pause",
            "bench": context / "bench",
        }
        for name, recipe in recipes.items():
            flags = [
                "--pull-never",
                "--network=none",
                "--build-arg=BASE=base",
                "-f",
                recipe,
                "-t",
                f"{name}:1",
            ]
            succeed(host.call(*podman, "build", *flags, context))
        succeed(
            host.call(*podman, "save", "-m", "-o", folder / "images.tar", *(f"{name}:1" for name in recipes))
        )
    finally:
        enclosure.close()


class Cluster(ControlPlane):
    def start_node(self, programs):
        self.env["PATH"] = f"{programs}/usr/bin:{programs}/usr/sbin:{self.env['PATH']}"
        (self.folder / "node.toml").write_text('gpus = "1xh100"\nprivileged = "root"\nshared = true')
        simulator = self.spawn(*self.under, self.simulator, "node.toml", "--", *SHOW_ENVIRONMENT)
        self.driver = read_environment(simulator)
        self.write_runtime_spec()
        (self.folder / "cni").mkdir()
        (self.folder / "cni/pods.conflist").write_text(json.dumps(NETWORK))
        (self.folder / "containerd.toml").write_text(CONTAINERD.format(programs=programs, folder=self.folder))
        (self.folder / "kubelet.json").write_text(json.dumps(KUBELET))
        self.serve("containerd", "--config=containerd.toml")
        self.await_(lambda: self.call(*self.under, "ctr", "version").code == 0, "containerd")
        succeed(self.call(*self.under, "ctr", "-n", "k8s.io", "images", "import", "images.tar"))
        ours = f"--kubeconfig={self.kubeconfig}"
        self.serve(kube_tool("kubelet"), ours, "--config=kubelet.json", "--hostname-override=gpu1")
        for name in ("kube-scheduler", "kube-controller-manager"):
            self.serve(kube_tool(name), ours, "--leader-elect=false", "--secure-port=0")
        self.await_(lambda: self.get("nodes")["items"], "the node")
        gpu = json.dumps({"status": {"capacity": {"nvidia.com/gpu": "1"}}})
        self.kubectl("patch", "node", "gpu1", "--subresource=status", "--type=merge", "-p", gpu)
        self.create(
            {
                "apiVersion": "node.k8s.io/v1",
                "kind": "RuntimeClass",
                "metadata": {"name": "nvidia"},
                "handler": "runc",
            }
        )

    def write_runtime_spec(self):
        """Every container gets the simulated driver. The state folder and the socket are not part of it."""
        spec = self.call(*self.under, "ctr", "oci", "spec").json
        del spec["process"]["rlimits"]
        for folder in (self.driver["GPUTARE_SIM_NODE"], str(self.simulator.parents[1])):
            spec["mounts"].append(
                {"destination": folder, "source": folder, "type": "bind", "options": ["rbind"]}
            )
        (self.folder / "spec.json").write_text(json.dumps(spec))

    def driver_variables(self, *more):
        names = ("LD_LIBRARY_PATH", "GPUTARE_SIM_NODE", "GPUTARE_DEVFS", *more)
        return [{"name": name, "value": self.driver[name]} for name in names]

    def submit(self, name, old, new):
        """The example Job, with the simulator's benchmark."""
        job = yaml.safe_load(JOB.read_text()) | {"metadata": {"name": name}}
        (container,) = job["spec"]["template"]["spec"]["containers"]
        work = f"{self.simulator} work --seconds"
        args = [
            "--runs=4",
            "--retries=1",
            "--wait-timeout=5s",
            "--threshold=40%",
            f"{work} {old}",
            f"{work} {new}",
        ]
        container.update(image="localhost/bench:1", env=self.driver_variables(), args=args)
        self.create(job)

    def ends_of(self, job):
        """How each of the Job's pods has ended, oldest first."""
        pods = self.get("pods", "-l", f"job-name={job}", "--sort-by=metadata.creationTimestamp")["items"]
        states = [status["state"] for pod in pods for status in pod["status"].get("containerStatuses", [])]
        return [state["terminated"] for state in states if "terminated" in state]

    def await_end(self, job):
        def end():
            conditions = self.get("job", job)["status"].get("conditions", [])
            return next((each for each in conditions if each["type"] in ("Complete", "Failed")), None)

        return self.await_(end, f"the end of {job}")

    def on_the_node(self, *words):
        return self.spawn(*self.under, *words, env=self.driver)

    def metrics(self):
        (pod,) = self.get("pods", "-l", "app.kubernetes.io/name=gputare")["items"]
        return self.call(
            *self.under, "curl", "-s", "--noproxy", "*", f"http://{pod['status']['podIP']}:9400/metrics"
        ).out


@pytest.fixture
def cluster(public_bin, host):
    programs = os.environ.get("GPUTARE_CONTAINERD")
    if not programs:
        pytest.skip("GPUTARE_CONTAINERD does not name Debian's containerd, runc and CNI plugins, unpacked")
    kube_tool("kubelet"), require("podman"), require("crun"), require("ip", "iproute2")
    folder = public_folder()
    build_images(host, folder)
    enclosure = Enclosure(folder, as_a_machine=True)
    cluster = Cluster(folder, enclosure.enter)
    cluster.simulator = public_bin / "gputare-sim"
    try:
        cluster.start_api_server()
        cluster.start_node(programs)
        yield cluster
    finally:
        cluster.close()
        enclosure.close()
        shutil.rmtree(folder)


def test_the_chart_serves_a_job_that_is_repeated_when_disturbed_and_not_after_a_regression(cluster):
    # The enclosure's PID namespace is the node's, which the daemon cannot know by itself.
    values = {
        "image": {"repository": "localhost/gputare", "tag": "1"},
        "env": cluster.driver_variables("GPUTARE_PROCFS"),
    }
    succeed(cluster.helm("install", "gputare", **values))
    cluster.await_(
        lambda: cluster.get("daemonset", "gputare")["status"]["numberReady"], "the probes' success"
    )

    cluster.submit("disturbed", 1, 1)
    # The monitor names the pod on the GPU, and sees the lease that the daemon has taken for it.
    page = cluster.await_(lambda: 'pod="disturbed-' in (text := cluster.metrics()) and text, "the pod's name")
    assert 'container="bench"' in page and 'kind="run"' in page, page
    stranger = cluster.on_the_node(cluster.simulator, "work", "--hold", "--memory", "16MiB", "--busy", "0%")
    read_until(stranger.stdout, "work: holding")
    (first,) = cluster.await_(lambda: cluster.ends_of("disturbed"), "the end of the first pod")
    stranger.communicate()
    assert (
        first["exitCode"] in (75, 90) and "a process outside this container (16 MiB)" in first["message"]
    ), first
    assert "shareProcessNamespace" in first["message"]
    assert cluster.await_end("disturbed")["type"] == "Complete", cluster.ends_of("disturbed")
    assert cluster.ends_of("disturbed")[-1]["message"].startswith("gputare compare: exit code 0\n")

    cluster.submit("regressed", 1, 2)
    assert cluster.await_end("regressed")["reason"] == "PodFailurePolicy"
    (only,) = cluster.ends_of("regressed")
    assert only["exitCode"] == 92 and "worse" in only["message"], only

    (pod,) = cluster.get("pods", "-l", "app.kubernetes.io/name=gputare")["items"]
    assert [status["restartCount"] for status in pod["status"]["containerStatuses"]] == [0, 0]
    (log,) = cluster.folder.glob("var/log/pods/*/daemon/0.log")
    assert log.read_text().count(": locked GPU-") == log.read_text().count(": restored GPU-") >= 3
