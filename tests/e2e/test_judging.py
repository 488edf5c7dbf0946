"""Metrics, explanations, drift and comparisons: what stands between a trained model and production."""

import itertools
import json
import math

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from program import SMALL
from serving import Server
from tables import FEATURES, make_table, write_csv
from test_export import export, run_on


@pytest.fixture(scope="module")
def fresh(shared_bivy):
    table = make_table(1500, seed=7)
    return table, write_csv(table, shared_bivy.folder / "fresh.csv")


def of_two_classes(truth, chance, weights, threshold=0.5):
    chosen = chance >= threshold
    by_choice = {"accuracy": metrics.accuracy_score, "precision": metrics.precision_score}
    by_choice |= {"recall": metrics.recall_score, "f1": metrics.f1_score}
    by_chance = {"loss": metrics.log_loss, "auc": metrics.roc_auc_score}
    by_chance |= {"pr_auc": metrics.average_precision_score, "brier": metrics.brier_score_loss}
    return {name: score(truth, chosen, sample_weight=weights) for name, score in by_choice.items()} | {
        name: score(truth, chance, sample_weight=weights) for name, score in by_chance.items()
    }


def assert_has(found, wanted):
    assert {name: found[name] for name in wanted} == pytest.approx(wanted, abs=1e-6, rel=1e-6)


