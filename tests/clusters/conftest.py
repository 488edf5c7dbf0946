import secrets
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("every_engine", "program", "with_devices")

from daemons import CHECKOUT, DECOY, Daemons, ip  # noqa: E402
from program import SMALL, Bivy  # noqa: E402
from tables import FEATURES, make_table, write_csv  # noqa: E402

NOBODY = 65534


@pytest.fixture(scope="session")
def private(tmp_path_factory):
    """The submitting machine's own files, which no engine sees."""
    return tmp_path_factory.getbasetemp()


@pytest.fixture(scope="session")
def program(private):
    """As it is installed, for the build tree would lend it the toolchain's certificates and plug-ins."""
    subprocess.run(
        ["sh", CHECKOUT / "build/lib/bivy/install.sh", private / "installed"], stdout=subprocess.DEVNULL, check=True
    )
    return private / "installed/bin/bivy"


@pytest.fixture(scope="module")
def daemons(private, request):
    # Short, for the sake of sockets' paths, and kept for its logs if a test fails.
    folder = Path(tempfile.mkdtemp(prefix="shared-"))
    folder.chmod(0o755)
    daemons = Daemons(folder, private)
    failures = request.session.testsfailed
    yield daemons
    daemons.close()
    if request.session.testsfailed == failures:
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def bivy(program, tmp_path, private, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(private / "cache"))
    bivy = Bivy(program, tmp_path)
    bivy.environment["BIVY_RUNTIME"] = str(CHECKOUT / "build")
    yield bivy
    bivy.close()


@pytest.fixture(scope="session")
def sales(private):
    return write_csv(make_table(2000)[[*FEATURES, "sold"]], private / "sales.csv")


@pytest.fixture(scope="session")
def settings():
    return ("--label", "sold", "--batch", 61, "--log-every", 1, "--seed", 7, *SMALL)


@pytest.fixture(scope="session")
def local_losses(program, private, sales, settings):
    """Of 40 steps."""
    return Bivy(program, private).train(sales, *settings, "--steps", 40, out="local").losses()


@pytest.fixture(scope="session")
def bundle(program, private):
    Bivy(program, private)("bundle", "--out", "bivy.tar.gz")
    return private / "bivy.tar.gz"


@pytest.fixture(scope="module")
def nodes(daemons, bundle):
    """Two network namespaces on the bridge `lan`, each with a decoy interface."""
    with tarfile.open(bundle) as archive:
        archive.extractall(daemons.folder, filter="data")
    add_decoy = ("link add docker0 type bridge", f"address add {DECOY}/16 dev docker0", "link set docker0 up")
    ip(*add_decoy)
    for number, node in enumerate(["n1", "n2"], start=11):
        ip(f"netns add {node}", f"link add to-{node} up master lan type veth peer name eth0 netns {node}")
        own = (*add_decoy, "link set lo up", f"address add 10.77.0.{number}/24 dev eth0", "link set eth0 up")
        ip(*(f"-n {node} {line}" for line in own))
    yield ["n1", "n2"]
    ip("netns delete n1", "netns delete n2", "link delete docker0")


@pytest.fixture
def start_worker(bivy, daemons, nodes):
    """Starts one on a node, with nothing in its root but the bundle."""
    bwrap = shutil.copy(shutil.which("bwrap"), daemons.folder / f"bwrap-{secrets.token_hex(4)}")

    def start_worker(node, *arguments):
        root = ["--tmpfs", "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        root += ["--ro-bind", str(daemons.folder / "bivy"), "/b", "--unshare-pid", "--die-with-parent"]
        user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        command = ["ip", "netns", "exec", node, *user, bwrap]
        return bivy.start_command([*command, *root, "/b/bin/bivy", "worker", *arguments])

    bivy.environment["BIVY_TOKEN"] = secrets.token_hex(32)
    return start_worker
