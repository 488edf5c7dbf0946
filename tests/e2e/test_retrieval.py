"""From a log of events to each user's best items."""

import json
import re
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from serving import Server

ROLES = ("--model", "retrieval", "--user", "who", "--item", "what", "--time", "when")
LITTLE = ("--set", "model.dim=16", "--set", "model.history=8")
ITEMS = 60


def walks(users=400, steps=8):
    """Each user starts anywhere, and goes on to the next item. The rows are in no order."""
    random = np.random.default_rng(0)
    who, step = np.divmod(np.arange(users * steps), steps)
    what = (random.integers(ITEMS, size=users)[who] + step) % ITEMS
    when = pd.Timestamp("2024-01-28") + pd.to_timedelta(step, "D")
    return pd.DataFrame({"who": [f"u{n}" for n in who], "what": what, "when": when}).sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def events(shared_bivy):
    walks().to_csv(path := shared_bivy.folder / "events.csv", index=False)
    return path


@pytest.fixture(scope="module")
def run(shared_bivy, events):
    return shared_bivy.train(events, *ROLES, *LITTLE, out="walks")


def lists(bivy, run, *arguments, out="top.parquet"):
    bivy("recommend", run, *arguments, "--out", out)
    return pd.read_parquet(bivy.folder / out).sort_values(["who", "rank"], ignore_index=True)


def recommended(server, **body):
    status, answer = server.ask("/v1/models/m:recommend", body)
    assert status == 200, answer
    return answer


def test_each_user_gets_its_next_item_first_and_none_that_it_has_had(bivy, run):
    top, had = lists(bivy, run, "--top", 5), walks()
    assert list(top) == ["who", "what", "rank", "score"]
    assert top.groupby("who")["rank"].agg(list).tolist() == [[1, 2, 3, 4, 5]] * 400
    assert top.groupby("who").score.is_monotonic_decreasing.all()
    assert top.merge(had).empty
    last = had.sort_values("when").groupby("who").what.last()
    assert (top[top["rank"] == 1].set_index("who").what == (last + 1) % ITEMS).mean() > 0.95
    valid = run.summary()["valid"]
    assert valid["ndcg@10"] > 0.9 > 0.3 > valid["popularity"]["ndcg@10"]


def test_workers_write_the_same_lists(bivy, run):
    pd.testing.assert_frame_equal(lists(bivy, run, "--workers", 2, out="parts/"), lists(bivy, run))


@pytest.mark.parametrize("spread", [("--workers", 3), ("--workers", 2, "--servers", 1)])
def test_training_does_not_depend_on_the_processes_or_on_a_restart(bivy, events, spread):
    job = (events, *ROLES, *LITTLE, "--log-every", 1, "--valid", 0.1)
    alone = bivy.train(*job, "--steps", 30, out="alone")
    bivy.train(*job, "--steps", 12, *spread)
    shared = bivy.train(*job, "--steps", 30, *spread, "--resume")
    assert shared.losses() == pytest.approx(alone.losses(), rel=1e-3)
    assert shared.summary()["valid"]["loss"] == pytest.approx(alone.summary()["valid"]["loss"], rel=1e-3)


def test_a_resumed_job_ends_with_the_same_bytes(bivy, events):
    job = (events, *ROLES, *LITTLE, "--workers", 2, "--threads", 1)
    whole = bivy.train(*job, "--steps", 30, out="whole")
    bivy.train(*job, "--steps", 12)
    assert bivy.train(*job, "--steps", 30, "--resume").weights() == whole.weights()


def test_a_score_is_the_product_of_the_exported_vectors(bivy, run):
    vectors = {}
    for side, column in (("user", "who"), ("item", "what")):
        bivy("export", run, "--format", f"{side}-vectors", "--out", f"{side}.parquet")
        vectors[column] = pd.read_parquet(bivy.folder / f"{side}.parquet").set_index(column).vector
    top = lists(bivy, run)
    products = (np.stack(vectors["who"][top.who]) * np.stack(vectors["what"][top.what])).sum(1)
    np.testing.assert_allclose(top.score, products, atol=1e-4)


