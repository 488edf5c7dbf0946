"""A real API server and Job controller. There is no kubelet, so the test runs the pods' commands itself."""

import json
import os
import signal
import subprocess
import threading
from base64 import b64decode

import pytest

from daemons import eventually
from every_engine import Detached, Engine, OnAnyEngine, Recovers

SERVER = "https://127.0.0.1:6443"


def kubectl(config, *arguments, **options):
    command = ["kubectl", f"--kubeconfig={config}", f"--cache-dir={config.parent}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


class Kubelet(threading.Thread):
    def __init__(self, daemons, config):
        super().__init__()
        self.daemons, self.config = daemons, config
        self.running, self.ended = {}, set()
        self.closing = threading.Event()

    def get(self, *what):
        return json.loads(kubectl(self.config, "get", *what, "--output=json").stdout or "{}")

    def run(self):
        while not self.closing.wait(0.5):
            pods = {pod["metadata"]["name"]: pod for pod in self.get("pods")["items"]}
            for name in pods.keys() - self.running.keys() - self.ended:
                self.start_pod(name, pods[name])
            for name, process in list(self.running.items()):
                if process.poll() is not None:
                    self.report(name, process.returncode)
                elif name not in pods:
                    os.kill(process.pid, signal.SIGTERM)

    def start_pod(self, name, pod):
        (container,) = pod["spec"]["containers"]
        reference = container["env"][0]["valueFrom"]["secretKeyRef"]
        if secret := self.get("secret", reference["name"]):
            self.running[name] = self.daemons.start(
                *container["command"],
                BIVY_TOKEN=b64decode(secret["data"][reference["key"]]).decode(),
                JOB_COMPLETION_INDEX=pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"],
            )

    def report(self, name, code):
        state = {"terminated": {"exitCode": code if code >= 0 else 128 - code}}
        container = {"name": "bivy", "state": state, "image": "", "imageID": "", "ready": False, "restartCount": 0}
        status = {"status": {"phase": "Failed" if code else "Succeeded", "containerStatuses": [container]}}
        kubectl(self.config, "patch", "pod", name, "--subresource=status", "--type=merge", "-p", json.dumps(status))
        self.ended.add(name)
        del self.running[name]

    def is_idle(self):
        return not self.running and not any(job["status"].get("active") for job in self.get("jobs")["items"])


@pytest.fixture(scope="module")
def config(daemons):
    folder = daemons.folder
    (folder / "tokens").write_text("tester,tester,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "key"], check=True, capture_output=True)
    config = folder / "kubeconfig"
    kubectl(config, "config", "set-cluster", "test", f"--server={SERVER}", "--insecure-skip-tls-verify")
    kubectl(config, "config", "set-credentials", "test", "--token=tester")
    kubectl(config, "config", "set-context", "test", "--cluster=test", "--user=test")
    kubectl(config, "config", "use-context", "test")
    daemons.start("etcd", "--unsafe-no-fsync")
    daemons.start(
        "kube-apiserver",
        *("--etcd-servers=http://127.0.0.1:2379", "--advertise-address=10.77.0.1", f"--cert-dir={folder}"),
        *("--token-auth-file=tokens", "--service-account-key-file=key", "--service-account-signing-key-file=key"),
        "--service-account-issuer=test",
    )
    label = ("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
    daemons.wait_for(lambda: kubectl(config, *label).returncode == 0)
    controllers = "--controllers=job,serviceaccount,garbagecollector"
    daemons.start("kube-controller-manager", f"--kubeconfig={config}", controllers, "--leader-elect=false")
    daemons.wait_for(lambda: kubectl(config, "get", "serviceaccount", "default").returncode == 0)
    return config


@pytest.fixture(scope="module")
def engine(daemons, config):
    kubelet = Kubelet(daemons, config)
    kubelet.start()
    options = ("--on", "k8s:default", "--set", f"cluster.volume=shared:{daemons.folder}")
    yield Engine(options, {"KUBECONFIG": str(config), "KUBECACHEDIR": str(daemons.folder)}, kubelet.is_idle)
    kubelet.closing.set()
    kubelet.join()


class TestKubernetes(OnAnyEngine, Recovers, Detached):
    def test_the_manifest_can_be_applied_by_hand(self, bivy, job, config):
        manifest = bivy.folder / "job.json"
        options = ("--steps", 5, "--out", "run", "--set", f"cluster.manifest={manifest}")
        command = bivy.start("train", *job, *options, BIVY_TOKEN="the-secret-of-this-test")
        eventually(lambda: manifest.exists() and manifest.read_text().endswith("}\n"))
        secret, the_job = json.loads(manifest.read_text())["items"]
        assert manifest.stat().st_mode & 0o077 == 0
        assert "the-secret" in json.dumps(secret)
        assert "the-secret" not in json.dumps(the_job)
        applied = kubectl(config, "create", "--validate=strict", "-f", manifest)
        assert applied.returncode == 0, applied.stderr
        assert not applied.stderr
        command.finish(0)
