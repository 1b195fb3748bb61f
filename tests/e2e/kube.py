"""A Kubernetes control plane of our own: the real etcd and kube-apiserver, on loopback."""

import json
import os
import secrets
import socket
import subprocess
import time
from pathlib import Path

import pytest
from harness import ROOT, Host, require

CHART = ROOT / "packaging/kubernetes/chart"
JOB = ROOT / "packaging/kubernetes/job.yaml"


def kube_tool(name):
    path = Path(os.environ.get("GPUTARE_KUBERNETES", "")) / "bin" / name
    if not path.is_absolute() or not path.exists():
        pytest.skip(f"{name} is not under GPUTARE_KUBERNETES; scripts/test installs it with micromamba")
    return path


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def in_time(condition, what):
    """As `eventually`, for Kubernetes, which is slow to start and costly to ask."""
    deadline = time.monotonic() + 300
    while not (value := condition()):
        assert time.monotonic() < deadline, f"never happened: {what}"
        time.sleep(1)
    return value


class ControlPlane(Host):
    """Its commands know of no other cluster. `under` wraps them all."""

    def __init__(self, folder, under=()):
        self.under, self.kubeconfig = under, folder / "kubeconfig"
        super().__init__(
            folder, {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": str(self.kubeconfig)}
        )
        self._services = {}

    def serve(self, program, *flags):
        name = Path(program).name
        with (self.folder / f"{name}.log").open("w") as log:
            self._services[name] = self.spawn(
                *self.under, program, *flags, stdout=log, stderr=subprocess.STDOUT
            )

    def check_services(self):
        for name, process in self._services.items():
            assert process.poll() is None, (
                f"{name} has ended: {(self.folder / f'{name}.log').read_text()[-3000:]}"
            )

    def start_api_server(self):
        etcd, peer, api = (f"127.0.0.1:{port}" for port in free_ports(3))
        token, key = secrets.token_hex(16), self.folder / "accounts.key"
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        assert (
            self.call(
                require("openssl"), "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", key
            ).code
            == 0
        )
        cluster = {
            "server": f"https://{api}",
            "certificate-authority": f"{self.folder}/certificates/apiserver.crt",
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(json.dumps(config))
        self.kubeconfig.chmod(0o600)
        self.serve(
            kube_tool("etcd"),
            f"--data-dir={self.folder}/etcd",
            f"--listen-client-urls=http://{etcd}",
            f"--advertise-client-urls=http://{etcd}",
            f"--listen-peer-urls=http://{peer}",
            f"--initial-advertise-peer-urls=http://{peer}",
            f"--initial-cluster=default=http://{peer}",
        )
        self.serve(
            kube_tool("kube-apiserver"),
            f"--etcd-servers=http://{etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={api.partition(':')[2]}",
            f"--cert-dir={self.folder}/certificates",
            f"--token-auth-file={self.folder}/tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=gputare-test",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.96.0.0/24",
        )
        self.await_(lambda: self.tool("kubectl", "get", "namespace", "default").code == 0, "the API server")

    def await_(self, condition, what):
        return in_time(lambda: self.check_services() or condition(), what)

    def tool(self, name, *arguments):
        return self.call(*self.under, kube_tool(name), *arguments)

    def kubectl(self, *arguments):
        done = self.tool("kubectl", *arguments)
        assert done.code == 0, done.err
        return done

    def get(self, *arguments):
        return self.kubectl("get", "--output=json", *arguments).json

    def create(self, *objects, flags=()):
        (self.folder / "objects.json").write_text(
            json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        )
        return self.kubectl("create", "--validate=strict", "-f", self.folder / "objects.json", *flags)

    def helm(self, *arguments, **values):
        (self.folder / "values.json").write_text(json.dumps({"image": {"repository": "gputare"}} | values))
        return self.tool("helm", *arguments, CHART, "--values", self.folder / "values.json")
