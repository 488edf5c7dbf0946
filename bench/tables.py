"""The tabular model's test error and CPU time on real tables, beside CatBoost's and LightGBM's.

FOLDER has a `tables.json` that lists each table's `name`, `label`, `task` and columns to `drop`, with any `time` and
any whole numbers that are `categorical`, and a NAME.csv.gz for each.
"""

import argparse
import functools
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import catboost
import lightgbm
import numpy as np
import pandas as pd
from sklearn import metrics

from harness import BUILD, print_row


@dataclass(frozen=True)
class Problem:
    label: str
    has_classes: bool
    codes: list[str]
    time: str | None
    train: pd.DataFrame
    test: pd.DataFrame

    @staticmethod
    def read(folder: Path, about: dict[str, Any]) -> "Problem":
        """The test rows are the latest fifth, or without a time, a random fifth."""
        rows = pd.read_csv(folder / f"{about['name']}.csv.gz", keep_default_na=False, na_values=["", "NA"])
        rows = rows.drop(columns=about["drop"]).drop_duplicates(ignore_index=True)
        is_test = np.random.default_rng(0).permutation(len(rows)) % 5 == 0
        if time := about.get("time"):
            rows[time] = pd.to_datetime(rows[time])
            is_test = rows[time] > rows[time].quantile(0.8)
        codes = about.get("categorical", [])
        codes = list(rows.columns.drop(about["label"])) if codes == "all" else codes
        return Problem(about["label"], about["task"] != "regression", codes, time, rows[~is_test], rows[is_test])

    def error(self, predicted: Any) -> float:
        measure = metrics.log_loss if self.has_classes else metrics.root_mean_squared_error
        return float(measure(self.test[self.label], predicted))

    def for_trees(self) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame]:
        """The training rows, their labels, and the test rows."""
        x = pd.concat([self.train, self.test]).drop(columns=self.label)
        if self.time:
            when = x[self.time].dt
            x = x.assign(**{self.time: when.as_unit("s").astype("int64")}, m=when.month, d=when.day, w=when.weekday)
        for name in {*self.codes, *x.select_dtypes(exclude="number")}:
            x[name] = x[name].astype(object).fillna("").astype(str).astype("category")
        x = x.set_axis(range(x.shape[1]), axis=1)
        y = self.train[self.label]
        return x[: len(y)], y.astype("category").cat.codes if self.has_classes else y, x[len(y) :]


def by_bivy(problem: Problem, seed: int, command: list[str]) -> Any:
    kinds = dict.fromkeys(problem.codes, "category") | {problem.label: "category" if problem.has_classes else "number"}
    options = [word for name, kind in kinds.items() for word in ("--set", f'columns."{name}".kind={kind}')]
    with tempfile.TemporaryDirectory() as folder:
        problem.train.to_csv(f"{folder}/train.csv", index=False)
        problem.test.to_csv(f"{folder}/test.csv", index=False)
        training = [*command, "train.csv", "--label", problem.label, "--seed", str(seed), "--out", "run", *options]
        for words in (training, ["predict", "run", "test.csv", "--out", "scored.parquet"]):
            subprocess.run([BUILD / "bin/bivy", *words, "--threads", "1"], cwd=folder, check=True, capture_output=True)
        scored = pd.read_parquet(f"{folder}/scored.parquet")
    if not problem.has_classes:
        return scored["prediction"]
    shares = scored[[f"probability_{one}" for one in np.unique(problem.test[problem.label])]].to_numpy(float)
    return shares / shares.sum(1, keepdims=True)


def by_catboost(problem: Problem, seed: int) -> Any:
    x, y, new = problem.for_trees()
    kind = catboost.CatBoostClassifier if problem.has_classes else catboost.CatBoostRegressor
    model = kind(thread_count=1, random_seed=seed, verbose=False, allow_writing_files=False)
    model.fit(x, y, cat_features=list(x.select_dtypes("category")))
    return model.predict_proba(new) if problem.has_classes else model.predict(new)


def by_lightgbm(problem: Problem, seed: int, **objective: Any) -> Any:
    x, y, new = problem.for_trees()
    held = np.random.default_rng(seed).permutation(len(x)) % 10 == 0
    kind = lightgbm.LGBMClassifier if problem.has_classes else lightgbm.LGBMRegressor
    model = kind(n_estimators=3000, learning_rate=0.05, n_jobs=1, verbose=-1, **objective)
    model.fit(
        x[~held], y[~held], eval_X=x[held], eval_y=y[held], callbacks=[lightgbm.early_stopping(50, verbose=False)]
    )
    return model.predict_proba(new) if problem.has_classes else model.predict(new)


def mean_error_and_seconds(problem: Problem, predict: Callable[[Problem, int], Any], seeds: int) -> tuple[float, float]:
    before = sum(os.times()[:4])
    error = statistics.mean(problem.error(predict(problem, seed)) for seed in range(seeds))
    return error, (sum(os.times()[:4]) - before) / seeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer-seeds", type=int, default=3)
    args = parser.parse_args()
    if not args.folder.is_dir():
        print(f"There is no {args.folder}, so no table is timed.")
        return
    ours = functools.partial(by_bivy, command=["train"])
    print_row("Error (CPU seconds)", "Bivy", "CatBoost", "LightGBM", "Bivy / CatBoost", heading=True)
    ratios = []
    for about in json.loads((args.folder / "tables.json").read_text()):
        if args.tables and about["name"] not in args.tables:
            continue
        problem = Problem.read(args.folder, about)
        found = [mean_error_and_seconds(problem, ours, args.seeds)]
        found += [mean_error_and_seconds(problem, peer, args.peer_seeds) for peer in (by_catboost, by_lightgbm)]
        ratios.append(np.divide(found[0], found[1]))
        cells = [f"{error:.5g} ({seconds:.1f})" for error, seconds in found]
        print_row(about["name"], *cells, f"{ratios[-1][0]:.3f} ({ratios[-1][1]:.2f})")
    error, seconds = np.exp(np.log(ratios).mean(0))
    print(f"\nAs geometric means, Bivy has {error:.3f} times CatBoost's error, in {seconds:.2f} times its CPU time.")


if __name__ == "__main__":
    main()
