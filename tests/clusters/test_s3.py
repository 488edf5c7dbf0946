import json
import subprocess
import sys
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pyarrow.fs
import pyarrow.parquet
import pytest

from daemons import AS_ON_A_CLUSTER, eventually
from every_engine import ENDLESS, status_of
from program import Run
from s3_server import ENDPOINT, KEYS, start_s3

OUTAGE = "table ip outage { chain in { type filter hook input priority 0; tcp dport 8333 reject with tcp reset; }; }"


@pytest.fixture(scope="module")
def s3(daemons, sales):
    s3 = start_s3(daemons)
    with s3.open_output_stream("bucket/in/sales.csv") as file:
        file.write(sales.read_bytes())
    return s3


@pytest.fixture(autouse=True)
def keys(bivy, s3):
    bivy.environment |= KEYS | {"AWS_ENDPOINT_URL": ENDPOINT}


def test_data_the_run_folder_and_predictions_may_be_on_s3(bivy, s3, settings, local_losses):
    job = ("s3://bucket/in", *settings, "--workers", 2, "--out", "s3://bucket/run")
    bivy("train", *job, "--steps", 30)
    bivy("train", *job, "--steps", 40, "--resume")
    (bivy.folder / "copy/logs").mkdir(parents=True)
    pyarrow.fs.copy_files("bucket/run", str(bivy.folder / "copy"), source_filesystem=s3)
    copy = Run(bivy.folder / "copy")
    np.testing.assert_allclose(copy.losses(), local_losses, rtol=1e-3)
    assert (copy.path / "logs/worker-1.log").read_text().count("Training from step") == 2
    assert not (copy.path / "cache").exists()

    bivy("predict", "s3://bucket/run", "s3a://bucket/in/*.csv", "--out", "s3://bucket/scored.parquet")
    assert pyarrow.parquet.read_table("bucket/scored.parquet", filesystem=s3).num_rows == 2000
    bivy("train", *job, "--steps", 5, "--overwrite")
    assert [entry.base_name for entry in s3.get_file_info(pyarrow.fs.FileSelector("bucket/run/checkpoints"))] == [
        "step-5"
    ]


def test_a_second_job_is_kept_out_and_the_first_can_be_stopped(bivy, settings):
    job = ("s3://bucket/in", *settings, *ENDLESS, "--checkpoint-every", "1h", "--out", "s3://bucket/busy")
    first = bivy.start("train", *job)
    first.wait_until(lambda: "Predicting" in first.output())
    eventually(lambda: status_of(bivy, "s3://bucket/busy").get("phase") == "training")
    bivy.refuses("train", *job, "--resume", saying=["another job is using"])
    assert bivy("stop", "s3://bucket/busy").stdout.startswith("stopped after")
    first.finish(1)


def test_a_worker_without_keys_reads_through_the_coordinator(bivy, settings, local_losses):
    options = ("--on", "manual", "--listen", "127.0.0.1:7070", "--steps", 40, "--out", "run")
    coordinator = bivy.start("train", "s3://bucket/in", *settings, *options, BIVY_TOKEN="secret")
    worker = bivy("worker", "--join", "127.0.0.1:7070", BIVY_TOKEN="secret", AWS_SECRET_ACCESS_KEY="wrong")
    coordinator.finish(0)
    assert "The data is out of reach" in worker.stderr
    np.testing.assert_allclose(bivy.run_named("run").losses(), local_losses, rtol=1e-3)


def test_a_job_lives_through_an_outage_of_90_seconds(bivy, s3, settings, local_losses):
    options = ("--steps", 40, "--workers", 2, "--checkpoint-every", 1, "--out", "s3://bucket/outage", *AS_ON_A_CLUSTER)
    command = bivy.start("train", "s3://bucket/in", *settings, *options)
    command.wait_until(
        lambda: s3.get_file_info("bucket/outage/checkpoints/step-3").type != pyarrow.fs.FileType.NotFound
    )
    subprocess.run(["nft", OUTAGE], check=True)
    time.sleep(90)
    assert command.process.poll() is None
    subprocess.run(["nft", "delete table ip outage"], check=True)
    command.finish(0)
    with s3.open_input_stream("bucket/outage/metrics.jsonl") as metrics:
        np.testing.assert_allclose(
            [json.loads(line)["loss"] for line in metrics.read().splitlines()], local_losses, rtol=1e-3
        )


class Proxy(BaseHTTPRequestHandler):
    """The only way to s3.invalid, which is SeaweedFS. As AWS does, it turns away a request for the wrong region."""

    def relay(self):
        if "/eu-north-1/" in self.headers["Authorization"]:
            connection = HTTPConnection("127.0.0.1", 8333)
            connection.request(self.command, self.path.removeprefix("http://s3.invalid"), headers=dict(self.headers))
            answer = connection.getresponse()
            status, headers, body = answer.status, answer.getheaders(), answer.read()
        else:
            status, headers, body = 301, [("x-amz-bucket-region", "eu-north-1"), ("Content-Length", "0")], b""
        self.send_response_only(status)
        for name, value in headers:
            if name != "Transfer-Encoding":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = relay  # noqa: N815


def test_a_bucket_is_found_behind_a_proxy_and_in_another_region(bivy):
    inspect = ("inspect", "s3://bucket/in/sales.csv", "--json")
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{proxy.server_port}"
        found = bivy(*inspect, AWS_ENDPOINT_URL="http://s3.invalid", http_proxy=address, no_proxy="other.invalid")
        proxy.shutdown()
    assert json.loads(found.stdout)["rows"] == 2000
    direct = bivy(*inspect, AWS_ENDPOINT_URL="http://head:8333", http_proxy=address, NO_PROXY="other.invalid, head")
    assert direct.stdout == bivy(*inspect, http_proxy=address).stdout == found.stdout


def test_a_spark_sessions_keys_serve_the_driver_and_the_executors(bivy, s3, sales):
    settings = {"access.key": "tester", "secret.key": "testers-key", "endpoint": "127.0.0.1:8333"}
    settings["connection.ssl.enabled"] = "false"
    options = " ".join(f"--conf spark.hadoop.fs.s3a.{name}={value}" for name, value in settings.items())
    code = """import bivy, pyspark
with pyspark.SparkContext():
    assert "umask" not in bivy._spark_session.storage_variables()["BIVY_HADOOP_SETTINGS"]  # it has only the default
    report = bivy.check("s3a://bucket/in", out="s3a://bucket/checked", on="spark")
assert [found["text"] for found in report["findings"]].count("Every worker reaches it.") == 2"""
    bivy.environment = {
        name: value for name, value in bivy.environment.items() if name not in (*KEYS, "AWS_ENDPOINT_URL")
    }
    arguments = f"--master local[2] {options} pyspark-shell"
    bivy.start_command([sys.executable, "-c", code], PYSPARK_SUBMIT_ARGS=arguments).finish(0)


def test_mistakes_are_named(bivy):
    bivy.refuses("inspect", "s3://bucket/in/sales.csv", saying=["S3 refused access"], AWS_SECRET_ACCESS_KEY="wrong")
    bivy.refuses("inspect", "s3://bucket/in/sale.csv", saying=["no such file", '"sales.csv"'])
