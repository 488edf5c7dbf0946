"""from_transformers."""

import copy
import json
import os
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers
from tokenizers import Tokenizer, normalizers

from bivy._errors import InputError
from bivy._model import Model
from bivy._torch import classifier
from bivy._torch.importer import from_torch
from bivy._transformers import sources
from bivy._transformers.reader import PADDING, Reader, last_layer

# A model that allows more tokens gets this many, unless the job or its sentence-transformers settings ask for them.
_USUAL_LONGEST = 1024
_MOST_TOKENS = 32768
_EXAMPLES = ["A short text.", "And one that has a few more words.", "Third", "Four, 4"]
_EXAMPLE_TOKENS = 12


def from_transformers(name_or_module: Any, tokenizer: Any = None) -> Model:
    """Imports a Hugging Face model with its tokenizer, so that it takes raw text. docs/text.md is the manual.

    As it is, the model classifies if it has a trained head for that, and otherwise embeds. Training gives it the head
    that the label needs.

    Args:
        name_or_module: A name on the Hub, a folder, or a loaded model, which is left as it was.
        tokenizer: A name, a folder or a loaded tokenizer. Without it, the model's own.
    """
    if isinstance(name_or_module, str | os.PathLike):
        name = os.fspath(name_or_module)
        model, has_trained_head = sources.load_model(name)
    elif isinstance(name_or_module, transformers.PreTrainedModel):
        model, name = name_or_module, name_or_module.name_or_path
        has_trained_head = last_layer(model) is not None
    else:
        raise InputError(
            f"from_transformers needs a name, a folder or a PreTrainedModel, but got a {type(name_or_module).__name__}."
        )
    if model.main_input_name != "input_ids" or "vision_config" in model.config.sub_configs:
        raise InputError(f"{type(model).__name__} is not a model of text alone. Import it with bivy.from_torch.")
    tokenizer = _own_tokenizer(tokenizer or name, model)
    sentences = sources.load_sentences(name) if name else sources.Sentences()
    limit = max(_limit_of(model, tokenizer), sentences.longest or 0)
    reader = Reader(model, sentences, tokenizer.pad_token_id, "token_type_ids" in tokenizer.model_input_names)
    # GPT-2 and its like find a text's last token by this id.
    with mock.patch.multiple(model.config, create=True, pad_token_id=tokenizer.pad_token_id):
        files = sentences.files | _files_of(model, tokenizer)
        with mock.patch.multiple(model.config, create=True, use_cache=False, return_dict=True):
            imported = from_torch(
                reader, {"tokens": _example(tokenizer)}, padding={"tokens": PADDING}, max_length=limit
            )

    head = last_layer(model)
    design = {
        "longest": sentences.longest or min(limit, _USUAL_LONGEST),
        "limit": limit,
        "head": head[0] if head else "classifier",
        "features": head[1].in_features if head else _embedding_width(model, sentences),
        "has_bias": head is None or head[1].bias is not None,
        "has_trained_head": has_trained_head,
        "classifies": has_trained_head and _scores_are_of_classes(model.config),
        "classes": classifier.class_names(model) if has_trained_head else [],
        "body": "" if model.base_model is model else f"{model.base_model_prefix}.",
        "body_class": type(model.base_model).__name__,
        "classifier_class": type(model).__name__ if head else "",
        "unsaved": sorted(dict(model.named_buffers()).keys() - model.state_dict().keys()),
        "files": files,
    }
    text = {"tokenizer": _definition_of(tokenizer, sentences), "design": json.dumps(design)}
    imported._conventions = {**imported._conventions, "text": text}
    return imported


def _scores_are_of_classes(config: Any) -> bool:
    return bool(
        config.num_labels > 1 and getattr(config, "problem_type", None) in (None, "single_label_classification")
    )


def _embedding_width(model: Any, sentences: sources.Sentences) -> int:
    return int(model.config.hidden_size) * len(sentences.poolings)


def _own_tokenizer(given: Any, model: Any) -> Any:
    """A copy that pads, on the right."""
    if not given:
        raise InputError("the model was not loaded from anywhere, so its tokenizer is unknown. Pass tokenizer=.")
    is_name = isinstance(given, str | os.PathLike)
    tokenizer = sources.load_tokenizer(os.fspath(given)) if is_name else copy.deepcopy(given)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"{type(tokenizer).__name__} runs in Python. Give a tokenizer that has a tokenizer.json.")
    rows = model.get_input_embeddings().weight.shape[0]
    if len(tokenizer) > rows:
        raise InputError(
            f"the tokenizer has {len(tokenizer):,} tokens, and the model knows {rows:,}. "
            "Give the model's own tokenizer, or call resize_token_embeddings."
        )
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token or tokenizer.unk_token or tokenizer.convert_ids_to_tokens(0)
    tokenizer.padding_side = "right"
    return tokenizer


def _limit_of(model: Any, tokenizer: Any) -> int:
    """The most tokens that the model has positions for."""
    positions = getattr(model.config, "max_position_embeddings", None) or -1
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    # RoBERTa counts positions from beyond the id of its padding.
    if getattr(table, "padding_idx", None) is not None:
        positions -= table.padding_idx + 1  # type: ignore[union-attr]
    return int(min(tokenizer.model_max_length, positions if positions > 0 else _MOST_TOKENS, _MOST_TOKENS))


def _example(tokenizer: Any) -> torch.Tensor:
    batch = tokenizer(_EXAMPLES, padding="max_length", truncation=True, max_length=_EXAMPLE_TOKENS, return_tensors="pt")
    tokens = torch.stack([batch["input_ids"], torch.zeros_like(batch["input_ids"])], 2)
    return tokens.masked_fill(batch["attention_mask"][..., None] == 0, PADDING).int()


def _definition_of(tokenizer: Any, sentences: sources.Sentences) -> str:
    backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    backend.no_padding()
    backend.enable_truncation(_USUAL_LONGEST, direction=tokenizer.truncation_side)  # the engine keeps only the side
    if sentences.lower_case:
        backend.normalizer = normalizers.Sequence(list(filter(None, [normalizers.Lowercase(), backend.normalizer])))
    return str(backend.to_str())


def _files_of(model: Any, tokenizer: Any) -> dict[str, str]:
    """What an exported folder needs beside the weights and tokenizer.json."""
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        settings = Path(folder, "tokenizer_config.json").read_text(encoding="utf-8")
    return {"config.json": model.config.to_json_string(), "tokenizer_config.json": settings}
