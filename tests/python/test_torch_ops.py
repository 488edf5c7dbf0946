"""Each ATen op's values and gradients against PyTorch's. One import covers a whole family, since tracing is slow."""

import math
import warnings

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import bivy
from bivy._torch.importer import translate

ROW = (4, 6)
LARGE = torch.linspace(0, 1, 20_000)


class Cases(nn.Module):
    """Gives each case its own weight, which starts at 1, so that a wrong gradient shows whose it is."""

    def __init__(self, cases, row):
        super().__init__()
        self.cases = cases
        self.layers = nn.ModuleList(case for case in cases.values() if isinstance(case, nn.Module))
        self.scales = nn.ParameterList(torch.ones(row) for _ in cases)

    def forward(self, x, ids):
        results = []
        for case, scale in zip(self.cases.values(), self.scales, strict=True):
            result = (
                case(x * scale)
                if isinstance(case, nn.Module) or case.__code__.co_argcount == 1
                else case(x * scale, ids)
            )
            results.append(
                result if result.ndim and result.shape[0] == x.shape[0] else result[None].expand(len(x), *result.shape)
            )
        return results


def batch(rows, row):
    """Quarters in the first row, so that ties and corners occur."""
    x = torch.randn(rows, *row)
    x[0] = (x[0] * 4).round() / 4
    return x, torch.randint(4, (rows, *row[:2]))


def assert_agree(cases, row=ROW):
    torch.manual_seed(0)
    module = Cases(cases, row)
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # such as that the batch is fixed
        graph = translate(module, dict(zip(("x", "ids"), batch(3, row), strict=True)))[-1].graph
    x, ids = batch(7, row)
    expected = module.eval()(x, ids)
    probes = [torch.rand(result.shape[1:]) + 0.5 for result in expected]
    sum((result * probe).sum() for result, probe in zip(expected, probes, strict=True)).backward()

    outputs = [graph.outputs[f"output_{i}" if i else "output"] for i in range(len(cases))]
    total = sum(
        bivy.ops.sum(bivy.ops.cast(y, "float32") * probe.numpy()) for y, probe in zip(outputs, probes, strict=True)
    )
    parameters = dict(module.named_parameters())
    variables = [graph.variable(name, parameter.detach().numpy()) for name, parameter in parameters.items()]
    with bivy.Session(graph) as session:
        actual = session.run([*outputs, *bivy.gradients(total, variables)], {"x": x.numpy(), "ids": ids.numpy()})

    layers = [name for name, case in cases.items() if isinstance(case, nn.Module)]
    owners = {"scales": list(cases), "layers": layers}
    names = [
        *cases,
        *(f"{owners[name.split('.')[0]][int(name.split('.')[1])]}: gradient {name}" for name in parameters),
    ]
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in parameters.values()]
    wrong = []
    for name, ours, theirs in zip(names, actual, [*expected, *gradients], strict=True):
        wanted = theirs.detach().double().numpy()
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        if ours.shape != wanted.shape or not np.allclose(ours, wanted, rtol=1e-4, atol=2e-5 * scale, equal_nan=True):
            wrong.append(name)
    assert not wrong


def positive(x):
    return x * x + 0.1


def within_one(x):
    return x.tanh() * 0.9


def named(*layers):
    return {f"{number} {layer}": layer for number, layer in enumerate(layers)}


def test_activations():
    assert_agree(
        named(
            nn.ReLU(inplace=True), nn.ReLU6(), nn.LeakyReLU(0.2), nn.PReLU(4), nn.PReLU(), nn.ELU(0.7), nn.CELU(0.7),
            nn.SELU(), nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Mish(), nn.Softplus(), nn.Softplus(2, 1),
            nn.Tanh(), nn.Sigmoid(), nn.LogSigmoid(), nn.Hardtanh(-0.5, 1), nn.Hardswish(), nn.Hardsigmoid(),
            nn.Hardshrink(), nn.Softshrink(), nn.Tanhshrink(), nn.Threshold(0.25, 3), nn.GLU(), nn.RReLU(),
            nn.Softsign(), nn.Softmax(1), nn.Softmin(-1), nn.LogSoftmax(-1), nn.Softmax(0),
        )
    )  # fmt: skip


