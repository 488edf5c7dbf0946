import json
import subprocess
import time

import numpy as np
import pyarrow.fs
import pyarrow.parquet
import pytest

from daemons import answers, eventually
from every_engine import ENDLESS, status_of
from program import Run

KEYS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "testers-key", "AWS_REGION": "us-east-1"}
ENDPOINT = "http://127.0.0.1:8333"
OUTAGE = "table ip outage { chain in { type filter hook input priority 0; tcp dport 8333 reject with tcp reset; }; }"


@pytest.fixture(scope="module")
def s3(daemons, sales):
    user = {
        "name": "tester",
        "credentials": [{"accessKey": "tester", "secretKey": "testers-key"}],
        "actions": ["Admin"],
    }
    (daemons.folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    options = (
        "-ip=127.0.0.1",
        "-ip.bind=0.0.0.0",
        "-dir=.",
        "-master.volumeSizeLimitMB=200",
        "-master.telemetry=false",
    )
    daemons.start("weed", "server", *options, "-s3", "-s3.config=s3.json")
    daemons.wait_for(lambda: answers(8333))
    s3 = pyarrow.fs.S3FileSystem(
        access_key="tester",
        secret_key="testers-key",
        region="us-east-1",
        endpoint_override=ENDPOINT,
        allow_bucket_creation=True,
    )
    s3.create_dir("bucket")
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


def test_an_outage_of_a_few_seconds_leaves_a_run_that_resumes(bivy, s3, settings, local_losses):
    job = ("s3://bucket/in", *settings, "--steps", 40, "--checkpoint-every", 1, "--out", "s3://bucket/outage")
    command = bivy.start("train", *job)
    command.wait_until(
        lambda: s3.get_file_info("bucket/outage/checkpoints/step-3").type != pyarrow.fs.FileType.NotFound
    )
    subprocess.run(["nft", OUTAGE], check=True)
    time.sleep(4)
    subprocess.run(["nft", "delete table ip outage"], check=True)
    assert command.process.wait() in (0, 1)
    bivy("train", *job, "--resume")
    with s3.open_input_stream("bucket/outage/metrics.jsonl") as metrics:
        np.testing.assert_allclose(
            [json.loads(line)["loss"] for line in metrics.read().splitlines()], local_losses, rtol=1e-3
        )


def test_mistakes_are_named(bivy):
    bivy.refuses("inspect", "s3://bucket/in/sales.csv", saying=["S3 refused access"], AWS_SECRET_ACCESS_KEY="wrong")
    bivy.refuses("inspect", "s3://bucket/in/sale.csv", saying=["no such file", '"sales.csv"'])
