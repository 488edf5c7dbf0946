"""A real broker as the source of a stream."""

import json
import signal
import subprocess

import numpy as np
import pytest

from counting import ROWS, visits_of, write_job
from daemons import CHECKOUT, HEAD, LEAN_JVM, answers

JAVA = ("java", *LEAN_JVM.split(), "-cp", f"{CHECKOUT}/build/kafka/*")
BROKER = f"{HEAD}:9092"
DELETE_TOPIC = """class Delete {
  public static void main(String[] words) throws Exception {
    try (var admin = org.apache.kafka.clients.admin.Admin.create(java.util.Map.of("bootstrap.servers", words[0]))) {
      admin.deleteTopics(java.util.List.of(words[1])).all().get();
    }
  }
}"""


@pytest.fixture(scope="module")
def produce(daemons):
    settings = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@{HEAD}:9093",
        "listeners": f"PLAINTEXT://{BROKER},CONTROLLER://{HEAD}:9093",
        "controller.listener.names": "CONTROLLER",
        "log.dirs": daemons.folder / "kafka",
        "num.partitions": 3,
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
    }
    file = daemons.folder / "kafka.properties"
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    subprocess.run([*JAVA, "kafka.tools.StorageTool", "format", "-t", "A" * 21 + "Q", "-c", file], check=True)
    daemons.start(*JAVA, "kafka.Kafka", file)
    daemons.wait_for(lambda: answers(9092))

    def produce(topic, records):
        lines = "".join(f"{key}\t{record}\n" for key, record in enumerate(records))
        command = ["kafka.tools.ConsoleProducer", "--bootstrap-server", BROKER, "--property", "parse.key=true"]
        subprocess.run([*JAVA, *command, "--topic", topic], input=lines, text=True, check=True)

    return produce


def records(first, last):
    return [json.dumps({"id": i, "x": i / ROWS, "y": np.sin(i / ROWS)}) for i in range(first, last)]


def test_a_job_that_is_killed_and_resumed_trains_on_each_record_once(bivy, produce):
    run = bivy.run_named("run")
    options = (*write_job(bivy.folder)[1:], "--batch", 2, "--workers", 2, "--checkpoint-every", 40, "--resume")
    job = ("train", f"kafka://{BROKER}/rows", *options, "--set", "stream.rows=700", "--out", run)
    produce("rows", records(0, 2000))
    for step in (120, 500):
        coordinator = bivy.start(*job, "--set", "stream.every=1s")
        coordinator.wait_for_checkpoint(run, step)
        coordinator.signal_group(signal.SIGKILL)
        coordinator.finish(-signal.SIGKILL)

    # A model is published while the job waits for more, and again when more has come.
    coordinator = bivy.start(*job, "--set", "stream.every=1s")
    coordinator.wait_for_checkpoint(run, 1000)
    produce("rows", records(2000, 2500))
    coordinator.wait_until(lambda: visits_of(run).sum() > 2499)
    coordinator.process.terminate()
    coordinator.finish(1)

    bivy.refuses("train", f"kafka://{BROKER}/other", *job[2:], saying=['the run was on "rows"'])
    produce("rows", records(2500, ROWS))
    for _ in range(2):
        bivy(*job, "--set", "stream.follow=false")
        assert run.summary()["rows"] == ROWS
        np.testing.assert_allclose(visits_of(run), 1, rtol=1e-4)


def test_a_topic_that_was_made_again_is_not_resumed(bivy, produce):
    topic = f"kafka://{BROKER}/twice"
    job = ("train", topic, "--label", "y", "--set", "stream.follow=false", "--resume", "--out", "run")
    produce("twice", records(0, 100))
    bivy(*job)
    (bivy.folder / "Delete.java").write_text(DELETE_TOPIC)
    subprocess.run([*JAVA, bivy.folder / "Delete.java", BROKER, "twice"], check=True)
    produce("twice", records(100, 1000))  # past the old offsets, which would otherwise skip the first of these
    bivy.refuses(*job, saying=["a new one of that name", "--init-from"])


def test_a_key_may_be_absent_for_long_and_a_bad_record_is_named(bivy, produce):
    rows = [json.dumps({"x": i, "y": i % 2} | ({"rare": i} if i < 300 else {})) for i in range(3000)]
    produce("untidy", ["{broken", *rows, "\0\0\1avro"])
    job = (f"kafka://{BROKER}/untidy", "--label", "y", "--set", "stream.rows=200", "--set", "stream.follow=false")
    bivy.refuses("train", *job, "--out", "refused", saying=["/untidy, partition", "offset", "not valid JSON"])
    assert bivy.train(*job, "--bad-rows", "bad.txt").summary()["rows"] == 3000


def test_mistakes(bivy, produce):
    job = ("--label", "y", "--out", "run")
    bivy.refuses("train", f"kafka://{HEAD}:9/rows", *job, saying=["cannot reach", "Connection refused"])
    bivy.refuses("train", f"kafka://{BROKER}/nothing", *job, saying=["Unknown topic"])
    bivy.refuses("train", f"kafka://{BROKER}", *job, saying=["kafka://HOST:PORT/TOPIC"])
    bivy.refuses("train", f"kafka://{BROKER}/rows", "--epochs", 2, *job, saying=["--epochs"])
    (bivy.folder / "kafka.conf").write_bytes(b"\xef\xbb\xbf# ours\r\nclient.id = me\r\nsecurity.protocl=ssl\r\n")
    bivy.refuses("train", f"kafka://{BROKER}/rows", "--set", "stream.config=kafka.conf", *job, saying=["line 3"])
