"""The default settings give good models on public data."""

import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ADULT_COLUMNS = (
    "age,workclass,fnlwgt,education,education_num,marital,occupation,relationship,race,sex,"
    "gain,loss,hours,country,income"
)
FASHION = Path("/usr/share/datasets/fashion-mnist")


def train_on_adult(bivy, public_data, *options):
    return bivy.train(public_data / "adult/adult.data", "--label", "income", "--column-names", ADULT_COLUMNS, *options)


def adult_test_file(public_data, folder):
    (folder / "test.csv").write_text((public_data / "adult/adult.test").read_text().replace("K.", "K"))
    return folder / "test.csv"


@pytest.mark.parametrize("workers", [1, 2])
def test_adult(bivy, public_data, workers):
    test = adult_test_file(public_data, bivy.folder)
    run = train_on_adult(bivy, public_data, "--workers", workers)
    metrics = bivy.evaluate(run, test)
    assert metrics["rows"] == 16281
    assert len(bivy.predict(run, test).read_text().splitlines()) == 1 + 16281
    assert metrics["auc"] >= 0.92
    assert metrics["accuracy"] >= 0.865


def test_a_file_sorted_by_its_label_trains_as_well(bivy, public_data):
    rows = (public_data / "adult/adult.data").read_text().split("\n")
    (bivy.folder / "sorted.csv").write_text("\n".join(sorted(rows, key=lambda row: row[-4:])))
    job = ("--label", "income", "--column-names", ADULT_COLUMNS, "--epochs", 2, "--overwrite")
    test = adult_test_file(public_data, bivy.folder)
    usual, by_label = (
        bivy.evaluate(bivy.train(data, *job), test) for data in (public_data / "adult/adult.data", "sorted.csv")
    )
    assert by_label["auc"] == pytest.approx(usual["auc"], abs=0.003)


def test_adults_unedited_test_labels_are_refused_by_name(bivy, public_data):
    run = train_on_adult(bivy, public_data, "--steps", 1)
    bivy.refuses("evaluate", run, public_data / "adult/adult.test", saying=["adult.test, line 2", '"<=50K."'])


@pytest.mark.parametrize("workers", [1, 2])
def test_housing(bivy, public_data, workers):
    header, *rows = (public_data / "housing/housing.csv").read_text().splitlines()
    for name, is_test in [("train.csv", False), ("test.csv", True)]:
        chosen = [row for index, row in enumerate(rows) if (index % 5 == 4) == is_test]
        (bivy.folder / name).write_text("\n".join([header, *chosen]) + "\n")
    run = bivy.train("train.csv", "--label", "median_house_value", "--workers", workers)
    metrics = bivy.evaluate(run, "test.csv")
    assert metrics["rows"] == 4128
    assert metrics["rmse"] <= 50_000


def read_fashion(part):
    def read(name, header_bytes):
        return np.frombuffer(gzip.decompress((FASHION / f"{part}-{name}-ubyte.gz").read_bytes())[header_bytes:], "u1")

    return read("images-idx3", 16), read("labels-idx1", 8)


def fashion_as_parquet(part, path):
    flat, labels = read_fashion(part)
    pixels = pa.ListArray.from_arrays(np.arange(len(labels) + 1) * 28 * 28, flat)
    pq.write_table(pa.table({"pixels": pixels, "label": labels}), path)
    return path


@pytest.mark.skipif(not FASHION.is_dir(), reason=f"{FASHION} is absent: it is Debian's dataset-fashion-mnist")
def test_fashion_mnist(bivy):
    run = bivy.train(fashion_as_parquet("train", bivy.folder / "train.parquet"), "--label", "label", "--workers", 2)
    metrics = bivy.evaluate(run, fashion_as_parquet("t10k", bivy.folder / "test.parquet"))
    assert metrics["rows"] == 10_000
    assert metrics["accuracy"] >= 0.87


@pytest.mark.slow
@pytest.mark.skipif(not FASHION.is_dir(), reason=f"{FASHION} is absent: it is Debian's dataset-fashion-mnist")
def test_fashion_mnist_in_bf16(bivy):
    train, test = (fashion_as_parquet(part, bivy.folder / f"{part}.parquet") for part in ("train", "t10k"))
    accuracy = {}
    for precision in ("fp32", "bf16"):
        bivy("train", train, "--label", "label", "--precision", precision, "--out", precision, BIVY_EMULATE_BF16="1")
        accuracy[precision] = bivy.evaluate(precision, test)["accuracy"]
    print(accuracy)
    assert accuracy["bf16"] == pytest.approx(accuracy["fp32"], abs=0.005)
