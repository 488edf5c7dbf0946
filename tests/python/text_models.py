"""Small models of real families, with random weights and their own tokenizers."""

import json

import pytest
import torch
import transformers

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
FAMILIES = {
    "bert": ("google-bert/bert-base-uncased", SMALL),
    "roberta": ("FacebookAI/roberta-base", SMALL),
    "xlm-roberta": ("FacebookAI/xlm-roberta-base", SMALL),
    "gpt2": ("openai-community/gpt2", {"n_embd": 16, "n_layer": 1, "n_head": 2}),
    "t5": ("google-t5/t5-small", {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2}),
    "distilbert": ("distilbert/distilbert-base-uncased", {"dim": 16, "n_layers": 1, "n_heads": 2, "hidden_dim": 32}),
    "mpnet": ("sentence-transformers/all-mpnet-base-v2", SMALL),
    "llama": ("HuggingFaceTB/SmolLM2-135M-Instruct", {**SMALL, "num_key_value_heads": 1, "head_dim": 8}),
}
WORDS = ["the", "a", "my", "card", "is", "was", "lost", "stolen", "late", "fee", "money", "rate", "good", "bad", "not"]


def of_family(family, folder):
    name, sizes = FAMILIES[family]
    try:
        config = transformers.AutoConfig.from_pretrained(name, **sizes)
        transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    except OSError:
        pytest.skip(f"{name} cannot be downloaded here")
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config, dtype=torch.float32).save_pretrained(folder)
    return folder


def own_bert(folder, kind=transformers.BertModel, **settings):
    """It knows WORDS, and needs no download."""
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    transformers.BertTokenizer({token: i for i, token in enumerate(vocabulary)}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"vocab_size": len(vocabulary), "max_position_embeddings": 64, "initializer_range": 0.2}
    kind(transformers.BertConfig(**SMALL, **sizes, **settings)).save_pretrained(folder)
    return folder


def add_sentence_settings(folder, longest, **pooling):
    modules = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    listed = [{"path": path, "type": f"sentence_transformers.models.{kind}"} for kind, path in modules.items()]
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    (folder / "modules.json").write_text(json.dumps(listed))
    (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": longest}))
    return folder
