"""bivy.onnx_backend, under ONNX's own test runner."""

import re
import unittest
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test
import pytest
from onnx import helper

import bivy
from bivy import onnx_backend
from bivy._engine import Engine
from onnx_models import normal, parse, runtime

MANUAL = (Path(__file__).resolve().parents[2] / "docs/onnx.md").read_text(encoding="utf-8")
DOCUMENTED = re.findall(r"`([\w.]+)`", MANUAL.partition("## Ops")[2].partition("\n## ")[0])

# What a skip may say, and the words in which the manual states that limit.
LIMITS = {
    r"the type (string|u?int[24]|uint32|uint64|float[48]\w+)": "Other types are refused",
    "is not a tensor": "inputs and outputs are tensors",
    "peepholes": "peepholes",
    "MaxPool .* output 2": "`Indices`",
    "exclude_outside": "`exclude_outside`",
    "antialias": "`antialias`",
    "it also crops": "`tf_crop_and_resize`",
    "align_corners": "`align_corners`",
    "Scan .* opset 8": "opset 8",
    "its reduction is": "`reduction`",
    "its result is random": "random",
    "softcap": "`softcap`",
}


@pytest.fixture(scope="module")
def node_tests():
    """The result of every node test. The runner's other classes, some of which download models, are not run."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = onnx.backend.test.BackendTest(onnx_backend, __name__).test_cases["OnnxBackendNodeModelTest"]
    result = unittest.TestResult()
    unittest.TestSuite(cases(name) for name in dir(cases) if name.endswith("_cpu")).run(result)
    return result


def test_no_node_test_fails(node_tests):
    assert [(str(case), text) for case, text in node_tests.failures + node_tests.errors] == []


def test_as_many_node_tests_pass_as_the_manual_says(node_tests):
    passed = node_tests.testsRun - len(node_tests.skipped)
    assert passed > 600
    assert f"{passed:,} of the {node_tests.testsRun:,}" in MANUAL


def test_each_skip_is_for_an_unlisted_op_or_a_stated_limit(node_tests):
    assert [words for words in LIMITS.values() if words not in MANUAL] == []
    for case, reason in node_tests.skipped:
        if lacking := re.findall(r'^  ([\w.]+) "', reason, re.MULTILINE):
            assert not set(lacking) & set(DOCUMENTED), case
        else:
            assert any(re.search(limit, reason) for limit in LIMITS), f"{case}: {reason}"


def test_the_manual_lists_just_the_supported_ops():
    with Engine() as engine:
        assert sorted(DOCUMENTED) == engine.ask("onnx_operators").result


def test_a_node_runs_alone_and_outputs_go_by_name():
    node = helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert onnx_backend.run_node(node, [np.int8([1, 9]), np.int8(5)])["y"].tolist() == [1, 5]
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("CUDA")


def test_wrong_inputs_are_errors_and_not_skips():
    model = onnx_backend.prepare(parse("g (uint8[n, 2] x) => (uint8[n, 2] y) { y = Add(x, x) }"))
    for wrong in ([], {"z": [[1, 2]]}, [np.uint8([1, 2])], [np.int64([[1, 300]])], [np.float32([[1, 0.5]])]):
        with pytest.raises(bivy.InputError) as caught:
            model.run(wrong)
        assert not isinstance(caught.value, unittest.SkipTest)
    assert model.run({"x": np.uint8([[1, 200]])})[0].tolist() == [[2, 144]]


# Forms that ONNX's node tests, which are of the newest opsets, leave out.
FORMS = [
    (7, "y = Softmax(x)"),
    (11, "y = LogSoftmax<axis=2>(x)"),
    (11, "y = Hardmax<axis=-2>(x)"),
    (7, "y = Slice<starts=[1, -3], ends=[99, -1], axes=[1, 3]>(x)"),
    (7, "y = Clip<min=-0.5>(x)"),
    (7, "y = Pad<pads=[0, 0, 1, 2, 0, 0, -1, 1], value=2.5>(x)"),
    (7, 'y = Pad<pads=[0, 0, 2, 1, 0, 0, 0, 3], mode="reflect">(x)'),
    (7, "a, y = Split<axis=1, split=[1, 3]>(x)"),
    (7, "a = Unsqueeze<axes=[0, 5]>(x)\n y = Squeeze<axes=[5]>(a)"),
    (7, "a, b = TopK<k=2, axis=2>(x)\n y = Identity(a)"),
    (7, "y = ReduceSum<axes=[1, 3], keepdims=0>(x)"),
    (7, "y = Upsample<scales=[1.0, 1.0, 2.0, 1.5]>(x)"),
    (9, 's = Constant<value=float[4]{1, 1, 2, 3}>()\n y = Upsample<mode="linear">(x, s)'),
    (10, "s = Constant<value=float[4]{1, 1, 0.7, 1.7}>()\n y = Resize(x, s)"),
    (9, "y = Shrink<lambd=0.7, bias=0.2>(x)"),
    (9, "y = MeanVarianceNormalization(x)"),
    (10, "y = ThresholdedRelu<alpha=0.3>(x)"),
    (7, "y, mask = Dropout(x)"),
    (7, "y = GlobalLpPool<p=3>(x)"),
    (11, 'y = AveragePool<kernel_shape=[2, 3], strides=[2, 2], auto_pad="SAME_LOWER">(x)'),
    (11, 'y = ConvTranspose<strides=[2, 3], auto_pad="SAME_UPPER", group=2>(x, w)'),
    (11, 'y = ConvTranspose<strides=[2, 1], auto_pad="SAME_LOWER", dilations=[2, 1]>(x, w)'),
    (11, 'y = Conv<strides=[2, 3], auto_pad="SAME_UPPER", group=2>(x, w)'),
    (18, "a = Constant<value=float[2]{1.5, -2}>()\n y = GroupNormalization<num_groups=2>(x, a, a)"),
    (13, "y = Asinh(x)"),
    (
        13,
        """a = Cast<to=7>(x) b = Constant<value=int64{11}>() c = Add(a, b)
        d = Pow(c, b) e = Mod(d, b) y = Cast<to=1>(e)""",
    ),
]


@pytest.mark.parametrize(("opset", "body"), FORMS)
def test_older_forms_match_onnx_runtime(opset, body):
    model = parse(f"g (float[2, 4, 5, 6] x) => (float y) {{ {body} }}", opset, w=normal(4, 2, 3, 4))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    feeds = {"x": normal(2, 4, 5, 6)}
    np.testing.assert_allclose(onnx_backend.run_model(model, feeds)[0], runtime(model, feeds)[0], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("op", "gates", "more"),
    [
        ("LSTM", 4, ""),
        ("GRU", 3, ""),
        ("GRU", 3, ", linear_before_reset=1"),
        ("RNN", 1, ', activations=["Relu", "Tanh"]'),
    ],
)
def test_recurrence_in_both_directions_with_lengths_matches_onnx_runtime(op, gates, more):
    model = parse(
        f"""g (float[5, 3, 2] x, int32[3] n) => (float[5, 2, 3, 4] y, float[2, 3, 4] last) {{
            y, last = {op}<hidden_size=4, direction="bidirectional"{more}>(x, w, r, b, n, h) }}""",
        w=normal(2, 4 * gates, 2),
        r=normal(2, 4 * gates, 4) / 2,
        b=normal(2, 8 * gates),
        h=normal(2, 3, 4),
    )
    feeds = {"x": normal(5, 3, 2), "n": np.int32([5, 1, 3])}
    for ours, theirs in zip(onnx_backend.run_model(model, feeds), runtime(model, feeds), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
