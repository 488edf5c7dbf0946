"""Swivel, against a plain statement of what it counts and minimises."""

import collections
import gzip
import json
import struct

import numpy as np
import pandas as pd
import pytest
from gensim.models import KeyedVectors
from safetensors.numpy import load

import bivy as package

SWIVEL = ("--model", "swivel", "--set", "model.dim=8", "--set", "model.shard=16", "--log-every", 1)
# One step over every shard, which changes nothing.
STILL = ("--steps", 1, "--batch", 10**6, "--lr", 0)


def make_lines(count=600):
    """Each line keeps to one of three topics."""
    random = np.random.default_rng(0)
    topics = [[f"{name}{i}" for i in range(15)] for name in ("sea", "Hill", "café")]
    lines = [list(random.choice(topics[line % 3], random.integers(0, 20))) for line in range(count)]
    for number, line in enumerate(lines):
        line.insert(len(line) // 2, f"rare{number}")
    return lines


def count_pairs(lines, window=10, least=5, most=None):
    counts = collections.Counter(word for line in lines for word in line)
    words = sorted((word for word in counts if counts[word] >= least), key=lambda w: (-counts[w], w.encode()))[:most]
    matrix = np.zeros((len(words), len(words)))
    for line in lines:
        ids = [words.index(word) for word in line if word in words]
        for at, one in enumerate(ids):
            matrix[one, one] += 1
            for distance, other in enumerate(ids[at + 1 : at + 1 + window], start=1):
                matrix[one, other] += 1 / distance
                matrix[other, one] += 1 / distance
    return pd.DataFrame(matrix, words, words)


def assert_factors(run, matrix):
    """The run, which is STILL, has the matrix's names and its loss."""
    vocabulary = json.loads((run.path / "model/model.json").read_text())["vocabulary"]
    rows, columns = vocabulary["rows"], vocabulary["columns"] or vocabulary["rows"]
    assert (sorted(rows), sorted(columns)) == (sorted(matrix.index), sorted(matrix.columns))
    counts, weights = matrix.loc[rows, columns].to_numpy(), load(run.weights())
    error = weights["row_embedding"] @ weights["col_embedding"].T - np.log(np.where(counts > 0, counts, 1))
    error += np.log1p(counts.sum(1, keepdims=True)) + np.log1p(counts.sum(0)) - np.log1p(counts.sum())
    costs = np.where(counts > 0, (0.1 + 0.25 * np.sqrt(counts)) * error**2 / 2, np.logaddexp(0, error))
    assert run.losses()[0] * run.summary()["rows"] == pytest.approx(costs.sum(), rel=1e-5)
    return rows


def write_corpus(path, lines):
    text = "".join(" ".join(line) + "\n" for line in lines).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path


@pytest.fixture(scope="module")
def corpus(shared_bivy):
    return write_corpus(shared_bivy.folder / "corpus.txt", make_lines())


@pytest.fixture(scope="module")
def vectors(shared_bivy, corpus):
    return shared_bivy.train(corpus, *SWIVEL, "--epochs", 20, "--batch", 2, out="vectors")


def test_a_corpus_in_several_files_is_counted_as_stated(bivy):
    lines = make_lines()
    files = write_corpus(bivy.folder / "a.txt", lines[:100]), write_corpus(bivy.folder / "b.gz", lines[100:])
    run = bivy.train(*files, *SWIVEL, *STILL, "--workers", 2, "--set", "model.window=3", "--set", "model.vocab=41")
    matrix = count_pairs(lines, window=3, most=41)
    assert assert_factors(run, matrix) == list(matrix.index)
    assert run.summary()["rows"] == 9


def sparse_matrix(rows, columns):
    random = np.random.default_rng(1)
    counts = random.integers(1, 50, (rows, columns)) * (random.random((rows, columns)) < 0.5) / 4
    return pd.DataFrame(counts, [f"user {i}" for i in range(rows)], [f"{i:03}" for i in range(columns)])


@pytest.mark.parametrize("form", ["csv", "parquet", "no header"])
def test_a_table_of_entries_is_a_matrix(bivy, form):
    matrix = sparse_matrix(35, 10)
    entries = matrix.stack().rename_axis(["row", "column"]).rename("count").reset_index()
    entries = pd.concat([entries.assign(count=entries["count"] / 2)] * 2)
    path = bivy.folder / "entries"
    if form == "parquet":
        entries[["count", "row", "column"]].to_parquet(path, index=False)
    else:
        entries.to_csv(path, index=False, header=form == "csv", sep="," if form == "csv" else "\t")
    assert_factors(bivy.train(path, *SWIVEL, *STILL), matrix)
    assert "35 names" in bivy("export", "run", "--format", "word2vec", "--out", "rows.txt").stderr
    assert "user_7" in KeyedVectors.load_word2vec_format(bivy.folder / "rows.txt")


@pytest.mark.parametrize(
    "text",
    ["a a 5\na b 2\n\nb b 1\n", "a\ta\t5\r\na\tb\t2\r\nb\tb\t1\r\n\r\n", "count,from,to\n5,a,a\n2,a,b\n1,b,b\n"],
)
def test_small_matrices_as_people_write_them(bivy, text):
    path = bivy.folder / ("entries.csv" if "," in text else "entries.txt")
    path.write_bytes(text.encode())
    assert_factors(bivy.train(path, *SWIVEL, *STILL), pd.DataFrame([[5, 2], [0, 1]], ["a", "b"], ["a", "b"]))


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, body):
    return varint(number << 3 | 2) + varint(len(body)) + body


