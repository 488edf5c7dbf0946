"""The retrieval model from Python."""

import numpy as np
import pandas as pd

import bivy


def test_a_job_that_a_callback_ends_still_gets_its_index(tmp_path):
    who = np.arange(500).repeat(6)
    events = pd.DataFrame({"who": who, "what": np.random.default_rng(0).integers(200, size=len(who))})
    options = {"user": "who", "item": "what", "set": {"model.index": True}, "verbose": False}
    run = bivy.train(events, model="retrieval", on_validation=lambda line: True, out=tmp_path, **options)
    assert len([line for line in run.metrics if "valid" in line]) == 1
    assert b"retrieval/index/tiers" in (tmp_path / "model/weights.safetensors").read_bytes()
    assert len(run.recommend(top=5)) == 5 * 500
