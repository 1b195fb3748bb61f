"""The Helm chart and the example Job, before the real helm and kube-apiserver. test_kubelet.py runs them."""

import re

import pytest
import yaml
from harness import ROOT
from kube import CHART, JOB, ControlPlane, kube_tool

OPERATOR = {"serviceMonitor": {"enabled": True, "labels": {"release": "a"}}, "alerts": {"enabled": True}}
VARIANTS = {
    "default": {},
    "amd": {"vendor": "amd", "nodeSelector": {"gpu": "true"}, "config": "[daemon]\nmax-clock = 1500\n"},
    "view-only": {"daemon": {"locks": False, "group": 1000000}, "monitor": {"enabled": False}},
    "monitor-only": {"daemon": {"enabled": False}, "monitor": {"args": ["--dcgm-names"]}} | OPERATOR,
}


@pytest.fixture
def tools(tmp_path):
    kube_tool("helm")
    plane = ControlPlane(tmp_path)
    yield plane
    plane.close()


def render(tools, **values):
    done = tools.helm("template", "gputare", **values)
    assert done.code == 0, done.err
    return {each["kind"]: each for each in yaml.safe_load_all(done.out) if each}


def containers(objects):
    return {each["name"]: each for each in objects["DaemonSet"]["spec"]["template"]["spec"]["containers"]}


def operators_kind(kind):
    """The operator's own schemas are not at hand, so this one takes any spec."""
    plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "names": {"kind": kind, "plural": plural},
            "scope": "Namespaced",
            "versions": [
                {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
            ],
        },
    }


@pytest.mark.heavy
def test_the_api_server_accepts_each_form_of_the_chart_and_the_job(tools):
    tools.start_api_server()
    tools.create(operators_kind("ServiceMonitor"), operators_kind("PrometheusRule"))
    tools.kubectl("wait", "--for=condition=established", "crd", "--all")
    for name, values in VARIANTS.items():
        assert tools.create(*render(tools, **values).values(), flags=["--dry-run=server"]).err == "", name
    installed = tools.helm("install", "gputare", **OPERATOR)
    assert installed.code == 0, installed.err
    assert tools.kubectl("create", "--validate=strict", "-f", JOB).err == ""
    assert (
        len(
            tools.get(
                "daemonsets,services,servicemonitors,prometheusrules", "-l", "app.kubernetes.io/name=gputare"
            )["items"]
        )
        == 4
    )

    # Only the socket's volume keeps the Job from the strictest standard for pods.
    tools.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted")
    job = yaml.safe_load(JOB.read_text()) | {"metadata": {"name": "again"}}
    (warning,) = tools.create(job, flags=["--dry-run=server"]).err.splitlines()
    assert re.search(r'latest": restricted volume types \([^()]*"hostPath"\)$', warning), warning
    job["spec"]["template"]["spec"]["restartPolicy"] = "OnFailure"
    with pytest.raises(AssertionError, match='only "Never" is supported'):
        tools.create(job)


def test_only_nvidias_locks_get_sys_admin_and_only_amds_a_writable_sys(tools):
    for vendor, locks in [("nvidia", True), ("nvidia", False), ("amd", True), ("amd", False)]:
        for name, container in containers(render(tools, vendor=vendor, daemon={"locks": locks})).items():
            rights, sets = container["securityContext"], locks and name == "daemon"
            assert "privileged" not in rights and rights["capabilities"]["drop"] == ["ALL"]
            assert ("SYS_ADMIN" in rights["capabilities"]["add"]) == (sets and vendor == "nvidia")
            writable = {mount["name"] for mount in container["volumeMounts"] if not mount.get("readOnly")}
            assert ("sys" in writable) == (sets and vendor == "amd")


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"image": {"repository": ""}}, "set image.repository"),
        ({"vendor": "intel"}, "vendor"),
        ({"deamon": {"locks": False}}, "deamon"),
        ({"daemon": {"group": "gputare"}}, "group"),
        ({"daemon": {"enabled": False}, "monitor": {"enabled": False}}, "enable the daemon"),
        ({"monitor": {"enabled": False}} | OPERATOR, "needs monitor.enabled"),
    ],
)
def test_a_wrong_value_is_refused_by_name(tools, values, cause):
    done = tools.helm("template", "gputare", **values)
    assert done.code != 0 and cause in done.err


def test_the_chart_has_the_packaged_alerts_and_the_programs_version_and_flags(tools, host):
    objects = render(tools, **OPERATOR)
    assert objects["PrometheusRule"]["spec"] == yaml.safe_load(
        (ROOT / "packaging/monitoring/alerts.yml").read_text()
    )
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["appVersion"] == chart["version"] == host.gputare("--version").out.split()[1]
    job = yaml.safe_load(JOB.read_text())["spec"]["template"]["spec"]
    daemon = containers(objects)["daemon"]
    assert [str(group) for group in job["securityContext"]["supplementalGroups"]] == daemon["command"][-1:]
    commands = [each["command"] for each in (*containers(objects).values(), *job["containers"])]
    for _, name, *words in [*commands, daemon["livenessProbe"]["exec"]["command"]]:
        known = host.gputare(name, "--help").out.split()
        assert [word for word in words if word.startswith("--") and word not in known] == []
