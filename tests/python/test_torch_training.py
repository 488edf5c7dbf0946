"""Imported models train as they do in PyTorch, on one worker and on two."""

import importlib.util

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import bivy
from torch_models import assert_trains_alike, imported, train


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def token_loss(logits, targets):
    return F.cross_entropy(logits.transpose(1, 2), targets)


def padded_tokens(rows, length, words):
    return torch.randint(1, words, (rows, length)) * (torch.arange(length) < torch.randint(1, length + 1, (rows, 1)))


def test_batch_norm_class_weights_and_ignored_rows(tmp_path):
    module = nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2),
        nn.InstanceNorm2d(4, track_running_stats=True), nn.Flatten(), nn.BatchNorm1d(36, momentum=None),
        nn.Linear(36, 3),
    )  # fmt: skip
    loss = nn.CrossEntropyLoss(torch.tensor([1.0, 5.0, 0.2]), ignore_index=-1)
    # The second worker's rows are nearly all ignored, and the last batch is short.
    labels = torch.tensor([0, 1, 2, 1, -1, -1, 0, -1])
    batches = [(torch.randn(rows, 2, 6, 6), labels[:rows]) for rows in (8, 8, 5)]
    run = assert_trains_alike(module, batches, loss, tmp_path)

    run.load_into(module)
    x = torch.randn(3, 2, 6, 6)
    predicted = run.predict({"x0": x.numpy()}, verbose=False)
    expected = module.eval()(x).softmax(1).detach()
    np.testing.assert_allclose(predicted[[f"probability_{i}" for i in range(3)]], expected, atol=1e-5)


class NoisyAndMasked(nn.Module):
    """It draws in evaluation mode too, as a VAE does, and keeps infinities in a buffer."""

    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(4, 16)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(4))

    def forward(self, x):
        scores = self.mix(x + torch.randn_like(x) / 100).view(-1, 4, 4) + self.mask
        return (scores.softmax(-1) @ x[..., None])[:, -1, 0]


@pytest.mark.parametrize("cluster", [{}, {"strategy": "ps-sync", "workers": 2, "servers": 1}])
def test_noise_in_use_and_an_infinite_mask_are_validated_and_saved(tmp_path, cluster):
    x = torch.randn(64, 4)
    batches = [(rows, rows[:, 0]) for rows in x.split(8)]
    model = imported(NoisyAndMasked(), batches[0], F.mse_loss)
    run = train(model, batches, tmp_path / "run", valid=0.25, **cluster)
    module = NoisyAndMasked()
    run.load_into(module)
    predicted = run.predict({"x0": x.numpy()}, verbose=False)
    np.testing.assert_allclose(predicted["prediction"], module(x).detach(), atol=0.1)


class MaskedEncoder(nn.Module):
    def __init__(self, layers, width, words):
        super().__init__()
        self.tokens = nn.Embedding(words, width, padding_idx=0)
        layer = nn.TransformerEncoderLayer(width, 2, 2 * width, dropout=0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, layers)
        self.head = nn.Linear(width, words, bias=False)
        self.head.weight = self.tokens.weight

    def forward(self, ids):
        future = torch.ones(ids.shape[1], ids.shape[1], dtype=torch.bool).triu(1)
        return self.head(self.encoder(self.tokens(ids), future, ids == 0))


def assert_masked_encoder_trains(out, layers, width, words, length):
    batches = []
    for _ in range(5):
        ids = padded_tokens(6, length, words)
        batches.append((ids, ids.roll(-1, 1).masked_fill(ids == 0, -100)))
    assert_trains_alike(MaskedEncoder(layers, width, words), batches, token_loss, out, lr=0.02)


def test_masked_transformer_encoder_with_tied_weights(tmp_path):
    assert_masked_encoder_trains(tmp_path, layers=1, width=8, words=11, length=5)


