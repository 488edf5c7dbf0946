"""A real broker as the source of a stream."""

import json
import os
import signal
import subprocess
import time

import numpy as np
import pytest

from counting import ROWS, visits_of, write_job
from daemons import CHECKOUT, HEAD, LEAN_JVM, answers
from serving import Server

JAVA = ("java", *LEAN_JVM.split(), "-cp", f"{CHECKOUT}/build/kafka/*")
BROKER = f"{HEAD}:9092"
# Here a client logs in, over TLS, and may do only what an ACL allows.
GUARDED = f"{HEAD}:9094"
KERBEROS = "head:9095"
KERBEROS_LOGIN = "com.sun.security.auth.module.Krb5LoginModule"
REALM = """[libdefaults]
default_realm = SITE
dns_lookup_kdc = false
dns_canonicalize_hostname = false
rdns = false
[realms]
SITE = {{
kdc = 127.0.0.1
database_name = {folder}/principals
key_stash_file = {folder}/stash
}}
"""
LOGIN = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_reader="its-password";'
DELETE_TOPIC = """class Delete {
  public static void main(String[] words) throws Exception {
    try (var admin = org.apache.kafka.clients.admin.Admin.create(java.util.Map.of("bootstrap.servers", words[0]))) {
      admin.deleteTopics(java.util.List.of(words[1])).all().get();
    }
  }
}"""


@pytest.fixture(scope="module")
def realm(daemons):
    folder = daemons.folder
    (folder / "krb5.conf").write_text(REALM.format(folder=folder))
    variables = {"KRB5_CONFIG": str(folder / "krb5.conf"), "KRB5_KDC_PROFILE": str(folder / "krb5.conf")}
    environment = os.environ | variables | {"PATH": f"{os.environ['ENGINES']}/sbin:{os.environ['PATH']}"}
    subprocess.run(["kdb5_util", "create", "-s", "-P", "master"], env=environment, check=True)
    for name, keytab in [("kafka/head", "broker"), ("reader", "reader")]:
        for query in (f"addprinc -randkey {name}", f"ktadd -k {folder}/{keytab}.keytab {name}"):
            subprocess.run(["kadmin.local", "-q", query], env=environment, check=True)
    daemons.start("krb5kdc", "-n", **variables, PATH=environment["PATH"])
    return variables


@pytest.fixture(scope="module")
def produce(daemons, realm):
    service = f'useKeyTab=true storeKey=true keyTab="{daemons.folder}/broker.keytab" principal="kafka/head@SITE"'
    settings = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@{HEAD}:9093",
        "listeners": f"PLAINTEXT://{BROKER},CONTROLLER://{HEAD}:9093,SASL_SSL://{GUARDED},KRB://{KERBEROS}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,"
        "KRB:SASL_PLAINTEXT",
        "listener.name.krb.sasl.enabled.mechanisms": "GSSAPI",
        "listener.name.krb.gssapi.sasl.jaas.config": f"{KERBEROS_LOGIN} required {service};",
        "sasl.kerberos.service.name": "kafka",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": LOGIN,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": daemons.folder / "broker.pem",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "controller.listener.names": "CONTROLLER",
        "log.dirs": daemons.folder / "kafka",
        "num.partitions": 3,
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
    }
    key, certificate = daemons.folder / "key.pem", daemons.folder / "certificate.pem"
    names = ("-subj", "/CN=head", "-addext", f"subjectAltName=IP:{HEAD}")
    subprocess.run(["openssl", "req", "-x509", "-nodes", *names, "-keyout", key, "-out", certificate], check=True)
    (daemons.folder / "broker.pem").write_text(key.read_text() + certificate.read_text())
    file = daemons.folder / "kafka.properties"
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    subprocess.run([*JAVA, "kafka.tools.StorageTool", "format", "-t", "A" * 21 + "Q", "-c", file], check=True)
    daemons.start(*JAVA, f"-Djava.security.krb5.conf={realm['KRB5_CONFIG']}", "kafka.Kafka", file)
    daemons.wait_for(lambda: answers(9092))

    def produce(topic, records, keys=None):
        lines = "".join(f"{key}\t{record}\n" for key, record in zip(keys or range(len(records)), records, strict=True))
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


def test_the_right_to_read_the_topic_is_all_that_a_job_needs(bivy, daemons, produce):
    produce("allowed", records(0, 3000))
    produce("forbidden", records(0, 10))
    rule = ("--add", "--allow-principal", "User:reader", "--operation", "Read", "--topic", "allowed")
    subprocess.run([*JAVA, "kafka.admin.AclCommand", "--bootstrap-server", BROKER, *rule], check=True)
    login = "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.username=reader\nsasl.password=its-password\n"
    (bivy.folder / "kafka.conf").write_text(login)
    bivy.environment["SSL_CERT_FILE"] = str(daemons.folder / "certificate.pem")
    job = (
        "--label",
        "y",
        "--set",
        "stream.config=kafka.conf",
        "--set",
        "stream.follow=false",
        "--set",
        "stream.rows=500",
    )
    assert bivy.train(f"kafka://{GUARDED}/allowed", *job).summary()["rows"] == 3000
    bivy.refuses("train", f"kafka://{GUARDED}/forbidden", *job, "--out", "other", saying=["authorization failed"])


