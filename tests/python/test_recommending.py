"""The retrieval model from Python."""

import numpy as np
import pandas as pd
import pytest

import bivy


def test_a_job_that_a_callback_ends_still_gets_its_index(tmp_path):
    who = np.arange(500).repeat(6)
    events = pd.DataFrame({"who": who, "what": np.random.default_rng(0).integers(200, size=len(who))})
    options = {"user": "who", "item": "what", "set": {"model.index": True}, "verbose": False}
    run = bivy.train(events, model="retrieval", on_validation=lambda line: True, out=tmp_path, **options)
    assert len([line for line in run.metrics if "valid" in line]) == 1
    assert b"retrieval/index/tiers" in (tmp_path / "model/weights.safetensors").read_bytes()
    assert len(run.recommend(top=5)) == 5 * 500


ROLES = {"model": "retrieval", "user": "who", "item": "what", "threads": 1, "verbose": False}
LITTLE = {"model.dim": 16, "model.history": 8}


def pairs(users, items):
    """Each user has an item, and then the next one."""
    first = np.random.default_rng(users[0]).choice(items[:-1], len(users))
    return pd.DataFrame({"who": np.repeat(users, 2), "what": np.stack([first, first + 1], 1).ravel()})


def sizes(folder):
    return {path: path.stat().st_size for path in folder.rglob("*.safetensors")}


def test_a_stream_writes_little_more_than_what_has_changed(tmp_path):
    everything = pd.DataFrame({"who": np.arange(200_000) // 5, "what": np.arange(200_000) % 100_000})
    first = bivy.train(everything, epochs=1, out=tmp_path / "first", **ROLES)
    out, seen = tmp_path / "live", []

    def stretches():
        for number in range(8):
            seen.append(sizes(out))
            yield pairs(range(100 * number, 100 * number + 64), range(100_000))

    bivy.train(stretches(), init_from=first, batch=128, set={"stream.rows": 128}, out=out, **ROLES)
    # Each file that has come in the last two stretches or more is counted, be it of a checkpoint or of the model.
    before, after = seen[-2], sizes(out)
    written = sum(size for path, size in after.items() if path not in before or path.name == "weights.safetensors")
    steps = 8 - max(int(path.parent.name[5:]) for path in before if path.parent.name.startswith("step-"))
    assert written / steps < 0.01 * sum(after.values())


@pytest.mark.parametrize("spread", [{}, {"workers": 2, "servers": 2}])
def test_increments_give_the_users_and_items_of_all_the_events(tmp_path, spread):
    parts = [pairs(range(10 * n, 10 * n + 32), range(5 * n, 5 * n + 30)) for n in range(70)]
    options = {"batch": 64, "set": {"stream.rows": 64, **LITTLE}, "resume": True, "out": tmp_path, **ROLES, **spread}
    bivy.train(iter(parts[:5]), **options)
    run = bivy.train(iter(parts), **options)
    events = pd.concat(parts)
    left = run.recommend(top=1000).groupby("who").what.agg(set)
    assert left.to_dict() == {who: set(events.what) - had for who, had in events.groupby("who").what.agg(set).items()}


def test_a_resumed_stream_recommends_the_same(tmp_path):
    parts = [pairs(range(10 * n, 10 * n + 32), range(5 * n, 5 * n + 30)) for n in range(12)]
    options = {"batch": 16, "set": {"stream.rows": 64, **LITTLE}, "columns": {"what": {"evict_after": 12}}, **ROLES}
    whole = bivy.train(iter(parts), out=tmp_path / "whole", **options)
    for end in (3, 7, 12):
        resumed = bivy.train(iter(parts[:end]), out=tmp_path / "resumed", resume=True, **options)
    pd.testing.assert_frame_equal(resumed.recommend(), whole.recommend())


def test_old_items_and_their_users_are_forgotten(tmp_path):
    def train(stretches, replay):
        parts = (pairs(range(500 * n, 500 * n + 500), range(100 * n, 100 * n + 100)) for n in range(stretches))
        options = {"batch": 100, "set": {"stream.rows": 1000, "model.replay": replay, **LITTLE}, **ROLES}
        return bivy.train(
            parts, columns={"what": {"evict_after": 40}}, out=tmp_path / f"{stretches}-{replay}", **options
        )

    # Without earlier events, each stretch has just ten steps.
    lists = train(40, 0).recommend(top=1000)
    assert 3400 <= lists.what.min() <= 3500
    assert 17_000 <= lists.who.min() <= 17_500
    longer, shorter = (sum(sizes(train(stretches, 1).path / "model").values()) for stretches in (40, 20))
    assert longer < 1.5 * shorter


def test_other_limits_on_a_table_are_refused(tmp_path):
    for columns in ({"what": {"admit_after": 2}}, {"who": {"evict_after": 9}}):
        with pytest.raises(bivy.InputError, match=r"columns\.what\.evict_after=STEPS"):
            bivy.train(pairs(range(50), range(9)), columns=columns, out=tmp_path, **ROLES)
    with pytest.raises(bivy.InputError, match="only on a stream"):
        bivy.train(pairs(range(50), range(9)), columns={"what": {"evict_after": 9}}, out=tmp_path, **ROLES)


def readers(users, series):
    """Each user reads a few parts of one series, in order. A series has ten."""
    random = np.random.default_rng(users[0])
    firsts = 10 * random.choice(series, len(users)) + random.integers(4, size=len(users))
    starts = zip(users, firsts, strict=True)
    rows = [(who, first + part) for who, first in starts for part in range(random.integers(2, 7))]
    return pd.DataFrame(rows, columns=["who", "what"]).reset_index(names="when")


@pytest.mark.parametrize("as_stream", [False, True])
def test_later_events_of_other_items_leave_the_earlier_lists_right(tmp_path, as_stream):
    days = readers(range(1500), range(20)), readers(range(1300, 3000), range(15, 25))
    first = bivy.train(days[0], time="when", out=tmp_path / "first", **ROLES)
    second = bivy.train(iter(days[1:]) if as_stream else days[1], init_from=first, out=tmp_path / "second", **ROLES)
    last = days[0].groupby("who").what.last()[:1300]
    last = last[(last < 150) & (last % 10 < 7)]
    best = second.recommend(top=1).set_index("who").what
    # With model.replay=0, it is 0.2 to 0.6.
    assert (best[last.index] == last + 1).mean() > 0.8
    later = readers(range(3000, 3200), range(20, 25))
    assert second.evaluate(later, verbose=False)["ndcg@10"] > 0.7
