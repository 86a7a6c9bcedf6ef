"""numba's cache, which by itself notices only a change to the compiled function's own file."""

import os
import subprocess
import sys

KERNEL = """
from edgefed.base.compiled import compiled
from parts import STEP, helper

@compiled
def kernel(x):
    return helper(x) + STEP

print(kernel(1), sum(kernel.stats.cache_hits.values()))
"""
PARTS = """
from edgefed.base.compiled import compiled

STEP = {step}

@compiled
def helper(x):
    return x * {factor}
"""


def run(folder, step, factor, **environment):
    (folder / "parts.py").write_text(PARTS.format(step=step, factor=factor))
    if not (folder / "kernel.py").exists():
        (folder / "kernel.py").write_text(KERNEL)
    command = [sys.executable, "-B", "kernel.py"]
    output = subprocess.check_output(command, cwd=folder, env=os.environ | environment, text=True)
    return tuple(map(int, output.split()))


def test_a_kernel_follows_the_constants_and_helpers_of_other_files(tmp_path):
    assert run(tmp_path, 10, 2) == (12, 0)
    assert run(tmp_path, 10, 2) == (12, 1)
    assert run(tmp_path, 20, 2) == (22, 0)
    assert run(tmp_path, 20, 3) == (23, 0)


def test_kernels_compile_where_no_folder_is_writable(tmp_path):
    # A file in each folder's place stops even root.
    (tmp_path / "__pycache__").touch()
    nowhere = str(tmp_path / "__pycache__")
    assert run(tmp_path, 10, 2, HOME=nowhere, XDG_CACHE_HOME=nowhere, NUMBA_CACHE_DIR="") == (12, 0)
