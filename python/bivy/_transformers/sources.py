"""Loads a model, its tokenizer and its sentence-transformers settings, from a folder or by name."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto
from transformers.utils import cached_file

from bivy._errors import InputError

# By the keys of a Pooling module's config.json, in the order in which their results are joined.
_POOLINGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


@dataclass
class Sentences:
    """How a text becomes one vector. The defaults are what sentence-transformers does with a plain model."""

    poolings: list[str] = field(default_factory=lambda: ["mean"])
    normalizes: bool = False
    lower_case: bool = False
    longest: int | None = None
    files: dict[str, str] = field(default_factory=dict)
    """The files that said so, by their paths in the folder."""


@contextlib.contextmanager
def _loading(what: str, name: str) -> Iterator[None]:
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f'cannot load the {what} of "{name}": {reason.rstrip(".")}. '
            "Give a folder that save_pretrained wrote, or a name on the Hugging Face Hub that this machine can reach."
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)


def is_classifier(class_name: str) -> bool:
    return class_name.endswith("ForSequenceClassification")


def load_model(name: str) -> tuple[Any, bool]:
    """The model, with its family's head for classes where it can have one, and whether that head was trained."""
    with _loading("model", name), torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # for the layers that a new head has before its last
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        has_head = any(map(is_classifier, config.architectures or ()))
        has_kind = config.model_type in modeling_auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES
        if has_head or (has_kind and not config.is_encoder_decoder):
            kind = transformers.AutoModelForSequenceClassification
        else:
            kind = transformers.AutoModelForTextEncoding if config.is_encoder_decoder else transformers.AutoModel
        model, found = kind.from_pretrained(
            name, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
    body = "" if model.base_model is model else f"{model.base_model_prefix}."
    lacking = sorted(key for key in found["missing_keys"] if has_head or (key.startswith(body) and "pooler" not in key))
    if lacking:
        raise InputError(f'the weights of "{name}" lack "{lacking[0]}". Copy the whole model again.')
    return model, has_head


def load_tokenizer(name: str) -> Any:
    with _loading("tokenizer", name):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    # Without its files, transformers makes one that knows next to nothing but the special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_tokens) + 1:
        raise InputError(f'"{name}" has no tokenizer. Save the one that it was trained with there, by save_pretrained.')
    return tokenizer


def load_sentences(name: str) -> Sentences:
    sentences = Sentences()

    def read(path: str) -> Any:
        found = cached_file(name, path, _raise_exceptions_for_missing_entries=False)
        if not found:
            return {}
        sentences.files[path] = Path(found).read_text(encoding="utf-8-sig")
        return json.loads(sentences.files[path])

    with _loading("sentence-transformers settings", name):
        for module in read("modules.json"):
            kind = module["type"].rpartition(".")[2]
            if kind == "Transformer" and not module["path"]:
                settings = read("sentence_bert_config.json")
                sentences.longest = settings.get("max_seq_length")
                sentences.lower_case = bool(settings.get("do_lower_case"))
            elif kind == "Pooling":
                sentences.poolings = _poolings_in(read(f"{module['path']}/config.json"))
            elif kind == "Normalize":
                sentences.normalizes = True
            else:
                raise InputError(f'"{name}" has a sentence-transformers module {kind}, which Bivy cannot import.')
        if sentences.files and read("config_sentence_transformers.json").get("default_prompt_name"):
            raise InputError(
                f'"{name}" puts a prompt before each text, which Bivy does not. '
                "Put it in your texts, and remove default_prompt_name from config_sentence_transformers.json."
            )
    return sentences


def _poolings_in(settings: dict[str, Any]) -> list[str]:
    named = settings.get("pooling_mode") or [mode for key, mode in _POOLINGS.items() if settings.get(key)]
    modes = [named] if isinstance(named, str) else list(named)
    if not modes or not set(modes) <= set(_POOLINGS.values()):
        raise ValueError(f"its pooling is {modes}")
    return modes
