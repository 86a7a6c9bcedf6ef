"""Each command as a user calls it: cold, warm, and on an input ten times the size.

Cold means with empty caches, as on the first call after an install. Give commands' names to time
only those. `long_commands` has the ones that take minutes.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np

from edgefed.tables.writer import columns_csv_text
from functions import device_columns
from harness import report
from watching import EDGEFED

SLOT = Path(__file__).parents[1] / "tests/core/slots/paper_size.json"


def seconds(line: str, folder: Path, **environment: str) -> float:
    """What the command writes to `out` is removed first, so that it has nothing to resume."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    (folder / "out").mkdir()
    command, options = [EDGEFED, *line.split()], {"cwd": folder, "env": os.environ | environment}
    started_s = time.perf_counter()
    if command[1] != "watch":
        subprocess.run(command, check=True, capture_output=True, **options)
        return time.perf_counter() - started_s
    # This one never ends, so it is timed to its first page.
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            address = server.stdout.readline().split()[-1]
            with build_opener(ProxyHandler({})).open(f"{address}page.json") as reply:
                assert json.load(reply)["status"] == "finished"
            return time.perf_counter() - started_s
        finally:
            server.terminate()


@contextmanager
def serving(folder: Path) -> Iterator[None]:
    """A live network for `replay`, which is outside the timing."""
    command = [EDGEFED, "live", "live.toml", "--out", "served"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as network:
        try:
            next(line for line in network.stdout if line.startswith("Serving"))
            yield
        finally:
            network.terminate()
            network.communicate()


def write_scenario(folder: Path, scale: int) -> None:
    (folder / "scenario.toml").write_text(
        f"[training]\nrounds = {5 * scale}\n[evaluation]\nslots = {40 * scale}\n"
    )


def make_inputs(folder: Path, scale: int) -> None:
    folder.mkdir()
    slot = json.loads(SLOT.read_text())
    slot["tasks"] *= scale
    for node in slot["nodes"]:
        node["requests"] *= scale
    (folder / "slot.json").write_text(json.dumps(slot))
    objects = np.random.default_rng(0).zipf(1.2, 100_000 * scale) % (10_000 * scale)
    (folder / "log.csv").write_text("\n".join(["object", *map(str, objects)]))
    (folder / "short.csv").write_text("\n".join(["object", *map(str, objects[: 2_000 * scale])]))
    (folder / "echoing.py").write_text("def echo(call):\n    return call.path.encode()\n")
    (folder / "live.toml").write_text('[functions.echo]\npython = "echoing:echo"\npure = true\n')
    write_scenario(folder, scale)
    devices = {name: cells.tolist() for name, cells in device_columns(10_000 * scale).items()}
    (folder / "devices.csv").write_text(columns_csv_text(devices))
    (folder / "hosts.toml").write_text(
        'set = ["network.neighbours=6"]\n'
        '[[hosts]]\nname = "hub"\naddress = "hub.example.org"\nruns = ["cloud", "ledger"]\n'
        + "".join(f'[[hosts]]\nname = "edge{host}"\nnodes = 7\n' for host in range(scale))
    )
    seconds("run scenario.toml --out run", folder)
    seconds("ledger prove run --out receipt.json", folder)


COMMANDS = {
    "run": "run scenario.toml",
    "run --runtime inline": "run scenario.toml --runtime inline",
    "run --baselines all": "run scenario.toml --baselines all",
    "evaluate": "evaluate run/model.safetensors scenario.toml",
    "compare": "compare scenario.toml --policies lru,lfu --seeds 2 --out out",
    "solve": "solve devices.csv --csv",
    "explain": "explain slot.json",
    "trace": "trace log.csv",
    "report": "report run",
    "watch": "watch run",
    "deploy": "deploy hosts.toml --out out/hosts",
    "live": "live --example --seconds 0 --policy bicc --set network.nodes={nodes}",
    "replay": "replay short.csv --to served --rate 2000",
    "ledger verify": "ledger verify run",
    "ledger balances": "ledger balances run",
    "ledger export": "ledger export run",
    "ledger prove": "ledger prove run --out out/receipt.json",
    "ledger check": "ledger check receipt.json --genesis run/genesis.json",
}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        make_inputs(small, 1)
        make_inputs(large, 10)
        for name in sys.argv[1:] or COMMANDS:
            caches = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME"], str(Path(scratch, name)))
            for what, folder in (("cold", small), ("warm", small), ("ten times the input", large)):
                line = COMMANDS[name].format(nodes=30 if folder == large else 3)
                with serving(folder) if name == "replay" else nullcontext():
                    report(f"{name}: {what}", seconds(line, folder, **caches), "s")


if __name__ == "__main__":
    main()
