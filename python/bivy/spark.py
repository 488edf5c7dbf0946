"""Bivy as a stage of a Spark ML Pipeline. The executors run no Python. docs/spark.md is the manual."""

from __future__ import annotations

import json
import shlex
import time
from typing import Any

import pyspark.ml
from pyspark.ml.functions import array_to_vector
from pyspark.ml.param import Param, Params
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsReader, DefaultParamsWritable, DefaultParamsWriter
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType, NumericType

from bivy._engine import Engine
from bivy._errors import InputError
from bivy._model import Run
from bivy._options import column_names, dotted
from bivy._screen import Screen
from bivy._spark_staging import Staging, column, plain_columns
from bivy._spark_tasks import SparkTasks
from bivy._train import train

__all__ = ["Estimator", "Model"]

_ROW = "bivy_row"
_PROBABILITY = "probability_"
_MODEL_FILE = "model.bivy"
# What a saved model keeps of its run.
_SAVED = ("model", "summary.json", "metrics.jsonl", "job.toml")


def _param(name: str, meaning: str) -> Any:
    return Param(Params._dummy(), name, meaning)


class _Stage(Params, DefaultParamsReadable, DefaultParamsWritable):
    features = _param("features", "The columns to learn from. By default, all but the label and the weight.")
    text = _param("text", "The column of free text, or a pair, for a model that has a tokenizer.")
    staging = _param("staging", "A folder that the driver and the executors share, for temporary files.")
    predictionCol = _param("predictionCol", "The name of the column of predictions.")  # noqa: N815
    probabilityCol = _param("probabilityCol", "For a classifier, the name of the vector of probabilities.")  # noqa: N815
    rawPredictionCol = _param("rawPredictionCol", "The name of a copy of that vector, for evaluators.")  # noqa: N815

    def __init__(self, **given: Any) -> None:
        super().__init__()
        self._setDefault(predictionCol="prediction", probabilityCol="probability", rawPredictionCol="rawPrediction")
        self._set(**{name: value for name, value in given.items() if value is not None})

    def _value(self, name: str) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None

    def _texts(self) -> list[str]:
        return column_names(self._value("text") or [])


class Estimator(_Stage, pyspark.ml.Estimator):
    """Trains on a DataFrame, with workers on the session's executors.

    Keywords are those of `bivy.train`, and `features`, `staging` and the names of the output columns. The commonest are
    Params too, for a ParamGridBuilder to vary.
    """

    label = _param("label", "The column to predict.")
    weight = _param("weight", "The column of sample weights.")
    workers = _param("workers", "How many tasks train.")
    epochs = _param("epochs", "Passes over the data. By default, training stops early.")
    batch = _param("batch", "Rows in a step, over all workers.")
    lr = _param("lr", "The learning rate.")
    seed = _param("seed", "Fixes the initial weights and the order of rows.")
    options = _param("options", "Any other keywords of bivy.train.")

    def __init__(self, label: str | None = "label", **keywords: Any) -> None:
        own = {name: keywords.pop(name) for name in [*keywords] if isinstance(getattr(Estimator, name, None), Param)}
        super().__init__(**own | {"label": label, "options": own.get("options", {}) | keywords})

    def _fit(self, dataset: Any) -> Model:
        options = {name: self._value(name) for name in ("label", "weight", "workers", "epochs", "batch", "lr", "seed")}
        options = {"on": "spark", "text": self._value("text"), **options, **self._value("options")}
        if options.get("detach"):
            raise InputError("an Estimator cannot detach. Write the DataFrame to Parquet, and call bivy.train on that.")
        labels = options["label"] if isinstance(options["label"], list) else [options["label"]]
        roles = [name for name in (*labels, options["weight"]) if name is not None]
        features = [name for name in self._value("features") or dataset.columns if name not in roles]
        if options.get("exposure") and options["exposure"] not in features:
            features.append(options["exposure"])
        if unlearnt := [
            name for key in ("valid_time", "valid_group") if (name := options.get(key)) not in (None, *features, *roles)
        ]:
            roles += unlearnt
            options["ignore"] = [*column_names(options.get("ignore", [])), *unlearnt]
        staging = Staging(dataset.sparkSession, self._value("staging"))
        options.setdefault("out", staging.for_bivy("run"))
        try:
            staging.write(plain_columns(dataset, features + roles), "train")
            if hasattr(options.get("valid"), "sparkSession"):
                staging.write(plain_columns(options["valid"], features + roles), "valid")
                options["valid"] = staging.for_bivy("valid")
            run = train(staging.for_bivy("train"), **options)
        finally:
            for name in ("train", "valid"):
                staging.remove(name)
        model = self._copyValues(Model(path=str(run.path)))
        model._set(features=features)
        return model  # type: ignore[no-any-return]