@pytest.mark.slow
def test_arithmetic():
    anywhere = "abs neg sign square exp exp2 expm1 sin cos atan sinh cosh asinh erf erfc floor ceil trunc round frac"
    of_positives = "log log2 log10 log1p sqrt rsqrt reciprocal lgamma"
    of_two = "add sub mul div maximum minimum fmax atan2 hypot logaddexp remainder fmod eq ne lt le gt ge logical_xor"

    def unary(function, domain):
        return lambda x: function(domain(x))

    def binary(function):
        return lambda x: function(x, x.flip(1).where(x.flip(1) != 0, 0.5))

    assert_agree(
        {name: unary(getattr(torch, name), lambda x: x) for name in anywhere.split()}
        | {name: unary(getattr(torch, name), positive) for name in of_positives.split()}
        | {name: unary(getattr(torch, name), within_one) for name in ("asin", "acos", "atanh", "tan")}
        | {name: binary(getattr(torch, name)) for name in of_two.split()}
        | {
            "acosh": lambda x: (positive(x) + 1).acosh(),
            "negative lgamma": lambda x: (x.sigmoid() - 2).lgamma(),
            "logit": lambda x: x.sigmoid().logit(1e-3),
            "powers": lambda x: x**2 + x**3 + positive(x) ** 1.7 + positive(x) ** -0.5 + 2**x + positive(x) ** x,
            "alpha": lambda x: torch.add(x, x[:, :1], alpha=2) - torch.rsub(x, 1, alpha=3) + (1 - x),
            "clamp": lambda x: x.clamp(-0.5, 0.25) + x.clamp(min=0) + x.clamp_max(0.5) + x.clip(x[:, :1] - 0.1),
            "rounding division": lambda x: x.div(0.3, rounding_mode="floor") + x.div(0.3, rounding_mode="trunc"),
            "lerp": lambda x: x.lerp(x.flip(2), 0.3) + x.lerp(x.exp(), x.sigmoid()),
            "addcmul": lambda x: x.addcmul(x, x, value=0.5).addcdiv(x, positive(x)),
            "xlogy": lambda x: torch.xlogy(x, positive(x)),
            "nan_to_num": lambda x: x.masked_fill(x > 1, math.inf).masked_fill(x < -1, math.nan).nan_to_num(1, 2),
            "tests": lambda x: (1 / x).isinf() | x.log().isnan() & ~x.isfinite(),
            "decimals": lambda x: (x + 0.001).round(decimals=1),
            "isclose": lambda x: x.isclose(x.flip(1)),
        }
    )


def test_types():
    assert_agree(
        {
            "int and float": lambda x, ids: ids * 0.5 + ids / 3 + x * ids + ids.sqrt(),
            "int against float": lambda x, ids: (ids > 1.5) ^ (ids == x),
            "int division": lambda x, ids: (ids - 2) // 3 + (ids - 2) % 3 + (ids - 3).div(2, rounding_mode="trunc"),
            "large ints": lambda x, ids: (ids * 1_000_000_007**2 + 1) % 1000 + ids**2 + (ids & 1),
            "bools": lambda x: ((x > 0) + (x > 1)) * (x < 2),
            "counts": lambda x: (x > 0).sum(1) + (x > 0).cumsum(1)[:, -1] + (x > 0).float().mean(),
            "casts": lambda x: (x * 3).long() + x.double().float() + x.bool() + (x * 3).to(torch.int16).type_as(x),
            "uint8 wraps": lambda x, ids: ids.to(torch.uint8) * 100 - 128,
            "where": lambda x, ids: torch.where(x > 0, ids, x) + torch.where(x > 0, 1, 0.5),
            "item": lambda x: x * x.sum().item(),
            "batch as a number": lambda x: x / len(x) + x.shape[0] ** -0.5 + x.numel(),
            "large constant": lambda x, ids: x + LARGE[ids * 5000],
            "constants": lambda x: x + torch.linspace(0, 1, 6) * torch.hann_window(6) + torch.eye(4, 6),
            "creation": lambda x: (
                x.new_full((len(x), 1, 1), 2) * torch.ones_like(x) + torch.arange(len(x))[:, None, None]
            ),
        }
    )