def example(**features):
    def feature(values):
        if values.dtype.kind == "f":
            return field(2, field(1, struct.pack(f"<{len(values)}f", *values)))
        return field(3, field(1, b"".join(varint(int(value)) for value in values)))

    return field(1, b"".join(field(1, field(1, k.encode()) + field(2, feature(v))) for k, v in features.items()))


def write_prepared(folder, matrix, size):
    folder.mkdir()
    for name, words, sums in [("row", matrix.index, matrix.sum(axis=1)), ("col", matrix.columns, matrix.sum())]:
        (folder / f"{name}_vocab.txt").write_text("".join(f"{word}\n" for word in words))
        (folder / f"{name}_sums.txt").write_text("".join(f"{value}\n" for value in sums))
    blocks = [length // size for length in matrix.shape]
    for row, column in np.ndindex(*blocks):
        rows, columns = np.arange(size) * blocks[0] + row, np.arange(size) * blocks[1] + column
        shard = matrix.to_numpy()[np.ix_(rows, columns)]
        at = shard.nonzero()
        cells = {"sparse_local_row": at[0], "sparse_local_col": at[1], "sparse_value": shard[at]}
        (folder / f"shard-{row:03}-{column:03}.pb").write_bytes(example(global_row=rows, global_col=columns, **cells))


def test_the_originals_prepared_folder(bivy):
    matrix, folder = sparse_matrix(200, 100), bivy.folder / "prepared"
    write_prepared(folder, matrix, 50)
    assert assert_factors(bivy.train(folder, *SWIVEL, *STILL), matrix) == list(matrix.index)

    shard = folder / "shard-002-001.pb"
    shard.write_bytes(shard.read_bytes()[:-9])
    bivy.refuses("train", folder, *SWIVEL, "--out", "cut", saying=[shard.name, "cut short"])
    shard.unlink()
    bivy.refuses("train", folder, *SWIVEL, "--out", "lacking", saying=["lacks", shard.name])


@pytest.mark.parametrize("how", [("--servers", 2), ("--strategy", "ps-sync"), ()])
def test_workers_servers_and_resuming_change_nothing(bivy, corpus, vectors, how):
    for epochs in (5, 20):
        run = bivy.train(corpus, *SWIVEL, "--epochs", epochs, "--batch", 2, "--workers", 3, *how, "--resume")
    np.testing.assert_allclose(run.losses(), vectors.losses(), rtol=1e-3)


def exported(bivy, run, name):
    bivy("export", run, "--format", name, "--out", name)
    return KeyedVectors.load_word2vec_format(bivy.folder / name, binary=name.endswith("binary"))


def test_the_exports_hold_the_same_vectors(bivy, vectors):
    weights = load(vectors.weights())
    for name in ("word2vec", "word2vec-binary"):
        loaded = exported(bivy, vectors, name)
        np.testing.assert_array_equal(loaded.vectors, weights["row_embedding"] + weights["col_embedding"])
    package.load(vectors).export(bivy.folder / "original", "swivel")
    for name, values in weights.items():
        table = pd.read_csv(bivy.folder / f"original/{name}.tsv", sep="\t", header=None, index_col=0)
        assert list(table.index) == loaded.index_to_key
        np.testing.assert_allclose(table, values, rtol=1e-6)


def ask(bivy, *question):
    return json.loads(bivy("vectors", *question, "--json").stdout)


def test_questions_get_gensims_answers(bivy, vectors):
    peer = exported(bivy, vectors, "word2vec")
    nearest = package.load(vectors).nearest("café3", top=14)
    assert all(word.startswith("café") for word, _ in nearest)
    assert dict(nearest) == pytest.approx(dict(peer.most_similar("café3", topn=14)), abs=1e-5)
    assert bivy("vectors", "nearest", vectors, "café3").stdout.split()[1] == nearest[0][0]
    assert ask(bivy, "similarity", vectors, "hill1", "sea2")["cosine"] == pytest.approx(
        peer.similarity("Hill1", "sea2")
    )

    random = np.random.default_rng(0)
    words = [*peer.index_to_key, "unknown"]
    pairs = [
        f"{a}\t{b}\t{random.integers(3) + 2 * (a[0] == b[0])}"
        for a, b in (random.choice(words, 2, False) for _ in range(99))
    ]
    (bivy.folder / "pairs").write_text("\n".join(["# rated", *dict.fromkeys(pairs)]))
    expected = peer.evaluate_word_pairs(bivy.folder / "pairs")[1].statistic
    assert ask(bivy, "similarity", vectors, "pairs")["spearman"] == pytest.approx(expected, abs=1e-3)

    triples = [random.choice(peer.index_to_key, 3, replace=False) for _ in range(30)]
    answers = [peer.most_similar([b, c], [a])[i % 3][0] for i, (a, b, c) in enumerate(triples)]
    lines = [" ".join([*triple, answer]) for triple, answer in zip(triples, answers, strict=True)]
    (bivy.folder / "questions").write_text("\n".join([": all", *lines, "a b c d"]))
    assert ask(bivy, "analogy", vectors, "questions") == {"accuracy": 1 / 3, "scored": 30, "skipped": 1}
    assert ask(bivy, "analogy", vectors, *triples[0])[0]["word"] == answers[0]


def test_mistakes(bivy, corpus, vectors, sales):
    def refuses(text, *options, saying, name="data.txt"):
        (bivy.folder / name).write_text(text)
        bivy.refuses("train", name, *SWIVEL, *options, "--out", "run", "--overwrite", saying=saying)

    refuses("", saying=["empty"])
    refuses("too few words", saying=["model.min_count"])
    refuses("a b", "--label", "a", saying=["--label"])
    refuses("row,column,count\na,b,1\na,c,-2\n", name="data.csv", saying=["data.csv, line 3", '"-2"'])
    refuses("row,column,count\na,b,0\n", name="data.csv", saying=["is 0"])
    refuses('a\ta\t1\n"\ta\t3\n"\tb\t3\nb\tb\t1\n', name="data.tsv", saying=["data.tsv, line 2", "quote"])
    bivy.refuses("train", sales, *SWIVEL, "--out", "other", saying=["model.input=corpus"])
    bivy.refuses("vectors", "nearest", vectors, "sea22", saying=['"sea22"', "Did you mean"])
    bivy.refuses("vectors", "analogy", vectors, corpus, saying=["corpus.txt, line", "four words"])
    bivy.refuses("predict", vectors, sales, "--out", "x.csv", saying=["word vectors"])
    bivy.refuses("export", vectors, "--out", "x.onnx", saying=["--format word2vec"])
