"""Bivy shares a process with large packages that bring their own C++ libraries."""

import itertools
import subprocess
import sys

import pytest

USES = {
    "bivy": "x = bivy.Graph().constant(2.0); assert bivy.Session(x.graph).run(x * x) == 4",
    "pyarrow": "assert pyarrow.array([1, 2]).sum().as_py() == 3",
    "torch": "assert (torch.eye(2) @ torch.eye(2)).sum() == 2",
}
ORDERS = list(itertools.permutations(USES))


def python(code):
    return subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, check=True).stdout


def test_importing_bivy_imports_nothing_large():
    listed = python("import sys, bivy; dir(bivy); print(bivy.__version__, *sys.modules)").split()
    assert listed[0].count(".") == 2
    assert not {"torch", "keras", "onnx", "sklearn", "pandas", "pyarrow"} & set(listed)


@pytest.mark.parametrize("order", [ORDERS[0], *(pytest.param(order, marks=pytest.mark.slow) for order in ORDERS[1:])])
def test_any_order_of_imports_works(order):
    first_uses = [f"import {name}; {USES[name]}" for name in order]
    assert python("\n".join([*first_uses, *USES.values(), "print('fine')"])) == "fine\n"