class Tagger(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.tokens = nn.Embedding(20, width, sparse=True)
        self.lstm = nn.LSTM(width, width, 2, batch_first=True, bidirectional=True)
        self.frozen = nn.Linear(2, 2 * width).requires_grad_(False)
        self.head = nn.Linear(2 * width, 4)

    def forward(self, ids, extra):
        return self.head(self.lstm(self.tokens(ids))[0] + self.frozen(extra)[:, None])


def assert_tagger_trains(out, width, length):
    batches = [(torch.randint(20, (6, length)), torch.randn(6, 2), torch.randint(4, (6, length))) for _ in range(5)]
    assert_trains_alike(Tagger(width), batches, token_loss, out, lr=0.5)


def test_bidirectional_lstm_with_sparse_and_frozen_weights(tmp_path):
    assert_tagger_trains(tmp_path, width=4, length=4)


def test_each_optimizer_over_twenty_steps(tmp_path):
    module = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2))
    batches = [(torch.randn(4, 3), torch.randn(4, 2)) for _ in range(20)]
    model = imported(module, batches[0], F.mse_loss)
    momentum = {"name": "sgd", "momentum": 0.9, "nesterov": True, "weight_decay": 0.01}
    for number, optimizer in enumerate([momentum, "adam", "adamw", "adagrad", "rmsprop"]):
        options = {"workers": [1], "model": model, "optimizer": optimizer, "lr": 0.01}
        assert_trains_alike(module, batches, F.mse_loss, tmp_path / str(number), tolerance=1e-4, **options)


class Pairs(nn.Module):
    def __init__(self):
        super().__init__()
        self.rows, self.columns = nn.Embedding(30, 4, sparse=True), nn.Embedding(30, 4, sparse=True)

    def forward(self, rows, columns):
        return self.rows(rows) @ self.columns(columns).T


def test_a_model_with_a_fixed_batch(tmp_path):
    batches = [(torch.randperm(30)[:6], torch.randperm(30)[:6], torch.rand(6, 6)) for _ in range(3)]
    with pytest.warns(UserWarning, match="batches of exactly 6"):
        assert_trains_alike(Pairs(), batches, F.mse_loss, tmp_path, workers=[1], optimizer="adagrad")


def test_dropout_is_on_in_training_and_the_same_on_any_number_of_workers(tmp_path):
    module = nn.Sequential(nn.Linear(1, 500), nn.Dropout(0.25), nn.Unflatten(1, (250, 2)), nn.Dropout1d(0.5))
    nn.init.ones_(module[0].bias)
    batches = [(torch.zeros(8, 1), torch.zeros(8))] * 4
    model = imported(module, batches[0], lambda output, _: (output > 0).float().mean() + 0 * output.mean())
    runs = [train(model, batches, tmp_path / str(workers), workers=workers) for workers in (1, 2)]
    kept, kept_by_two = ([line["loss"] for line in run.metrics] for run in runs)
    assert kept == pytest.approx([0.75 * 0.5] * 4, abs=0.05)
    assert len(set(kept)) > 1
    assert kept == pytest.approx(kept_by_two)
    assert runs[0].evaluate({"x0": np.zeros((3, 1)), "y": np.zeros(3)}, verbose=False)["loss"] == 1


def test_raw_adult_trains_through_an_mlp(public_data, tmp_path):
    header = "age,work,weight,education,years,marriage,job,family,race,sex,gain,loss,hours,country,income"
    names = header.split(",")
    columns = [name for name in names[:-1] if name != "weight"]
    options = {"column_names": names, "label": "income", "verbose": False}
    found = bivy.inspect(public_data / "adult/adult.data", **options)["columns"]
    width = sum(column["width"] for column in found if column["name"] in columns)
    module = nn.Sequential(nn.Linear(width, 32), nn.ReLU(), nn.Linear(32, 2))
    model = bivy.from_torch(module, {"x": torch.randn(4, width)}, torch.tensor([0, 1, 1, 0]), F.cross_entropy)
    options |= {"model": model, "inputs": {"x": columns}, "epochs": 2, "batch": 256, "lr": 0.003, "threads": 1}
    run = bivy.train(public_data / "adult/adult.data", valid=0.2, out=tmp_path / "run", **options)
    assert run.summary["valid"]["auc"] > 0.9