@pytest.mark.filterwarnings("ignore:Precision is ill-defined")
@pytest.mark.parametrize("workers", [1, 2])
def test_metrics_of_two_classes(bivy, trained, fresh, workers):
    run, (table, path) = trained("sold", weighted=True), fresh
    truth, weights = table.sold == "yes", table.weight
    chance = pd.read_parquet(bivy.predict(run, path, out="scored.parquet")).probability_yes.astype(float)
    found = bivy.evaluate(run, path, "--by", "colour", "--workers", workers)
    assert_has(found, of_two_classes(truth, chance, weights))
    usual = np.full(len(table), (make_table(2000).sold == "yes").mean())
    assert_has(found["constant"], of_two_classes(truth, usual, weights))
    assert sorted(found["by"]) == ["blue", "green", "grey", "red"]
    for colour, rows in table.groupby("colour").groups.items():
        assert_has(found["by"][colour], of_two_classes(truth[rows], chance[rows], weights[rows]))
    for line in found["thresholds"]:
        wanted = of_two_classes(truth, chance, weights, np.float32(line["threshold"]))
        assert_has(line, {name: wanted[name] for name in ("precision", "recall", "f1")})
    gaps = ((chance - truth) * weights).groupby(np.minimum(chance // 0.1, 9)).sum()
    assert found["calibration_error"] == pytest.approx(gaps.abs().sum() / weights.sum(), abs=1e-6)


def test_metrics_of_more_classes_and_of_amounts(bivy, trained, fresh):
    table, path = fresh
    scored = pd.read_csv(bivy.predict(trained("grade"), path))
    scores = metrics.precision_recall_fscore_support(table.grade, scored.prediction, average="macro")
    assert_has(bivy.evaluate(trained("grade"), path), dict(zip(("precision", "recall", "f1"), scores, strict=False)))

    def of_amounts(predicted):
        scores = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error, "r2": metrics.r2_score}
        return {name: score(table.price, predicted) for name, score in scores.items()}

    found = bivy.evaluate(trained("price"), path)
    assert_has(found, of_amounts(pd.read_csv(bivy.predict(trained("price"), path)).prediction))
    assert_has(found["constant"], of_amounts(np.full(len(table), make_table(2000).price.mean())))


def test_a_threshold_is_kept_in_the_model(bivy, small_job, fresh):
    table, path = fresh
    run = bivy.train(*small_job, "--epochs", 3)
    bivy("train", run.path / "job.toml", "--resume", "--threshold", 0.2)
    scored = pd.read_csv(bivy.predict(run, path))
    assert scored.probability_yes.between(0.2, 0.5).any()
    assert list(scored.prediction == "yes") == list(scored.probability_yes >= 0.2)
    assert list(run_on(export(bivy, run), table)["prediction"]) == list(scored.prediction)
    assert bivy.evaluate(run, path)["recall"] == pytest.approx((scored.prediction[table.sold == "yes"] == "yes").mean())


def test_the_latest_rows_are_held_out_and_the_chosen_metric_keeps_the_weights(bivy):
    table = make_table(2000)[[*FEATURES, "sold"]]
    options = ("--label", "sold", "--ignore", "day", "--valid-time", "day", "--metric", "f1", *SMALL)
    said = bivy("train", write_csv(table, bivy.folder / "all.csv"), *options, "--out", "run")
    run = bivy.run_named("run")
    start = said.stderr.split('whose "day" is ')[1][:10]
    latest = table[table.day >= start]
    assert len(latest) == pytest.approx(200, abs=5)
    valid = run.summary()["valid"]
    assert_has(
        bivy.evaluate(run, write_csv(latest, bivy.folder / "latest.csv")), {"rows": valid["rows"], "f1": valid["f1"]}
    )
    assert valid["f1"] == max(line["valid"]["f1"] for line in run.lines("valid"))
    assert said.stdout.splitlines()[-1].endswith("had not improved the f1.")


def raw_output(scored):
    if "probability_yes" in scored:
        return np.log(scored.probability_yes / scored.probability_no)
    chance = scored.filter(like="probability").max(axis=1)
    return np.log(chance / (1 - chance)) if chance.notna().all() else scored.prediction


@pytest.mark.parametrize("label", ["sold", "grade", "price"])
def test_contributions_add_up(bivy, trained, fresh, label):
    run, (table, path) = trained(label), fresh
    said = bivy("explain", run, path, "--keep", "id", "--out", "why.parquet", "--json", "--workers", 2).stdout
    why = pd.read_parquet(bivy.folder / "why.parquet")
    assert list(why) == ["id", "base", *(f"contribution_{name}" for name in FEATURES)]
    wanted = raw_output(pd.read_parquet(bivy.predict(run, path, out="scored.parquet")))
    np.testing.assert_allclose(why.drop(columns="id").sum(axis=1), wanted, atol=1e-3)
    importance = {name: why[f"contribution_{name}"].abs().mean() for name in FEATURES}
    assert json.loads(said)["importance"] == pytest.approx(importance)
    assert json.loads(bivy("explain", run, path, "--json").stdout)["importance"] == pytest.approx(importance)
    rows = json.loads(table[FEATURES][:3].to_json(orient="records"))
    status, answer = Server(bivy, run).ask("/v1/models/m:explain", {"instances": rows})
    assert status == 200
    np.testing.assert_allclose(pd.DataFrame(answer["predictions"]), why.drop(columns="id")[:3], atol=1e-3)


def test_contributions_are_near_exact_shapley_values(bivy):
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(4000, 4)).round(3), columns=list("abcd"))
    table = x.assign(y=3 * x.a + 1.5 * x.b**2 + x.a * x.c + 0.2 * x.d)
    run = bivy.train(write_csv(table, bivy.folder / "t.csv"), "--label", "y", "--epochs", 15, "--threads", 1)
    rows, background = x[:30].to_numpy(), x[1000:1200].to_numpy()
    masks = list(itertools.product([False, True], repeat=4))
    mixed = np.where(np.array(masks)[:, None, None], rows[:, None], background)
    write_csv(pd.DataFrame(mixed.reshape(-1, 4), columns=x.columns), bivy.folder / "mixed.csv")
    means = pd.read_csv(bivy.predict(run, "mixed.csv")).prediction.to_numpy().reshape(16, 30, -1).mean(2)
    worth, exact = dict(zip(masks, means, strict=True)), np.zeros((30, 4))
    for mask, column in itertools.product(masks, range(4)):
        if not mask[column]:
            share = 1 / (4 * math.comb(3, sum(mask)))
            exact[:, column] += share * (worth[(*mask[:column], True, *mask[column + 1 :])] - worth[mask])
    bivy("explain", run, write_csv(x[:30], bivy.folder / "rows.csv"), "--out", "why.csv")
    ours = pd.read_csv(bivy.folder / "why.csv").drop(columns="base").to_numpy()
    assert list(abs(ours).mean(0).argsort()) == list(abs(exact).mean(0).argsort())
    assert abs(ours - exact).mean() < 0.2 * abs(exact).mean()


