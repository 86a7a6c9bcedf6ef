"""Run every benchmark in turn, or those named: `python benchmarks/all.py run ledger`.

`long_commands` and `release` run only if they are named.
"""

import subprocess
import sys
from pathlib import Path

NAMES = [
    "run",
    "scale",
    "simulator",
    "commands",
    "functions",
    "ledger",
    "rounds",
    "live",
    "traces",
    "access",
    "agents",
    "experiments",
]


def main() -> None:
    failed = []
    for name in sys.argv[1:] or NAMES:
        print(f"\n== {name}", flush=True)
        script = Path(__file__).with_name(f"{name}.py")
        if subprocess.run([sys.executable, script], check=False).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"Did not finish: {', '.join(failed)}")


if __name__ == "__main__":
    main()
