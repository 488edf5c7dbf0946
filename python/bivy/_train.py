"""Training, and looking at data beforehand."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import itertools
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from bivy._engine import Engine
from bivy._errors import InputError
from bivy._model import READING_OPTIONS, Model, Run
from bivy._options import dotted, flatten
from bivy._screen import Screen
from bivy._spark_session import active_context
from bivy._spark_tasks import SparkTasks
from bivy._staging import (
    TEMPORARY_SUFFIX,
    Stage,
    answer_pull,
    is_map_style,
    is_table,
    iterable_of,
    looked_into,
    path_text,
)

if TYPE_CHECKING:
    from bivy._iterables import Rows

# As in src/train/options/job.h.
_FROM_CALLER = "<iterable>"

Callback = Callable[[dict[str, Any]], Any]


@dataclasses.dataclass(frozen=True)
class Estimate:
    """What `train(..., dry_run=True)` finds out. The bytes are one worker's."""

    parameters: int
    batch: int
    workers: int
    # The weights and the optimizer's state, the step's own memory, and what a step sends.
    state_bytes: int
    step_bytes: int
    sent_bytes: int
    step_seconds: float
    text: str = dataclasses.field(repr=False)

    def __str__(self) -> str:
        return self.text


@overload
def train(data: Any, *, dry_run: Literal[True], **options: Any) -> Estimate: ...
@overload
def train(data: Any, *, out: str | Path | None = None, verbose: bool = True, **options: Any) -> Run: ...
def train(
    data: Any,
    *,
    out: str | Path | None = None,
    verbose: bool = True,
    on_validation: Callback | None = None,
    **options: Any,
) -> Run | Estimate:
    """Trains a model, and gives its `Run`.

    `data`, like `valid`, is a path, a glob, a list of those, a pandas DataFrame, an Arrow table, or a dict of arrays
    whose first axis counts the rows. It may also be a job.toml, which the keywords then override.

    A generator or other iterable of such batches, or of dicts that are single rows, is trained on once, as it comes.
    With more than one of `epochs`, it is first written to temporary files, and so must end. A DataLoader, or any other
    iterable that can start again, is read anew for each epoch. So is a map-style Dataset, which is never a stream.

    `out` is the run folder. Without it, the run goes to a new folder in the temporary directory, and stays there.

    Every option of `bivy train` is a keyword: `label`, `epochs`, `batch`, `lr`, `workers`, `resume` and so on. Nested
    keys are dicts, as in `optimizer={"name": "sgd", "momentum": 0.9}`, or dotted, in `set={"model.dim": 8}`.
    `model` is a name, a path, a `Model` or a `Run`. `dry_run=True` trains nothing, and gives an `Estimate`.

    `on_validation` is called after each validation with its line of `Run.metrics`, while training waits. If it gives a
    true value, training ends there.

    `on="spark"` uses this process's Spark session, if it has one. With `detach=True` the call returns once the job is
    submitted, and the `Run` has `status()` and `stop()`.

    Progress goes to standard error, unless `verbose` is false. Ctrl-C stops the job after a checkpoint and then raises
    KeyboardInterrupt; a second Ctrl-C stops it at once.
    """
    return _run_job(data, dotted({"out": out, **options}), verbose, tunes=False, callback=on_validation)


def tune(data: Any, *, out: str | Path | None = None, verbose: bool = True, **options: Any) -> Run:
    """Searches for the options that validate best, and gives a `Run` whose model blends the best trials.

    `trials` or `budget` says when to stop, and `folds` how to validate. It takes the keywords of `train` too: those
    that are given stay as they are, and the others are tuned. `summary["trials"]` then lists what was tried.
    """
    run = _run_job(data, dotted({"out": out, **options}), verbose, tunes=True)
    assert isinstance(run, Run)
    return run