def assigned(x):
    y = torch.zeros_like(x)
    y[:, 0] = x[:, 1]
    y[:, 1:3, ::2] += x[:, :2, 1::2]
    y[..., -1] = 2
    y.view(len(x), -1)[:, 3].mul_(3)
    y.transpose(1, 2)[:, 1].sigmoid_()
    return y


def masked(x):
    y = x.clone()
    y[y > 1] = 0
    y[y < -1] *= 2
    y[x[:, :, 0] > 0] += x.new_ones(6)
    return y


def put(x, ids):
    y = x.clone()
    y[torch.arange(len(x)), ids[:, 0, 0]] = x[:, 0] * 2
    y[:, [0, 2], [1, 1]] += 1
    return y


def test_shapes_and_indexing():
    assert_agree(
        {
            "views": lambda x: x.flatten(1).unflatten(1, (2, -1)).unsqueeze(2).permute(0, 3, 2, 1).squeeze().mT,
            "slices": lambda x: x[:, 1:, -5:-1:2][..., None][:, -1],
            "cat and split": lambda x: torch.cat([*x.chunk(2, 2)[::-1], *x.split([1, 5], -1)], 2),
            "stack": lambda x: torch.stack(x.unbind(1), -1).repeat(1, 2, 1).repeat_interleave(2, 2),
            "flip and roll": lambda x: x.flip(0, 2).roll((1, -2), (0, 2)),
            "triangles": lambda x: x.tril(1) + x.triu(-1) * 2,
            "pads": lambda x: sum(F.pad(x, (2, 1), mode) for mode in ("constant", "reflect", "replicate", "circular")),
            "assignment": assigned,
            "masked assignment": masked,
            "index_put": put,
            "index": lambda x, ids: x[:, [0, -1]][:, :, ids[0, 0]],
            "each row its own": lambda x, ids: x[range(len(x)), ids[:, 0, 0] - 1],
            "two indices": lambda x, ids: x[torch.arange(len(x))[:, None], :, ids[:, 0]],
            "gather": lambda x, ids: x.gather(1, ids[:, :2, :5]),
            "scatter": lambda x, ids: x.scatter_add(1, ids, x) + x.scatter(2, ids[..., :1], 2.0),
            "one_hot": lambda x, ids: F.one_hot(ids, 5),
            "selected mean": lambda x: x[x > 0].log().mean() + x[x[:, 0, 0] > -9].softmax(1).sum(0)[0],
        }
    )


def diagonal_assigned(x):
    y = x.clone()
    y.diagonal(1, 1, 2).zero_()
    return y


@pytest.mark.slow
def test_rarer_shapes_and_indexing():
    def scatter_reduce(how, own):
        return lambda x, ids: x.scatter_reduce(1, ids, x.flip(2), how, include_self=own)

    assert_agree(
        {f"{how} {own}": scatter_reduce(how, own) for how in ("sum", "mean", "amax", "amin") for own in (False, True)}
        | {
            "diagonals": lambda x: x.diagonal(1, 1, 2).diag_embed(-1),
            "diagonal assigned": diagonal_assigned,
            "diagonal of the batch": lambda x: (x[:, 0] @ x[:, 1].T).diag(),
            "diagonal filled": lambda x: (x[:, 0] @ x[:, 1].T).fill_diagonal_(0).sum(1),
            "unfold": lambda x: x.unfold(2, 3, 2),
            "moved": lambda x: x.movedim(1, -1).swapaxes(1, 2).narrow(1, 1, 2).tile(2).expand_as(x[:, :2].tile(2)),
            "tensor_split": lambda x: torch.hstack(x.tensor_split(3, 1)[::-1]),
            "rot90": lambda x: x.rot90(1, (1, 2)),
            "cut by padding": lambda x: F.pad(x, (-1, 2, 1, 0), value=3),
            "constant mask": lambda x: x[:, torch.tensor([True, False, True, True])],
            "constant repeats": lambda x: x.repeat_interleave(torch.tensor([1, 0, 2, 3]), 1),
            "index_select": lambda x, ids: x.index_select(2, ids[0, 0]),
            "index_add": lambda x, ids: x.index_add(2, ids[0, 0], x, alpha=2),
            "index_fill": lambda x: x.index_fill(1, torch.tensor([0, -1]), 3).index_copy(
                2, torch.tensor([1]), x[..., :1]
            ),
            "take_along_dim": lambda x, ids: x.take_along_dim(ids[:, :1], 1),
            "bucketize": lambda x: torch.bucketize(x, torch.tensor([-1, 0, 0.5]), right=True),
            "meshgrid": lambda x: x + torch.meshgrid(x[0, :, 0], x[1, 0], indexing="ij")[1],
            "rows of the batch": lambda x: torch.cat([x[1:], x[:1]]) + x[0] - x[-1],
            "doubled batch": lambda x: torch.cat([x, x * 2]).softmax(0).chunk(2)[1],
            "masked_select": lambda x: x.masked_select(x > 0).var() / x[x > 0].numel(),
        }
    )


