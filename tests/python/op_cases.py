"""Each composed op beside what PyTorch or NumPy makes of the same arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch.nn import functional

import bivy
from bivy import nn, ops

# An axis of this length is the batch, and has a name in the graph.
B = 7
INF, NAN = np.inf, np.nan
RNG = np.random.default_rng(0)


@dataclass
class Case:
    ours: Callable
    theirs: Callable
    arrays: tuple
    # False where PyTorch has no gradient, or one that is NaN.
    differentiable: bool

    def build(self, graph, prefix=""):
        """Gives the graph's values for the arrays, the result, and the feeds."""
        values, feeds = [], {}
        for index, array in enumerate(self.arrays):
            name = f"{prefix}x{index}"
            if B not in array.shape:
                values.append(graph.variable(name, array, trainable=array.dtype == np.float32))
                continue
            axis = array.shape.index(B)
            feeds[name] = np.ascontiguousarray(array.swapaxes(0, axis))
            given = graph.input(name, ("batch", *feeds[name].shape[1:]), array.dtype.name)
            values.append(ops.swap_axes(given, 0, axis))
        return values, self.ours(*values), feeds


CASES = {}


def case(name, ours, theirs, *arrays, differentiable=True):
    assert name not in CASES
    CASES[name] = Case(ours, theirs, arrays, differentiable)


def by_numpy(function):
    def call(*tensors):
        with np.errstate(all="ignore"):
            return torch.from_numpy(np.array(function(*(tensor.detach().numpy() for tensor in tensors))))

    return call


def normal(*shape):
    return RNG.standard_normal(shape).astype("float32")


def whole(low, high, *shape, dtype="int64"):
    return RNG.integers(low, high, shape).astype(dtype)


def tied(*shape):
    return whole(-2, 3, *shape, dtype="float32")


def rows(*numbers, dtype="float32"):
    """Each row is the numbers, turned by one more place."""
    assert len(numbers) != B
    return np.stack([np.roll(np.array(numbers, dtype), shift) for shift in range(B)])


def pairs(*numbers, dtype="float32"):
    grid = np.meshgrid(*[np.array(numbers, dtype)] * 2)
    return [np.tile(side.ravel(), (B, 1)) for side in grid]


# Elements.

AWKWARD = rows(-INF, -3e9, -2.5, -1.5, -0.5, -0.49999997, -1e-9, 0, 0.49999997, 0.5, 1.5, 2.5, 8388609, INF, NAN)
for name in ["ceil", "trunc", "round", "sign"]:
    case(name, getattr(ops, name), getattr(torch, name), AWKWARD)
    case(f"{name}-int", getattr(ops, name), getattr(torch, name), whole(-9, 9, B, 3))
case("is_nan", ops.is_nan, torch.isnan, AWKWARD)
case("logical_not", ops.logical_not, torch.logical_not, AWKWARD)
for name in ["logical_and", "logical_or", "not_equal"]:
    case(name, getattr(ops, name), getattr(torch, name), *pairs(0, -1, 0.5, NAN))
    case(f"{name}-bool", getattr(ops, name), getattr(torch, name), *pairs(0, 1, dtype="bool"))
for name in ["fmod", "remainder", "floor_divide"]:
    ours, exact = getattr(ops, name), by_numpy(getattr(np, name))
    case(name, ours, getattr(torch, name), normal(B, 4) * 9, normal(4), differentiable=name != "floor_divide")
    corners = pairs(0, 0.1, -0.1, 1, -1, 3, 1e-3, 6.2831855, -123456.79, 1e10, -1e17, INF, -INF, NAN)
    case(f"{name}-corners", ours, exact, *corners, differentiable=False)
    case(f"{name}-int64", ours, exact, *pairs(0, 1, -1, 3, -3, 8, -8, 2**62 + 1, -(2**63), dtype="int64"))
    case(f"{name}-int32", ours, exact, *pairs(0, 1, -1, 3, -3, 8, -8, -(2**31), dtype="int32"))

CORNERS = rows(-100, -20, -3, -1, -0.3, 0, 1e-4, 0.7, 1, 3, 20, 100)
for name, theirs in {
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
    "mish": functional.mish,
    "softplus": functional.softplus,
    "softsign": functional.softsign,
    "log_sigmoid": functional.logsigmoid,
    "leaky_relu": functional.leaky_relu,
    "elu": functional.elu,
    "selu": functional.selu,
    "hard_tanh": functional.hardtanh,
    "hard_sigmoid": functional.hardsigmoid,
    "hard_swish": functional.hardswish,
}.items():
    case(name, getattr(nn, name), theirs, CORNERS)
    case(f"{name}-nan", getattr(nn, name), theirs, rows(NAN, 1), differentiable=False)
