"""Names for a Keras model's weights, and putting trained values back."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np

from bivy._arrays import Array
from bivy._errors import InputError


def as_array(tensor: Any) -> Array:
    """A copy of a back end's tensor, or of a variable's value."""
    return np.array(keras.ops.convert_to_numpy(tensor))


def automatic_stem(layer: keras.Layer) -> str | None:
    """Gives "dense" for a layer that Keras called "dense_7", and None for one that its author named."""
    stem = re.sub(r"_\d+$", "", layer.name)
    # Bidirectional puts these before the names of its two copies.
    bare = re.sub(r"^(forward_|backward_)+", "", stem)
    return stem if bare.replace("_", "") == type(layer).__name__.replace("_", "").lower() else None


def named_layers(parent: keras.Layer, prefix: str = "") -> Iterator[tuple[str, keras.Layer]]:
    """Every layer below `parent` with its path, inner layers first.

    Keras numbers unnamed layers across the whole process. Here they count from 0 within their parent, so that a model
    built a second time has the same paths.
    """
    if isinstance(parent, keras.Model):
        children = parent.layers
    else:
        children = parent._flatten_layers(include_self=False, recursive=False)
    taken: Counter[str] = Counter()
    for child in children:
        stem = automatic_stem(child) or child.name
        path = prefix + (f"{stem}_{taken[stem]}" if taken[stem] else stem)
        taken[stem] += 1
        yield from named_layers(child, path + "/")
        yield path, child


def named_weights(model: keras.Model) -> dict[str, keras.Variable]:
    """Each weight once, under the first path that leads to it."""
    named: dict[str, keras.Variable] = {}
    seen: set[int] = set()
    for path, layer in named_layers(model):
        for weight in layer.weights:
            if id(weight) not in seen:
                seen.add(id(weight))
                named[f"{path}/{weight.name}"] = weight
    return named


def load_into(weights: Mapping[str, Array], model: keras.Model) -> None:
    """Gives `model` the trained values. If any does not fit, it changes nothing."""
    if not model.built:
        raise InputError("This Keras model has no weights yet. Start it with a keras.Input, or call its build().")
    targets = named_weights(model)
    faults = [f'the model has no "{name}"' for name in weights if name not in targets]
    for name, target in targets.items():
        if name not in weights:
            faults.append(f'the run has no "{name}"')
        elif weights[name].shape != tuple(target.shape):
            faults.append(f'"{name}" is {weights[name].shape} in the run, but {tuple(target.shape)} in the model')
    if faults:
        shown = "; ".join(faults[:5]) + (f"; and {len(faults) - 5} more" if len(faults) > 5 else "")
        raise InputError(f"The weights do not fit: {shown}. Build the model as it was built for from_keras.")
    for name, target in targets.items():
        target.assign(np.array(weights[name], dtype=target.dtype))
    for _, layer in named_layers(model):
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()  # It computes with a copy of its weights.
