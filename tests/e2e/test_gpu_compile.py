"""What XLA makes of our modules for an H100. These skip, unless `make test-gpu-compile` runs them.

Each job runs on the CPU's plugin and writes down its modules. NVIDIA's plugin then compiles them from an unpacked
bundle, which shows too that the bundle has all that the compiler needs.
"""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
CUDA = os.environ.get("BIVY_TEST_CUDA", "")
PRECISIONS = ["fp32", "bf16"]
PRODUCT = r"^(dot|convolution)$|^__cublas|^__cudnn\$conv"

pytestmark = pytest.mark.skipif(not CUDA, reason="it needs NVIDIA's plugin: run `make test-gpu-compile`")


@dataclass
class Instruction:
    # Of a custom call, its target.
    op: str
    types: list
    operands: list
    line: str


class Module:
    def __init__(self, path):
        self.name, self.source, self.hlo = path.name, path.read_text(), path.with_suffix(".hlo").read_text()
        self.instructions = {}
        pattern = r"^ +(?:ROOT )?%(\S+) = (.+?) ([a-z-]+)\((.*?)\)(?:, |$).*"
        for found in re.finditer(pattern, self.hlo, re.MULTILINE):
            name, types, op, operands = found.groups()
            target = re.search(r'custom_call_target="(.*?)"', found[0])
            self.instructions[name] = Instruction(
                target[1] if target else op,
                re.findall(r"(\w+)\[", types),
                re.findall(r"%([^\s,#]+)(?:#(\d+))?", operands),
                found[0][:300],
            )

    def all(self, op):
        return [each for each in self.instructions.values() if re.search(op, each.op)]

    def operand_types(self, instruction):
        return [self.instructions[name].types[int(part or 0)] for name, part in instruction.operands]

    def donated(self):
        """The numbers of the arguments whose memory we offer, and of those whose memory XLA takes."""
        arguments = re.findall(r"%v\d+: .*?{(.*?)}", self.source.split("\n")[1].split(" -> ")[0])
        taken = re.findall(r"\((\d+), {}, \w+-alias\)", self.hlo.split("\n")[0])
        return {i for i, text in enumerate(arguments) if "tf.aliasing_output" in text}, set(map(int, taken))


def assert_is_sound(module):
    is_narrow = "bf16" in module.source
    for product in module.all(PRODUCT):
        floats = set(module.operand_types(product)[:2]) & {"f32", "bf16"}
        assert floats <= {"bf16" if is_narrow else "f32"}, (module.name, product.line)
    offered, taken = module.donated()
    assert taken == offered, module.name
    for scatter in module.all("^scatter$"):
        assert "f32" not in scatter.types or "unique_indices=true" in scatter.line, (module.name, scatter.line)


@pytest.fixture(scope="module")
def plugin(shared_bivy):
    folder = shared_bivy.folder
    shared_bivy("bundle", "--device", "gpu", "--out", "gpu.tgz", VIRTUAL_ENV=CUDA)
    subprocess.run(["tar", "-xzf", "gpu.tgz"], cwd=folder, check=True)
    (folder / "gpu.tgz").unlink()
    yield next(folder.glob("bivy/device/jax_plugins/*/xla_cuda_plugin.so"))
    shutil.rmtree(folder / "bivy")


@pytest.fixture
def compiled(bivy, plugin):
    """Gives the modules that have been written to BIVY_XLA_DUMP, once it has found them sound."""
    (dump := bivy.folder / "dump").mkdir()
    bivy.environment |= {"BIVY_PJRT_PLUGIN": os.environ["BIVY_PJRT_PLUGIN"], "BIVY_XLA_DUMP": str(dump)}

    def compiled():
        paths = {path.name[:16]: path for path in dump.glob("*.mlir")}.values()
        subprocess.run([sys.executable, HERE / "h100.py", plugin, *paths], check=True)
        modules = [Module(path) for path in paths]
        for module in modules:
            assert_is_sound(module)
        return modules

    yield compiled
    for path in dump.glob("*.bin"):
        path.unlink()  # gigabytes
    shutil.rmtree(bivy.folder / "run", ignore_errors=True)


def assert_is_a_step(modules, precision):
    narrow = [each for each in modules if "bf16" in each.source and each.all(PRODUCT)]
    assert bool(narrow) == (precision == "bf16")
    assert any(each.all(PRODUCT) for each in modules)
    assert any(each.donated()[1] for each in modules)


@pytest.mark.parametrize("test", ["EveryRowAgreesWithTheCpu", "EveryProductInBfloat16IsCloseToTheCpus"])
def test_every_primitive(bivy, compiled, test):
    command = [CHECKOUT / "build/tests/exec_test", f"--gtest_filter=Xla.{test}"]
    subprocess.run(command, env=bivy.environment | {"BIVY_TEST_DEVICE": "xla"}, check=True)
    modules = compiled()
    assert any(each.all(r"^__cudnn\$conv") for each in modules)
    assert any(each.all("^__cublas|^dot$") for each in modules)
    if "Bfloat16" not in test:
        assert len(modules) > 200


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("name", ["mlp", "resnet20", "transformer", "ranker", "swivel"])
def test_a_workloads_step(bivy, compiled, monkeypatch, name, workers, precision):
    monkeypatch.syspath_prepend(CHECKOUT / "bench")
    from bivy_runs import prepare
    from workloads import WORKLOADS

    if name == "swivel" and workers > 1:
        pytest.skip("its batch is fixed, so one worker takes it")
    job = prepare(WORKLOADS[name], bivy.folder / "job")
    bivy.train(*job, "--steps", 1, "--workers", workers, "--device", "xla", "--precision", precision)
    shutil.rmtree(bivy.folder / "job")
    modules = compiled()
    assert_is_a_step(modules, precision)
    assert (len(modules) == 1) == (workers == 1)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", ["tabular", "ranking", "retrieval", "swivel"])
def test_a_built_in_models_step(bivy, compiled, name, precision):
    random = np.random.default_rng(0)
    user, item = random.integers(300, size=(2, 4000))
    rows = pd.DataFrame({"user": user, "item": item, "price": random.normal(size=4000), "y": (user + item) % 2})
    rows.to_csv(bivy.folder / "rows.csv", index=False)
    (bivy.folder / "words.txt").write_text(
        "".join(f"w{a} w{b} w{(a + b) % 300}\n" for a, b in zip(user, item, strict=True))
    )
    job = {
        "tabular": ("rows.csv", "--label", "y", "--set", "columns.item.kind=category"),
        "ranking": ("rows.csv", "--label", "y", "--group", "user", "--set", "columns.item.encoding=keyed"),
        "retrieval": ("rows.csv", "--model", "retrieval", "--user", "user", "--item", "item"),
        "swivel": ("words.txt", "--model", "swivel"),
    }[name]
    bivy.train(*job, "--steps", 1, "--device", "xla", "--precision", precision)
    assert_is_a_step(compiled(), precision)
