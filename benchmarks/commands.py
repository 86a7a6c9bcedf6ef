"""Each command as a user calls it: cold, warm, and on an input ten times the size.

Cold means with an empty compile cache, as on the first call after an install. `solve`, `compare`,
the environments and the Flower runtime are timed by the benchmarks of their own parts.
"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from harness import report
from watching import EDGEFED

SLOT = Path(__file__).parents[1] / "tests/core/slots/paper_size.json"


def seconds(arguments: list[str], folder: Path, **environment: str) -> float:
    (folder / "receipt.json").unlink(missing_ok=True)
    started_s = time.perf_counter()
    subprocess.run(
        [EDGEFED, *arguments],
        cwd=folder,
        env=os.environ | environment,
        check=True,
        capture_output=True,
    )
    return time.perf_counter() - started_s


def make_inputs(folder: Path, scale: int) -> None:
    folder.mkdir()
    slot = json.loads(SLOT.read_text())
    slot["tasks"] *= scale
    for node in slot["nodes"]:
        node["requests"] *= scale
    (folder / "slot.json").write_text(json.dumps(slot))
    objects = np.random.default_rng(0).zipf(1.2, 100_000 * scale) % (10_000 * scale)
    (folder / "log.csv").write_text("\n".join(["object", *map(str, objects)]))
    (folder / "scenario.toml").write_text(
        f"[training]\nrounds = {5 * scale}\n[evaluation]\nslots = {40 * scale}\n"
    )
    seconds(["run", "scenario.toml", "--out", "run"], folder)


COMMANDS = {
    "run": "run scenario.toml",
    "run --runtime inline": "run scenario.toml --runtime inline",
    "evaluate": "evaluate run/model.safetensors scenario.toml",
    "explain": "explain slot.json",
    "trace": "trace log.csv",
    "report": "report run",
    "ledger verify": "ledger verify run",
    "ledger export": "ledger export run",
    "ledger prove": "ledger prove run --out receipt.json",
}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        make_inputs(small, 1)
        make_inputs(large, 10)
        for name, line in COMMANDS.items():
            cache = {"NUMBA_CACHE_DIR": str(Path(scratch, name))}
            for what, folder in (("cold", small), ("warm", small), ("ten times the input", large)):
                report(f"{name}: {what}", seconds(line.split(), folder, **cache), "s")


if __name__ == "__main__":
    main()