case("prelu", nn.leaky_relu, functional.prelu, CORNERS, normal(12))
case("softmax", nn.softmax, partial(functional.softmax, dim=-1), rows(-INF, 1000, 1001, -INF, 3))
case("softmax-nothing", nn.softmax, partial(functional.softmax, dim=-1), rows(-INF, -INF), differentiable=False)
case("log_softmax-batch", partial(nn.log_softmax, axis=0), partial(functional.log_softmax, dim=0), normal(B, 3))

# Folds.

ZEROS = np.array([[2, 3, -1, 0.5, 4], [0, 3, -1, 0.5, 4], [0, 3, 0, 0.5, -4]] * 3, "float32")[:B]
for axes in [[1], [0], [-1, 0]]:
    case(f"min{axes}", partial(ops.min, axes=axes), partial(torch.amin, dim=axes), tied(B, 5))
    case(f"log_sum_exp{axes}", partial(ops.log_sum_exp, axes=axes), partial(torch.logsumexp, dim=axes), CORNERS * 9)
case("min-int", partial(ops.min, axes=1), partial(torch.amin, dim=1), rows(5, -(2**63), 2**63 - 1, dtype="int64"))
case("min-bool", partial(ops.min, axes=1), partial(torch.all, dim=1), whole(0, 4, B, 2, dtype="bool"))
case("min-nan", partial(ops.min, axes=1), partial(torch.amin, dim=1), AWKWARD, differentiable=False)
INFINITE = np.resize(np.array([-INF, -INF, INF, 1, -INF, 2], "float32"), (B, 2))
case("log_sum_exp-inf", lambda x: ops.log_sum_exp(x, 1), lambda x: x.logsumexp(1), INFINITE, differentiable=False)
case("prod", lambda x: ops.prod(x, 1, True), lambda x: x.prod(1, True), ZEROS)
case("prod-batch", lambda x: ops.prod(x, 0), lambda x: x.prod(0), normal(B, 5) * ~np.tri(B, 5, -5, bool))
case("prod-int", lambda x: ops.prod(x, [1, 2]), lambda x: x.prod(2).prod(1), whole(-9, 9, B, 3, 2))
case("prod-nothing", lambda x: ops.prod(x[:, :0], 1), lambda x: x[:, :0].prod(1), normal(B, 2))
SORTABLE = {"ties": tied(B, 9), "nan": rows(1, NAN, -INF, INF, NAN, 1), "int": whole(-2, 2, B, 9, dtype="int32")}
for kind, array in SORTABLE.items():
    for axis in [0, -1]:
        case(f"argmax-{kind}{axis}", partial(ops.argmax, axis=axis), partial(torch.argmax, dim=axis), array)
        case(f"argmin-{kind}{axis}", partial(ops.argmin, axis=axis), partial(torch.argmin, dim=axis), array)
        theirs = partial(torch.cumsum, dim=axis, dtype=torch.from_numpy(array).dtype)
        case(f"cumsum-{kind}{axis}", partial(ops.cumsum, axis=axis), theirs, array)
        for descending in [False, True]:
            ours = partial(ops.sort_order, axis=axis, descending=descending)
            theirs = partial(torch.argsort, dim=axis, descending=descending, stable=True)
            case(f"sort_order-{kind}{axis}-{descending}", ours, theirs, array)

for equation, *shapes in [
    ("ij->ji", (B, 3)),
    ("bii->bi", (B, 3, 3)),
    ("iji", (3, B, 3)),
    ("bi,bj->bij", (B, 2), (B, 3)),
    ("bi,bj->ij", (B, 2), (B, 3)),
    ("tbi,ij", (4, B, 2), (2, 3)),
    ("bhqd, bhkd -> bhqk", (B, 2, 3, 4), (B, 2, 5, 4)),
    ("bi,oij,bj->bo", (B, 2), (4, 2, 3), (B, 3)),
    ("...ij,...jk", (B, 1, 2, 3), (4, 3, 5)),
    ("b...a,aB->B", (B, 2, 3), (1, 4)),
    ("bi,->b", (B, 3), ()),
]:
    operands = [np.asarray(normal(*shape)) for shape in shapes]
    case(f"einsum-{equation}", lambda *x, e=equation: ops.einsum(e, x), partial(torch.einsum, equation), *operands)
case("einsum-int", lambda *x: ops.einsum("ij,jk", x), torch.matmul, whole(-9, 9, B, 3), whole(-9, 9, 3, 2))

