"""Swivel beside gensim's skip-gram: the time from a corpus to its vectors, and their scores as gensim finds them."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from gensim.models import KeyedVectors, Word2Vec
from gensim.test.utils import datapath

from harness import BUILD, print_row

WORDS, DIMENSIONS = 16_384, 100


def scores(vectors: KeyedVectors) -> list[str]:
    found = [vectors.evaluate_word_pairs(datapath(name))[1].statistic for name in ("wordsim353.tsv", "simlex999.txt")]
    return [f"{score:.3f}" for score in (*found, vectors.evaluate_word_analogies(datapath("questions-words.txt"))[0])]


def swivel(corpus: Path, *options: str) -> tuple[float, KeyedVectors]:
    with tempfile.TemporaryDirectory() as out:
        settings = ["--model", "swivel", "--set", f"model.vocab={WORDS}", "--set", f"model.dim={DIMENSIONS}", *options]
        start = time.perf_counter()
        subprocess.run([BUILD / "bin/bivy", "train", corpus, *settings, "--out", out], check=True, capture_output=True)
        seconds = time.perf_counter() - start
        export = ["export", out, "--format", "word2vec", "--out", f"{out}/vectors.txt"]
        subprocess.run([BUILD / "bin/bivy", *export], check=True, capture_output=True)
        return seconds, KeyedVectors.load_word2vec_format(f"{out}/vectors.txt")


def skip_gram(corpus: Path) -> tuple[float, KeyedVectors]:
    start, cores = time.perf_counter(), len(os.sched_getaffinity(0))
    settings = {"vector_size": DIMENSIONS, "max_final_vocab": WORDS, "window": 10, "epochs": 5}
    vectors = Word2Vec(corpus_file=str(corpus), sg=1, workers=cores, **settings).wv
    return time.perf_counter() - start, vectors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="text, with a paragraph on each line")
    corpus = parser.parse_args().corpus
    results = {
        "gensim's skip-gram": skip_gram(corpus),
        "Swivel": swivel(corpus),
        "Swivel, 2 workers and 2 servers": swivel(corpus, "--workers", "2", "--servers", "2"),
    }
    print_row("", "Seconds", "Over gensim's", "WordSim-353", "SimLex-999", "Analogies", heading=True)
    for name, (seconds, vectors) in results.items():
        print_row(name, f"{seconds:.1f}", f"{seconds / results[next(iter(results))][0]:.2f}", *scores(vectors))


if __name__ == "__main__":
    main()
