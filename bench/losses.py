"""Each loss for amounts beside LightGBM's with the same objective, on made-up claims and on a table of bench/tables.py.

Both are judged by that loss on the test rows.
"""

import argparse
import functools
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.special
from sklearn import metrics

from harness import print_row
from tables import Problem, by_bivy, by_lightgbm


@dataclass(frozen=True)
class Loss:
    options: list[str]
    """Bivy's."""
    objective: dict[str, Any]
    """LightGBM's."""
    measure: Callable[[Any, Any], float]


def losses_for(problem: Problem) -> dict[str, Loss]:
    delta = float(problem.train[problem.label].std()) / 2
    return {
        "mse": Loss([], {"objective": "l2"}, metrics.root_mean_squared_error),
        "mae": Loss([], {"objective": "l1"}, metrics.mean_absolute_error),
        "huber": Loss(
            ["--set", f"model.huber_delta={delta}"],
            {"objective": "huber", "alpha": delta},
            lambda truth, predicted: float(
                scipy.special.huber(delta, np.subtract(list(truth), list(predicted))).mean()
            ),
        ),
        "poisson": Loss([], {"objective": "poisson"}, metrics.mean_poisson_deviance),
        "gamma": Loss([], {"objective": "gamma"}, metrics.mean_gamma_deviance),
        "tweedie": Loss([], {"objective": "tweedie"}, functools.partial(metrics.mean_tweedie_deviance, power=1.5)),
        "quantile": Loss(
            ["--set", "model.quantiles=[0.9]"],
            {"objective": "quantile", "alpha": 0.9},
            functools.partial(metrics.mean_pinball_loss, alpha=0.9),
        ),
    }


def made_up_claims(loss: str, rows: int = 30_000) -> Problem:
    """Their number for Poisson's loss, what is paid for Tweedie's, and otherwise the size of one."""
    random = np.random.default_rng(0)
    age, region = random.uniform(18, 80, rows).round(), random.choice(["north", "south", "city"], rows)
    power = random.lognormal(4.5, 0.3, rows).round()
    rate = 0.3 * np.exp((age < 30) + 0.7 * (region == "city")) * power / 90
    count, size = random.poisson(rate), random.gamma(2, 500 * rate).round(2) + 1
    label = {"poisson": count, "tweedie": count * size}.get(loss, size)
    table = pd.DataFrame({"age": age, "region": region, "power": power, "y": label})
    return Problem("y", False, [], None, table[: rows * 4 // 5], table[rows * 4 // 5 :])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("table", nargs="?", default="bike_hourly")
    args = parser.parse_args()
    listed = json.loads((args.folder / "tables.json").read_text())
    real = Problem.read(args.folder, next(about for about in listed if about["name"] == args.table))
    print_row("", "Loss", "Bivy", "LightGBM", "Ratio", heading=True)
    for name in losses_for(real):
        for table, problem in (("claims", made_up_claims(name)), (args.table, real)):
            loss, truth = losses_for(problem)[name], problem.test[problem.label]
            ours = loss.measure(truth, by_bivy(problem, 0, ["train", "--loss", name, *loss.options]))
            theirs = loss.measure(truth, by_lightgbm(problem, 0, **loss.objective))
            print_row(table, name, f"{ours:.5g}", f"{theirs:.5g}", f"{ours / theirs:.3f}")


if __name__ == "__main__":
    main()
