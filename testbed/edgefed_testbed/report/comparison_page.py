"""The page of a comparison."""

import csv
import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

from edgefed.base.errors import InputError
from edgefed_testbed.experiments import COMPARISON_FILE
from edgefed_testbed.report import marks
from edgefed_testbed.report.marks import chart
from edgefed_testbed.report.page import Card, Page, Section, Spec, Tile, scenario_card
from edgefed_testbed.report.records import spans

SHORT_NAME_LETTERS = 24

Entries = dict[str, dict[str, Any]]  # by label


def comparison_page(folder: Path) -> Page:
    # Only a comparison's page waits for Altair.
    from edgefed_testbed.experiments.jobs import FORMAT_VERSION
    from edgefed_testbed.experiments.tables import cost_chart, entry_name, results_table

    comparison = json.loads((folder / COMPARISON_FILE).read_bytes())
    if comparison["version"] > FORMAT_VERSION:
        raise InputError(f"{folder / COMPARISON_FILE} is from a later edgefed. Upgrade to read it.")
    labels, seeds = comparison.get("labels", {}), comparison["seeds"]
    names = {key: entry_name(entry, labels) for key, entry in comparison["policies"].items()}
    entries = {names[key]: entry for key, entry in comparison["policies"].items()}
    spread = "The mean over seeds, with its 95% interval." if len(seeds) > 1 else "One seed."
    costs = cost_chart(comparison)[0].to_dict(validate=False)
    height = max(26 * len(entries), 200)
    costs["height"] = height
    for key in ("config", "title"):  # the page has its own theme, and warnings at its top
        costs.pop(key, None)
    served = [row for name, each in entries.items() for row in marks.served_rows(each, policy=name)]
    bars = marks.served_stack("bar", marks.name_axis("policy", entries), along="x")
    # Long names would squeeze two charts side by side, and cut off the legend.
    columns = 12 if max(map(len, entries)) > SHORT_NAME_LETTERS else 6
    cards = [
        Card("Cost in the evaluation", spread, costs, columns=columns),
        Card(
            "How requests were served",
            "In the evaluation, as the mean over seeds.",
            chart(served, bars, height=height),
            columns=columns,
        ),
        Card(
            "Figures",
            f"{spread} Ratios pair the runs by seed.",
            table=results_table(comparison),
            columns=12,
        ),
    ]
    sections = [Section("Results", cards)]
    if curves := _learning_curves(folder / "curves.csv", entries, names):
        note = "In training, policies still explore. Dashes are the policies that do not learn."
        card = Card("Learning curves", note + curves[1], curves[0], columns=12)
        sections.append(Section("Learning", [card]))
    scenario = (folder / "scenario.toml").read_text(encoding="utf-8")
    sections.append(Section("Details", [scenario_card(scenario, 12)]))

    policies = list(
        dict.fromkeys(labels.get(each["policy"], each["policy"]) for each in entries.values())
    )
    facts = [folder.resolve().name, f"seed {seeds[0]}" + f" to {seeds[-1]}" * (len(seeds) > 1)]
    facts += [f"sweeping {key}" for key in comparison["swept"]]
    cheapest = sorted(entries, key=lambda label: entries[label]["cost"])[:6]
    tiles = [
        Tile(label, f"{entries[label]['cost']:.4g}", "cost per node and slot") for label in cheapest
    ]
    title = ", ".join(policies) if len(policies) <= 5 else f"{len(policies)} policies"
    # Costs at different settings are no ranking.
    tiles = [] if comparison["swept"] else tiles
    warnings = comparison.get("warnings", [])
    return Page(title, " · ".join(facts), "comparison", tiles, sections, warnings)


def _learning_curves(
    path: Path, entries: Entries, names: dict[str, str]
) -> tuple[Spec, str] | None:
    costs: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    with path.open(encoding="utf-8", newline="") as file:
        points = list(csv.DictReader(file))
    most_nodes: dict[str, int] = defaultdict(int)
    for row in points:
        most_nodes[row["label"]] = max(most_nodes[row["label"]], int(row.get("nodes", 0)))
    for row in points:
        # A round that lacks some nodes would show their absence as a change in cost.
        if int(row.get("nodes", 0)) == most_nodes[row["label"]]:
            costs[names[row["label"]]][int(row["round"])].append(float(row["cost"]))
    if not costs:
        return None
    rows: list[dict[str, Any]] = []
    for label, by_round in costs.items():
        numbers, means = list(by_round), [fmean(by_seed) for by_seed in by_round.values()]
        rows += [
            {"policy": label, "round": numbers[span.stop - 1], "cost": fmean(means[span])}
            for span in spans(len(means), len(costs))
        ]
    levels = [
        {"policy": name, "cost": each["cost"]}
        for name, each in entries.items()
        if name not in costs and not each.get("absent_nodes")
    ]
    return marks.learning_chart(rows, levels, list(entries), max(row["round"] for row in rows))
