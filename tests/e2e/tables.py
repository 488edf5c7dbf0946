"""Seeded tables."""

import numpy as np
import pandas as pd

FEATURES = ["size", "count", "colour", "day"]


def make_table(rows, seed=0):
    """An id, a weight, the features, and a noisy label for each task: `sold`, `grade` and `price`."""
    random = np.random.default_rng(seed)
    size = random.normal(10, 3, rows).round(3)
    count = random.integers(0, 50, rows)
    colour = random.choice(["red", "green", "blue", "grey"], rows)
    score = (size - 10) / 2 + 1.5 * (colour == "red") - (count > 25) + random.normal(0, 0.7, rows)
    days = np.datetime64("2023-01-01") + random.integers(0, 700, rows)
    return pd.DataFrame(
        {
            "id": [f"{row:05}" for row in range(rows)],
            "weight": random.lognormal(0, 1, rows).round(3),
            "size": np.where(random.random(rows) < 0.05, np.nan, size),
            "count": count,
            "colour": colour,
            "day": days.astype(str),
            "sold": np.where(score > 0, "yes", "no"),
            "grade": np.digitize(score, [-1, 1]) * 10 + 5,
            "price": (1000 + 200 * score).round(2),
        }
    )


def write_csv(frame, path, **options):
    frame.to_csv(path, index=False, **options)
    return path