def test_the_server_gives_those_lists_and_follows_what_a_request_says(bivy, run):
    server, top = Server(bivy, run), lists(bivy, run)
    answer = recommended(server, user="u7")
    assert answer["known_user"]
    assert answer["items"] == top[top.who == "u7"].what.tolist()
    assert answer["scores"] == pytest.approx(top[top.who == "u7"].score.tolist(), abs=1e-4)
    stranger = recommended(server, user="nobody", recent=[20, 21, "22", 9999], top=1)
    assert (stranger["items"], stranger["known_user"]) == ([23], False)
    assert recommended(server, recent=list(range(ITEMS)))["items"] == []
    for body, words in (({"user": ""}, "where an id must be"), ({"top": 0}, "from 1 to"), ({"usr": 1}, "cannot have")):
        status, refusal = server.ask("/v1/models/m:recommend", body)
        assert (status, words in refusal["error"]) == (400, True)


def test_unknown_users_repeats_and_a_user_who_has_had_everything(bivy):
    rows = walks(100)
    greedy = pd.DataFrame({"who": "greedy", "what": range(ITEMS), "when": rows.when.max()})
    pd.concat([rows, greedy]).to_parquet(bivy.folder / "once.parquet")
    rows.to_parquet(bivy.folder / "copy.parquet")
    options = (*ROLES, *LITTLE, "--epochs", 2)
    once = bivy.train("once.parquet", *options, out="once")
    twice = bivy.train("once.parquet", "copy.parquet", *options, out="twice")
    assert once.summary()["rows"] == twice.summary()["rows"]

    pd.DataFrame({"who": ["u1", "greedy", "nobody", "u1"]}).to_csv(bivy.folder / "users.csv", index=False)
    notes = bivy("recommend", twice, "users.csv", "--out", "top.csv").stderr
    assert "does not know 1 user" in notes
    assert "For 1 user, the items that are left are fewer than 10" in notes
    assert pd.read_csv(bivy.folder / "top.csv").who.value_counts().to_dict() == {"u1": 10, "nobody": 10}


def test_ids_keep_their_spelling(bivy):
    (bivy.folder / "e.csv").write_text("who,what,when\n007,NA,1\n007,=1+1,2\n7,b,1\n7,NA,2\n")
    top = lists(bivy, bivy.train("e.csv", *ROLES, *LITTLE))
    assert top[["who", "what"]].to_numpy().tolist() == [["007", "b"], ["7", "=1+1"]]


def test_stored_uuids_and_bytes_come_back_whole(bivy):
    users, items = [b"\n" + bytes([n]) * 14 + b" " for n in range(2)], [b" \xff", b"\xff", b"\xff\t"]
    who = pa.array([users[0], users[0], users[1], users[1]], pa.uuid())
    events = pa.table({"who": who, "what": [*items[:2], *items[1:]], "when": range(4)})
    pyarrow.parquet.write_table(events, bivy.folder / "e.parquet")
    texts = [str(uuid.UUID(bytes=user)) for user in users]
    pd.DataFrame({"who": texts}).to_csv(bivy.folder / "ask.csv", index=False)
    top = lists(bivy, bivy.train("e.parquet", *ROLES, *LITTLE), "ask.csv")
    assert top[["who", "what"]].to_numpy().tolist() == [[texts[0], items[2]], [texts[1], items[0]]]


def test_a_table_of_other_items_is_refused(bivy, events):
    (bivy.folder / "i.csv").write_text("what,genre\n#1,jazz\n#2,folk\n")
    bivy.refuses("train", events, *ROLES, "--items", "i.csv", "--out", "run", saying=["none of the events' 60 items"])


@pytest.mark.parametrize(
    ("row", "saying"),
    [
        ("nan,3,5", 'column "who" is missing, as "nan" says'),
        ("a,,5", 'column "what" is missing'),
        ("a,3,soon", "not a date or a number"),
    ],
)
def test_a_bad_event_is_named_or_skipped(bivy, row, saying):
    (bivy.folder / "e.csv").write_text("who,what,when\n" + "".join(f"u{n % 9},{n % 7},{n}\n" for n in range(200)) + row)
    bivy.refuses("train", "e.csv", *ROLES, "--out", "run", saying=["line 202", saying, "--bad-rows"])
    bivy.train("e.csv", *ROLES, *LITTLE, "--steps", 1, "--bad-rows", "bad.txt")
    assert saying in (bivy.folder / "bad.txt").read_text()