def assert_one_step_and_five(module, make_batch, loss, out, **options):
    batches = [make_batch()]
    model = imported(module, batches[0], loss)
    options |= {"tolerance": 1e-2, "model": model}
    assert_trains_alike(module, batches, loss, out, **options)
    if not any(isinstance(layer, nn.BatchNorm2d) for layer in module.modules()):
        assert_trains_alike(module, batches + [make_batch() for _ in range(4)], loss, out, **options)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mlp", "resnet20", "transformer", "ranker", "swivel"])
def test_yardstick_workloads(name, public_data, tmp_path):
    spec = importlib.util.spec_from_file_location("workloads", public_data.parent / "yardstick/workloads.py")
    workloads = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(workloads)
    workload = workloads.WORKLOADS[name]
    # Swivel's gradients are so small that a step at the usual rate is near the spacing of float32 weights.
    options = {"workers": [1], "lr": 100} if name == "swivel" else {}
    assert_one_step_and_five(workload.model(), workload.batch, workload.loss, tmp_path, **options)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v3_small"])
def test_torchvision_models(name, tmp_path):
    import torchvision

    module = torchvision.models.get_model(name, num_classes=10, **({"dropout": 0} if "mobile" in name else {}))
    # With only 8 images, one ReLU whose input rounds to the other side of zero can move the update by 2%.
    assert_one_step_and_five(
        module, lambda: (torch.randn(32, 3, 64, 64), torch.randint(10, (32,))), F.cross_entropy, tmp_path
    )


@pytest.mark.slow
def test_larger_sequence_models(tmp_path):
    assert_masked_encoder_trains(tmp_path / "encoder", layers=2, width=64, words=500, length=24)
    assert_tagger_trains(tmp_path / "tagger", width=64, length=50)


@pytest.mark.slow
def test_distilbert_starts_with_pytorchs_losses(tmp_path):
    import transformers

    name = "distilbert/distilbert-base-uncased"
    off = {"dropout": 0, "attention_dropout": 0, "seq_classif_dropout": 0}
    module = transformers.AutoModelForSequenceClassification.from_pretrained(name, **off)
    texts = ["A fine film.", "Dull.", "I would gladly see it again.", "It never gets going at all."]
    tokens = transformers.AutoTokenizer.from_pretrained(name)(texts, padding=True, return_tensors="pt")
    batches = [(tokens["input_ids"], tokens["attention_mask"], torch.tensor([1, 0, 1, 0]))] * 4

    def loss(output, labels):
        return F.cross_entropy(output.logits, labels)

    run = train(imported(module, batches[0], loss), batches, tmp_path / "run", optimizer="adamw", lr=5e-5)
    optimizer, expected = torch.optim.AdamW(module.train().parameters(), 5e-5), []
    for ids, mask, labels in batches:
        optimizer.zero_grad()
        value = loss(module(ids, mask), labels)
        value.backward()
        optimizer.step()
        expected.append(value.item())
    actual = [line["loss"] for line in run.metrics]
    print(f"the losses are {actual}, and PyTorch's {expected}")
    assert actual == pytest.approx(expected, abs=1e-4)


class Towers(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(3, 4), nn.Linear(3, 4)
        self.log_scale = nn.Parameter(torch.tensor(0.5))

    def forward(self, x):
        return F.normalize(self.left(x)) * self.log_scale.exp(), F.normalize(self.right(x))


def mixing_loss(towers, labels):
    left, right = towers
    contrastive = F.cross_entropy(left @ right.T, torch.arange(len(left)))
    each = F.cross_entropy(left, labels, reduction="none")
    focal = ((1 - torch.exp(-each)) ** 2 * each).mean()
    known = labels > 0
    return contrastive + focal + F.mse_loss(left[known], right[known]) + right.std(0).mean() + each.topk(2).values.sum()


@pytest.mark.slow
def test_losses_that_mix_and_select_rows(tmp_path):
    labels = torch.tensor([1, 2, 3, 0, 0, 0, 0])
    assert_trains_alike(Towers(), [(torch.randn(7, 3), labels) for _ in range(3)], mixing_loss, tmp_path)
