"""A bad ONNX file gets a clear error, and the engine lives on."""

import contextlib
import random

import numpy as np
import pytest

import bivy
from bivy._engine import Engine
from bivy._onnx import ask_about
from onnx_models import normal, parse


@pytest.fixture(scope="module")
def attempt():
    with Engine() as engine:
        yield lambda data: ask_about(engine, "import_onnx", data, {}, shapes={}, data=[], loss=None)


def file(body, opset=17, x="float[n, 2, 4, 4]", after="", **initializers):
    return parse(f"g ({x} x) => (float y) {{ {body} }} {after}", opset, **initializers).SerializeToString()


def with_weight_dims(*dims):
    model = parse("g (float[n, 3] x) => (float y) { y = MatMul(x, w) }", w=normal(3, 3))
    model.graph.initializer[0].dims[:] = dims
    return model.SerializeToString()


def function(name, body):
    return f'<domain: "own", opset_import: ["": 17, "own": 1]> {name}(x) => (y) {{ {body} }}\n'


ENDLESS = "y = Loop(, , x) <body = b (int64 i, bool c, float p) => (bool d, float q) { d = Identity(c) q = Neg(p) }>"
BRANCH = "<then_branch = a () => (float u) { u = Neg(x) }, else_branch = b () => (float v) { v = Abs(x) }>"
HUGE = np.int64([1 << 40, 1 << 40])

MISTAKES = [
    (b"", "it is empty"),
    (b"PK\x03\x04" + bytes(99), "not an ONNX model"),
    (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    (file("y = Add(x, a) a = Neg(y)"), "a cycle through"),
    (file("y = Add(x, lost)"), '"lost", which nothing in the file gives'),
    (file("y = Neg(x) y = Abs(x)"), 'two nodes give "y"'),
    (file("y = Relu(x)", opset=99), "opset 99"),
    (file("y = Add(x, x)", opset=6), "before opset 7"),
    (file("y = Gelu(x)"), "opset does not have"),
    (file('y = Softmax<axis="last">(x)'), 'Softmax "y" breaks ONNX\'s rules'),
    (file("y = Softmax<axis=9>(x)"), 'Softmax "y": there is no axis 9'),
    (file("y = Transpose<perm=[0, 1, 1, 2]>(x)"), "an axis twice"),
    (file("y = MaxPool<kernel_shape=[2, 2], strides=[0, 1]>(x)"), "strides"),
    (file("y = MatMul(x, w)", w=normal(3, 3)), r"float32\[batch, 2, 4, 4\], float32\[3, 3\]"),
    (file("y = Cast<to=13>(x)"), "uint64 is not supported"),
    (file("y = Mul(x, w)", w=np.float64(1e300)), '"w": it holds 1e\\+300'),
    (file("y = Relu(x)", x="string[n]"), '"x" has the type string'),
    (file("y = Relu(x)", x="float[steps, batch, 3]"), "needs the batch first"),
    (file("s = Cast<to=7>(x) y = Reshape(x, s)"), "from the data"),
    (file("m = ReduceMax(x) c = Cast<to=9>(m) y = If(c) " + BRANCH), "depends on the data"),
    (with_weight_dims(1 << 20, 1 << 20), '"w": .* but it has 36'),
    (with_weight_dims(-3, -3), "no tensor can have"),
    (file("y = ConstantOfShape(s)", s=HUGE), 'ConstantOfShape "y"'),
    (file("y = Relu(x)", x="float[n, 4000000000, 4000000000]"), r"2\^32 elements"),
    (file("y = Resize(x, , s)", s=np.float32([1, 1, 1e9, 1])), r"2\^24"),
    (file("r = Range(a, b, a) y = Reshape(x, r)", a=np.int64(1), b=np.int64(1 << 31)), "too large"),
    (file(ENDLESS), "at most 4096 steps"),
    (file("y = own.F(x)", after=function("F", "y = own.F(x)")), "nest too deeply"),
]


@pytest.mark.parametrize(("data", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_is_named(attempt, data, message):
    with pytest.raises(bivy.InputError, match=message):
        attempt(data)


def test_unsupported_ops_are_all_listed_at_once(attempt):
    data = file("a = Det(x) b = Det(a) c = own.Magic(b) y = own.F(c)", after=function("F", "y = NonZero(x)"))
    with pytest.raises(bivy.InputError) as caught:
        attempt(data)
    assert '3 ops that Bivy does not support:\n  Det "a" and 1 more\n  NonZero "y"\n  own.Magic "c"\n' in str(
        caught.value
    )


SOUND = file(
    """c = Conv<pads=[1, 1, 1, 1]>(x, w) p = AveragePool<kernel_shape=[2, 2]>(c) d = Pad(p, pads) s = Shape(d)
    n = Slice(s, zero, one) t = Concat<axis=0>(n, rest) f = Reshape(d, t) a, b = Split<axis=1>(f) e = Mul(a, b)
    y = Softmax(e)""",
    w=normal(2, 2, 1, 1),
    pads=np.int64([0, 0, 1, 0, 0, 0, 0, 1]),
    zero=np.int64([0]),
    one=np.int64([1]),
    rest=np.int64([-1]),
)


def test_every_truncation_is_refused(attempt):
    attempt(SOUND)
    # The file ends with opsets that it does not use, and is whole without those.
    for length in range(SOUND.index(b"ai.onnx.ml") - 4):
        with pytest.raises(bivy.InputError):
            attempt(SOUND[:length])


def test_damage_gives_a_model_or_an_input_error(attempt):
    chance = random.Random(0)
    for _ in range(1000):
        data = bytearray(SOUND)
        data[chance.randrange(len(data))] = chance.choice([0, 1, 2, 3, 127, 255, chance.randrange(256)])
        with contextlib.suppress(bivy.InputError):
            attempt(bytes(data))
    assert "graph" in attempt(SOUND).result