def test_side_columns_give_a_new_user_and_a_new_item_their_places(bivy):
    random, genres = np.random.default_rng(0), np.array(["jazz", "folk", "rock"])
    who = np.arange(600).repeat(5)
    what = 3 * random.integers(40, size=len(who)) + who % 3
    pd.DataFrame({"who": who, "what": what, "when": range(len(who))}).to_csv(bivy.folder / "e.csv", index=False)
    pd.DataFrame({"who": range(600), "likes": np.tile(genres, 200)}).to_csv(bivy.folder / "u.csv", index=False)
    pd.DataFrame({"what": range(123), "genre": np.tile(genres, 41)}).to_csv(bivy.folder / "i.csv", index=False)
    run = bivy.train("e.csv", *ROLES, *LITTLE, "--users", "u.csv", "--items", "i.csv")
    pd.DataFrame({"who": [1000, 1001, 1002], "likes": genres}).to_csv(bivy.folder / "new.csv", index=False)
    top = lists(bivy, run, "new.csv", "--top", 41)
    assert (top.what % 3 == top.who - 1000).all()
    assert {120, 121, 122} < set(top.what)


def test_a_warm_start_keeps_its_users_and_takes_new_items(bivy, run):
    later = pd.DataFrame({"who": [f"n{n // 2}" for n in range(4000)], "what": [5, 777] * 2000, "when": range(4000)})
    later.to_csv(bivy.folder / "later.csv", index=False)
    server = Server(bivy, bivy.train("later.csv", "--init-from", run))
    assert recommended(server, user="u7")["known_user"]
    assert 777 in recommended(server, recent=[5], top=3)["items"]
    assert 31 in recommended(server, recent=[29, 30], top=3)["items"]


def test_an_index_finds_what_exact_search_does(bivy):
    random = np.random.default_rng(0)
    who = np.arange(2000).repeat(10)
    what = 20 * random.integers(150, size=len(who)) + who % 20
    pd.DataFrame({"who": who, "what": what, "when": range(len(who))}).to_csv(bivy.folder / "e.csv", index=False)
    run = bivy.train("e.csv", *ROLES, *LITTLE, "--epochs", 2, "--set", "model.index=true")
    assert b"retrieval/index/graph" in run.weights()
    for top in (10, 60):
        found, exact = lists(bivy, run, "--top", top), lists(bivy, run, "--top", top, "--exact")
        assert len(found.merge(exact, on=["who", "what"])) >= 0.95 * len(exact)


def test_an_index_leaves_out_the_items_that_no_list_has(bivy):
    random = np.random.default_rng(0)
    who = np.arange(1000).repeat(10)
    what = np.where(random.random(len(who)) < 0.7, random.integers(60, size=len(who)), 60 + np.arange(len(who)))
    pd.DataFrame({"who": who, "what": what, "when": range(len(who))}).to_csv(bivy.folder / "e.csv", index=False)
    run = bivy.train("e.csv", *ROLES, *LITTLE, "--epochs", 1, "--set", "model.index=true")
    assert min(map(int, re.findall(rb"retrieval/index/graph-(\d+)", run.weights()))) <= 60
    pd.DataFrame({"who": [3, 5000, 4]}).to_csv(bivy.folder / "users.csv", index=False)
    for top in (10, 2000):
        found, exact = (lists(bivy, run, "users.csv", "--top", top, *how) for how in ((), ("--exact",)))
        assert found.who.tolist() == exact.who.tolist()
        assert found.what[found.who == 5000].tolist() == exact.what[exact.who == 5000].tolist()
        assert len(found.merge(exact, on=["who", "what"])) >= 0.9 * len(exact)


def test_what_is_for_other_models_is_refused(bivy, run, events):
    bivy.refuses("predict", run, events, "--out", "x.csv", saying=["bivy recommend"])
    bivy.refuses("train", events, "--model", "retrieval", "--out", "x", saying=["--user COLUMN --item COLUMN"])
    bivy.refuses("train", events, *ROLES, "--label", "what", "--out", "x", saying=["Leave out --label"])
    other = bivy.train(events, "--label", "what", "--set", "columns.what.kind=number", "--steps", 1)
    bivy.refuses("recommend", other, "--out", "x.csv", saying=["--model retrieval"])


