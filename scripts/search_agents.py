"""Search each learner's main settings, one at a time around its defaults.

    python scripts/search_agents.py [POLICY ...] [--seeds COUNT]

Prints a Markdown table for each learner. The seeds are never those of the published results.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

FIRST_SEED = 100

# For each learner, the scenarios that it is judged on and the values tried beside each default.
SEARCHES = {
    "bicc": (
        ["crowded", "scarce"],
        {
            "actor_learning_rate": [0.01],
            "critic_learning_rate": [0.01],
            "update_every_slots": [4],
            "patience": [0],
            "home_share": [0.01],
        },
    ),
    "bicc-paper": (
        ["paper"],
        {
            "actor_learning_rate": [1e-3],
            "critic_learning_rate": [0.005],
            "discount": [0.5],
            "update_every_slots": [1],
        },
    ),
    "fade": (
        ["crowded", "scarce"],
        {
            "critic_learning_rate": [0.01],
            "discount": [0.6],
            "exploration": [0.1],
            "sees_neighbours": [False],
        },
    ),
    "efmfdqn": (["paper"], {"critic_learning_rate": [0.01, 0.1], "exploration": [0.02, 0.3]}),
}


def costs(scenario: str, variants: list[str], seeds: int, folder: Path) -> list[float]:
    command = [str(Path(sys.executable).with_name("edgefed")), "compare", scenario, "--json"]
    command += ["--policies", ",".join(variants), "--out", str(folder), "--workers", "1"]
    command += ["--seeds", str(seeds), "--first-seed", str(FIRST_SEED)]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return [entry["cost"] for entry in found["policies"].values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="*", default=list(SEARCHES), metavar="POLICY")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("runs/search"))
    arguments = parser.parse_args()
    if unknown := set(arguments.policies) - set(SEARCHES):
        parser.error(f"there is no search for {min(unknown)}. Choose from {', '.join(SEARCHES)}.")
    for policy in arguments.policies:
        scenarios, tried = SEARCHES[policy]
        changes = [f"{key}={json.dumps(x)}" for key, values in tried.items() for x in values]
        variants = [policy, *(f"{policy}@agent.{change}" for change in changes)]
        columns = [
            costs(scenario, variants, arguments.seeds, arguments.out / f"{policy}-{scenario}")
            for scenario in scenarios
        ]
        print(f"\n| `{policy}` | " + " | ".join(f"`{name}`" for name in scenarios) + " |")
        print("|---" * (1 + len(scenarios)) + "|")
        for change, *row in zip(["defaults", *changes], *columns, strict=True):
            print(f"| {change} | " + " | ".join(f"{cost:.4g}" for cost in row) + " |", flush=True)


if __name__ == "__main__":
    main()
