"""What becomes of an ONNX file: its shapes, its batch, its weights and its outputs."""

import numpy as np
import onnx
import pytest

import bivy
from onnx_models import Imported, normal, parse, runtime, runtime_in_batches

close = np.testing.assert_allclose


def ints(*numbers):
    return np.int64(numbers)


def network(body, x="float[n, 4, 6]", opset=17, **initializers):
    """From `x` to `y`. The constants are there for any body to use."""
    constants = {"zero": np.int64(0), "one": np.int64(1), "first": ints(0), "second": ints(1), "rest": ints(-1)}
    model = parse(f"g ({x} x) => (float y) {{ {body} }}", opset, **constants, **initializers)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


COMPUTED_SHAPES = {
    "view": "s = Shape(x) n = Gather(s, zero) u = Unsqueeze(n, first) t = Concat<axis=0>(u, rest) y = Reshape(x, t)",
    "through floats": """s = Shape(x) f = Cast<to=1>(s) h = Slice(f, first, second) i = Cast<to=6>(h)
        j = Cast<to=7>(i) t = Concat<axis=0>(j, rest) y = Reshape(x, t)""",
    "product and quotient": """s = Shape(x) all = ReduceProd(s) n = Slice(s, first, second) w = Div(all, n)
        t = Concat<axis=0>(n, w) y = Reshape(x, t)""",
    "expand": """n = Shape<end=1>(x) t = Concat<axis=0>(n, rest, rest) k = Shape(t)
        ones = ConstantOfShape<value=int64[1]{1}>(k) minus = Mul(ones, rest) open = Equal(t, minus)
        u = Where(open, ones, t) e = Expand(token, u) y = Concat<axis=1>(e, x)""",
    "range": """s = Shape(x) n = Gather(s, zero) r = Range(zero, n, one) f = Cast<to=1>(r) t = Transpose(x)
        a = Add(t, f) y = Transpose(a)""",
    "slice to the end": "end = Constant<value_ints=[9223372036854775807]>() y = Slice(x, first, end, first)",
    "branch": """s = Shape(x) m = Gather(s, one) c = Equal(m, one)
        y = If(c) <then_branch = a () => (float u) { u = Neg(x) }, else_branch = b () => (float v) { v = Exp(x) }>""",
    "loop": """s = Shape(x) m = Gather(s, one) go = Constant<value=bool{1}>() h = Gather<axis=1>(x, zero)
        last, all = Loop(m, go, h) <body = b (int64 i, bool c, float[n, 6] p)
            => (bool d, float[n, 6] q, float[n, 6] o) {
            d = Identity(c) e = Gather<axis=1>(x, i) q = Add(p, e) o = Tanh(q) }>
        y = Transpose<perm=[1, 0, 2]>(all)""",
    "sequence": "parts = SplitToSequence<axis=1, keepdims=0>(x) y = SequenceAt(parts, one)",
}


@pytest.mark.parametrize("body", COMPUTED_SHAPES.values(), ids=COMPUTED_SHAPES)
def test_shapes_that_the_file_computes_keep_the_batch_open(body):
    model = network(body, token=normal(1, 1, 6))
    imported = Imported(model)
    for rows in (1, 5):
        feeds = {"x": normal(rows, 4, 6)}
        close(imported.run(feeds), runtime(model, feeds)[0], atol=1e-5)


def rows_apart(rows):
    """Bodies, and the constants that an exporter would bake this batch size into."""
    return [
        ("f = Reshape(x, s) y = MatMul(f, w)", {"s": ints(rows, 24), "w": normal(24, 3)}),
        ("y = Concat<axis=1>(token, x)", {"token": np.tile(normal(1, 1, 6), (rows, 1, 1))}),
        (
            """t = Transpose<perm=[1, 0, 2]>(x) r = Reshape(t, heads) q = Transpose<perm=[1, 0, 2]>(r)
            k = Transpose<perm=[1, 2, 0]>(r) s = MatMul(q, k) p = Softmax(s) o = MatMul(p, q) y = Reshape(o, back)""",
            {"heads": ints(4, rows * 2, 3), "back": ints(rows, 2, 4, 3)},
        ),
        (
            "t = Transpose<perm=[1, 0, 2]>(x) a, h = GRU<hidden_size=2>(t, w, r, , , h0) y = Squeeze(h, first)",
            {"w": normal(1, 6, 6), "r": normal(1, 6, 2), "h0": np.zeros((1, rows, 2), "float32")},
        ),
        (
            "c = Conv<pads=[1, 1]>(x, w) m = MaxPool<kernel_shape=[2]>(c) y = ConvTranspose<strides=[2]>(m, w)",
            {"w": normal(4, 4, 3)},
        ),
        (
            "v, i = TopK(x, second) e = Gather<axis=1>(table, i) y = Transpose<perm=[1, 0, 2, 3]>(e)",
            {"table": normal(2, 6)},
        ),
        (
            "v, i = TopK(x, second) y = ScatterElements<axis=2>(blank, i, v)",
            {"blank": np.zeros((rows, 4, 6), "float32")},
        ),
    ]


