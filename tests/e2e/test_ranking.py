"""The tabular model, ranking the rows of each group."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import ndcg_score, roc_auc_score

from program import SMALL


def searches(queries=600, seed=0):
    """`busy` tells how many of a query's results are wanted, and `fit` which. The rows are in no order."""
    random = np.random.default_rng(seed)
    query = np.arange(queries).repeat(random.integers(1, 15, queries))
    busy, fit = random.normal(size=queries)[query], random.normal(size=len(query))
    grade = np.clip(np.round(fit + busy + 0.3 * random.normal(size=len(query))), 0, 3)
    return pd.DataFrame({"query": query, "busy": busy, "fit": fit, "grade": grade}).sample(frac=1, random_state=0)


@pytest.fixture
def job(bivy):
    searches().to_csv(bivy.folder / "train.csv", index=False)
    return ("train.csv", "--label", "grade", "--group", "query", *SMALL)


def test_it_ranks_and_its_metrics_are_scikit_learns(bivy, job):
    run = bivy.train(*job, "--metric", "ndcg@10")
    rows = searches(seed=1)
    rows.to_csv(bivy.folder / "test.csv", index=False)
    rows.drop(columns=["query", "grade"]).to_csv(bivy.folder / "new.csv", index=False)
    rows["score"] = pd.read_csv(bivy.predict(run, "new.csv")).prediction.to_numpy()
    groups = [group for _, group in rows.groupby("query") if group.grade.nunique() > 1]
    ndcg = np.mean([ndcg_score([group.grade], [group.score], k=10) for group in groups])
    by_chance = np.mean([ndcg_score([group.grade], [0 * group.score], k=10) for group in groups])
    auc = np.mean([roc_auc_score(group.grade > 0, group.score) for group in groups if group.grade.min() == 0])
    assert ndcg > 0.95
    for options in ((), ("--workers", 2)):
        found = bivy.evaluate(run, "test.csv", *options)
        assert (found["ndcg@10"], found["group_auc"]) == pytest.approx((ndcg, auc))
        assert (found["constant"]["ndcg@10"], found["constant"]["group_auc"]) == pytest.approx((by_chance, 0.5))


def test_the_loss_is_a_softmax_within_each_group_on_any_number_of_workers(bivy, job):
    options = (*job, "--log-every", 1, "--set", "model.dropout=0")
    still = bivy.train(*options, "--steps", 1, "--lr", 0, "--batch", 8192, out="still")
    assert still.losses() == pytest.approx([bivy.evaluate(still, "train.csv")["loss"]], rel=1e-4)
    alone, shared = (bivy.train(*options, "--epochs", 2, "--workers", count, out=str(count)) for count in (1, 3))
    assert shared.losses() == pytest.approx(alone.losses(), rel=1e-3)


def test_a_label_of_yes_and_no_is_ranked_and_tuned(bivy):
    searches().assign(grade=lambda t: np.where(t.grade > 0, "yes", "no")).to_csv(bivy.folder / "t.csv", index=False)
    bivy("tune", "t.csv", "--label", "grade", "--group", "query", "--trials", 2, "--folds", 2, *SMALL, "--out", "run")
    assert bivy.evaluate("run", "t.csv")["group_auc"] > 0.9


def test_what_cannot_be_ranked_is_refused(bivy, job):
    bivy.refuses("train", *job, "--loss", "mse", "--out", "x", saying=["--group and the loss listwise"])
    bivy.refuses("train", *job, "--accumulate", 2, "--out", "x", saying=["mixes the rows"])
    bivy.refuses("train", *job[:3], "--group", "fit", "--out", "x", saying=["nothing to rank"])
    bivy.refuses("train", *job[:3], "--metric", "ndcg@10", "--out", "x", saying=["--group COLUMN"])
    for name, change, words in (("grade", -1, "0 or more"), ("query", None, "every row needs a group")):
        rows = searches().astype(object)
        rows.iloc[5, rows.columns.get_loc(name)] = change
        rows.to_csv(bivy.folder / "train.csv", index=False)
        bivy.refuses("train", *job, "--out", "x", saying=["line 7", words])
