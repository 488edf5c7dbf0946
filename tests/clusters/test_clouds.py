"""Azure's storage as Azurite serves it over HTTPS, and Google's as fake-gcs-server does."""

import base64
import hmac
import json
import os
import ssl
import subprocess
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest

from daemons import AS_ON_A_CLUSTER, CHECKOUT, answers
from tables import make_table

KEY = base64.b64encode(b"the account's key").decode()
BLOBS = "https://127.0.0.1:10000/account"
GOOGLE = "http://127.0.0.1:4443"


@dataclass
class Store:
    root: str
    port: int
    variables: dict
    # These go to the server itself, and not through Bivy.
    put: object
    get: object


def signature():
    """For all of the account's blobs."""
    fields = {
        "sp": "rwdlac",
        "ss": "b",
        "srt": "sco",
        "st": "",
        "se": "2999-01-01",
        "sip": "",
        "spr": "",
        "sv": "2019-12-12",
    }
    text = "".join(f"{line}\n" for line in ["account", *fields.values()])
    fields["sig"] = base64.b64encode(hmac.digest(base64.b64decode(KEY), text.encode(), "sha256")).decode()
    return urllib.parse.urlencode({name: value for name, value in fields.items() if value})


def request(method, url, body=None, headers=(), context=None):
    headers = {"Content-Type": "application/octet-stream", **dict(headers)}
    with urllib.request.urlopen(urllib.request.Request(url, body, headers, method=method), context=context) as answer:
        return answer.read()


@pytest.fixture(scope="module")
def azure(daemons):
    key, certificate = daemons.folder / "key.pem", daemons.folder / "certificate.pem"
    names = ("-subj", "/CN=azurite", "-addext", "subjectAltName=IP:127.0.0.1")
    subprocess.run(["openssl", "req", "-x509", "-nodes", *names, "-keyout", key, "-out", certificate], check=True)
    program = (f"{os.environ['EMULATORS']}/bin/node", CHECKOUT / "build/clouds/node_modules/.bin/azurite-blob")
    options = ("--blobHost", "0.0.0.0", "--inMemoryPersistence", "--skipApiVersionCheck", "--disableTelemetry")
    daemons.start(*program, *options, "--cert", certificate, "--key", key, AZURITE_ACCOUNTS=f"account:{KEY}")
    daemons.wait_for(lambda: answers(10000))
    context = ssl.create_default_context(cafile=certificate)
    request("PUT", f"{BLOBS}/box?restype=container&{signature()}", b"", context=context)

    def url(name):
        return f"{BLOBS}/box/{urllib.parse.quote(name)}?{signature()}"

    connection = f"AccountName=account;AccountKey={KEY};BlobEndpoint={BLOBS}"
    return Store(
        "abfss://box@account.dfs.core.windows.net",
        10000,
        {"AZURE_STORAGE_CONNECTION_STRING": connection, "SSL_CERT_FILE": str(certificate)},
        lambda name, body: request("PUT", url(name), body, {"x-ms-blob-type": "BlockBlob"}, context),
        lambda name: request("GET", url(name), context=context),
    )


@pytest.fixture(scope="module")
def google(daemons):
    daemons.start(CHECKOUT / "build/clouds/fake-gcs-server", "-scheme", "http", "-backend", "memory")
    daemons.wait_for(lambda: answers(4443))
    request("POST", f"{GOOGLE}/storage/v1/b", b'{"name": "box"}')

    def escaped(name):
        return urllib.parse.quote(name, safe="")

    return Store(
        "gs://box",
        4443,
        {"STORAGE_EMULATOR_HOST": GOOGLE},
        lambda name, body: request(
            "POST", f"{GOOGLE}/upload/storage/v1/b/box/o?uploadType=media&name={escaped(name)}", body
        ),
        lambda name: request("GET", f"{GOOGLE}/storage/v1/b/box/o/{escaped(name)}?alt=media"),
    )


@pytest.fixture(params=["azure", "google"])
def store(request, bivy, sales):
    store = request.getfixturevalue(request.param)
    store.put("in/a 50+% é#?.csv", sales.read_bytes())
    bivy.environment |= store.variables
    return store


def losses_in(store, run):
    return [json.loads(line)["loss"] for line in store.get(f"{run}/metrics.jsonl").splitlines()]


def test_data_the_run_folder_and_predictions_may_be_there(bivy, store, sales, settings, local_losses):
    run = f"{store.root}/run"
    job = (f"{store.root}/in", *settings, "--workers", 2, "--out", run)
    bivy("train", *job, "--steps", 30, *AS_ON_A_CLUSTER)
    bivy.refuses("train", *job, saying=["already holds a run"])
    bivy("train", *job, "--steps", 40, "--resume")
    np.testing.assert_allclose(losses_in(store, "run"), local_losses, rtol=1e-3)
    assert b"out of reach" not in store.get("run/logs/worker-1.log")
    bivy.refuses("inspect", f"{run}/cache", saying=["no such file"])

    bivy("predict", run, f"{store.root}/in/*.csv", "--workers", 2, "--out", f"{store.root}/scores/")
    bivy("predict", run, sales, "--out", "here.parquet")
    (bivy.folder / "part.parquet").write_bytes(store.get("scores/part-000000.parquet"))
    pd.testing.assert_frame_equal(*(pd.read_parquet(bivy.folder / name) for name in ("part.parquet", "here.parquet")))
    assert store.get("scores/_SUCCESS") == b""


