"""Models and runs."""

from __future__ import annotations

import json
import sys
import urllib.parse
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

from bivy._arrays import Array
from bivy._core import Graph
from bivy._engine import Engine, Reply
from bivy._errors import InputError
from bivy._options import WORKER_OPTIONS, column_names, flatten
from bivy._screen import Screen
from bivy._spark_session import active_context
from bivy._spark_tasks import SparkTasks
from bivy._staging import Stage, is_table, is_url, path_text

READING_OPTIONS = ("column_names", "table", "csv", "libsvm", "threads")
_OWN_OPTIONS = {
    "predict": (*WORKER_OPTIONS, "text", "max_length", "threshold", "device"),
    "evaluate": (*WORKER_OPTIONS, "text", "max_length", "threshold", "label", "bad_rows", "device"),
    "explain": (*WORKER_OPTIONS, "label", "device"),
    "compare": (*WORKER_OPTIONS, "metric", "bad_rows"),
    "drift": (),
    "recommend": (*WORKER_OPTIONS, "bad_rows"),
}


class Model:
    """A network and its weights, ready to train, save or apply. `from_torch` and the other importers give one.

    `Model(graph)` takes a graph as it stands. The graph needs an output called "output", and inputs that are named
    after columns and have the batch as their first axis. docs/graph-api.md has the other names.
    """

    __module__ = "bivy"
    # The names that an importer found for the classes, in the order of their scores.
    _classes: Sequence[str] = ()
    # What the graph does not say of the model's framework, for the engine.
    _conventions: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, graph: Graph) -> None:
        if not isinstance(graph, Graph):
            raise InputError(
                f"a Model needs a bivy.Graph, but got a {type(graph).__name__}. For a file, use bivy.load."
            )
        if "output" not in graph.outputs:
            raise InputError('a model needs a result. Name it with graph.set_output("output", value).')
        self._graph, self._first_values = graph._write()

    def predict(self, data: Any, *, keep: Iterable[Any] | str = (), verbose: bool = True, **options: Any) -> Any:
        """A pandas DataFrame with a row for each of `data`'s, and with its index if it has one.

        Its columns are those named in `keep`, `prediction`, a classifier's `probability_<class>`, and a network's other
        results. Where a result is more than one number for a row, each cell holds a NumPy array.
        `options` are `threshold`, `device`, `column_names`, `csv`, `threads`, the keys under `columns` that say how to
        read one, and those that choose workers, such as `workers` and `on`.
        """
        return self._frame_from("predict", data, keep, verbose, options)

    def explain(self, data: Any, *, keep: Iterable[Any] | str = (), verbose: bool = True, **options: Any) -> Any:
        """A DataFrame like `predict`'s, with `base` and a `contribution_<column>` for each of the model's columns.

        They add up to the raw output: log-odds, the logarithm of an expected amount, or the value. Of several labels,
        `label` chooses one.
        """
        return self._frame_from("explain", data, keep, verbose, options)

    def importance(self, data: Any, *, verbose: bool = True, **options: Any) -> dict[str, float]:
        """The mean size of each column's contributions to `data`'s rows, with the greatest first."""
        with Stage() as stage:
            sizes = self._apply("explain", data, options, stage, verbose, keep=[], out="")["importance"]
        return dict(sorted(sizes.items(), key=lambda item: -item[1]))

    def drift(self, data: Any, *, verbose: bool = True, **options: Any) -> dict[str, Any]:
        """`rows`, and as `drifted`, a `column`, a `distance` and a `finding` for each that is not as in training."""
        with Stage() as stage:
            return dict(self._apply("drift", data, options, stage, verbose))

    def _frame_from(self, name: str, data: Any, keep: Any, verbose: bool, options: Mapping[str, Any]) -> Any:
        from bivy import _columns

        kept = column_names(list(keep) if isinstance(keep, tuple) else () if keep is None else keep)
        with Stage() as stage:
            out = stage.file(".parquet", "the predictions")
            self._apply(name, data, options, stage, verbose, keep=kept, out=out)
            frame = _frame_in(out)
        if _columns.is_pandas(data, "DataFrame"):
            frame.index = data.index
            for heading, column in data.items():
                if str(heading) in kept:
                    frame[str(heading)] = column.array.copy()  # in its own type, not the one that it travelled in
        return frame

    def evaluate(self, data: Any, *, by: Any = None, verbose: bool = True, **options: Any) -> dict[str, Any]:
        """`rows`, `loss` and the other metrics, with a constant's as `constant`. `data` holds the label too.

        With a column `by`, the result's `by` has the same for the rows of each of its values.
        For a network that has not been trained, `label` may name its column.
        """
        with Stage() as stage:
            return dict(self._apply("evaluate", data, options, stage, verbose, by="" if by is None else str(by)))

    def weights(self) -> dict[str, Array]:
        """The parameters and buffers, by name."""
        return self._ask("model_weights").tensors

    def load_into(self, module: Any) -> None:
        """Copies the weights into the PyTorch module or the Keras model that this was imported from, or one like it."""
        if "keras" in sys.modules and isinstance(module, sys.modules["keras"].Layer):
            from bivy._keras import weights as keras_weights

            keras_weights.load_into(self.weights(), module)
        elif "torch" in sys.modules and isinstance(module, sys.modules["torch"].nn.Module):
            from bivy._torch import weights as torch_weights

            torch_weights.load_into(self.weights(), module)
        else:
            raise InputError(f"load_into needs a torch.nn.Module or a Keras model, but got a {type(module).__name__}.")

    def save(self, path: str | Path) -> None:
        """Writes one file, such as net.bivy, for `bivy.load`, or for the command line's `--model` or RUN."""
        self._ask("save_model", out=path_text(path))

    def export(self, path: str | Path, format: str = "onnx", *, batch: int = 1) -> None:
        """Writes an ONNX file, with the preprocessing, as `bivy export` does. See docs/onnx-export.md.

        With the format stablehlo, it writes the network alone, for `batch` rows at a time.
        For a model of text, the format transformers writes a folder that its `from_pretrained` loads.
        For a retrieval model, `format` is item-vectors or user-vectors.
        For word vectors, `format` is word2vec, word2vec-binary or swivel.
        """
        if batch < 1:
            raise InputError(f"batch cannot be {batch}. Give a number of rows.")
        self._ask("export_model", out=path_text(path), format=str(format), batch=int(batch))

    def _ask(self, name: str, **fields: Any) -> Reply:
        with Engine() as engine:
            return engine.ask(
                name, self._first_values, graph=self._graph, classes=self._classes, **self._conventions, **fields
            )

    def _for_data(self, data: Any) -> Model:
        """This model, with any length that its importer left open taken from `data`."""
        return self

    def _file(self, stage: Stage) -> str:
        path = stage.file(".bivy", "the model")
        self.save(path)
        return path

    def _apply(
        self, name: str, data: Any, options: Mapping[str, Any], stage: Stage, verbose: bool, **fields: Any
    ) -> Any:
        fields["options"] = flatten(options, stage, (*READING_OPTIONS, "columns", *_OWN_OPTIONS[name]))
        fields["data"] = stage.paths(data, may_be_empty=name in {"predict", "explain"})
        fields["model"] = self._for_data(data if is_table(data) else fields["data"])._file(stage)
        return _ask_of_workers(name, stage, verbose, fields)


