"""Hugging Face models on raw text, beside transformers itself."""

import json
import random
import sys

import numpy as np
import openai
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
import transformers

import bivy
import text_models
from program import Bivy
from serving import Server

QUIET = {"verbose": False}
PLAIN_SGD = {"optimizer": "sgd", "lr": 0.1, "schedule": "constant", "shuffle": False, "batch": 8, "steps": 3}


def tickets(count):
    draw = random.Random(0)
    texts = [" ".join(draw.choices(text_models.WORDS, k=draw.randint(1, 20))) for _ in range(count)]
    topics = ["lost" if "lost" in text else "fee" if "fee" in text else "other" for text in texts]
    lengths = [100.5 + len(text.split()) for text in texts]
    return pd.DataFrame({"text": texts, "reply": texts[::-1], "topic": topics, "minutes": lengths})


def tokens_of(folder, *columns, **options):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer(*map(list, columns), padding=True, truncation=True, return_tensors="pt", **options)


def mean_pooled(model, batch):
    mask = batch["attention_mask"][..., None]
    return (model(**batch)[0] * mask).sum(1) / mask.sum(1)


def embeddings_by_transformers(folder, texts, longest=24):
    with torch.no_grad():
        model = transformers.AutoModel.from_pretrained(folder)
        return F.normalize(mean_pooled(model, tokens_of(folder, texts, max_length=longest))).numpy()


def scores_by_transformers(folder, *columns):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    with torch.no_grad():
        return model(**tokens_of(folder, *columns)).logits, model.config


def losses_of(run):
    return [line["loss"] for line in run.metrics if "loss" in line]


def sgd_losses(model, rows, loss_of):
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.1), []
    for first in (0, 8, 16):
        loss = loss_of(rows[first : first + 8])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BIVY_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
        yield folder


@pytest.fixture
def shell(program, tmp_path, cache):
    shell = Bivy(program, tmp_path)
    shell.environment["BIVY_CACHE"] = str(cache)
    yield shell
    shell.close()


@pytest.fixture(scope="module")
def sentences(tmp_path_factory):
    folder = text_models.own_bert(tmp_path_factory.mktemp("sentences"))
    return text_models.add_sentence_settings(folder, 24, pooling_mode_mean_tokens=True)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    """Its classes are not in the order of their names."""
    names = dict(enumerate(["other", "lost", "fee"]))
    kind = transformers.BertForSequenceClassification
    folder = text_models.own_bert(tmp_path_factory.mktemp("classifier"), kind, id2label=names)
    return folder, bivy.from_transformers(folder)


def test_a_column_is_embedded_as_its_folder_says(shell, sentences):
    rows = tickets(300)
    rows.loc[:3, "text"] = ["", "card " * 5000, "NA", 'a "card",\nlost']
    rows.rename(columns={"text": "body"}).to_csv(shell.folder / "rows.csv", index=False)
    expected = embeddings_by_transformers(sentences, rows.text)
    # Once it has been imported, it needs no Python.
    for options, variables in (((), {}), (("--workers", 2), {"BIVY_PYTHON": "/bin/false"})):
        shell("predict", f"hf:{sentences}", "rows.csv", "--text", "body", "--out", "out.parquet", *options, **variables)
        written = pd.read_parquet(shell.folder / "out.parquet")
        assert list(written) == ["embedding"]
        np.testing.assert_allclose(np.stack(written.embedding), expected, atol=1e-5)
    shell.refuses("predict", f"hf:{sentences}", "rows.csv", "--out", "o.csv", saying=['no column "text"', "--text"])


def test_openais_client_gets_embeddings(shell, sentences):
    server = Server(shell, f"hf:{sentences}")
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{server.port}/v1", api_key="none", max_retries=0)
    texts = ["my card is lost", "", "fee " * 100]
    expected = embeddings_by_transformers(sentences, texts)
    assert [model.id for model in client.models.list()] == ["m"]
    for options in ({}, {"encoding_format": "float"}):
        answer = client.embeddings.create(model="m", input=texts, **options)
        np.testing.assert_allclose([item.embedding for item in answer.data], expected, atol=1e-5)
        assert answer.usage.prompt_tokens == 6 + 2 + 24
    np.testing.assert_allclose(server.predict([texts[0], None]), expected[:2], atol=1e-5)
    with pytest.raises(openai.NotFoundError, match="there is no model"):
        client.embeddings.create(model="another", input="a")
    for mistake, words in (({"input": ["a", None]}, "item 2"), ({"input": "a", "dimensions": 3}, "16 numbers")):
        with pytest.raises(openai.BadRequestError, match=words):
            client.embeddings.create(model="m", **mistake)