# Layout and ids.

case("stack", lambda *x: ops.stack(x, -2), lambda *x: torch.stack(x, -2), normal(B, 3), normal(B, 3))
case("flip", lambda x: ops.flip(ops.flip(x, 0), -1), lambda x: x.flip(0, -1), normal(B, 3))
case("tile", lambda x: ops.tile(x, [2, 1, 3]), lambda x: x.tile(2, 1, 3), normal(B, 3, 2))
case("tril", lambda x: ops.where(ops.lower_triangle(x.graph, *x.shape, -1), x, 0), lambda x: x.tril(-1), normal(B, 4))
for before, after, value in [(1, 2, 0), (2, 0, -1.5), (-1, 2, 9), (-1, -2, 9)]:
    ours = partial(ops.pad_constant, before=before, after=after, value=value)
    theirs = partial(functional.pad, value=value)
    case(f"pad{before}{after}", partial(ours, axis=1), partial(theirs, pad=(before, after)), normal(B, 4))
    case(f"pad{before}{after}-batch", partial(ours, axis=0), partial(theirs, pad=(0, 0, before, after)), normal(B, 4))
for mode in ["edge", "reflect", "symmetric", "wrap"]:
    for axis, length in enumerate([B, 3, 1]):
        ids = torch.from_numpy(np.pad(np.arange(length), (2, 8), mode))
        ours = partial(ops.pad_from_self, axis=axis, before=2, after=8, mode=mode)
        case(f"pad-{mode}{axis}", ours, partial(torch.index_select, dim=axis, index=ids), normal(B, 3, 1))

case("one_hot", lambda i: ops.one_hot(i, 3), lambda i: (i[..., None] == torch.arange(3)).float(), whole(-1, 5, B, 2))
case("wrap_ids", lambda i: ops.wrap_ids(i, 4), lambda i: i % 4, whole(-4, 4, B, 2, dtype="int32"))
for axis, length in enumerate([B, 4, 3]):
    table, ids, updates = normal(B, 4, 3), whole(0, length, B, 2, 3), normal(B, 2, 3)
    case(f"take_along{axis}", partial(ops.take_along, axis=axis), lambda x, i, a=axis: x.gather(a, i), table, ids)
    ours = partial(ops.put_along, axis=axis, add=True)
    case(f"add_along{axis}", ours, lambda x, i, u, a=axis: x.scatter_add(a, i, u), table, ids, updates)
DISTINCT = normal(B, 4, 3).argsort(1)[:, :2, :2]
case("put_along", lambda *x: ops.put_along(*x, 1), lambda x, i, u: x.scatter(1, i, u), table, DISTINCT, normal(B, 2, 2))
PLACES = normal(5, 4, 3), whole(0, 5, B, 1), whole(0, 4, 2, dtype="int32")
case("take_at", lambda x, *i: ops.take_at(x, i), lambda x, *i: x[i], *PLACES)
case(
    "add_at",
    lambda x, i, j, u: ops.put_at(x, [i, j], u, True),
    lambda x, i, j, u: x.index_put((i, j.long()), u, accumulate=True),
    *PLACES,
    normal(3),
)
case(
    "take_at-own-row",
    lambda x, i: ops.take_at(x, [ops.iota(x.graph, "batch"), i]),
    lambda x, i: x[torch.arange(B), i],
    normal(B, 4, 3),
    whole(0, 4, B),
)
case(
    "put_at-own-row",
    lambda x, i, u: ops.put_at(x, [ops.iota(x.graph, "batch"), i], u),
    lambda x, i, u: x.index_put((torch.arange(B), i), u),
    normal(B, 4, 3),
    whole(0, 4, B),
    normal(B, 3),
)

# Space.


def window(axes, stride=1, padding=0, dilation=1, extra=0):
    numbers = {"strides": stride, "dilations": dilation, "before": padding, "after": padding - extra}
    return {key: [number] * axes for key, number in numbers.items()}


