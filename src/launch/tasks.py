"""Runs the shell script on standard input as tasks of a Dask or Ray cluster, and ends when they all have.

usage: tasks.py dask|ray ADDRESS COUNT CORES BYTES GPUS

It needs nothing of Bivy, here or on the nodes: a function of __main__ travels whole.
"""

import collections
import functools
import os
import subprocess
import sys
from collections.abc import Callable, Iterator

Outcome = tuple[int, str]
Task = Callable[[], Outcome]


def run_on_node(script: str, secret: str) -> Outcome:
    environment = {**os.environ, "BIVY_TOKEN": secret}
    pipe = subprocess.PIPE
    with subprocess.Popen(
        ["sh", "-c", script], env=environment, stdin=subprocess.DEVNULL, stdout=pipe, stderr=subprocess.STDOUT
    ) as child:
        last_lines = collections.deque(child.stdout or (), maxlen=20)
    return child.returncode, b"".join(last_lines).decode(errors="replace")


def outcome_of(result: Task) -> Outcome:
    """The engine may give up on one task, and the others go on."""
    try:
        return result()
    except Exception as error:
        return 1, f"A task was lost: {error!r}\n"


def on_dask(task: Task, address: str, count: int, cores: int, memory: int, gpus: int) -> Iterator[Outcome]:
    import distributed

    with distributed.Client(address) as client:
        # A Dask worker's threads stand for its cores. Tasks beyond those wait for whichever comes free.
        room = [(turn, name) for name, threads in client.nthreads().items() for turn in range(max(threads // cores, 1))]
        places = [[name] for _, name in sorted(room) if not gpus] + [None] * count
        asked = {"resources": {"GPU": gpus}} if gpus else {}
        futures = [
            client.submit(task, workers=place, allow_other_workers=place is not None, pure=False, **asked)
            for place in places[:count]
        ]
        for future in distributed.as_completed(futures):
            yield outcome_of(future.result)


def on_ray(task: Task, address: str, count: int, cores: int, memory: int, gpus: int) -> Iterator[Outcome]:
    import ray

    ray.init(address)
    remote = ray.remote(
        num_cpus=cores, num_gpus=gpus, memory=memory or None, max_retries=100, scheduling_strategy="SPREAD"
    )(task)
    waiting = [remote.remote() for _ in range(count)]
    while waiting:
        (done,), waiting = ray.wait(waiting)
        yield outcome_of(functools.partial(ray.get, done))


def main() -> int:
    engine, address, *numbers = sys.argv[1:]
    script, secret = sys.stdin.read(), os.environ.pop("BIVY_TOKEN")

    # A closure, since dashboards and logs show a task's arguments.
    def bivy_worker() -> Outcome:
        return run_on_node(script, secret)

    worst = 0
    try:
        for status, output in {"dask": on_dask, "ray": on_ray}[engine](bivy_worker, address, *map(int, numbers)):
            print(output, end="", flush=True)
            worst = max(worst, status if status >= 0 else 1)
    except ModuleNotFoundError as error:
        print(f"bivy: {sys.executable} cannot import {error.name}. Set BIVY_PYTHON to the Python that has it.")
        return 2
    return worst


if __name__ == "__main__":
    sys.exit(main())