def test_a_kerberos_ticket_is_a_login(bivy, daemons, realm, produce):
    produce("ticketed", records(0, 500))
    rule = ("--add", "--allow-principal", "User:reader", "--operation", "Read", "--topic", "ticketed")
    subprocess.run([*JAVA, "kafka.admin.AclCommand", "--bootstrap-server", BROKER, *rule], check=True)
    (bivy.folder / "kafka.conf").write_text("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=GSSAPI\n")
    bivy.environment |= realm | {"KRB5CCNAME": str(bivy.folder / "ticket")}
    bivy.start_command(["kinit", "-kt", str(daemons.folder / "reader.keytab"), "reader"]).finish(0)
    job = ("--label", "y", "--set", "stream.config=kafka.conf", "--set", "stream.follow=false")
    assert bivy.train(f"kafka://{KERBEROS}/ticketed", *job).summary()["rows"] == 500


def test_the_first_stretch_has_rows_of_every_partition(bivy, produce):
    # A record's key decides its partition, so each partition has a few of the classes.
    rows = [json.dumps({"x": i % 7, "y": f"class {i % 12}", "padding": "." * 200}) for i in range(9000)]
    produce("keyed", rows, keys=[i % 12 for i in range(9000)])
    job = ("--label", "y", "--set", "stream.rows=1000", "--set", "stream.follow=false")
    assert bivy.train(f"kafka://{BROKER}/keyed", *job).summary()["rows"] == 9000


def test_a_run_may_begin_at_recent_records_and_resumes_there(bivy, produce):
    produce("recent", records(0, 1000))
    time.sleep(1)
    between = time.time()
    produce("recent", records(1000, ROWS))
    options = (*write_job(bivy.folder)[1:], "--batch", 2, "--set", "stream.follow=false", "--resume")
    job = (f"kafka://{BROKER}/recent", *options, "--set", f"stream.since={time.time() - between + 0.7}s")
    bivy.train(*job, "--steps", 5)
    visits = visits_of(bivy.train(*job, "--steps", ROWS))
    np.testing.assert_allclose(visits, np.arange(ROWS) >= 1000, atol=1e-4)


def test_mistakes(bivy, produce):
    job = ("--label", "y", "--out", "run")
    bivy.refuses("train", f"kafka://{HEAD}:9/rows", *job, saying=["cannot reach", "Connection refused"])
    bivy.refuses("train", f"kafka://{BROKER}/nothing", *job, saying=["Unknown topic"])
    bivy.refuses("train", f"kafka://{BROKER}", *job, saying=["kafka://HOST:PORT/TOPIC"])
    bivy.refuses("train", f"kafka://{BROKER}/rows", "--epochs", 2, *job, saying=["--epochs"])
    (bivy.folder / "kafka.conf").write_bytes(b"\xef\xbb\xbf# ours\r\nclient.id = me\r\nsecurity.protocl=ssl\r\n")
    bivy.refuses("train", f"kafka://{BROKER}/rows", "--set", "stream.config=kafka.conf", *job, saying=["line 3"])


def test_a_running_server_recommends_a_new_item_and_so_after_a_restart(bivy, produce):
    def events(first_user, items):
        return [json.dumps({"who": first_user + n, "what": item}) for n in range(600) for item in items(n)]

    def recommends(item):
        return item in server.ask("/v1/models/m:recommend", {"recent": [5], "top": 3})[1]["items"]

    interval, run = 5, bivy.run_named("run")
    job = ("train", f"kafka://{BROKER}/events", "--model", "retrieval", "--user", "who", "--item", "what")
    job += ("--set", f"stream.every={interval}s", "--out", run, "--resume")
    old = events(0, lambda n: [n % 50, (n + 7) % 50])
    produce("events", old, keys=["one partition"] * len(old))
    for first_user, item in ((1000, 777), (2000, 888)):
        coordinator = bivy.start(*job)
        coordinator.wait_until((run.path / "model/model.json").exists)
        server = Server(bivy, run)
        assert not recommends(item)
        produce("events", events(first_user, lambda _, item=item: [5, item]), keys=["one partition"] * 1200)
        sent = time.monotonic()
        coordinator.wait_until(lambda item=item: recommends(item))
        print(f"It was recommended after {time.monotonic() - sent:.1f} s, with intervals of {interval} s.")
        coordinator.signal_group(signal.SIGKILL)
        coordinator.finish(-signal.SIGKILL)
    assert server.ask("/v1/models/m:recommend", {"user": 3})[1]["known_user"]