def test_drift_names_the_columns_that_changed_and_no_other(bivy, trained, fresh):
    def findings(table):
        said = bivy("drift", trained("sold"), write_csv(table, bivy.folder / "today.csv"), "--json").stdout
        return {one["column"]: one["finding"] for one in json.loads(said)["drifted"]}

    table = fresh[0].assign(day="2031-05-01")
    assert findings(table) == findings(table[:40]) == {}
    found = findings(table.assign(size=table["size"] * 2.54, count=np.nan, colour=table.colour.replace("red", "pink")))
    assert sorted(found) == ["colour", "count", "size"]
    assert "as if its unit had changed" in found["size"]
    assert "missing in 100%" in found["count"]
    assert '"pink"' in found["colour"]
    found = findings(table.assign(size="large").drop(columns="count"))
    assert "line 2" in found["size"]
    assert found["count"] == 'Column "count" is not in the data.'
    assert list(findings(table.assign(colour=table.colour.replace("grey", "blue")))) == ["colour"]


def test_the_gate_lets_only_a_model_through_that_is_no_worse(bivy, small_job, fresh):
    def shuffled(table, name):
        return write_csv(table.assign(sold=np.random.default_rng(0).permutation(table.sold)), bivy.folder / name)

    live, better = bivy.train(*small_job, "--steps", 12, out="live"), bivy.train(*small_job, out="better")
    junk = bivy.train(shuffled(make_table(1000)[[*FEATURES, "sold"]], "junk.csv"), *small_job[1:], out="junk")
    before = live.weights()
    for data in (fresh[1], shuffled(fresh[0], "holdout.csv")):
        assert "keeps its model" in bivy("compare", live, junk, "--data", data, "--publish", status=1).stdout
    assert live.weights() == before

    assert json.loads(bivy("compare", junk, better, "--json").stdout)["best"] == str(better)
    assert "now version 2" in bivy("compare", live, better, "--data", fresh[1], "--publish").stdout
    assert "now version 2" in bivy("compare", live, better, "--data", fresh[1], "--publish").stdout
    said = bivy("train", live.path / "job.toml", "--resume", "--threshold", 0.2).stderr
    assert "keeps its own threshold" in said
    assert live.weights() == better.weights()
    bivy("rollback", live)
    assert live.weights() == before
    assert "no better than a constant" in (junk.path / "report.html").read_text()


def test_the_gate_sees_that_a_warm_start_has_only_learnt_a_new_level(bivy):
    table = make_table(2000)[[*FEATURES, "price"]]
    spoilt = table.assign(price=3 * np.random.default_rng(0).permutation(table.price))
    for name, rows in (("clean", table), ("today", spoilt[:1000]), ("holdout", spoilt[1000:])):
        write_csv(rows, bivy.folder / f"{name}.csv")
    live = bivy.train("clean.csv", "--label", "price", "--epochs", 3, out="live")
    warm = bivy.train("today.csv", "--init-from", live, "--epochs", 10, out="warm")
    assert "than chance" in bivy("compare", live, warm, "--data", "holdout.csv", "--publish", status=1).stdout
    expected = np.corrcoef(pd.read_csv(bivy.predict(live, "clean.csv")).prediction, table.price)[0, 1]
    assert bivy.evaluate(live, "clean.csv")["correlation"] == pytest.approx(expected, abs=1e-6)


