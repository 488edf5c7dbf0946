"""Fine-tunes Hugging Face's DistilBERT as a text classifier.

    python examples/torch_distilbert.py [REVIEWS.csv]

REVIEWS.csv has the columns `text` and `sentiment`. Without it, a few made-up reviews stand in.
"""

import sys
from typing import Any

import pandas as pd
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import bivy

NAME = "distilbert/distilbert-base-uncased"
VERDICTS = {"good": ["wonderful", "a delight", "superb", "very moving"], "bad": ["awful", "a bore", "dull", "a mess"]}


def made_up() -> pd.DataFrame:
    rows = [
        (f"The {subject} was {verdict}.", sentiment)
        for subject in ("film", "acting", "plot", "music")
        for sentiment, verdicts in VERDICTS.items()
        for verdict in verdicts
    ]
    return pd.DataFrame(rows, columns=["text", "sentiment"])


def loss(output: Any, classes: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.cross_entropy(output.logits, classes)


def main() -> None:
    reviews = pd.read_csv(sys.argv[1]) if len(sys.argv) > 1 else made_up()
    classes, names = pd.factorize(reviews["sentiment"])
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    net = AutoModelForSequenceClassification.from_pretrained(NAME, num_labels=len(names))

    # Every row gets the same length, which the imported model keeps.
    tokens = tokenizer(list(reviews["text"]), padding=True, truncation=True, max_length=128, return_tensors="np")
    columns = {name: tokens[name] for name in ("input_ids", "attention_mask")}
    model = bivy.from_torch(net, {name: column[:4] for name, column in columns.items()}, classes[:4], loss)
    epochs = 3 if len(reviews) > 1000 else 8
    run = bivy.train({**columns, "class": classes}, label="class", model=model, epochs=epochs, batch=8, lr=5e-5)
    run.load_into(net)

    for text in ("I loved every minute.", "What a waste of an evening."):
        with torch.no_grad():
            chances = net.eval()(**tokenizer(text, return_tensors="pt")).logits[0].softmax(0)
        print(f"{text} {names[int(chances.argmax())]} ({chances.max():.2f})")


if __name__ == "__main__":
    main()
