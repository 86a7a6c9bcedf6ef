"""Search each policy's main settings around its defaults.

    python scripts/search_agents.py [POLICY ...] [--seeds COUNT] [--workers COUNT]

Prints a Markdown table for each policy. The seeds are never those of the published results.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

FIRST_SEED = 100
PRESETS = ["paper", "crowded", "scarce", "drift", "unequal"]

# For each policy, the scenarios that it is judged on and the changes to its defaults.
SEARCHES = {
    "bicc": (
        ["iot", "crowded"],
        [
            "actor_learning_rate=0.015 critic_learning_rate=0.015",
            "batch_rows=320",
            "critic_weight=50",
            "temperature=0.2",
            "trace_decay=1",
            "steady_damping=0",
        ],
    ),
    "formula": (
        ["iot", *PRESETS],
        ["cached_bonus=0.3", "home_share=1.6", "home_share=3", "home_share=0.01"],
    ),
    "gdsf": (["iot", *PRESETS], ["keeps_counts=false", "miss_surcharge=0.3"]),
    "hash": (["iot", *PRESETS], ["keeps_counts=false", "miss_surcharge=0.3"]),
    "clairvoyant": (["iot", *PRESETS], ["lookahead=1", "lookahead=8", "miss_surcharge=0.3"]),
    "fade": (
        PRESETS,
        [
            "critic_learning_rate=0.01",
            "discount=0.6",
            "exploration=0.1",
            "update_every_slots=4",
            "patience=0.3",
        ],
    ),
    "bicc-paper": (
        ["paper"],
        [
            "actor_learning_rate=0.001",
            "actor_learning_rate=0.003",
            "actor_learning_rate=0.001 update_every_slots=1",
            "actor_learning_rate=0.001 critic_learning_rate=0.005",
            "actor_learning_rate=0.001 discount=0.5",
        ],
    ),
    "efmfdqn": (
        ["paper"],
        [
            "critic_learning_rate=0.03",
            "critic_learning_rate=0.3",
            "exploration=0.02",
            "exploration=0.3",
        ],
    ),
}


def costs(scenario: str, variants: list[str], options: list[str]) -> list[float]:
    command = [str(Path(sys.executable).with_name("edgefed")), "compare", scenario, "--json"]
    command += ["--policies", ",".join(variants), "--first-seed", str(FIRST_SEED), *options]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return [entry["cost"] for entry in found["policies"].values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="*", default=list(SEARCHES), metavar="POLICY")
    parser.add_argument("--seeds", default="3")
    parser.add_argument("--workers")
    parser.add_argument("--out", type=Path, default=Path("runs/search"))
    arguments = parser.parse_args()
    if unknown := set(arguments.policies) - set(SEARCHES):
        parser.error(f"there is no search for {min(unknown)}. Choose from {', '.join(SEARCHES)}.")
    options = ["--seeds", arguments.seeds]
    if arguments.workers:
        options += ["--workers", arguments.workers]

    for policy in arguments.policies:
        scenarios, changes = SEARCHES[policy]
        variants = [policy, *("@agent.".join([policy, *change.split()]) for change in changes)]
        columns = [
            costs(name, variants, [*options, "--out", str(arguments.out / f"{policy}-{name}")])
            for name in scenarios
        ]
        print(
            f"\n| `{policy}` | " + "".join(f"`{name}` | " for name in scenarios) + "Over defaults |"
        )
        print("|---" * (2 + len(scenarios)) + "|")
        for change, *row in zip(["defaults", *changes], *columns, strict=True):
            ratio = geometric_mean(row) / geometric_mean(column[0] for column in columns)
            print(f"| {change} | " + "".join(f"{cost:.3g} | " for cost in row) + f"{ratio:.3f} |")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