def test_models_are_compared_by_a_metric_that_means_the_same_for_each(bivy, small_job, sales, fresh):
    plain = bivy.train(*small_job, "--steps", 20, out="plain")
    weighed = bivy.train(sales, "--init-from", plain, "--class-weights", "yes:20", "--epochs", 5, out="weighed")
    shares = [pd.read_csv(bivy.predict(run, fresh[1])).probability_yes.mean() for run in (plain, weighed)]
    assert shares[1] > shares[0] + 0.1
    assert json.loads(bivy("compare", plain, weighed, "--data", fresh[1], "--json").stdout)["metric"] == "auc"
    bivy.refuses("compare", plain, weighed, "--metric", "loss", "--data", fresh[1], saying=["does not mean the same"])

    middle, high = (
        bivy.train(sales, "--label", "count", "--set", f"model.quantiles={level}", "--steps", 5, out=f"q{level}")
        for level in (0.5, 0.99)
    )
    bivy.refuses("compare", middle, high, "--data", sales, "--publish", saying=["different quantiles"])


def test_pairs_of_ids_are_learnt_without_their_own_labels(bivy):
    random = np.random.default_rng(0)
    team, tool = random.integers(0, 150, 8000), random.integers(0, 12, 8000)
    allowed = random.random((150, 12)) < 0.5
    ids = {"team": team, "tool": team % 10 * 12 + tool, "desk": random.integers(0, 2000, 8000)}
    table = pd.DataFrame({name: [f"{name}-{i}" for i in values] for name, values in ids.items()})
    table["granted"] = allowed[team, tool] ^ (random.random(8000) < 0.05)
    kinds = [word for name in ids for word in ("--set", f"columns.{name}.kind=category")]
    train, test = write_csv(table[:6000], bivy.folder / "a.csv"), write_csv(table[6000:], bivy.folder / "b.csv")
    runs = [bivy.train(train, "--label", "granted", *kinds, "--epochs", 8, "--workers", n, out=f"r{n}") for n in (1, 2)]
    assert bivy.evaluate(runs[0], test)["auc"] > 0.85
    np.testing.assert_allclose(runs[0].losses(), runs[1].losses(), rtol=1e-2)
    scored = pd.read_csv(bivy.predict(runs[0], test))
    exported = run_on(export(bivy, runs[0]), table[6000:])["probabilities"]
    np.testing.assert_allclose(exported[:, 1], scored.probability_true, atol=1e-5)
    continued = bivy.train(train, "--init-from", runs[0], "--servers", 1, "--epochs", 1, out="continued")
    assert bivy.evaluate(continued, test)["auc"] > 0.85
    # Were a row's own label among its counts, the loss would fall far below what the noise allows.
    again = bivy.train(train, "--init-from", runs[0], "--epochs", 8, "--lr", 0.01, out="again")
    assert np.mean(again.losses()[-3:]) > 0.15
    crossed = ("train", train, "--set", "model.crosses=2", "--out", "refused")
    bivy.refuses(*crossed, "--label", "granted", *kinds, "--servers", 1, saying=["model.crosses needs"])
    bivy.refuses(*crossed, "--init-from", runs[0], saying=["keeps its shape"])


def test_a_warm_start_with_crosses_begins_as_the_model_was(bivy):
    random = np.random.default_rng(0)
    ids = {"team": 150, "tool": 120, "site": 110, "badge_id": 2000}
    table = pd.DataFrame({name: [f"{name}-{i}" for i in random.integers(0, size, 6000)] for name, size in ids.items()})
    table.loc[:1999, "badge_id"] = [f"badge_id-{i % 100}" for i in range(2000)]
    table["granted"] = table.team.str.len() + random.logistic(size=6000) > 7
    train = write_csv(table, bivy.folder / "a.csv")
    first = bivy.train(train, "--label", "granted", "--epochs", 2, "--set", "model.crosses=4", out="first")
    # At this rate no step does better, so the first is kept.
    again = bivy.train(train, "--init-from", first, "--lr", 1, "--patience", 1, out="again")
    scores = [pd.read_csv(bivy.predict(run, train)).probability_true for run in (first, again)]
    np.testing.assert_allclose(*scores, atol=1e-6)
    keyed = ("--set", "columns.team.encoding=keyed")
    bivy.refuses("train", train, "--init-from", first, *keyed, "--out", "refused", saying=['"team" has no keyed table'])
