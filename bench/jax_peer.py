"""The workloads as JAX's users would write them: the whole step in one jitted function that donates its state.

usage: jax_peer.py WORKLOAD fp32|bf16. For each line of input, a number of steps, it prints their median milliseconds.
"""

import itertools
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from harness import serve_steps

Array = Any
Tree = Any
Training = tuple[Callable[[Tree, Tree], Tree], Tree, Tree]
"""A step from a state and a batch to the next state; the first state; a batch."""


class Models:
    def __init__(self, precision: str) -> None:
        self.type = jnp.bfloat16 if precision == "bf16" else jnp.float32
        self.random = np.random.default_rng(0)

    def normal(self, *shape: int, spread: float = 1) -> Array:
        return jnp.asarray(self.random.standard_normal(shape, np.float32) * np.float32(spread))

    def classes(self, count: int, *shape: int) -> Array:
        return jnp.asarray(self.random.integers(count, size=shape))

    def layers(self, *widths: int) -> Tree:
        return [(self.normal(i, o, spread=i**-0.5), jnp.zeros(o)) for i, o in itertools.pairwise(widths)]

    def through(self, layers: Tree, x: Array, activation: Callable[[Array], Array] = jax.nn.relu) -> Array:
        for depth, (weight, bias) in enumerate(layers):
            x = (activation(x) if depth else x).astype(self.type) @ weight.astype(self.type) + bias.astype(self.type)
        return x

    def mlp(self) -> Training:
        batch = self.normal(256, 784), self.classes(10, 256)
        return *adam(lambda p, b: cross_entropy(self.through(p, b[0]), b[1]), self.layers(784, 512, 256, 10)), batch

    def resnet20(self) -> Training:
        def unit(side: int, channels: int, outputs: int) -> Tree:
            return self.normal(side, side, channels, outputs, spread=channels**-0.5 / side), affine(outputs)

        def apply(unit: Tree, x: Array, stride: int = 1) -> Array:
            operands = x.astype(self.type), unit[0].astype(self.type)
            layouts = "NHWC", "HWIO", "NHWC"
            y = jax.lax.conv_general_dilated(*operands, (stride, stride), "SAME", dimension_numbers=layouts)
            return normed(unit[1], y, (0, 1, 2))

        def loss(weights: Tree, batch: Tree) -> Array:
            x = jax.nn.relu(apply(weights["stem"], batch[0]))
            for first, second, shortcut in weights["blocks"]:
                inner = jax.nn.relu(apply(first, x, 2 if shortcut else 1))
                x = jax.nn.relu(apply(second, inner) + (apply(shortcut, x, 2) if shortcut else x))
            return cross_entropy(self.through(weights["head"], x.mean((1, 2))), batch[1])

        def step(state: Tree, batch: Tree) -> Tree:
            velocity = jax.tree.map(lambda v, g: 0.9 * v + g, state[1], jax.grad(loss)(state[0], batch))
            return jax.tree.map(lambda w, v: w - 0.05 * v, state[0], velocity), velocity

        pairs = itertools.pairwise([16] * 4 + [32] * 3 + [64] * 3)
        blocks = [(unit(3, i, o), unit(3, o, o), unit(1, i, o) if o > i else None) for i, o in pairs]
        weights = {"stem": unit(3, 3, 16), "blocks": blocks, "head": self.layers(64, 10)}
        return step, (weights, zeros(weights)), (self.normal(64, 32, 32, 3), self.classes(10, 64))

    def transformer(self) -> Training:
        def loss(weights: Tree, batch: Tree) -> Array:
            tokens, positions, layers, last_norm, head = weights
            x = tokens[batch[0]] + positions
            for norm, project, mix, feed_norm, feed in layers:
                heads = self.through(project, normed(norm, x, -1)).reshape(16, 128, 3, 4, 64)
                attended = jax.nn.dot_product_attention(*jnp.unstack(heads, axis=2), is_causal=True)
                x += self.through(mix, attended.reshape(x.shape))
                x += self.through(feed, normed(feed_norm, x, -1), lambda h: jax.nn.gelu(h, approximate=False))
            return cross_entropy(self.through(head, normed(last_norm, x, -1)), batch[1])

        layers = [
            (affine(256), self.layers(256, 768), self.layers(256, 256), affine(256), self.layers(256, 1024, 256))
            for _ in range(4)
        ]
        weights = self.normal(256, 256), self.normal(128, 256, spread=0.02), layers, affine(256), self.layers(256, 256)
        return *adam(loss, weights), (self.classes(256, 16, 128), self.classes(256, 16, 128))

    def ranker(self) -> Training:
        def loss(weights: Tree, rows: Array, batch: Tree) -> Array:
            joined = jnp.hstack([self.through(weights[0], batch[0]), rows.reshape(1024, 416).astype(self.type)])
            scores = self.through(weights[1], joined)[:, 0].astype(jnp.float32)
            return jnp.mean(jax.nn.softplus(scores) - scores * batch[2])

        def step(state: Tree, batch: Tree) -> Tree:
            weights, squares, table = state
            dense, rows = jax.grad(loss, (0, 1))(weights, table[0][batch[1]], batch)
            squares = jax.tree.map(lambda s, g: s + g * g, squares, dense)
            weights = jax.tree.map(lambda w, g, s: w - 0.01 * g * jax.lax.rsqrt(s + 1e-10), weights, dense, squares)
            return weights, squares, adagrad_on_rows(table, batch[1], rows)

        weights = self.layers(13, 64, 16), self.layers(432, 256, 128, 1)
        table = self.normal(2_600_000, 16, spread=0.01)
        ids = (self.random.random((1024, 26)) ** 4 * 99_999).astype(int) + np.arange(26) * 100_000
        batch = self.normal(1024, 13), jnp.asarray(ids), self.classes(2, 1024).astype(jnp.float32)
        return step, (weights, zeros(weights), (table, zeros(table))), batch

    def swivel(self) -> Training:
        def loss(vectors: Tree, counts: Array) -> Array:
            dots = (vectors[0].astype(self.type) @ vectors[1].astype(self.type).T).astype(jnp.float32)
            miss = dots - (jnp.log(jnp.maximum(counts, 1)) - 1)
            return jnp.where(counts > 0, (0.05 + 0.125 * jnp.sqrt(counts)) * miss * miss, jax.nn.softplus(miss)).mean()

        def step(tables: Tree, batch: Tree) -> Tree:
            gradients = jax.grad(loss)([tables[i][0][batch[i]] for i in (0, 1)], batch[2])
            return [adagrad_on_rows(tables[i], batch[i], gradients[i]) for i in (0, 1)]

        tables = [(self.normal(65_536, 300, spread=300**-0.5), jnp.zeros((65_536, 300))) for _ in range(2)]
        counts = (1 + 20 * self.random.random((4096, 4096))) * (self.random.random((4096, 4096)) < 0.02)
        return step, tables, (jnp.arange(4096) * 16, jnp.arange(4096) * 16 + 1, jnp.asarray(counts, jnp.float32))


