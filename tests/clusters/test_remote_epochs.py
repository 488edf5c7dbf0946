"""A table that is too large to keep in memory, with its run folder on remote storage.

With BIVY_GIGABYTES=2 and -s, this is also the benchmark: it prints each time beside that from local disk.
To give the storage cores of its own, run this under `taskset`, and name the job's cores in BIVY_JOB_CORES.
"""

import json
import os
import sys
import time
import urllib.request
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.fs
import pyarrow.parquet
import pytest

from daemons import AS_ON_A_CLUSTER, answers
from hadoop_cluster import hadoop, start_hadoop
from program import Bivy
from s3_server import KEYS, start_s3

GIGABYTES = float(os.environ.get("BIVY_GIGABYTES", "0.3"))
EPOCHS = int(os.environ.get("BIVY_EPOCHS", "1"))
ON_ITS_CORES = ["taskset", "--cpu-list", os.environ["BIVY_JOB_CORES"]] if "BIVY_JOB_CORES" in os.environ else []
ROWS_AT_ONCE = 100_000
each_way = pytest.mark.parametrize("way", [(), AS_ON_A_CLUSTER], ids=["one machine", "as on a cluster"])


@pytest.fixture(scope="module")
def clicks(private):
    """Of Criteo's shape."""
    random, path = np.random.default_rng(0), private / "clicks.csv"
    with path.open("wb") as file:
        while file.tell() < GIGABYTES * 1e9:
            counts = random.poisson(random.lognormal(2, 1.5, (13, ROWS_AT_ONCE)))
            codes = random.zipf(1.3, (26, ROWS_AT_ONCE))
            columns = {"clicked": random.random(ROWS_AT_ONCE) < 0.1 + 0.2 * (codes[0] % 2) + 0.2 * (counts[0] > 9)}
            columns |= {f"i{number}": values for number, values in enumerate(counts)}
            for number, values in enumerate(codes):
                size = 10 ** (1 + number % 4)
                columns[f"c{number}"] = pa.array([f"x{i * 2654435761 % 16**7:07x}" for i in range(size)]).take(
                    values % size
                )
            options = pyarrow.csv.WriteOptions(include_header=file.tell() == 0, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns), file, options)
    return path


def train(bivy, data, out, way=(), once_prepared=lambda: None):
    """Gives the seconds that it took in all and for the epochs alone, and how it validated."""
    job = ("train", data, "--label", "clicked", "--epochs", EPOCHS, "--valid", 0.02, "--workers", 2, "--out", out, *way)
    start = time.monotonic()
    command = bivy.start_command([*ON_ITS_CORES, "prlimit", "--nofile=256", bivy.program, *map(str, job)])
    while "Workers exchange tensors" not in command.output() and command.process.poll() is None:
        time.sleep(0.2)
    prepared = time.monotonic()
    once_prepared()
    said = command.finish(0)
    return np.subtract(time.monotonic(), [start, prepared]), said[said.index("Validation at") :]


@pytest.fixture(scope="module")
def from_disk(program, private, clicks):
    return train(Bivy(program, private), clicks, "from-disk")


def compare(name, found, from_disk):
    for part, seconds, on_disk in zip(("in all", "once prepared"), found[0], from_disk[0], strict=True):
        print(f"\n{name}, {part}: {seconds:.0f} s, which is {seconds / on_disk:.2f} times {on_disk:.0f} s from disk")
    assert found[1] == from_disk[1]


def name_node_calls(daemons):
    """As its audit log would count them, over the last 25 minutes."""
    settings = ElementTree.parse(daemons.folder / "simple/conf/core-site.xml")
    address = settings.findtext("property[name='dfs.namenode.http-address']/value")
    with urllib.request.urlopen(f"http://{address}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState") as page:
        windows = json.loads(json.load(page)["beans"][0]["TopUserOpCounts"])["windows"]
    return max(one["totalCount"] for window in windows for one in window["ops"])


@pytest.fixture(scope="module")
def hdfs(daemons):
    return start_hadoop(daemons, "simple")


@pytest.mark.parametrize("group_rows", [10_000, 10**9])
def test_parquet_is_read_in_few_requests(bivy, daemons, hdfs, clicks, group_rows):
    with pyarrow.csv.open_csv(clicks, pyarrow.csv.ReadOptions(block_size=200 << 20)) as blocks:
        table = pa.Table.from_batches([next(blocks)])
    path, url = bivy.folder / "clicks.parquet", f"hdfs:///user/tester/{group_rows}.parquet"
    pyarrow.parquet.write_table(table, path, row_group_size=group_rows, use_dictionary=False, compression="none")
    bivy.environment |= hdfs.variables
    hadoop(bivy, "fs.FsShell", "-put", path, url)
    before = name_node_calls(daemons)
    said = bivy("inspect", url, "--json").stdout
    calls = name_node_calls(daemons) - before
    assert json.loads(said)["columns"] == json.loads(bivy("inspect", path, "--json").stdout)["columns"]
    print(f"\n{calls} calls for {path.stat().st_size >> 20} MB")
    assert calls < 10 * (path.stat().st_size >> 20)


@each_way
def test_on_hdfs_an_epoch_makes_few_calls_and_holds_few_descriptors(bivy, daemons, hdfs, clicks, from_disk, way):
    bivy.environment |= hdfs.variables
    hadoop(bivy, "fs.FsShell", "-put", "-f", clicks, "hdfs:///user/tester/clicks.csv")
    counts = [name_node_calls(daemons)]

    def count():
        counts.append(name_node_calls(daemons))

    compare(
        "HDFS",
        train(bivy, "hdfs:///user/tester/clicks.csv", f"hdfs:///user/tester/run{len(way)}", way, count),
        from_disk,
    )
    count()
    to_prepare, to_train = np.diff(counts)
    print(f"The name node had {to_prepare} calls to prepare, and {to_train} to train.")
    assert to_train < EPOCHS * 5000


@pytest.fixture(scope="module")
def distant_s3(daemons, clicks):
    pyarrow.fs.copy_files(str(clicks), "bucket/clicks.csv", destination_filesystem=start_s3(daemons))
    daemons.start(sys.executable, Path(__file__).with_name("delaying_relay.py"), 8334, 8333, 0.03)
    daemons.wait_for(lambda: answers(8334))


@each_way
def test_on_distant_s3_it_gives_the_same_model(bivy, distant_s3, from_disk, way):
    bivy.environment |= KEYS | {"AWS_ENDPOINT_URL": "http://127.0.0.1:8334"}
    compare("S3 behind 30 ms", train(bivy, "s3://bucket/clicks.csv", f"s3://bucket/run{len(way)}", way), from_disk)