class Model(_Stage, pyspark.ml.Model):
    """A fitted `Estimator`. `save` and `load` take the trained model along."""

    path = _param("path", "The run folder, a saved model, or hf:NAME_OR_FOLDER.")
    columns = _param("columns", "How to read columns, as for `predict`: {'when': {'time_zone': 'Europe/Paris'}}.")

    @property
    def run(self) -> Run:
        return Run(self._value("path"))

    def write(self) -> _Writer:
        return _Writer(self)

    @classmethod
    def read(cls) -> _Reader:
        return _Reader(cls)

    def explain(self, dataset: Any) -> Any:
        """`dataset`, with `base` and a `contribution_<column>` for each of the model's columns."""
        return self._apply("explain", dataset)

    def _transform(self, dataset: Any) -> Any:
        return self._apply("predict", dataset)

    def _apply(self, command: str, dataset: Any) -> Any:
        spark = dataset.sparkSession
        staging = Staging(spark, self._value("staging"))
        features = self._value("features") or self._texts() or dataset.columns
        settings = self._column_settings()
        if self._texts() and not self._value("features"):  # a fitted model knows its own
            settings += ["--text", ",".join(self._texts())]
        plain_columns(dataset, features)  # to name a missing one before any work
        # Written once, since another pass over `dataset` might give other rows.
        rows = staging.write(dataset.withColumn(_ROW, F.monotonically_increasing_id()), "rows")
        staging.write(plain_columns(rows, [_ROW, *features]), "features")
        self._score(staging, [command, *settings])
        staging.remove("features")

        outputs = self._outputs(spark.read.parquet(staging.for_spark("scores")))
        if taken := [name for name in outputs.columns if name in dataset.columns]:
            raise InputError(
                f"the DataFrame already has a column {taken[0]!r}. Drop it, or set predictionCol and the like."
            )
        return rows.join(outputs, _ROW).orderBy(_ROW).drop(_ROW)

    def _column_settings(self) -> list[str]:
        """As arguments of `bivy predict`."""
        arguments = []
        for path, value in dotted({"columns": self._value("columns")}).items():
            name, _, key = path.removeprefix("columns").removeprefix(".").rpartition(".")
            if not name:
                raise InputError("columns must be a dict for each column, as in {'age': {'mismatch': 'allow'}}.")
            arguments += ["--set", f"columns.{json.dumps(name, ensure_ascii=False)}.{key}={value}"]
        return arguments

    def _score(self, staging: Staging, words: list[str]) -> None:
        """With a task for each file."""
        model = staging.for_bivy(_MODEL_FILE)
        self.run.save(model)
        openings = []
        for number, part in enumerate(staging.parts("features")):
            out = staging.for_bivy(f"scores/{number}.parquet")
            command = shlex.join([*words, model, staging.for_bivy(part), "--keep", _ROW, "--out", out])
            openings.append(f'set -- {command} --threads "$BIVY_CORES"\n')
        with Engine() as engine:
            files = engine.ask("spark_files", None, Screen(True, str)).result
        with SparkTasks() as tasks:
            tasks.start(files, openings)
            while not tasks.is_done():
                time.sleep(0.1)

    def _outputs(self, scores: Any) -> Any:
        if "prediction" not in scores.columns:  # they are contributions, embeddings, or of several labels
            return scores
        prediction = column("prediction")
        if isinstance(scores.schema["prediction"].dataType, NumericType | BooleanType):
            prediction = prediction.cast("double")  # as MLlib's evaluators want
        outputs = {self._value("predictionCol"): prediction}
        if classes := [column(name) for name in scores.columns if name.startswith(_PROBABILITY)]:
            vector = array_to_vector(F.array(*classes))
            outputs |= {self._value("probabilityCol"): vector, self._value("rawPredictionCol"): vector}
        outputs |= {name: column(name) for name in scores.columns if name.startswith("quantile_")}
        return scores.select(_ROW, *(value.alias(name) for name, value in outputs.items() if name))


class _Writer(DefaultParamsWriter):
    """Puts the model beside the Params, as `run`."""

    def saveImpl(self, path: str) -> None:  # noqa: N802
        run = self.instance.run
        staging = Staging(self.sparkSession, self.instance._value("staging"))
        source = run.path if isinstance(run.path, str) else f"file:{run.path}"
        try:
            # A model holds the values of its categories, and Hadoop's copy would not keep it closed.
            staging.make_private_folder(f"{path}/run")
            if staging.exists(f"{source}/model/model.json"):
                for name in _SAVED:
                    if staging.exists(f"{source}/{name}"):
                        staging.copy(f"{source}/{name}", f"{path}/run/{name}")
            else:
                run.save(staging.for_bivy(_MODEL_FILE))
                staging.copy(staging.for_spark(_MODEL_FILE), f"{path}/run/{_MODEL_FILE}")
        finally:
            staging.remove()
        super().saveImpl(path)


class _Reader(DefaultParamsReader):
    def load(self, path: str) -> Model:
        model: Model = super().load(path)
        staging = Staging(self.sparkSession, model._value("staging"))
        # A copy, because saving over `path` begins by deleting it.
        if staging.exists(f"{path}/run"):
            staging.copy(f"{path}/run", staging.for_spark("run"))
            is_one_file = staging.exists(f"{path}/run/{_MODEL_FILE}")
            model._set(path=staging.for_bivy(f"run/{_MODEL_FILE}" if is_one_file else "run"))
        return model