def test_fine_tuning_gives_one_answer_in_predict_the_server_and_transformers(shell, sentences):
    rows = tickets(600)
    rows.to_csv(shell.folder / "rows.csv", index=False)
    run = shell.train("rows.csv", "--label", "topic", "--model", f"hf:{sentences}", "--lr", 0.01, "--workers", 2)
    assert run.job()["schedule"]["name"] == "linear"
    assert shell.evaluate(run, "rows.csv")["accuracy"] > 0.95
    scored = pd.read_csv(shell.predict(run, "rows.csv"))
    served = pd.DataFrame(Server(shell, run).predict(rows.text.tolist()))
    pd.testing.assert_frame_equal(served, scored, atol=1e-5)
    rows.text.rename("body").to_csv(shell.folder / "bodies.csv", index=False)
    pd.testing.assert_frame_equal(pd.read_csv(shell.predict(run, "bodies.csv", "--text", "body")), scored)
    later = shell.train("rows.csv", "--init-from", run, "--steps", 1, "--lr", 1e-6, out="later")
    assert shell.evaluate(later, "rows.csv")["accuracy"] > 0.95

    for _ in range(2):
        shell("export", run, "--format", "transformers", "--out", "exported")
    scores, config = scores_by_transformers(shell.folder / "exported", rows.text)
    names = [f"probability_{config.id2label[i]}" for i in range(3)]
    np.testing.assert_allclose(scores.softmax(1), scored[names], atol=1e-4)
    shell.refuses("export", run, "--format", "transformers", "--out", sentences, saying=["no earlier export"])
    shell.refuses("export", run, "--out", "model.onnx", saying=["--format transformers"])


def test_a_trained_head_classifies_as_it_is(classifier):
    (folder, model), rows = classifier, tickets(50)
    scored = model.predict(rows, text=["text", "reply"], **QUIET)
    expected = scores_by_transformers(folder, rows.text, rows.reply)[0].softmax(1)
    np.testing.assert_allclose(
        scored[["probability_other", "probability_lost", "probability_fee"]], expected, atol=1e-5
    )
    accuracy = model.evaluate(rows, text=["text", "reply"], label="topic", **QUIET)["accuracy"]
    assert accuracy == pytest.approx((scored.prediction == rows.topic).mean())


@pytest.mark.parametrize(("workers", "columns"), [(1, ["text"]), (2, ["text", "reply"])])
def test_the_first_losses_are_pytorchs(classifier, tmp_path, workers, columns):
    (folder, model), rows = classifier, tickets(24)
    job = {"label": "topic", "text": columns, "workers": workers, "set": {"model.dropout": 0}, "log_every": 1}
    run = bivy.train(rows, model=model, out=tmp_path, **job, **PLAIN_SGD, **QUIET)
    net = transformers.AutoModelForSequenceClassification.from_pretrained(folder)

    def loss_of(batch):
        labels = torch.tensor([["other", "lost", "fee"].index(topic) for topic in batch.topic])
        return net(**tokens_of(folder, *(batch[column] for column in columns)), labels=labels).loss

    assert losses_of(run) == pytest.approx(sgd_losses(net, rows, loss_of), rel=1e-4)
    trained = net.classifier.weight.clone()
    run.load_into(net)
    torch.testing.assert_close(net.classifier.weight, trained, atol=1e-4, rtol=0)


def test_pairs_are_learnt_against_the_rest_of_their_batch(sentences, tmp_path):
    rows = tickets(24)
    job = {"text": ["text", "reply"], "workers": 2, "set": {"model.dropout": 0}, "log_every": 1}
    run = bivy.train(rows, model=f"hf:{sentences}", out=tmp_path / "run", **job, **PLAIN_SGD, **QUIET)
    net = transformers.AutoModel.from_pretrained(sentences)

    def loss_of(batch):
        a, b = (F.normalize(mean_pooled(net, tokens_of(sentences, texts))) for texts in (batch.text, batch.reply))
        return F.cross_entropy(20 * a @ b.T, torch.arange(8))

    assert losses_of(run) == pytest.approx(sgd_losses(net, rows, loss_of), rel=1e-3)
    run.export(tmp_path / "exported", "transformers")
    assert json.loads((tmp_path / "exported/1_Pooling/config.json").read_text())["pooling_mode_mean_tokens"]
    vectors = np.stack(run.predict(rows, text="reply", **QUIET).embedding)
    np.testing.assert_allclose(vectors, embeddings_by_transformers(tmp_path / "exported", rows.reply), atol=1e-5)