def test_reductions_and_products():
    assert_agree(
        {
            "sums": lambda x: x.sum(1) + x.mean((0, 1)) + x.sum() + x.logsumexp(1),
            "amax shares ties": lambda x: x.amax(1) + x.amin((0, 1)) + x.max(),
            "max picks one": lambda x: x.max(2).values + x.min(2).indices + x.argmax(2),
            "spread": lambda x: x.var(1) + x.std(1, unbiased=False) + x.std(),
            "norms": lambda x: x.norm(dim=1) + x.norm(1, 1) + F.normalize(x.relu(), dim=1)[:, 0],
            "any": lambda x: (x > 1).any(1) | (x > -1).all(1),
            "cumsum": lambda x: x.cumsum(2) + x.cumsum(0),
            "sort": lambda x: x.sort(dim=1, descending=True, stable=True).values + x.argsort(dim=2, stable=True),
            "topk": lambda x: (x + torch.arange(6) / 100).topk(2).values,
            "matmul": lambda x: x @ x.mT @ x @ x[0, 0],
            "einsum": lambda x: torch.einsum("bij,bkj->bik", x, x.tanh()),
            "across the batch": lambda x: (x[:, 0] @ x[:, 1].T).log_softmax(1) @ x[:, 2],
            "cosine": lambda x: F.cosine_similarity(x, x[:, :1], dim=2),
        }
    )


def untied(x):
    return x + torch.arange(24).view(ROW) / 1000


@pytest.mark.slow
def test_rarer_reductions_and_products():
    assert_agree(
        {
            "prod": lambda x: x.prod(2) + x.cumprod(2)[..., 3],
            "scans": lambda x: x.logcumsumexp(2) + x.cummax(2).values + x.cummin(1).indices,
            "ranks": lambda x: untied(x).median(2).values + untied(x).kthvalue(2).values + untied(x).median(),
            "var_mean": lambda x: sum(torch.var_mean(x, 1)) + sum(torch.std_mean(x, 1, correction=0)),
            "aminmax": lambda x: sum(x.detach().aminmax(dim=1)),
            "norms": lambda x: x.norm(3, 1) + x.norm(math.inf, 1) + torch.linalg.norm(x, dim=1) + x.norm(),
            "matrix norm": lambda x: torch.linalg.matrix_norm(x, keepdim=True),
            "nanmean": lambda x: x.masked_fill(x > 1, math.nan).nansum(1) + x.count_nonzero(1),
            "distances": lambda x: torch.cdist(x, x.flip(1)[:, :2]).sum(2) + F.pairwise_distance(x, x.tanh(), 1.5),
            "distances of rows": lambda x: torch.cdist(x[:, 0], x[:, 1]).sum(1),
            "addmm": lambda x: torch.addmm(x[0, 0, :4], x[:, 0], x[0].T, beta=2) + x.baddbmm(x[..., :4], x)[..., 0],
            "vectors": lambda x: x[:, 0].mv(x[0, 0]) + x[0, 0].dot(x[0, 1]) + torch.outer(x[:, 0, 0], x[0, 0]).sum(1),
            "tensordot": lambda x: torch.tensordot(x, x[0], 2),
            "cross": lambda x: torch.linalg.cross(x[..., :3], x[..., 3:]),
            "trace": lambda x: (x[0] @ x[1].T).trace(),
            "diff": lambda x: x.diff(dim=2),
            "bilinear": lambda x: F.bilinear(x[:, 0], x[:, 1], x[0, :3, :, None] * x[1, 0], x[0, 0, :3]),
        }
    )


