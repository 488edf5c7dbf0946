"""Python branches on a random number, as in LayerDrop. The import's check compares both ways with PyTorch."""

import itertools

import numpy as np
import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional as F

import bivy
from bivy._torch import tracing


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


class Layers(nn.Module):
    def __init__(self, step, count=4):
        super().__init__()
        self.layers, self.step = nn.ModuleList(nn.Linear(3, 3) for _ in range(count)), step

    def forward(self, x):
        for layer in self.layers:
            x = self.step(layer, x) if self.training else layer(x)
        return x


def imported(module):
    return bivy.from_torch(module, {"x": torch.randn(4, 3)}, torch.randn(4, 3), F.mse_loss)


def test_each_step_skips_its_own_layers_at_the_given_rate_on_any_workers(tmp_path, monkeypatch):
    traces, trace_one_way = [], tracing._trace_one_way
    monkeypatch.setattr(tracing, "_trace_one_way", lambda *args: traces.append(args) or trace_one_way(*args))
    module = Layers(lambda layer, x: x if torch.rand([]) < 0.25 else x + layer(x))
    model = imported(module)
    assert len(traces) == 4  # three of training, however many layers there are, and one in use

    x, y = torch.randn(6, 3), torch.randn(6, 3)
    ways = list(itertools.product([False, True], repeat=4))
    losses = []
    for skips in ways:
        module.step = lambda layer, x, skips=iter(skips): x if next(skips) else x + layer(x)  # noqa: B008
        losses.append(F.mse_loss(module(x), y).item())
    options = {"label": "y", "model": model, "lr": 0, "steps": 400, "log_every": 1, "verbose": False, "threads": 1}
    runs = [
        bivy.train({"x": x, "y": y}, out=tmp_path / str(count), workers=count, accumulate=count, **options)
        for count in (1, 2)
    ]
    alone, shared = (np.array([line["loss"] for line in run.metrics]) for run in runs)
    np.testing.assert_allclose(shared, alone, rtol=1e-5)
    distances = np.abs(alone[:, None] - losses)
    assert distances.min(1).max() < 1e-5
    np.testing.assert_allclose(np.array(ways)[distances.argmin(1)].mean(0), 0.25, atol=0.08)


@pytest.mark.parametrize(
    "step",
    [
        lambda layer, x: layer(x) if torch.rand(1).item() > 0.8 else x,
        lambda layer, x: layer(x).tanh() if torch.randn(()).abs() > 1 else layer(x * torch.tensor([1.0, 2, 3])).sin(),
    ],
    ids=["seldom run", "two ways"],
)
def test_a_branch_may_add_or_exchange_work(step):
    module = Layers(step, 3)
    x = torch.randn(5, 3)
    predicted = np.stack(imported(module).predict({"x": x}, verbose=False)["prediction"])
    np.testing.assert_allclose(predicted, module.eval()(x).detach(), atol=1e-5)


def test_a_branch_within_a_branch_is_refused():
    with pytest.raises(bivy.InputError, match="branch on a random number decides whether another is reached"):
        imported(Layers(lambda layer, x: x if torch.rand([]) < 0.2 and torch.rand([]) < 0.2 else layer(x), 1))


SEQ2SEQ = {"vocab_size": 20, "d_model": 8, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
SEQ2SEQ |= {"decoder_start_token_id": 1, "use_cache": False}
for side in ("encoder", "decoder"):
    SEQ2SEQ |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 8}


def bart():
    sizes = SEQ2SEQ | {"decoder_layers": 2, "encoder_layerdrop": 0.1, "decoder_layerdrop": 0.1}
    inputs = {"input_ids": torch.randint(3, 20, (4, 5)), "decoder_input_ids": torch.randint(3, 20, (4, 3))}
    return transformers.BartForConditionalGeneration(transformers.BartConfig(**sizes)), inputs, (4, 3)


def whisper():
    config = transformers.WhisperConfig(**SEQ2SEQ, num_mel_bins=4, max_source_positions=5)
    inputs = {"input_features": torch.randn(4, 4, 10), "decoder_input_ids": torch.randint(3, 20, (4, 3))}
    return transformers.WhisperForConditionalGeneration(config), inputs, (4, 3)


def wav2vec2():
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    sizes |= {"conv_dim": [4], "conv_stride": [3], "conv_kernel": [4], "num_conv_pos_embedding_groups": 2}
    config = transformers.Wav2Vec2Config(**sizes, num_conv_pos_embeddings=4, num_labels=20, apply_spec_augment=False)
    return transformers.Wav2Vec2ForSequenceClassification(config), {"input_values": torch.randn(4, 40)}, (4,)


@pytest.mark.parametrize("family", [bart, whisper, wav2vec2])
def test_families_with_layerdrop_import_and_train(family, tmp_path):
    module, inputs, shape = family()
    labels = torch.randint(3, 20, shape)
    model = bivy.from_torch(
        module, inputs, labels, lambda out, y: F.cross_entropy(out.logits.flatten(0, -2), y.flatten())
    )
    data = {**inputs, "y": labels}
    run = bivy.train(data, label="y", model=model, lr=0.02, steps=60, out=tmp_path, verbose=False, threads=1)
    assert run.evaluate(data, verbose=False)["loss"] < 1