def zeros(like: Tree) -> Tree:
    return jax.tree.map(jnp.zeros_like, like)


def affine(width: int) -> Tree:
    return jnp.ones(width), jnp.zeros(width)


def normed(affine: Tree, x: Array, axes: int | tuple[int, ...]) -> Array:
    return jax.nn.standardize(x.astype(jnp.float32), axes) * affine[0] + affine[1]


def cross_entropy(scores: Array, classes: Array) -> Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(scores.astype(jnp.float32)), classes[..., None], -1).mean()


def adam(loss: Callable[[Tree, Tree], Array], weights: Tree) -> tuple[Callable[[Tree, Tree], Tree], Tree]:
    def step(state: Tree, batch: Tree) -> Tree:
        gradients = jax.grad(loss)(state[0], batch)
        means = jax.tree.map(lambda m, g: m + 0.1 * (g - m), state[1], gradients)
        squares = jax.tree.map(lambda s, g: s + 0.001 * (g * g - s), state[2], gradients)
        return (
            jax.tree.map(lambda w, m, s: w - 1e-4 * m / (jnp.sqrt(s) + 1e-8), state[0], means, squares),
            means,
            squares,
        )

    return step, (weights, zeros(weights), zeros(weights))


def adagrad_on_rows(table: Tree, ids: Array, gradient: Array) -> Tree:
    squares = table[1].at[ids].add(jnp.square(gradient))
    return table[0].at[ids].add(-0.01 * gradient * jax.lax.rsqrt(squares[ids] + 1e-10)), squares


def main() -> None:
    step, state, batch = getattr(Models(sys.argv[2]), sys.argv[1])()
    jitted = jax.jit(step, donate_argnums=0)

    def take_step() -> None:
        nonlocal state
        state = jax.block_until_ready(jitted(state, batch))

    serve_steps(take_step)


if __name__ == "__main__":
    main()