def test_images():
    assert_agree(
        named(
            nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2), nn.Conv2d(4, 2, (2, 3), padding="same", dilation=(1, 2)),
            nn.Conv2d(4, 4, 3, padding=1, groups=4, padding_mode="reflect"),
            nn.ConvTranspose2d(4, 6, 3, 2, 1, output_padding=1, groups=2), nn.MaxPool2d(3, 2, 1, ceil_mode=True),
            nn.AvgPool2d(3, 2, 1, count_include_pad=False), nn.AdaptiveAvgPool2d((4, None)), nn.AdaptiveMaxPool2d(3),
            nn.Upsample(scale_factor=2), nn.Upsample((9, 4), mode="bilinear"), nn.PixelShuffle(2), nn.GroupNorm(2, 4),
            nn.InstanceNorm2d(4, affine=True), nn.LayerNorm([6, 7]), nn.RMSNorm(7), nn.BatchNorm2d(4),
        ),
        (4, 6, 7),
    )  # fmt: skip


@pytest.mark.slow
def test_rarer_spatial_ops():
    def resized(mode, **options):
        return lambda x: F.interpolate(x, mode=mode, **options)

    resizings = {
        f"{mode} {options}": resized(mode, **options)
        for mode in ("nearest", "nearest-exact", "bilinear", "bicubic", "area")
        for options in ({"size": (4, 11)}, {"scale_factor": (1.7, 0.6)})
    }
    assert_agree(
        resizings
        | named(
            nn.UpsamplingBilinear2d(scale_factor=2), nn.AvgPool2d(2, ceil_mode=True, divisor_override=3),
            nn.MaxPool2d(2, dilation=2), nn.LocalResponseNorm(3), nn.PixelUnshuffle(2), nn.ChannelShuffle(2),
            nn.Unfold(3, padding=1, stride=2), nn.Sequential(nn.Unfold(2), nn.Fold((6, 8), 2)), nn.ZeroPad2d(1),
            nn.Conv2d(4, 2, 3, padding=1, padding_mode="circular"), nn.Conv2d(4, 2, 3, padding="valid"),
            nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 2, 3)), nn.BatchNorm2d(4, track_running_stats=False),
            nn.Softmax2d(), nn.LPPool2d(2, 3),
        )
        | {
            "antialias": resized("bilinear", size=(3, 3), antialias=True),
            "pool's indices": lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True)[1],
            "adaptive pool's indices": lambda x: F.adaptive_max_pool2d(x, 4, return_indices=True)[1],
            "unpool": lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2),
            "grid_sample": lambda x: F.grid_sample(x, x[:, :2].permute(0, 2, 3, 1) / 2 + 0.01, align_corners=False),
            "affine_grid": lambda x: F.affine_grid(x[:, 0, :2, :3], x.shape, align_corners=False),
        },
        (4, 6, 8),
    )  # fmt: skip
    assert_agree(
        named(
            nn.Conv1d(4, 2, 3, 2, 2, 2), nn.Conv1d(4, 2, 2, padding="same", padding_mode="replicate"),
            nn.ConvTranspose1d(4, 2, 3, 3, output_padding=2, dilation=2), nn.MaxPool1d(2), nn.AvgPool1d(3, 2, 1),
            nn.AdaptiveAvgPool1d(4), nn.AdaptiveMaxPool1d(1), nn.Upsample(9, mode="linear"), nn.Upsample(4),
            nn.InstanceNorm1d(4, track_running_stats=True),
        )
    )  # fmt: skip
    assert_agree(
        named(
            nn.Conv3d(2, 2, 3, padding=1, stride=(1, 2, 1)), nn.ConvTranspose3d(2, 2, 2, 2), nn.MaxPool3d(2),
            nn.AvgPool3d(2), nn.AdaptiveAvgPool3d(2), nn.AdaptiveMaxPool3d(2), nn.BatchNorm3d(2),
            nn.Upsample(scale_factor=1.5, mode="trilinear"), nn.Upsample(scale_factor=2),
        ),
        (2, 3, 4, 5),
    )  # fmt: skip