@pytest.mark.parametrize(("rows", "body", "constants"), [(rows, *case) for rows in (1, 4) for case in rows_apart(rows)])
def test_a_fixed_batch_is_freed_where_rows_stay_apart(rows, body, constants):
    model = network(body, f"float[{rows}, 4, 6]", **constants)
    imported = Imported(model)
    feeds = {"x": normal(8, 4, 6)}
    assert imported.notes == []
    close(imported.run(feeds), runtime_in_batches(model, feeds, rows)[0], atol=1e-4)


@pytest.mark.parametrize(
    "body",
    [
        "y = Softmax<axis=0>(x)",
        "y = Add(x, each)",
        "y = Transpose<perm=[1, 0, 2]>(x)",
        "t = Transpose<perm=[1, 0, 2]>(x) y = Add(x, t)",
        "s = Constant<value_ints=[6, 4, 4]>() r = Reshape(x, s) y = Transpose<perm=[1, 0, 2]>(r)",
        "i = Constant<value_ints=[1, 0, 3, 2]>() y = Gather(x, i)",
        "y = CumSum(x, zero)",
        "f = Flatten(x) y = Gemm<transB=1>(f, f)",
    ],
)
def test_a_fixed_batch_stays_where_rows_meet_or_differ(body):
    model = network(body, "float[4, 4, 6]", each=normal(4, 1, 1))
    imported = Imported(model)
    feeds = {"x": normal(4, 4, 6)}
    assert "keeps its fixed batch of 4" in imported.notes[0]
    close(imported.run(feeds), runtime(model, feeds)[0], atol=1e-5)


def test_open_lengths_come_from_the_caller():
    model = network("y = Relu(x)", "float[n, 2, length]")
    for row in ([2, 3], [6]):
        assert Imported(model, {"x": row}).run({"x": normal(5, 2, 3)}).shape == (5, 2, 3)
    with pytest.raises(bivy.InputError, match=r'"x": it is \[n, 2, length\], and rows of the shape \[7\]'):
        Imported(model, {"x": [7]})


def test_weights_are_told_from_constants_by_their_use():
    model = network(
        """a = Sub(x, centre) b = Mul(a, spread) t = Transpose(w) c = MatMul(b, t) d = Add(c, positions)
        e = Add(d, mask) f = Mul(e, keep) g = Mul(f, gain) h = Add(g, eps) i = Div(h, root)
        j = BatchNormalization(i, scale, shift, mean, variance) k = MatMul(j, head) y = Add(k, bias)""",
        **{name: normal(6) for name in ("centre", "spread", "gain")},
        **{name: abs(normal(4)) for name in ("scale", "shift", "mean", "variance")},
        w=normal(6, 6),
        positions=normal(4, 6),
        mask=np.triu(np.full((4, 6), -1e4, "float32"), 5),
        keep=np.tril(np.ones((4, 6), "float32")),
        eps=np.float32([1e-5]),
        root=np.float32(8),
        head=normal(6, 1),
        bias=np.float32([0.5]),
    )
    imported = Imported(model)
    assert imported.names("parameter") == {"w", "positions", "gain", "scale", "shift", "head", "bias"}
    assert imported.names("buffer") == {"mean", "variance"}
    assert "keeps the statistics in the file" in imported.training_notes[0]


def test_the_zeros_that_a_loop_starts_from_are_not_trained():
    body = """y = Scan<num_scan_inputs=1, scan_input_axes=[1], body = b (float h, float e) => (float o) {
        m = MatMul(h, w) s = Sum(m, e, bias) o = Tanh(s) }>(start, x)"""
    zeros = {"start": np.zeros((1, 6), "float32"), "bias": np.zeros(6, "float32")}
    assert Imported(network(body, "float[1, 4, 6]", w=normal(6, 6), **zeros)).names("parameter") == {"w", "bias"}


def test_weights_that_pytorch_stored_once_for_being_equal_come_apart():
    text = "g (float[n, 3] x) => (float[n, 3] y) { b2 = Identity(b1) h = Gemm(x, w, b1) y = Gemm(h, w, b2) }"
    model = parse(text, producer="pytorch", w=normal(3, 3), b1=np.zeros(3, "float32"))
    assert Imported(model).names("parameter") == {"w", "b1", "b2"}