def _frame_in(path: str) -> Any:
    import pyarrow.parquet as pq

    from bivy import _columns

    with pq.ParquetFile(path) as file:
        return _columns.to_frame(file.read(use_threads=False))


def _ask_of_workers(name: str, stage: Stage, verbose: bool, fields: Mapping[str, Any]) -> Any:
    screen = Screen(verbose, stage.reword)
    about_here = {"columns": screen.columns, "has_spark_session": bool(active_context())}
    with SparkTasks() as tasks, Engine() as engine:
        return engine.ask(name, None, tasks.listener(screen), **fields, **about_here).result


class Run(Model):
    """A run folder or a saved model, at `path`, which is text if it is a URL. It is read whenever it is used."""

    __module__ = "bivy"

    def __init__(self, path: str | Path) -> None:
        text = path_text(path)
        if text.startswith("file:/"):
            text = urllib.parse.unquote(urllib.parse.urlsplit(text).path)
        self.path: Any = text if is_url(text) or text.startswith("hf:") else Path(text).absolute()

    def __repr__(self) -> str:
        return f"bivy.load({str(self.path)!r})"

    def _ask(self, name: str, **fields: Any) -> Reply:
        with Engine() as engine:
            return engine.ask(name, model=str(self.path), **fields)

    def _file(self, stage: Stage) -> str:
        return str(self.path)

    @property
    def summary(self) -> dict[str, Any]:
        """`status`, `steps`, `rows`, `seconds` and `valid`, and a tuning's `trials`."""
        return dict(json.loads(self._read("summary.json")))

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """A dict for each logged step, with `step`, `epoch`, `rows`, `time`, and `loss` or `valid`."""
        return [json.loads(line) for line in self._read("metrics.jsonl").split("\n")[:-1]]

    def nearest(self, *words: str, top: int = 10) -> list[tuple[str, float]]:
        """Of word vectors: the words closest to one, or to the sum of several, each with its cosine."""
        found = self._ask("nearest_words", words=[str(word) for word in words], top=int(top)).result
        return [(item["word"], item["cosine"]) for item in found]

    def recommend(
        self, users: Any = None, *, top: int = 10, exact: bool = False, verbose: bool = True, **options: Any
    ) -> Any:
        """Of a retrieval model: a DataFrame of each user's best items, with their `rank` and `score`.

        `users` is a table that has the users' column. Without it, all that the model knows get a list.
        """
        with Stage() as stage:
            fields = {
                "model": str(self.path),
                "options": flatten(options, stage, (*READING_OPTIONS, *_OWN_OPTIONS["recommend"])),
                "data": [] if users is None else stage.paths(users, "users", may_be_empty=True),
                "out": stage.file(".parquet", "the recommendations"),
            }
            _ask_of_workers("recommend", stage, verbose, {**fields, "top": int(top), "exact": bool(exact)})
            return _frame_in(str(fields["out"]))

    def status(self) -> dict[str, Any]:
        """What `bivy status --json` prints. Its `status` is submitted, running, done, failed, stopped or lost."""
        return dict(self._ask("run_status").result)

    def stop(self) -> None:
        """Stops the job after a checkpoint, or withdraws one that has not started."""
        self._ask("stop_run")

    def rollback(self) -> int:
        """Exchanges the run's model with the one before it, as `bivy rollback` does. Gives its version now."""
        return int(self._ask("roll_back").result)

    def _read(self, name: str) -> str:
        if isinstance(self.path, str):
            return str(self._ask("read_text", path=f"{self.path}/{name}").result)
        try:
            return Path(self.path, name).read_text(encoding="utf-8")
        except OSError as error:
            raise InputError(f"cannot read {self.path / name}: {error.strerror}.") from None


def compare(
    *runs: Run | str | Path, data: Any = None, publish: bool = False, verbose: bool = True, **options: Any
) -> dict[str, Any]:
    """What `bivy compare --json` prints: the metrics of each of the `runs`, and the `best` by the `metric`.

    They are scored on `data`, or without it, each by its own validation. With `publish`, the second's model replaces
    the first's if it is no worse, and the result has `published` and a `verdict`.
    """
    with Stage() as stage:
        fields = {
            "runs": [str(run.path) if isinstance(run, Run) else path_text(run) for run in runs],
            "options": flatten(options, stage, (*READING_OPTIONS, "columns", *_OWN_OPTIONS["compare"])),
            "data": [] if data is None else stage.paths(data),
            "publish": bool(publish),
        }
        return dict(_ask_of_workers("compare", stage, verbose, fields))


def load(path: str | Path) -> Run:
    """Opens a run folder, a model folder, a saved model, an ONNX file or hf:NAME_OR_FOLDER."""
    with Engine() as engine:
        engine.ask("check_model", model=path_text(path))
    return Run(path)