def test_losses():
    weight = torch.tensor([1.0, 2.0, 0.5, 3.0])
    assert_agree(
        {
            "classes": lambda x, ids: F.cross_entropy(x, ids[:, 0], weight, ignore_index=1, label_smoothing=0.2),
            "unreduced": lambda x, ids: F.cross_entropy(x[..., 0], ids[:, 0, 0], ignore_index=2, reduction="none"),
            "soft": lambda x: F.cross_entropy(x, x.flip(2).softmax(1), weight, label_smoothing=0.1),
            "nll": lambda x, ids: F.nll_loss(x, ids[:, 0], weight, ignore_index=0),
            "selected": lambda x, ids: F.cross_entropy(x.mT[ids[:, 0] > 0], ids[:, 0][ids[:, 0] > 0]),
            "bce": lambda x: F.binary_cross_entropy(x.sigmoid(), x.flip(1).sigmoid(), weight[:, None]),
            "saturated bce": lambda x, ids: F.binary_cross_entropy((x.sign() * 200).sigmoid(), (ids > 1).float()),
            "logits": lambda x, ids: F.binary_cross_entropy_with_logits(x, ids / 3, pos_weight=weight[:, None]),
            "mse and l1": lambda x: F.mse_loss(x, x.flip(1)) + F.l1_loss(x, x.flip(2), reduction="sum"),
            "huber": lambda x: F.huber_loss(x, x.flip(1), delta=0.5) + F.smooth_l1_loss(x, x.flip(2), beta=2),
            "kl": lambda x, ids: F.kl_div(x.log_softmax(1), ids / 3, reduction="batchmean"),
        }
    )


@pytest.mark.slow
def test_rarer_losses():
    def signs(ids):
        return (ids > 1) * 2.0 - 1

    assert_agree(
        {
            "kl of logs": lambda x: F.kl_div(
                x.log_softmax(1), x.flip(1).log_softmax(1), reduction="sum", log_target=True
            ),
            "poisson": lambda x, ids: F.poisson_nll_loss(x, ids.float(), full=True),
            "poisson of rates": lambda x, ids: F.poisson_nll_loss(positive(x), ids.float(), log_input=False),
            "gaussian": lambda x: F.gaussian_nll_loss(x, x.flip(1), x * x, full=True, eps=0.1),
            "ranking": lambda x, ids: F.margin_ranking_loss(x, x.flip(1), signs(ids), margin=0.5),
            "hinge": lambda x, ids: F.hinge_embedding_loss(x, signs(ids)),
            "soft margin": lambda x, ids: F.soft_margin_loss(x, signs(ids)),
            "multi margin": lambda x, ids: F.multi_margin_loss(x[:, 0] + torch.arange(6) / 99, ids[:, 0, 0], p=2),
            "multilabel": lambda x, ids: F.multilabel_soft_margin_loss(x[:, 0], (ids[:, 0] > 1).float()),
            "multilabel margin": lambda x, ids: F.multilabel_margin_loss(
                untied(x)[:, 0], ids[:, 0, :1] - torch.arange(6).clamp(max=ids[:, 0, :1] + 1)
            ),
            "cosine": lambda x, ids: F.cosine_embedding_loss(x[:, 0], x[:, 1], signs(ids[:, 0, 0]), margin=0.1),
            "triplet": lambda x: F.triplet_margin_loss(x[:, 0], x[:, 1], x[:, 2], swap=True),
            "weighted mse": lambda x: F.mse_loss(x, x.flip(1), weight=positive(x)),
            "normal": lambda x: torch.distributions.Normal(x, positive(x)).log_prob(x.flip(1)),
            "categorical": lambda x, ids: torch.distributions.Categorical(logits=x).log_prob(ids[..., 0]),
        }
    )