def test_an_amount_is_exported_in_its_own_units(classifier, tmp_path):
    rows = tickets(100)
    run = bivy.train(rows, model=classifier[1], label="minutes", steps=5, out=tmp_path / "run", **QUIET)
    run.export(tmp_path / "exported", "transformers")
    scores, config = scores_by_transformers(tmp_path / "exported", rows.text)
    assert config.problem_type == "regression"
    assert 100 < scores.mean() < 121
    np.testing.assert_allclose(scores[:, 0], run.predict(rows, **QUIET).prediction, atol=1e-3)


def test_several_labels_share_a_head(classifier, tmp_path):
    rows = tickets(100).assign(late=lambda t: t.text.str.contains("late"), bad=lambda t: t.text.str.contains("bad"))
    run = bivy.train(rows, model=classifier[1], label=["late", "bad"], steps=5, out=tmp_path / "run", **QUIET)
    assert set(run.evaluate(rows, **QUIET)["labels"]) == {"late", "bad"}
    run.export(tmp_path / "exported", "transformers")
    scores, config = scores_by_transformers(tmp_path / "exported", rows.text)
    assert (config.problem_type, config.id2label) == ("multi_label_classification", {0: "late", 1: "bad"})
    scored = run.predict(rows, **QUIET)[["probability_late_true", "probability_bad_true"]]
    np.testing.assert_allclose(scores.sigmoid(), scored, atol=1e-5)


def test_what_cannot_be_imported_is_named(shell, tmp_path):
    (tmp_path / "rows.csv").write_text("text\na\n")
    scoring = ("rows.csv", "--out", "out.csv")
    shell.refuses("predict", "hf:./nowhere", *scoring, saying=["there is no folder"])
    shell.refuses("predict", "hf:a/b", *scoring, saying=["BIVY_PYTHON"], BIVY_PYTHON=sys.executable, PYTHONPATH="")
    with pytest.raises(bivy.InputError, match="cannot load the model"):
        bivy.from_transformers(tmp_path)
    folder = text_models.own_bert(tmp_path / "bare")
    for file in folder.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(bivy.InputError, match="has no tokenizer"):
        bivy.from_transformers(folder)


def varied_strings(count):
    pieces = [
        *[
            "card",
            "Don't",
            "U.S.A.",
            "3.14",
            "naïve",
            "CAFÉ",
            "e\u0301",
            "Straße",
            "İ",
            "ǅ",
            "ﬁ",
            "\uff21\uff11",
            "½",
            "привет",
        ],
        *[
            "你好世界",
            "こんにちは",
            "한국어",
            "مرحبا",
            "नमस्ते",
            "ไทย",
            "😀",
            "👩‍👩‍👧",
            "🇫🇷",
            "[CLS]",
            "<s>",
            "</s>",
            "<mask>",
        ],
        *["<|endoftext|>", " ", "  ", "\t", "\n", "\r\n", "\u00a0", "\u200b", "\x00", "\x7f", "x" * 150, '"', ","],
    ]
    draw = random.Random(0)

    def piece():
        return draw.choice(pieces) if draw.random() < 0.9 else chr(draw.randrange(0x20, 0xD800))

    lengths = [0, 1, 700, 20_000, *(draw.randint(0, 30) for _ in range(count - 4))]
    return ["".join(piece() + draw.choice(["", " "]) for _ in range(length)) for length in lengths]


SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    "family",
    ["gpt2", *(pytest.param(name, marks=SLOW) for name in text_models.FAMILIES if name != "gpt2")],
)
def test_a_family_gives_its_own_tokens_and_vectors(shell, family):
    folder = text_models.of_family(family, shell.folder / family)
    bivy.from_transformers(folder).save(shell.folder / "model.bivy")
    texts = varied_strings(10_000)
    pd.DataFrame({"text": texts}).to_parquet(shell.folder / "rows.parquet")
    shell("transform", "model.bivy", "rows.parquet", "--max-length", 128, "--out", "ids.parquet")
    expected = transformers.AutoTokenizer.from_pretrained(folder)(texts, truncation=True, max_length=128)["input_ids"]
    assert [ids.tolist() for ids in pd.read_parquet(shell.folder / "ids.parquet").text] == expected

    vectors = np.stack(bivy.load(shell.folder / "model.bivy").predict({"text": texts[:40]}, **QUIET).embedding)
    assert np.isfinite(vectors).all()
    net = transformers.AutoModel.from_pretrained(folder)
    with torch.no_grad():
        theirs = mean_pooled(net.encoder if family == "t5" else net, tokens_of(folder, texts[4:40]))
    has_tokens = [len(ids) > 0 for ids in expected[4:40]]
    np.testing.assert_allclose(vectors[4:][has_tokens], theirs[has_tokens], atol=1e-4)