for axes, stride, padding, dilation, groups in [(1, 2, 1, 2, 1), (2, 1, 1, 1, 2), (2, 3, 0, 1, 4), (3, 2, 1, 1, 1)]:
    given = {"stride": stride, "padding": padding, "dilation": dilation}
    image, kernel, name = normal(B, 4, *[6, 5, 4][:axes]), [3, 2, 2][:axes], f"{axes}d-{stride}"
    ours = partial(nn.conv, window=window(axes, **given), groups=groups)
    theirs = partial(getattr(functional, f"conv{axes}d"), **given, groups=groups)
    case(f"conv{name}", ours, theirs, image, normal(8, 4 // groups, *kernel))
    ours = partial(nn.conv_transpose, window=window(axes, **given, extra=stride - 1), groups=groups)
    theirs = partial(getattr(functional, f"conv_transpose{axes}d"), **given, groups=groups, output_padding=stride - 1)
    case(f"conv_transpose{name}", ours, theirs, image, normal(4, 2, *kernel))
case(
    "conv_transpose-lengthened",
    partial(nn.conv_transpose, window={"strides": [2], "before": [-1], "after": [-3]}),
    lambda x, w: functional.pad(functional.conv_transpose1d(x, w, stride=2), (1, 3)),
    normal(B, 2, 4),
    normal(2, 3, 3),
)

for space, kernel, stride, padding, dilation, ceil in [
    ((6, 5), 2, 2, 0, 1, False),
    ((6, 5), 2, 2, 1, 1, True),
    ((8, 6), 3, 2, 1, 1, False),
    ((8, 6), 3, 2, 1, 1, True),
    ((8, 9), 2, 3, 1, 2, True),
    ((20,), 9, 9, 0, 1, False),
    ((20,), 10, 3, 4, 1, True),
    ((4, 3, 5), 2, 1, 1, 1, False),
]:
    axes, name = len(space), f"{space}-{kernel}-{stride}-{ceil}"
    ours = {"kernel": [kernel] * axes, "window": window(axes, stride, padding, dilation), "ceil_mode": ceil}
    theirs = {"kernel_size": kernel, "stride": stride, "padding": padding, "ceil_mode": ceil}
    pool = partial(getattr(functional, f"max_pool{axes}d"), **theirs, dilation=dilation)
    case(f"max_pool{name}", partial(nn.max_pool, **ours), pool, tied(B, 2, *space))
    for counted in [False, True] if dilation == 1 else []:
        pool = partial(getattr(functional, f"avg_pool{axes}d"), **theirs, count_include_pad=counted)
        ours_counted = partial(nn.average_pool, **ours, count_padding=counted)
        case(f"average_pool{name}-{counted}", ours_counted, pool, normal(B, 2, *space))
case("max_pool-nan", lambda x: nn.max_pool(x, [2]), lambda x: functional.max_pool1d(x, 2, 1), AWKWARD[:, None, 1:])
ours, theirs = (
    partial(nn.max_pool, kernel=[2, 2], window=window(2, 2, 1)),
    partial(functional.max_pool2d, kernel_size=2, padding=1),
)
case("max_pool-int", ours, theirs, whole(-9, 0, B, 1, 4, 4))
for lengths in [(1, 1), (5, 3), (4, 4), (13, 6)]:
    ours, theirs = {"lengths": lengths}, {"output_size": lengths}
    image = tied(B, 2, 10, 6)
    case(
        f"adaptive_max{lengths}",
        partial(nn.adaptive_max_pool, **ours),
        partial(functional.adaptive_max_pool2d, **theirs),
        image,
    )
    ours, theirs = partial(nn.adaptive_average_pool, **ours), partial(functional.adaptive_avg_pool2d, **theirs)
    case(f"adaptive_average{lengths}", ours, theirs, image)
for method, mode in [("nearest", "nearest-exact"), ("linear", "bilinear"), ("cubic", "bicubic")]:
    positions = (np.arange(11) + 0.5) * 4 / 11 - (0 if method == "nearest" else 0.5)
    ours = partial(nn.resample, axis=-2, positions=positions.tolist(), method=method)
    case(f"resample-{method}", ours, partial(functional.interpolate, size=(11, 3), mode=mode), normal(B, 2, 4, 3))

# Norms and sequences.

IMAGE = normal(B, 6, 2, 3) + 3
case(
    "standardize", lambda x: nn.standardize(x, [2, 3], 0.1), lambda x: functional.layer_norm(x, (2, 3), eps=0.1), IMAGE
)
case("rms_normalize", lambda x: nn.rms_normalize(x, -1, 0.1), lambda x: functional.rms_norm(x, (3,), eps=0.1), IMAGE)
case(
    "group_standardize",
    lambda x: nn.group_standardize(x, 2, 0.1),
    lambda x: functional.group_norm(x, 2, eps=0.1),
    IMAGE,
)
for field, theirs in {
    "x": lambda x: functional.batch_norm(x, None, None, training=True, eps=0.1),
    "mean": lambda x: x.detach().mean((0, 2, 3)),
    "variance": lambda x: x.detach().var((0, 2, 3), correction=0),
    "sample_variance": lambda x: x.detach().var((0, 2, 3)),
}.items():
    case(f"batch_standardize-{field}", lambda x, f=field: nn.batch_standardize(x, 1, 0.1)[f], theirs, IMAGE)

QKV = normal(B, 2, 3, 4), normal(B, 2, 5, 4), normal(B, 2, 5, 6)
ALLOWED = whole(0, 2, B, 1, 3, 5, dtype="bool") & (np.arange(3) > 0)[:, None]
attend = functional.scaled_dot_product_attention
case("attention", nn.attention, attend, *QKV)
ours = partial(nn.attention, options={"causal": True, "scale": 0.3})
case("attention-causal", ours, partial(attend, is_causal=True, scale=0.3), *QKV)
for kind, mask in {"bool": ALLOWED, "float": np.where(ALLOWED, normal(5), np.float32(-INF))}.items():
    case(f"attention-{kind}", lambda *x: nn.attention(*x[:3], {"mask": x[3]}), attend, *QKV, mask)


def gru_resetting_first(x, hidden, _identity, weight, _zeros, bias):
    reset, update = torch.sigmoid(x + hidden @ weight.T + bias)[:, :6].chunk(2, 1)
    return torch.lerp(torch.tanh((x + (reset * hidden) @ weight.T + bias)[:, 6:]), hidden, update)


def our_recurrence(cell, options, gates, weight, bias, hidden, memory, mask):
    result = nn.recurrent(
        cell, gates, weight, {**options, "bias": bias, "hidden": hidden, "cell": memory, "mask": mask}
    )
    return ops.concat([result["outputs"], ops.stack([result["hidden"], result["cell"]], 1)], 1)


def their_recurrence(step, options, gates, weight, bias, hidden, memory, mask):
    state, outputs = (hidden, memory if step is torch.lstm_cell else hidden), {}
    weights = torch.eye(len(bias)), weight.T, torch.zeros(len(bias)), bias
    for t in sorted(range(gates.shape[1]), reverse=options.get("reverse", False)):
        new = (
            step(gates[:, t], state, *weights)
            if step is torch.lstm_cell
            else [step(gates[:, t], state[0], *weights)] * 2
        )
        state = [torch.where(mask[:, t, None], now, old) for now, old in zip(new, state, strict=True)]
        outputs[t] = state[0]
    return torch.stack([*(outputs[t] for t in sorted(outputs)), *state], 1)


for cell, gates, step, options in [
    ("lstm", 4, torch.lstm_cell, {"reverse": True}),
    ("gru", 3, torch.gru_cell, {}),
    ("gru", 3, gru_resetting_first, {"reset_before": True}),
    ("tanh", 1, torch.rnn_tanh_cell, {}),
    ("relu", 1, torch.rnn_relu_cell, {"reverse": True}),
]:
    arrays = normal(B, 5, gates * 3), normal(3, gates * 3), normal(gates * 3), normal(B, 3), normal(B, 3)
    ours, theirs = partial(our_recurrence, cell, options), partial(their_recurrence, step, options)
    case("-".join([cell, *options]), ours, theirs, *arrays, whole(0, 4, B, 5, dtype="bool"))


def gradients_of(result, values):
    """Of a sum in which each element of the result has its own weight, with respect to each float32 value."""
    count = 1
    for length in result.shape:
        count *= length
    weights = ops.reshape(ops.cos(ops.cast(ops.iota(result.graph, count), "float32")), result.shape)
    return bivy.gradients(ops.sum(result * weights), [value for value in values if value.dtype == "float32"])


def expected(example):
    """PyTorch's result, and then its gradients, as `gradients_of` takes them."""
    tensors = [torch.tensor(array, requires_grad=array.dtype == np.float32) for array in example.arrays]
    result = example.theirs(*tensors)
    arrays = [result.detach().numpy()]
    if example.differentiable and result.dtype == torch.float32:
        floats = [tensor for tensor in tensors if tensor.requires_grad]
        if result.requires_grad:
            result.backward(torch.arange(result.numel()).cos().reshape(result.shape))
        arrays += [
            np.zeros(tensor.shape, "float32") if tensor.grad is None else tensor.grad.numpy() for tensor in floats
        ]
    return arrays


def assert_same(actual, wanted, place=""):
    assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), place
    if wanted.dtype == np.float32:
        np.testing.assert_allclose(actual, wanted, rtol=2e-5, atol=2e-5, err_msg=place)
    else:
        np.testing.assert_array_equal(actual, wanted, err_msg=place)
