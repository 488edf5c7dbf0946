"""Trains GPT-2 small, at batch 32 and 128 tokens, under limits on memory. Compares the updates with unlimited ones.

usage: build/bin/python bench/memory.py [SIZE...]
"""

import resource
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import bivy

ROWS, TOKENS, STEPS = 32, 128, 2


def imported() -> bivy.Model:
    module = transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False)).train()
    ids = torch.randint(50257, (2, TOKENS))
    model: bivy.Model = bivy.from_torch(module, {"input_ids": ids}, ids, check=False)
    return model


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(folder: Path) -> None:
    torch.manual_seed(0)
    imported().save(folder / "gpt2.bivy")
    data = {"input_ids": torch.randint(50257, (ROWS * STEPS, TOKENS))}
    first = bivy.load(folder / "gpt2.bivy").weights()
    unlimited = None
    for memory in [None, *(sys.argv[1:] or ["4G", "3G", "2G"])]:
        options: dict[str, Any] = {
            "model": folder / "gpt2.bivy",
            "batch": ROWS,
            "steps": STEPS,
            "memory": memory,
            "log_every": 1,
        }
        began = cpu_seconds()
        try:
            run = bivy.train(data, label="input_ids", out=folder / "run", overwrite=True, **options)
        except bivy.Error as error:
            print(f"{memory}: {error}")
            continue
        seconds, weights = cpu_seconds() - began, run.weights()
        update = np.concatenate([(weights[name] - first[name]).ravel() for name in first])
        unlimited = update if unlimited is None else unlimited
        distance = np.linalg.norm(update - unlimited) / np.linalg.norm(unlimited)
        losses = [line["loss"] for line in run.metrics]
        print(f"{memory or 'no limit'}: {seconds:.0f} s of CPU, losses {losses}, the update is off by {distance:.1e}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