@pytest.mark.slow
def test_unreduced_losses():
    def unreduced(loss, target):
        return lambda x, ids: loss(x[:, 0], *target(x, ids[:, 0]), reduction="none")

    targets = {
        "cross_entropy nll_loss multi_margin_loss": lambda x, ids: [ids[:, 0]],
        "mse_loss l1_loss huber_loss smooth_l1_loss kl_div poisson_nll_loss": lambda x, ids: [ids + 0.3],
        "binary_cross_entropy_with_logits multilabel_soft_margin_loss": lambda x, ids: [ids / 3],
        "hinge_embedding_loss soft_margin_loss": lambda x, ids: [ids % 2 * 2.0 - 1],
        "margin_ranking_loss": lambda x, ids: [x[:, 1], ids % 2 * 2.0 - 1],
        "cosine_embedding_loss": lambda x, ids: [x[:, 1], ids[:, 0] % 2 * 2 - 1],
        "triplet_margin_loss": lambda x, ids: [x[:, 1], x[:, 2]],
    }
    assert_agree({name: unreduced(getattr(F, name), targets[names]) for names in targets for name in names.split()})


class Through(nn.Module):
    """A layer with the call that exercises it."""

    def __init__(self, layer, call):
        super().__init__()
        self.layer, self.call = layer, call

    def forward(self, x):
        return self.call(self.layer, x)


def ids_of(x):
    return (x.detach()[:, 0] * 2).abs().long().clamp(max=4)


def last_states(layer, x):
    outputs, state = layer(x if layer.batch_first else x.transpose(0, 1))
    outputs = outputs if layer.batch_first else outputs.transpose(0, 1)
    states = [part.transpose(0, 1).flatten(1) for part in (state if isinstance(state, tuple) else [state])]
    return torch.cat([outputs.flatten(1), *states], 1)


def packed(layer, x):
    first = x[:, 0, : layer.proj_size or 3].expand(2, -1, -1), x[:, 1, :3].expand(2, -1, -1)
    sequence = nn.utils.rnn.pack_padded_sequence(x, ids_of(x)[:, 0].clamp(min=1), True, enforce_sorted=False)
    outputs, (hidden, _) = layer(sequence, first)
    outputs, _ = nn.utils.rnn.pad_packed_sequence(outputs, True, padding_value=2, total_length=5)
    return torch.cat([outputs.flatten(1), *hidden], 1)


def test_sequences_and_embeddings():
    assert_agree(
        {
            "gru": Through(nn.GRU(6, 3, 2, batch_first=True), last_states),
            "rnn": Through(nn.RNN(6, 3, nonlinearity="relu", bias=False, bidirectional=True), last_states),
            "packed": Through(nn.LSTM(6, 3, bidirectional=True), packed),
            "projected": Through(nn.LSTM(6, 3, proj_size=2, bidirectional=True), packed),
            "lstm cell": Through(nn.LSTMCell(6, 3), lambda cell, x: sum(cell(x[:, 1], cell(x[:, 0])))),
            "gru cell": Through(nn.GRUCell(6, 3), lambda cell, x: cell(x[:, 1], cell(x[:, 0]))),
            "rnn cell": Through(nn.RNNCell(6, 3, bias=False), lambda cell, x: cell(x[:, 0])),
            "causal": lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True, scale=0.3),
            "masked": lambda x, ids: F.scaled_dot_product_attention(x, x, x, ids[..., :4] > 1),
            "grouped": lambda x: F.scaled_dot_product_attention(
                x.view(-1, 4, 2, 3), x.view(-1, 2, 4, 3), x.view(-1, 2, 4, 3), enable_gqa=True
            ),
            "padding": Through(nn.Embedding(5, 3, padding_idx=1), lambda table, x: table(ids_of(x))),
            "by frequency": Through(nn.Embedding(5, 3, scale_grad_by_freq=True), lambda table, x: table(ids_of(x))),
            "mean bag": Through(nn.EmbeddingBag(5, 3, padding_idx=0), lambda bag, x: bag(ids_of(x))),
            "max bag": Through(nn.EmbeddingBag(5, 3, mode="max"), lambda bag, x: bag(ids_of(x))),
            "weighted bag": Through(nn.EmbeddingBag(5, 3, mode="sum"), lambda bag, x: bag(ids_of(x), None, x[:, 1])),
            "offsets": Through(
                nn.EmbeddingBag(5, 3), lambda bag, x: bag(ids_of(x).flatten(), torch.arange(len(x)) * 5)
            ),
        }
    )
