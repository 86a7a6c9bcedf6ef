import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import edgefed


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, edgefed; edgefed.load_scenario(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "numba", "torch"} & set(loaded)


def test_type_checkers_see_the_names_that_programs_get():
    tree = ast.parse(Path(edgefed.__file__).read_text())
    declared = {
        alias.asname: node.module
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.asname
    }
    assert declared.keys() == set(edgefed.__all__)
    for name, module in declared.items():
        assert getattr(edgefed, name) is getattr(importlib.import_module(module), name)
    with pytest.raises(AttributeError):
        edgefed.simulat  # noqa: B018
