import os
import shutil
import signal

import pytest
from capped import under_the_cap  # noqa: F401
from cluster import Cluster
from harness import BIN, Host, Node
from schedule import pytest_collection_modifyitems  # noqa: F401
from screens import screen  # noqa: F401
from trial import patient
from users import SharedNode, public_folder, publish_binaries, require_users

# A shell starts a background job with these ignored, as nohup does SIGHUP, and every command of the tests
# would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture
def clean_env():
    """The caller's environment, less whatever would steer gputare."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("GPUTARE_", "SLURM_", "CUDA_", "KUBERNETES_"))
        and not name.endswith("_VISIBLE_DEVICES")
    }
    return kept | {"PATH": f"{BIN}:{os.environ['PATH']}", "LC_ALL": "C.UTF-8"}


@pytest.fixture
def host(tmp_path, clean_env):
    """This machine, for tests that need no GPU or bring a sysfs tree."""
    private = {"GPUTARE_STATE_DIR": str(tmp_path / "state"), "GPUTARE_SOCKET": str(tmp_path / "daemon.sock")}
    plain = Host(tmp_path, clean_env | private)
    yield plain
    plain.close()


@pytest.fixture
def sim(tmp_path, clean_env):
    """sim("8xh100") or sim(toml="...") starts a simulated node."""
    nodes = []

    def start(scenario=None, toml=None):
        folder = tmp_path / f"node{len(nodes)}"
        folder.mkdir()
        if toml is not None:
            scenario = folder / "scenario.toml"
            scenario.write_text(toml)
        nodes.append(Node(folder, clean_env, scenario))
        return nodes[-1]

    yield start
    for node in nodes:
        node.close()


@pytest.fixture
def node(sim):
    """One H100, whose runs do not mind a busy host. A file that needs another node has its own fixture."""
    return patient(sim("h100"))


@pytest.fixture
def slurm(tmp_path, clean_env):
    """slurm(nodes=4, ...) starts a real Slurm cluster of simulated nodes: see Cluster."""
    clusters = []

    def start(**options):
        folder = tmp_path / f"cluster{len(clusters)}"
        folder.mkdir()
        clusters.append(Cluster(folder, clean_env, **options))
        return clusters[-1]

    yield start
    for cluster in clusters:
        cluster.close()


@pytest.fixture(scope="session")
def public_bin():
    """The binaries, where every user can run them."""
    require_users()
    folder = public_folder()
    yield publish_binaries(folder)
    shutil.rmtree(folder)


@pytest.fixture
def shared_sim(public_bin, clean_env):
    """shared_sim('gpus = "2xh100"') starts a simulated node with real users: see users.py."""
    nodes = []

    def start(toml):
        nodes.append(SharedNode(public_bin, clean_env, toml))
        return nodes[-1]

    yield start
    for node in nodes:
        node.close()