@pytest.mark.parametrize("rows", ["n", 1, 2])
def test_training_mode_uses_the_whole_batch_and_updates_the_statistics(rows):
    model = network(
        "b, m, v = BatchNormalization<training_mode=1>(x, scale, mean, mean, variance) y = Dropout(b, rate, yes)",
        f"float[{rows}, 4, 6]",
        scale=np.ones(4, "float32"),
        mean=np.zeros(4, "float32"),
        variance=np.ones(4, "float32"),
        rate=np.float32(0.25),
        yes=np.bool_(True),
    )
    imported = Imported(model)
    x = normal(50, 4, 6) * 2 + 3
    assert imported.training_notes == []
    close(imported.run({"x": x}), x, rtol=1e-4)

    y = imported.run({"x": x}, "training_output")
    standardized = (x - x.mean((0, 2), keepdims=True)) / x.std((0, 2), keepdims=True)
    close(y[y != 0], standardized[y != 0] / 0.75, atol=1e-4)
    assert 0.2 < (y == 0).mean() < 0.3
    assert len({row.tobytes() for row in y == 0}) > 40
    after = imported.variables()
    close(after["mean"], 0)
    close(after["mean#2"], 0.1 * x.mean((0, 2)), rtol=1e-4)
    close(after["variance"], 0.9 + 0.1 * x.var((0, 2)), rtol=1e-4)


@pytest.mark.parametrize(
    ("ending", "columns", "classes"),
    [
        ("y = Softmax(z)", 3, 3),
        ("y = LogSoftmax(z)", 3, 3),
        ("p = Softmax(z) y = Log(p)", 3, 3),
        ("p = Sigmoid(z) y = Squeeze(p, second)", 1, 2),
        ("p = Sigmoid(z) u = Constant<value_float=1.0>() q = Sub(u, p) y = Concat<axis=1>(q, p)", 1, 2),
        ("y = Sigmoid(z)", 3, None),
    ],
)
def test_a_last_softmax_or_sigmoid_gives_its_logits(ending, columns, classes):
    x, w = normal(5, 4), normal(4, columns)
    imported = Imported(network(f"z = MatMul(x, w) {ending}", "float[n, 4]", w=w))
    for name in ("logits", "training_logits"):
        close(imported.run({"x": x}, name).reshape(5, columns), x @ w, atol=1e-5)
    assert ("probabilities" in imported.outputs) == (classes is not None)
    if classes:
        powers = np.exp(np.pad(x @ w, [(0, 0), (classes - columns, 0)]))
        close(imported.run({"x": x}, "probabilities"), powers / powers.sum(1, keepdims=True), atol=1e-6)


def test_a_network_that_ends_otherwise_has_no_logits():
    assert set(Imported(network("p = Softmax(x) y = Mul(p, p)")).outputs) == {"output", "training_output"}


@pytest.mark.parametrize(("name", "dtype"), [("float16", "float16"), ("double", "float64")])
def test_other_floats_are_computed_in_float32_and_that_is_said(name, dtype):
    w = np.array([[6e-8, -65504], [0.1, 3]], dtype)
    imported = Imported(parse(f"g ({name}[n, 2] x) => ({name}[n, 2] y) {{ y = MatMul(x, w) }}", w=w))
    assert imported.notes == [f"the ONNX model: What it has in {dtype} is kept and computed in float32."]
    assert np.array_equal(imported.variables()["w"], w.astype("float32"))


def test_the_files_own_functions_are_expanded():
    model = parse(
        """g (float[n, 3] x) => (float[n, 3] y) { h = own.Layer<slope=0.3>(x, w) y = own.Layer(h, v) }
        <domain: "own", opset_import: ["": 17]>
        Layer<slope: float = 0.1>(x, w) => (y) { p = MatMul(x, w) y = LeakyRelu<alpha: float = @slope>(p) }""",
        w=normal(3, 3),
        v=normal(3, 3, seed=1),
    )
    imported = Imported(model)
    assert imported.names("parameter") == {"w", "v"}
    close(imported.run({"x": normal(5, 3)}), runtime(model, {"x": normal(5, 3)})[0], atol=1e-5)


def test_nodes_may_come_in_any_order_and_unused_ones_may_be_of_any_op():
    imported = Imported(network("y = Neg(a) a = Abs(x) unused = NonZero(x)"))
    close(imported.run({"x": normal(2, 4, 6)}), -abs(normal(2, 4, 6)))


def test_external_data_is_read_only_from_beside_the_model(tmp_path):
    path = tmp_path / "models/net.onnx"
    path.parent.mkdir()
    model = network("y = MatMul(x, w)", w=normal(6, 50))
    onnx.save(model, path, save_as_external_data=True, location="net.data", size_threshold=1000)
    assert np.array_equal(Imported(path).variables()["w"], normal(6, 50))

    data = path.with_name("net.data")
    outside = tmp_path / "net.data"
    outside.write_bytes(data.read_bytes())
    path.with_name("link.data").symlink_to(outside)
    data.write_bytes(data.read_bytes()[:-1])
    model = onnx.load(path, load_external_data=False)
    for location, message in [
        ("net.data", "past the end"),
        ("lost.data", "missing"),
        ("../net.data", "outside"),
        (str(outside), "outside"),
        ("link.data", "outside"),
    ]:
        model.graph.initializer[-1].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(bivy.InputError, match=f'net.onnx: the tensor "w": .*{message}'):
            Imported(path)