def _run_job(
    data: Any, options: dict[str, Any], verbose: bool, tunes: bool, callback: Callback | None = None
) -> Run | Estimate:
    if callback is not None and not callable(callback):
        raise InputError(f"on_validation must be a function of one argument, but is {callback!r}.")
    if options.get("mlflow"):
        from bivy import mlflow  # now, so that the job need not end before a missing package is known
    streams = _streams(options) and not is_map_style(data)
    data, rows = _with_rows(iterable_of(data), options, streams)
    if options.get("detach"):
        _refuse_data_in_memory(data, rows is not None, options)
    key = next((key for key in ("model.name", "model") if isinstance(options.get(key), Model)), None)
    if key:
        options[key] = options[key]._for_data(data)
    with contextlib.ExitStack() as stack:
        # A job that reads files can run without this process, if its model is in the run folder.
        has_files = rows is None and not is_table(data)
        if key and has_files and "out" in options and not options.get("dry_run") and not isinstance(options[key], Run):
            options[key] = stack.enter_context(_kept_in(path_text(options["out"]), options[key], options.get("detach")))
        stage = stack.enter_context(Stage())
        screen = Screen(verbose, stage.reword)
        request: dict[str, Any] = {"options": flatten(options, stage), "tunes": tunes}
        epochs = None
        if rows is None:
            request["data"] = stage.paths(data)
        elif streams:
            request["data"] = [_FROM_CALLER]
        else:
            from bivy._epochs import Epochs

            epochs = Epochs(rows, stage, ({"valid": 0.1} if callback else {}) | dict(request["options"]))
            request |= {"data": epochs.first, "reads_again": epochs.reads_again}
        if callback:
            request["answers"] = stage.file("", "the answer of on_validation")
        spare = ""
        if "out" not in options:  # a job file may still name one
            spare = tempfile.mkdtemp(TEMPORARY_SUFFIX, "bivy-run-")
            stack.callback(_remove_if_empty, Path(spare))
        request |= {"spare_folder": spare, "columns": screen.columns, "has_spark_session": bool(active_context())}
        watch = stack.enter_context(SparkTasks()).listener(screen)

        def listener(message: dict[str, Any]) -> None:
            if rows is not None and "pull" in message:
                answer_pull(rows, *message["pull"])
            if epochs is not None and "read_again" in message:
                epochs.answer(message["read_again"])
            if callback and "validated" in message:
                line = json.loads(message["validated"])
                Path(f"{request['answers']}-{line['step']}-{'stop' if callback(line) else 'go'}").touch()
            watch(message)

        engine = stack.enter_context(Engine())
        try:
            result = engine.ask("train", None, listener, **request).result
        except BaseException:
            engine.stop(screen)
            raise
    if options.get("mlflow"):
        mlflow.log_run(result["out"])
    if "estimate" not in result:
        return Run(result["out"])
    estimate = Estimate(**result["estimate"])
    if verbose:
        print(estimate)
    return estimate


def _with_rows(data: Any, options: dict[str, Any], streams: bool) -> tuple[Any, Rows | None]:
    """Of an iterable of rows or batches, a sample and all its rows."""
    items, has_rows = looked_into(data)
    if not has_rows:
        return list(items) if isinstance(data, Iterator) else data, None
    from bivy._iterables import Rows

    source = None if isinstance(data, Iterator) else data
    if streams and source is not None and "steps" in options and "epochs" not in options:
        items = itertools.chain(items, _readings_of(source))
    rows = Rows(items, "the data", options.get("column_names"), source)
    return rows.peek(), rows


def _readings_of(source: Iterable[Any]) -> Iterator[Any]:
    """One after another, until one is empty."""
    while True:
        items = iter(source)
        if not (first := list(itertools.islice(items, 1))):
            return
        yield from itertools.chain(first, items)


def _streams(options: dict[str, Any]) -> bool:
    """Whether an iterable is trained on as it comes."""
    return bool(options.get("epochs", 1) == 1 and ("patience" not in options or "steps" in options))


def _refuse_data_in_memory(data: Any, has_rows: bool, options: dict[str, Any]) -> None:
    items, valid_has_rows = looked_into(options.get("valid"))
    if has_rows or valid_has_rows or is_table(data) or is_table(options.get("valid")):
        raise InputError("a detached job cannot read data from this process. Write it where the cluster can see it.")
    if isinstance(options.get("valid"), Iterator):
        options["valid"] = list(items)


@contextlib.contextmanager
def _kept_in(folder: str, model: Model, is_detached: Any) -> Iterator[str]:
    """Gives the path of a copy. Afterwards, a local folder keeps only the copies that a job may name."""
    # Under a name of its own, since the folder may hold a run that is not to be replaced. Readers of data pass over it.
    with Stage() as stage:
        name = f"_initial-{hashlib.sha256(Path(model._file(stage)).read_bytes()).hexdigest()[:12]}.bivy"
    is_new = not Path(folder).exists()
    model.save(f"{folder}/{name}")
    try:
        yield f"{folder}/{name}"
    finally:
        job = Path(folder, "job.toml")
        named = job.read_text(errors="replace") if job.exists() else ""
        for path in [] if is_detached else Path(folder).glob(f"_initial-{'[0-9a-f]' * 12}.bivy"):
            if path.name not in named:
                path.unlink()
        if is_new:
            _remove_if_empty(Path(folder))


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def inspect(data: Any, *, verbose: bool = True, **options: Any) -> dict[str, Any]:
    """What training would make of each column, as `bivy inspect --json` prints it: `rows`, and a list of `columns`.

    `options` are `label`, `weight`, `ignore`, `columns`, `bad_rows`, `column_names`, `csv` and `threads`.
    """
    with Stage() as stage:
        pairs = flatten(options, stage, ("label", "weight", "ignore", "columns", "bad_rows", *READING_OPTIONS))
        paths = stage.paths(data)
        with Engine() as engine:
            return dict(engine.ask("inspect", None, Screen(verbose, stage.reword), options=pairs, data=paths).result)
