"""A Hugging Face model as one module, from which the engine makes a model for any task."""

from collections.abc import Callable
from typing import Any
from unittest import mock

import torch

from bivy._transformers.sources import Sentences, is_classifier

PADDING = -1


def _weighted_mean(states: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return (states * weights).sum(1) / weights.sum(1)


# From [rows, tokens, width], and a mask of [rows, tokens, 1] in which each row's tokens come first.
_POOL: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "cls": lambda states, _: states[:, 0],
    "max": lambda states, mask: states.masked_fill(mask == 0, -1e9).amax(1),
    "mean": _weighted_mean,
    "mean_sqrt_len_tokens": lambda states, mask: (states * mask).sum(1) / mask.sum(1).sqrt(),
    "weightedmean": lambda states, mask: _weighted_mean(states, mask * mask.cumsum(1)),
    "lasttoken": lambda states, mask: _weighted_mean(states, mask * (mask.cumsum(1) == mask.sum(1, keepdim=True))),
}


def last_layer(model: Any) -> tuple[str, torch.nn.Linear] | None:
    """The one that gives a classifier's scores."""
    if not is_classifier(type(model).__name__):
        return None
    body = set(model.base_model.modules())
    head = [(name, layer) for name, layer in model.named_modules() if layer not in body]
    return [(name, layer) for name, layer in head if isinstance(layer, torch.nn.Linear)][-1]


class Reader(torch.nn.Module):
    """Takes each token's id and type. Gives the text's embedding, and beside it what the head's last layer takes.

    The weights keep the names that they have in the model.
    """

    def __init__(self, model: Any, sentences: Sentences, padding_id: int, takes_types: bool) -> None:
        super().__init__()
        self._modules, self._parameters, self._buffers = model._modules, model._parameters, model._buffers
        self.training = model.training
        object.__setattr__(self, "_model", model)  # not as a layer, which would add to the names
        self._sentences, self._padding_id, self._takes_types = sentences, padding_id, takes_types

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        ids, types = tokens.long().unbind(2)
        # Some tokenizers give nothing for an empty text, and attention needs something to attend to.
        mask = (ids != PADDING) | (torch.arange(ids.shape[1]) == 0)
        inputs = {"input_ids": ids.masked_fill(ids == PADDING, self._padding_id), "attention_mask": mask.long()}
        if self._takes_types:
            inputs["token_type_ids"] = types.clamp(min=0)
        states, features = self._run(inputs)
        embedding = torch.cat([_POOL[mode](states, mask[..., None].float()) for mode in self._sentences.poolings], 1)
        unit = torch.nn.functional.normalize(embedding, dim=1) if self._sentences.normalizes else embedding
        return torch.cat([unit, embedding if features is None else features], 1)

    def _run(self, inputs: dict[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor | None]:
        model, head = self._model, last_layer(self._model)
        if head is None:
            return model.base_model.forward(**inputs)[0], None
        states: list[torch.Tensor] = []
        with (
            model.base_model.register_forward_hook(lambda _module, _inputs, result: states.append(result[0])),
            mock.patch.object(head[1], "forward", lambda features: features),
        ):
            features = model.forward(**inputs)[0]
        return states[0], features
