"""A Hugging Face model on raw text: fine-tuning beside PyTorch, and embedding beside ONNX Runtime.

Each is timed from the CSV file to its result, with tokenizing and the loading of the model, but for Python's imports
and Bivy's one import of the model. The peers sort by length, and pad each batch only to its longest row.
"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import torch
import transformers
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from harness import BUILD, PEERS_BEST, print_row, ratios, take_turns, with_spread

MODEL, ONNX_MODEL = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
LONGEST, BATCH, BATCHES_SORTED_TOGETHER = 256, 32, 50


def by_bivy(*arguments: object) -> None:
    subprocess.run([BUILD / "bin/bivy", *map(str, arguments)], check=True, capture_output=True)


def tune_by_pytorch(table: Path, out: Path, threads: int) -> None:
    torch.set_num_threads(threads)
    rows = pd.read_csv(table)
    labels, names = pd.factorize(rows.category)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL, local_files_only=True)
    kind = transformers.AutoModelForSequenceClassification
    model = kind.from_pretrained(MODEL, num_labels=len(names), local_files_only=True).train()
    optimizer = torch.optim.AdamW(model.parameters(), 2e-4, fused=True)
    ids = tokenizer(rows.text.tolist(), truncation=True, max_length=LONGEST)["input_ids"]
    order, pooled = np.random.default_rng(0).permutation(len(ids)).tolist(), BATCH * BATCHES_SORTED_TOGETHER
    for start in range(0, len(order), pooled):
        pool = sorted(order[start : start + pooled], key=lambda row: len(ids[row]))
        for first in range(0, len(pool), BATCH):
            chosen = pool[first : first + BATCH]
            batch = tokenizer.pad({"input_ids": [ids[row] for row in chosen]}, return_tensors="pt")
            model(**batch, labels=torch.tensor(labels[chosen])).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)
            optimizer.step()
            optimizer.zero_grad()
    model.save_pretrained(out)


def embed_by_onnxruntime(table: Path, out: Path, threads: int, files: tuple[str, str], batch: int) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session, tokenizer = onnxruntime.InferenceSession(files[0], options), Tokenizer.from_file(files[1])
    tokenizer.no_padding()
    tokenizer.enable_truncation(LONGEST)
    ids = [encoding.ids for encoding in tokenizer.encode_batch_fast(pd.read_csv(table).text.tolist())]
    order, vectors = np.argsort([len(row) for row in ids]), np.empty((len(ids), 384), np.float32)
    for first in range(0, len(ids), batch):
        chosen = order[first : first + batch]
        padded = np.zeros((len(chosen), len(ids[chosen[-1]])), np.int64)
        for place, row in enumerate(chosen):
            padded[place, : len(ids[row])] = ids[row]
        mask = (padded > 0).astype(np.int64)
        states = session.run(None, {"input_ids": padded, "attention_mask": mask, "token_type_ids": 0 * mask})[0]
        sums = np.einsum("btw,bt->bw", states, mask.astype(np.float32))
        vectors[chosen] = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    pd.DataFrame({"embedding": list(vectors)}).to_parquet(out)


def seconds_of(work: Callable[..., None], *arguments: object) -> Callable[[], float]:
    def timed() -> float:
        start = time.perf_counter()
        work(*arguments)
        return time.perf_counter() - start

    return timed


def report(task: str, peer: str, times: dict[str, list[float]]) -> None:
    ours, theirs = times.pop("Bivy"), min(times.values(), key=sum)
    print_row(task, f"{np.median(ours):.1f}", peer, f"{np.median(theirs):.1f}", with_spread(ratios(theirs, ours)))


def compare_embedding(table: Path, folder: Path, threads: int, rounds: int) -> None:
    files = (hf_hub_download(ONNX_MODEL, "onnx/model.onnx"), hf_hub_download(ONNX_MODEL, "tokenizer.json"))
    ours, theirs = folder / "ours.parquet", folder / "theirs.parquet"
    peer = functools.partial(seconds_of, embed_by_onnxruntime, table, theirs, threads, files)
    contenders = {f"batch {batch}": peer(batch) for batch in (32, 128)}
    contenders["Bivy"] = seconds_of(by_bivy, "predict", f"hf:{MODEL}", table, "--threads", threads, "--out", ours)
    report("Embedding", "ONNX Runtime", take_turns(contenders, rounds))
    a, b = (np.stack(pd.read_parquet(file).embedding) for file in (ours, theirs))
    print(f"The vectors differ by at most {np.abs(a - b).max():.1e}.")


def compare_tuning(table: Path, folder: Path, threads: int, rounds: int) -> None:
    job = ("train", table, "--label", "category", "--model", f"hf:{MODEL}", "--epochs", 1, "--threads", threads)
    contenders = {
        "Bivy": seconds_of(by_bivy, *job, "--out", folder / "run", "--overwrite"),
        "PyTorch": seconds_of(tune_by_pytorch, table, folder / "theirs", threads),
    }
    report("An epoch of fine-tuning", "PyTorch", take_turns(contenders, rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="Banking77's training rows, with the columns text and category")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if not PEERS_BEST.keys() <= os.environ.keys():
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | PEERS_BEST)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print_row("", "Bivy, s", "Peer", "Its s", "Times as fast", heading=True)
    with tempfile.TemporaryDirectory() as folder:
        by_bivy("transform", f"hf:{MODEL}", args.table, "--out", Path(folder, "tokens.parquet"))
        compare_tuning(args.table, Path(folder), args.threads, args.rounds)
        compare_embedding(args.table, Path(folder), args.threads, args.rounds)


if __name__ == "__main__":
    main()
