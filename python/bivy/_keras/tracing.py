"""Records what a function of keras.ops does, by calling it on symbolic tensors."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import keras
from keras import tree

from bivy._keras.values import Tensor, UnsupportedError

_PATCHING = threading.Lock()


@contextlib.contextmanager
def _symbols_on_the_right() -> Iterator[None]:
    """Lets `array * symbol` reach the symbol's own operator, as it must in Keras's L2 and Huber.

    Otherwise JAX and NumPy try to make an array of the symbol, and Keras raises an error.
    """
    with _PATCHING:
        conversion = keras.KerasTensor.__jax_array__
        del keras.KerasTensor.__jax_array__
        keras.KerasTensor.__array_ufunc__ = None
        try:
            yield
        finally:
            keras.KerasTensor.__jax_array__ = conversion
            del keras.KerasTensor.__array_ufunc__


def _nodes_behind(symbols: Any, known: Iterable[int]) -> list[Any]:
    """The calls that made `symbols`, each after those it needs."""
    done, nodes = set(known), []

    def visit(symbol: Any) -> None:
        if isinstance(symbol, keras.KerasTensor) and id(symbol) not in done:
            operation, index, _ = getattr(symbol, "_keras_history", (None, 0, 0))
            if operation is None:
                raise UnsupportedError("it uses a symbolic tensor that is not among its inputs")
            node = operation._inbound_nodes[index]
            done.update(map(id, node.outputs))
            for needed in node.input_tensors:
                visit(needed)
            nodes.append(node)

    for symbol in tree.flatten(symbols):
        visit(symbol)
    return nodes


def record(function: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, list[Any], dict[int, Tensor]]:
    """The symbolic results, the calls that made them, and the tensors among the arguments by their symbol's id."""
    known: dict[int, Tensor] = {}

    def symbolic(x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        symbol = keras.KerasTensor([n if isinstance(n, int) else None for n in x.value.shape], x.value.dtype)
        known[id(symbol)] = x
        return symbol

    symbolic_args, symbolic_kwargs = tree.map_structure(symbolic, (args, kwargs))
    try:
        with _symbols_on_the_right():
            results = function(*symbolic_args, **symbolic_kwargs)
    except Exception as error:
        name = getattr(function, "__name__", type(function).__name__)
        reason = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise UnsupportedError(
            f"{name} cannot be traced ({type(error).__name__}: {reason}). Write it with keras.ops alone"
        ) from error
    return results, _nodes_behind(results, known), known
