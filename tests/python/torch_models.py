"""Trains a module through Bivy and in PyTorch's float64, and compares the two."""

import copy

import torch

import bivy

OPTIMIZERS = {
    "sgd": torch.optim.SGD,
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "adagrad": torch.optim.Adagrad,
    "rmsprop": torch.optim.RMSprop,
}


def doubled(tensor):
    return tensor.double() if tensor.is_floating_point() else tensor


def joined(batches):
    return [torch.cat(parts) for parts in zip(*batches, strict=True)]


def imported(module, batch, loss, **options):
    *inputs, target = batch
    return bivy.from_torch(module, {f"x{i}": x for i, x in enumerate(inputs)}, target, loss, **options)


def train(model, batches, out, *, optimizer="sgd", lr=0.1, **options):
    *inputs, target = joined(batches)
    data = {**{f"x{i}": x.numpy() for i, x in enumerate(inputs)}, "y": target.numpy()}
    options |= {"batch": len(batches[0][0]), "shuffle": False, "epochs": 1, "log_every": 1, "threads": 1}
    return bivy.train(data, label="y", model=model, optimizer=optimizer, lr=lr, out=out, verbose=False, **options)


def trained_in_torch(module, batches, loss, optimizer="sgd", lr=0.1):
    """A float64 copy after a step on each batch."""
    settings = {"name": optimizer} if isinstance(optimizer, str) else dict(optimizer)
    twin = copy.deepcopy(module).double().train()
    loss = copy.deepcopy(loss).double() if isinstance(loss, torch.nn.Module) else loss
    stepper = OPTIMIZERS[settings.pop("name")]([p for p in twin.parameters() if p.requires_grad], lr=lr, **settings)
    for *inputs, target in batches:
        stepper.zero_grad()
        loss(twin(*map(doubled, inputs)), doubled(target)).backward()
        stepper.step()
    return twin


def errors(module, run, twin):
    """The relative L2 errors of the whole update and of the worst buffer."""
    ours = copy.deepcopy(module)
    run.load_into(ours)

    def flat(network):
        return torch.cat([parameter.detach().double().flatten() for parameter in network.parameters()])

    def relative(actual, expected, least=1e-30):
        return float((actual.double() - expected.double()).norm() / expected.double().norm().clamp(min=least))

    # A mean that follows another batch norm is exactly zero, and so only rounding in either precision.
    buffers = [relative(a, b, least=1e-5) for a, b in zip(ours.buffers(), twin.buffers(), strict=True)]
    start = flat(module)
    return relative(flat(ours) - start, flat(twin) - start), max(buffers, default=0)


def assert_trains_alike(module, batches, loss, out, *, workers=(1, 2), tolerance=1e-3, model=None, **options):
    model = model or imported(module, batches[0], loss)
    twin = trained_in_torch(module, batches, loss, **options)
    for count in workers:
        run = train(model, batches, out / f"{len(batches)}-steps-{count}-workers", workers=count, **options)
        update, buffers = errors(module, run, twin)
        print(f"{len(batches)} steps on {count}: the update is off by {update:.1e}, the buffers by {buffers:.1e}")
        assert update < tolerance
        assert buffers < tolerance
    return run
