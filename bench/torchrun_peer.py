"""The mlp under torchrun, with the checkpoints that its users must write. It logs steps as Bivy's metrics do."""

import json
import os
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed

from workloads import WORKLOADS


def main() -> None:
    folder = Path(sys.argv[1])
    torch.set_num_threads(1)
    # As long as Bivy waits for a silent worker. The default is 30 minutes.
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=10))
    rank = torch.distributed.get_rank()
    (folder / f"pid-{rank}").write_text(str(os.getpid()))
    workload = WORKLOADS["mlp"]
    model, batches = workload.start()
    optimizer = workload.torch_optimizer(model)
    step = 0
    if (folder / "checkpoint").exists():
        step, weights, moments = torch.load(folder / "checkpoint")
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    together = torch.nn.parallel.DistributedDataParallel(model)
    while True:
        x, y = (tensor.chunk(3)[rank] for tensor in batches[step % len(batches)])
        optimizer.zero_grad()
        workload.loss(together(x), y).backward()
        optimizer.step()
        step += 1
        if rank == 0:
            with (folder / "metrics.jsonl").open("a") as metrics:
                print(json.dumps({"step": step, "time": time.time()}), file=metrics)
        if rank == 0 and step % 10 == 0:
            torch.save((step, model.state_dict(), optimizer.state_dict()), folder / "draft")
            (folder / "draft").replace(folder / "checkpoint")


if __name__ == "__main__":
    main()