def test_a_large_file_goes_both_ways(bivy, store, settings, sales):
    run = bivy.train(sales, *settings, "--steps", 5)
    rows = make_table(2000).assign(note=[f"{i} {'.' * 20_000}" for i in range(2000)])
    store.put("large.csv", rows.to_csv(index=False).encode())
    for out in (f"{store.root}/large.jsonl", "large.jsonl"):
        bivy("predict", run, f"{store.root}/large.csv", "--keep", "note", "--out", out)
    assert store.get("large.jsonl") == (bivy.folder / "large.jsonl").read_bytes()


def test_a_folder_of_many_files_is_listed_whole_despite_its_marker(bivy, store):
    store.put("many", b"")
    for number in range(1010):
        store.put(f"many/{number}.csv", f"x\n{number}\n".encode())
    assert json.loads(bivy("inspect", f"{store.root}/many", "--json").stdout)["rows"] == 1010


def test_a_job_lives_through_an_outage(bivy, store, settings, local_losses):
    options = ("--steps", 40, "--checkpoint-every", 1, "--out", f"{store.root}/outage", *AS_ON_A_CLUSTER)
    command = bivy.start("train", f"{store.root}/in", *settings, *options)
    command.wait_until(lambda: "Predicting" in command.output())
    rule = f"tcp dport {store.port} reject with tcp reset"
    subprocess.run(
        ["nft", f"table ip outage {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}"], check=True
    )
    time.sleep(15)
    is_waiting = command.process.poll() is None
    subprocess.run(["nft", "delete table ip outage"], check=True)
    command.finish(0)
    assert is_waiting
    np.testing.assert_allclose(losses_in(store, "outage"), local_losses, rtol=1e-3)


def test_mistakes_are_named(bivy, store):
    bivy.refuses("inspect", f"{store.root}/in/sales.csv", saying=["no such file"])
    bivy.refuses("inspect", store.root.replace("box", "nothing") + "/in", saying=["there is no such", "Check its name"])


def test_azure_takes_a_key_or_a_signature(bivy, azure, sales):
    azure.put("sales.csv", sales.read_bytes())
    bivy.environment |= {"SSL_CERT_FILE": azure.variables["SSL_CERT_FILE"], "AZURE_STORAGE_SERVICE_ENDPOINT": BLOBS}
    inspect = ("inspect", f"{azure.root}/sales.csv")
    assert bivy(*inspect, AZURE_STORAGE_KEY=KEY).stdout == bivy(*inspect, AZURE_STORAGE_SAS_TOKEN=signature()).stdout
    bivy.refuses(*inspect, saying=["Azure refused access", "AZURE_STORAGE_KEY"], AZURE_STORAGE_KEY="d3Jvbmc=")
    bivy.refuses(*inspect, saying=["no login for Azure", "az login"])
    bivy.refuses("inspect", "abfss://box/sales.csv", saying=["CONTAINER@ACCOUNT"])


class GoogleLogin(BaseHTTPRequestHandler):
    """Stands in for Google's login and for a machine's metadata, and guards the emulator, which checks no token."""

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def grant(self, is_due):
        self.answer(*((200, b'{"access_token": "granted", "expires_in": 3600}') if is_due else (400, b"{}")))

    def do_POST(self):
        form = dict(urllib.parse.parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if form["grant_type"] == "refresh_token":
            return self.grant(form["refresh_token"] == "1//a+b&c")
        text, _, signed = form["assertion"].rpartition(".")
        sign = ["openssl", "dgst", "-sha256", "-sign", self.server.key]
        expected = subprocess.run(sign, input=text.encode(), capture_output=True, check=True).stdout
        claims = json.loads(base64.urlsafe_b64decode(text.split(".")[1] + "=="))
        return self.grant(base64.urlsafe_b64decode(signed + "==") == expected and claims["iss"] == "a@b.invalid")

    def do_GET(self):
        if self.path.startswith("/computeMetadata/"):
            return self.grant(self.headers["Metadata-Flavor"] == "Google")
        if self.headers["Authorization"] != "Bearer granted":
            return self.answer(401, b'{"error": {"message": "Anonymous caller"}}')
        try:
            return self.answer(200, request("GET", GOOGLE + self.path, headers=self.headers))
        except urllib.error.HTTPError as error:
            return self.answer(error.code, error.read())


def test_google_takes_a_service_accounts_key_or_a_users_login(bivy, google, sales):
    google.put("sales.csv", sales.read_bytes())
    inspect, file = ("inspect", "gs://box/sales.csv"), bivy.folder / "login.json"
    with ThreadingHTTPServer(("127.0.0.1", 0), GoogleLogin) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.key = bivy.folder / "key.pem"
        subprocess.run(["openssl", "genrsa", "-out", server.key], check=True)
        address = bivy.environment["STORAGE_EMULATOR_HOST"] = f"http://127.0.0.1:{server.server_port}"
        bivy.refuses(*inspect, saying=["Anonymous caller", "GOOGLE_APPLICATION_CREDENTIALS"])
        bivy(*inspect, GCE_METADATA_HOST=address.removeprefix("http://"))

        bivy.environment["GOOGLE_APPLICATION_CREDENTIALS"] = str(file)
        account = {"type": "service_account", "client_email": "a@b.invalid", "private_key": server.key.read_text()}
        user = {"type": "authorized_user", "client_id": "1", "client_secret": "2", "refresh_token": "1//a+b&c"}
        for login in (account, user):
            file.write_text(json.dumps(login | {"token_uri": address}))
            bivy(*inspect)
        for login, saying in [
            (user | {"refresh_token": "revoked"}, "refused the login"),
            (account | {"private_key": "-"}, "damaged"),
            ({"type": "external_account"}, "external_account"),
            ({}, "not a file of Google's credentials"),
        ]:
            file.write_text(json.dumps(login | {"token_uri": address}))
            bivy.refuses(*inspect, saying=[saying])
        server.shutdown()
