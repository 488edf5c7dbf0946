"""`bivy tune` beside CatBoost and LightGBM, which Optuna tunes for as many CPU minutes each.

FOLDER is that of bench/tables.py. Without names, every second one of its tables is taken.
"""

import argparse
import functools
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import catboost
import lightgbm
import numpy as np
import optuna
from sklearn import metrics, model_selection

from harness import BUILD, print_row
from tables import Problem, by_bivy, mean_error_and_seconds

MOST_TREES = 5000
PATIENCE = 50

Rows = tuple[Any, Any]
# Gives the model and its number of trees. With rows to validate on, it stops early.
Fit = Callable[[optuna.trial.BaseTrial, bool, int, Rows, Rows | None], tuple[Any, int]]


def fit_catboost(
    trial: optuna.trial.BaseTrial, has_classes: bool, trees: int, train: Rows, valid: Rows | None
) -> tuple[Any, int]:
    model = (catboost.CatBoostClassifier if has_classes else catboost.CatBoostRegressor)(
        iterations=trees,
        learning_rate=trial.suggest_float("learning_rate", 0.03, 0.3, log=True),
        depth=trial.suggest_int("depth", 4, 8),
        l2_leaf_reg=trial.suggest_float("l2_leaf_reg", 0.1, 30, log=True),
        random_strength=trial.suggest_float("random_strength", 0.1, 10, log=True),
        one_hot_max_size=trial.suggest_int("one_hot_max_size", 2, 32, log=True),
        cat_features=list(train[0].select_dtypes("category")),
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    )
    model.fit(*train, eval_set=valid, early_stopping_rounds=PATIENCE if valid else None)
    return model, model.tree_count_


def fit_lightgbm(
    trial: optuna.trial.BaseTrial, has_classes: bool, trees: int, train: Rows, valid: Rows | None
) -> tuple[Any, int]:
    model = (lightgbm.LGBMClassifier if has_classes else lightgbm.LGBMRegressor)(
        n_estimators=trees,
        learning_rate=trial.suggest_float("learning_rate", 0.01, 0.2, log=True),
        num_leaves=trial.suggest_int("num_leaves", 4, 256, log=True),
        min_child_samples=trial.suggest_int("min_child_samples", 2, 100, log=True),
        colsample_bytree=trial.suggest_float("colsample_bytree", 0.3, 1),
        subsample=trial.suggest_float("subsample", 0.5, 1),
        subsample_freq=1,
        reg_lambda=trial.suggest_float("reg_lambda", 1e-3, 30, log=True),
        cat_smooth=trial.suggest_float("cat_smooth", 1, 100, log=True),
        min_data_per_group=trial.suggest_int("min_data_per_group", 2, 100, log=True),
        n_jobs=1,
        verbose=-1,
    )
    if valid is None:
        return model.fit(*train), trees
    model.fit(*train, eval_X=valid[0], eval_y=valid[1], callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)])
    return model, model.best_iteration_


def by_optuna(problem: Problem, seed: int, fit: Fit, seconds: float) -> Any:
    """Averages the best trial's models of five folds.

    A table with a time validates on its latest fifth, and the best trial is then fitted to all the rows.
    The trial that is under way when the time is up may finish.
    """
    x, y, new = problem.for_trees()
    measure = metrics.log_loss if problem.has_classes else metrics.root_mean_squared_error
    if problem.time:
        is_late = (problem.train[problem.time] > problem.train[problem.time].quantile(0.8)).to_numpy()
        folds = [(~is_late, is_late)]
    else:
        kind = model_selection.StratifiedKFold if problem.has_classes else model_selection.KFold
        folds = list(kind(5, shuffle=True, random_state=seed).split(x, y))

    def predict(model: Any, rows: Any) -> Any:
        return model.predict_proba(rows) if problem.has_classes else model.predict(rows)

    def objective(trial: optuna.Trial) -> float:
        errors, predictions = [], []
        for fold, (kept, held) in enumerate(folds):
            valid = x.iloc[held], y.iloc[held]
            model, trees = fit(trial, problem.has_classes, MOST_TREES, (x.iloc[kept], y.iloc[kept]), valid)
            errors.append(measure(valid[1], predict(model, valid[0])))
            predictions.append(predict(model, new))
            trial.report(float(np.mean(errors)), fold)
            if trial.should_prune():
                raise optuna.TrialPruned
        results[trial.number] = np.mean(predictions, axis=0), trees
        return float(np.mean(errors))

    results: dict[int, tuple[Any, int]] = {}
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed), pruner=optuna.pruners.MedianPruner(2))
    end = time.process_time() + seconds
    while time.process_time() < end:
        study.optimize(objective, n_trials=1)
    predicted, trees = results[study.best_trial.number]
    if problem.time:
        return predict(fit(study.best_trial, problem.has_classes, trees, (x, y), None)[0], new)
    return predicted


def by_tune(problem: Problem, seed: int, seconds: int) -> Any:
    """It is told of a table's time, as the peers are."""
    by_time = ["--valid-time", problem.time, "--valid", "0.2"] if problem.time else []
    return by_bivy(problem, seed, ["tune", "--budget", f"{seconds}s", "--workers", "1", *by_time])


def seconds_for_trials(problem: Problem, workers: int, trials: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        problem.train.to_csv(f"{folder}/train.csv", index=False)
        words = ["tune", "train.csv", "--label", problem.label, "--trials", trials, "--workers", workers]
        start = time.monotonic()
        command = list(map(str, [BUILD / "bin/bivy", *words, "--threads", 1, "--out", "run"]))
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--only", choices=["Bivy", "CatBoost", "LightGBM", "workers"])
    parser.add_argument("--trials", type=int, default=32, help="for timing two workers beside one")
    args = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    listed = json.loads((args.folder / "tables.json").read_text())
    by_name = {about["name"]: about for about in listed}
    if unknown := set(args.tables) - set(by_name):
        parser.error(f"there is no table {min(unknown)}. There are {', '.join(by_name)}.")
    chosen = [by_name[name] for name in args.tables] or listed[::2]
    seconds = round(60 * args.minutes)
    contenders: dict[str, Callable[[Problem, int], Any]] = {
        "Bivy": functools.partial(by_tune, seconds=seconds),
        "CatBoost": functools.partial(by_optuna, fit=fit_catboost, seconds=seconds),
        "LightGBM": functools.partial(by_optuna, fit=fit_lightgbm, seconds=seconds),
    }
    if args.only != "workers":
        names = [args.only] if args.only else list(contenders)
        print_row("Error (CPU seconds)", *names, heading=True)
        for about in chosen:
            found = [mean_error_and_seconds(Problem.read(args.folder, about), contenders[name], 1) for name in names]
            print_row(about["name"], *(f"{error:.5g} ({used:.0f})" for error, used in found))
    if args.only in (None, "workers"):
        one, two = (seconds_for_trials(Problem.read(args.folder, chosen[0]), count, args.trials) for count in (1, 2))
        print(f"\n{args.trials} trials take {one:.0f} s on one worker and {two:.0f} s on two: {one / two:.2f} times.")


if __name__ == "__main__":
    main()