def test_evaluate_ranks_each_later_event_as_the_server_would(bivy, run):
    random = np.random.default_rng(1)
    had = walks().sort_values("when").groupby("who").what.agg(list)
    rows = []
    for who in ("u1", "u2", "u3", "nobody"):
        left = [item for item in range(ITEMS) if item not in had.get(who, [])]
        rows += [(who, what, when) for when, what in enumerate(random.choice(left, 30, replace=False).tolist())]
    server, ranks = Server(bivy, run), [np.inf]
    for who, what, when in rows:
        recent = [item for user, item, time in rows if user == who and time < when]
        ranks.append(recommended(server, user=who, recent=recent, top=ITEMS)["items"].index(what))
    ranks = np.array(ranks)
    later = pd.DataFrame([*rows, ("u1", 999, 40), ("u2", rows[30][1], 40)], columns=["who", "what", "when"])
    later.sample(frac=1, random_state=0).to_csv(bivy.folder / "later.csv", index=False)
    for workers in (1, 2):
        result = bivy("evaluate", run, "later.csv", "--json", "--workers", workers)
        metrics = json.loads(result.stdout)
        assert metrics["rows"] == len(ranks)
        assert metrics["recall@10"] == pytest.approx((ranks < 10).mean())
        assert metrics["ndcg@10"] == pytest.approx(((ranks < 10) / np.log2(ranks + 2)).mean())
        assert "In 1 event, the model does not know the item" in result.stderr
        assert "does not know 1 user" in result.stderr
    (bivy.folder / "other.csv").write_text("who,what,when\nu1,#1,1\n")
    result = bivy("evaluate", run, "other.csv", "--json")
    assert json.loads(result.stdout)["recall@100"] == 0
    assert "knows none of the events' items" in result.stderr


def test_the_gate_publishes_only_a_recommender_that_is_as_good(bivy, run, events):
    later = walks(100).assign(who=lambda rows: "new " + rows.who)
    later.to_csv(bivy.folder / "later.csv", index=False)
    live = bivy.train(events, *ROLES, *LITTLE, "--steps", 1, out="live")
    poorer, before = bivy.train(events, *ROLES, *LITTLE, "--steps", 120, out="poorer"), lists(bivy, live)
    assert "trained on these events" in bivy("compare", live, run, "--data", events, "--publish", status=1).stdout
    for _ in range(2):
        assert "now version 2" in bivy("compare", live, run, "--data", "later.csv", "--publish").stdout
    assert "its ndcg@10 is" in bivy("compare", live, poorer, "--data", "later.csv", "--publish", status=1).stdout
    (bivy.folder / "other.csv").write_text("who,what,when\nu1,#1,1\nu1,,2\n")
    refusal = bivy("compare", live, poorer, "--data", "other.csv", "--bad-rows", "bad.txt", "--publish", status=1)
    assert "no better than popularity" in refusal.stdout
    pd.testing.assert_frame_equal(lists(bivy, live), lists(bivy, run))
    bivy("rollback", live)
    pd.testing.assert_frame_equal(lists(bivy, live), before)


def test_a_warm_start_keeps_the_models_columns_and_takes_its_options(bivy, run):
    later = walks(50).assign(who=lambda rows: "new " + rows.who)
    later.drop(columns="when").to_csv(bivy.folder / "untimed.csv", index=False)
    bivy.refuses("train", "untimed.csv", "--init-from", run, "--out", "x", saying=['in order by "when"', "--time"])
    later.assign(what=later.what + ITEMS).rename(columns=str.upper).to_csv(bivy.folder / "upper.csv", index=False)
    warm = bivy.train("upper.csv", "--init-from", run, "--set", "model.replay=0")
    assert warm.summary()["rows"] == len(later)
    assert list(lists(bivy, warm)) == list(lists(bivy, run))
    bivy.refuses(
        "train", "upper.csv", "--init-from", run, "--set", "model.hidden=8", "--out", "x", saying=['is "retrieval"']
    )


@pytest.mark.parametrize(("shift", "rows_for_event"), [(0, 1), (ITEMS, 2)])
def test_only_items_that_have_gone_missing_are_trained_on_again(bivy, run, shift, rows_for_event):
    later = walks(50).assign(who=lambda rows: "new " + rows.who, what=lambda rows: rows.what + shift)
    pd.concat([later] * 10).to_csv(bivy.folder / "later.csv", index=False)
    assert bivy.train("later.csv", "--init-from", run).summary()["rows"] == pytest.approx(
        rows_for_event * len(later), rel=0.1
    )
