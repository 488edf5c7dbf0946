"""Files from real exporters: against ONNX Runtime, and fine-tuned from Python and from the command line."""

import copy
import json
import subprocess

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn import functional

import bivy
from onnx_models import Imported, normal, parse, runtime, runtime_in_batches

pytestmark = pytest.mark.filterwarnings("ignore")

IMAGES = normal(12, 3, 8, 8)
TOKENS = np.random.default_rng(0).integers(0, 20, (12, 7))
CLASSES = np.arange(12) % 3


def cnn():
    return nn.Sequential(
        *(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(36, 8), nn.GELU(), nn.LayerNorm(8), nn.Linear(8, 3)),
    )


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(20, 6)
        self.lstm = nn.LSTM(6, 5, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(10, 3)

    def forward(self, x):
        return self.head(self.lstm(self.table(x))[0][:, -1])


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(20, 8)
        self.token = nn.Parameter(torch.randn(1, 1, 8))
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
        self.head = nn.Linear(8, 3)

    def forward(self, x):
        h = torch.cat([self.token.expand(x.shape[0], -1, -1), self.table(x)], 1)
        return self.head(self.layer(h, src_key_padding_mask=functional.pad(x == 0, (1, 0)))[:, 0])


def made(network):
    torch.manual_seed(0)
    return network().eval()


def export(module, x, path, *, rows=None, open_axes=(0,), dynamo=False, **options):
    """With a fixed batch of `rows`, or else with `open_axes`."""
    axes = {axis: f"n{axis}" for axis in open_axes}
    if rows is None:
        options |= {"dynamic_shapes": (axes,)} if dynamo else {"dynamic_axes": {"x": axes}}
    example = torch.from_numpy(x[: rows or 2])
    torch.onnx.export(copy.deepcopy(module), (example,), path, input_names=["x"], dynamo=dynamo, **options)
    return path


@pytest.mark.parametrize("dynamo", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("rows", [None, 1, 3])
@pytest.mark.parametrize(("network", "x"), [(cnn, IMAGES), (Recurrent, TOKENS), (Encoder, TOKENS)])
def test_a_pytorch_export_matches_onnx_runtime_at_any_batch_size(network, x, rows, dynamo, tmp_path):
    if dynamo:
        pytest.importorskip("onnxscript")
    path = export(made(network), x, tmp_path / "net.onnx", rows=rows, dynamo=dynamo)
    expected = runtime_in_batches(onnx.load(path), {"x": x}, rows or len(x))[0]
    np.testing.assert_allclose(Imported(path).run({"x": x}), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("network", "x", "rows", "workers"), [(cnn, IMAGES, 1, 2), (Recurrent, TOKENS, None, 1), (Encoder, TOKENS, 3, 2)]
)
def test_a_step_on_a_training_export_is_pytorchs_step(network, x, rows, workers, tmp_path):
    module = made(network).train()
    mode = {"training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}
    model = bivy.from_onnx(export(module, x, tmp_path / "net.onnx", rows=rows, **mode), loss="cross_entropy")
    options = {"optimizer": "sgd", "lr": 0.5, "batch": 12, "steps": 1, "workers": workers, "verbose": False}
    weights = bivy.train({"x": x, "y": CLASSES}, label="y", model=model, out=tmp_path / "run", **options).weights()

    functional.cross_entropy(module(torch.from_numpy(x)), torch.from_numpy(CLASSES)).backward()
    torch.optim.SGD(module.parameters(), 0.5).step()
    for name, parameter in module.named_parameters():
        np.testing.assert_allclose(weights[name], parameter.detach(), atol=1e-5, err_msg=name)


def test_open_lengths_come_from_shapes_or_from_the_data(tmp_path):
    path = export(made(Recurrent), TOKENS, tmp_path / "net.onnx", open_axes=(0, 1))
    waiting = bivy.from_onnx(onnx.load(path), loss="cross_entropy")
    with pytest.raises(bivy.InputError, match=r'the input "x" open, as \[n0, n1\].*pass shapes'):
        waiting.save(tmp_path / "net.bivy")
    with pytest.raises(bivy.InputError, match='no input "tokens"'):
        bivy.from_onnx(path, shapes={"x": [5], "tokens": [5]})
    with pytest.warns(UserWarning, match="exported for inference"):
        settled = bivy.from_onnx(path, shapes={"x": [5]})

    data = {"x": TOKENS[:, :5], "y": CLASSES}
    expected = runtime(onnx.load(path), {"x": data["x"]})[0]
    np.testing.assert_allclose(np.stack(settled.predict(data)["prediction"]), expected, atol=1e-5)
    np.testing.assert_allclose(np.stack(waiting.predict(data)["output"]), expected, atol=1e-5)
    run = bivy.train(data, label="y", model=waiting, steps=30, lr=0.05, out=tmp_path / "run", verbose=False)
    assert run.evaluate(data)["loss"] < waiting.evaluate(data)["loss"] / 2


@pytest.fixture
def command(program, tmp_path):
    def run(*arguments, status=0):
        done = subprocess.run([program, *arguments], cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done

    return run


def test_the_command_line_applies_and_fine_tunes_a_file(command, tmp_path):
    path = export(
        made(lambda: nn.Sequential(Recurrent(), nn.Softmax(1))), TOKENS, tmp_path / "net.onnx", open_axes=(0, 1)
    )
    pd.DataFrame({"words": list(TOKENS), "kind": np.array(list("abc"))[CLASSES]}).to_parquet(tmp_path / "rows.parquet")
    pd.DataFrame({"x": list(TOKENS)}).to_parquet(tmp_path / "new.parquet")
    expected = runtime(onnx.load(path), {"x": TOKENS})[0]

    assert "inference" not in command("predict", "net.onnx", "new.parquet", "--out", "out.parquet").stderr
    predictions = pd.read_parquet(tmp_path / "out.parquet")
    np.testing.assert_allclose(np.stack(predictions["output"]), expected, atol=1e-5)
    assert predictions["prediction"].tolist() == expected.argmax(1).tolist()

    before = json.loads(command("evaluate", "net.onnx", "rows.parquet", "--label", "kind", "--json").stdout)
    assert before["loss"] == pytest.approx(-np.log(expected[np.arange(12), CLASSES]).mean(), rel=1e-4)
    training = ["train", "rows.parquet", "--label", "kind", "--steps", "30", "--lr", "0.05", "--out", "run"]
    assert "exported for inference" in command(*training, "--model", "net.onnx").stderr
    assert json.loads(command("evaluate", "run", "rows.parquet", "--json").stdout)["loss"] < before["loss"] / 2

    path.write_bytes(path.read_bytes()[:500])
    assert "net.onnx: it is not an ONNX model" in command("evaluate", "net.onnx", "rows.parquet", status=2).stderr


def test_a_classifier_in_scikit_learns_form_trains_on_its_probabilities(tmp_path):
    model = parse(
        """g (float[n, 4] x) => (int64[n] label, seq(map(int64, float)) odds) {
            s = ai.onnx.ml.Scaler<offset=[1.0], scale=[0.5]>(x) m = MatMul(s, w) z = Add(m, b) p = Softmax(z)
            odds = ai.onnx.ml.ZipMap<classlabels_int64s=[0, 1, 2]>(p) i = ArgMax<axis=1>(p)
            c = ai.onnx.ml.ArrayFeatureExtractor(classes, i) label = Reshape(c, flat) }""",
        w=normal(4, 3),
        b=normal(1, 3),
        classes=np.int64([0, 1, 2]),
        flat=np.int64([-1]),
    )
    x = normal(200, 4)
    data = {"x": x, "y": x[:, :3].argmax(1)}
    imported = bivy.from_onnx(model)
    assert imported.predict(data)["output"].tolist() == runtime(model, {"x": x})[0].tolist()
    run = bivy.train(data, label="y", model=imported, steps=100, lr=0.2, out=tmp_path / "run", verbose=False)
    assert run.evaluate(data)["accuracy"] > 0.9


@pytest.mark.slow
def test_minilm_from_the_hub_matches_onnx_runtime():
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.random.default_rng(0).integers(1000, 20000, (3, 16))
    mask = (np.arange(16) < np.array([[16], [9], [3]])).astype("int64")
    feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    ours = np.stack(bivy.from_onnx(path).predict(feeds)["prediction"])
    np.testing.assert_allclose(ours, runtime(onnx.load(path), feeds)[0], atol=1e-4)
