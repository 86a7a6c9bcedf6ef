"""The page of a run, finished or not."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from edgefed_testbed.report import marks, node_charts, round_charts
from edgefed_testbed.report.page import Card, Page, Section, Spec, Tile
from edgefed_testbed.report.records import Run, mean

MOST_EVENTS = 500
LATER = "This appears when the evaluation ends."


def run_page(run: Run) -> Page:
    scenario = run.scenario
    demand = f"{scenario.tasks.kinds:,} task kinds"
    if scenario.trace.path:
        demand = f"{scenario.tasks.kinds:,} objects from {Path(scenario.trace.path).name}"
    facts = [run.name, demand, f"seed {scenario.seed}"]
    if rounds := scenario.training.rounds:
        facts.append(f"{rounds:,} rounds with {scenario.training.aggregation} aggregation")
    sections = [
        Section("Learning" if rounds else "Cost", _learning(run)),
        Section("Serving", _serving(run)),
        Section("Caches and trade", _caches_and_trade(run)),
        Section("Balances", _balances(run)),
        Section("Time and traffic", _time_and_traffic(run)),
        Section("Failures and audit", [_failures(run), _audit(run)]),
        Section(
            "Details", [_node_table(run), Card("Scenario", code=scenario.to_toml(), columns=4)]
        ),
    ]
    for card in (card for section in sections for card in section.cards):
        if card.chart and not card.chart["data"]["values"]:
            card.chart, card.note = None, "Nothing yet." if not run.summary else "Nothing to show."
    title = f"{scenario.policy} on {_count(run.nodes, 'node')}"
    return Page(title, " · ".join(facts), _status(run), _tiles(run), sections)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _status(run: Run) -> str:
    rounds = run.scenario.training.rounds
    if run.summary:
        return "finished"
    if run.events and run.events[-1]["event"] == "run failed":
        return f"failed after {_count(run.rounds_done, 'round')}"
    if run.rounds_done >= rounds:
        return "evaluation not finished"
    return f"{run.rounds_done:,} of {rounds:,} rounds done"


def _baseline_costs(run: Run) -> dict[str, float]:
    costs = {name: each["cost"] for name, each in run.baselines.items()}
    return dict(sorted(costs.items(), key=lambda entry: -entry[1]))


def _tiles(run: Run) -> list[Tile]:
    if not (run.summary or run.rounds_done):
        return []
    latest = run.summary or {name: mean(values[-1]) for name, values in run.metrics.items()}
    when = "in the evaluation" if run.summary else f"in round {run.rounds_done}"
    tiles = [Tile(marks.COST_TITLE, f"{latest['cost']:.4g}", when)]
    if run.summary and (baselines := _baseline_costs(run)):
        name, cost = baselines.popitem()
        change = f"{latest['cost'] / cost - 1:+.1%}" if cost else f"{latest['cost']:+.3g}"
        tiles.append(Tile("Over best baseline", change, f"{name} costs {cost:.4g}"))
    if latest["device_cost"]:
        tiles.append(Tile("Device cost", f"{latest['device_cost']:.4g}", "per node and slot"))
    own, shared = latest["own_hit_rate"], latest["shared_rate"]
    trades = run.summary.get("trades", int(np.nansum(run.metrics["trades"])))
    tiles += [
        Tile("Served from a cache", f"{own + shared:.1%}", f"{own:.0%} own, {shared:.0%} shared"),
        Tile("Late", f"{latest['late_rate']:.1%}", "of requested kinds"),
        Tile("Trades", f"{trades:,}", "in the whole run"),
    ]
    if run.audit.get("verified"):
        tiles.append(Tile("Audit", "passed", "of the ledger", "good"))
    elif run.audit:
        tiles.append(Tile("Audit", "failed", "of the ledger", "bad"))
    if "wall_s" in run.summary:
        events = _count(len(run.events), "event") if run.events else "no failures"
        tiles.append(Tile("Wall time", f"{run.summary['wall_s']:,.1f} s", events))
    return tiles


def _learning(run: Run) -> list[Card]:
    baselines, trains = _baseline_costs(run), run.scenario.training.rounds > 0
    final = Card("Cost in the evaluation", LATER, columns=4 if trains else 12)
    if run.summary:
        final.note = "Every policy gets the same requests."
        final.chart = _cost_bars(run, baselines)
    if not trains:
        return [final]
    note = "In training, the policy still explores"
    note += ", on the log's earlier part." if run.scenario.trace.path else "."
    note += " Dashes are the baselines' costs in the evaluation." * bool(baselines)
    cards = [
        Card("Learning curve", note, round_charts.learning_curve(run, baselines), columns=8),
        final,
    ]
    if run.scenario.training.aggregation != "none":
        note = (
            f"Each node's share of the aggregated model. An equal share is {1 / run.nodes:.1%}. "
            "A gap means that the node was absent."
        )
        chart = round_charts.weights_by_round(run)
        cards.append(Card("Contribution weights by round", note, chart, columns=12))
    return cards


def _cost_bars(run: Run, baselines: dict[str, float]) -> Spec:
    policy = run.scenario.policy
    costs = sorted([(run.summary["cost"], policy), *((c, name) for name, c in baselines.items())])
    # One far dearer policy would flatten the rest, so its bar is cut short and left pale.
    longest = max(
        cost for cost, _ in costs if cost <= 12 * costs[0][0] or cost <= run.summary["cost"]
    )
    rows = [
        {"policy": name, "cost": cost, "drawn": min(cost, 1.15 * longest)}
        | {"colour": marks.BLUE if name == policy else "#dfe3e8" if cost > longest else "#aab2bd"}
        for cost, name in costs
    ]
    scale = {"domain": [0, 1.4 * longest or 1]}
    place = {
        "x": marks.quantity("drawn", scale=scale, axis=None),
        "y": marks.name_axis("policy", (name for _, name in costs)),
    }
    label = marks.quantity("cost", format=".4~r")
    return marks.chart(
        rows,
        marks.layer("bar", **place, color={"field": "colour", "scale": None}),
        marks.layer("text", {"align": "left", "dx": 5}, **place, text=label),
        height=min(44 * len(rows), marks.HEIGHT + 30),
    )


def _serving(run: Run) -> list[Card]:
    trains = run.scenario.training.rounds > 0
    by_node = Card("How requests were served, by node", LATER, columns=6 if trains else 12)
    if run.summary:
        by_node.note = "In the evaluation. A joined task is one that a neighbour computes anyway."
        by_node.chart = node_charts.served_by_node(run)
    if not trains:
        return [by_node]
    chart = round_charts.served_by_round(run)
    note = "In training, as the mean over nodes."
    return [Card("How requests were served, by round", note, chart), by_node]


def _caches_and_trade(run: Run) -> list[Card]:
    caches = Card("Who caches what", LATER, columns=5)
    note = "Flows appear when the evaluation ends."
    if run.summary:
        copies, flows = node_charts.copies_by_task(run), node_charts.trade_flows(run)
        caches.chart = node_charts.cache_grid(run)
        caches.note = (
            f"The most requested objects, from the top, after the last slot. In all, the nodes "
            f"hold {_count(len(copies), 'object')} in {copies.total():,} copies."
        )
        note = "No node bought anything in the evaluation."
        if flows:
            note = (
                "A flow narrows from seller to buyer. The widest is "
                f"{_count(flows[0][0], 'trade')} in the evaluation. "
                "Point at a node to pick out its flows."
            )
        if len(flows) > node_charts.MOST_FLOWS:
            note += f" The busiest {node_charts.MOST_FLOWS} of {len(flows):,} are drawn."
    return [caches, Card("Trade flows", note, node_charts.trade_map(run), columns=7)]


def _balances(run: Run) -> list[Card]:
    note = "Summed over all rounds and replicas. Sellers rise above zero."
    by_node = Card("Balances by node", note, node_charts.balances_by_node(run))
    if not run.scenario.training.rounds:
        by_node.columns = 12
        return [by_node]
    note = "In training, summed over the replicas."
    return [Card("Balances by round", note, round_charts.balances_by_round(run)), by_node]


def _time_and_traffic(run: Run) -> list[Card]:
    if run.rounds_done and np.isnan(run.metrics["wait_s"]).all():
        note = "This run's nodes shared one process and sent nothing. Other runtimes measure both."
        return [Card("Time and traffic per node", note, columns=12)]
    note = "Nodes step together, so each waits for the slowest."
    return [
        Card("Time per node", note, node_charts.time_by_node(run)),
        Card("Traffic per node", "What each sent to the cloud.", node_charts.traffic_by_node(run)),
    ]


def _failures(run: Run) -> Card:
    rows = [_event_row(event) for event in run.events[-MOST_EVENTS:]]
    notes = []
    if missed := int(np.isnan(run.metrics["cost"]).sum()):
        notes.append(f"Nodes missed {missed:,} of their {run.metrics['cost'].size:,} rounds.")
    if absent := run.summary.get("absent_nodes"):
        notes.append(f"Left out of the evaluation: node {', '.join(map(str, absent))}.")
    if len(run.events) > MOST_EVENTS:
        notes.append(f"These are the last {MOST_EVENTS} of {len(run.events):,} in events.jsonl.")
    if not (rows or notes):
        notes.append("None." if run.summary else "None so far.")
    table = [["Time (UTC)", "Round", "Event", "Who", "Details"], *rows] if rows else []
    return Card("Failures and other events", " ".join(notes), table=table, columns=8 if rows else 4)


def _event_row(event: dict[str, Any]) -> list[str]:
    rest = dict(event)
    time = datetime.fromtimestamp(rest.pop("time_s"), UTC).strftime("%H:%M:%S")
    who = f"node {rest.pop('node')}" if "node" in rest else rest.pop("member", "")
    cells = [time, str(rest.pop("round", "")), rest.pop("event"), who]
    details = [str(rest.pop("cause", "")), *(f"{_words(k)} {_shown(v)}" for k, v in rest.items())]
    return [*cells, "; ".join(filter(None, details))]


def _audit(run: Run) -> Card:
    card, audit = Card("Audit", columns=4 if run.events else 8), run.audit
    if not run.summary:
        card.note = "The ledger is audited when the run ends."
    elif not audit:
        card.note = "None is on record. The inline runtime keeps no ledger."
    elif not audit.get("verified"):
        card.note = f"Failed: {audit['error']}"
    else:
        card.note = "Passed when the run ended. To check again: edgefed ledger verify DIR"
        # Lists by node are in the charts of balances.
        facts = [
            [_words(key), _shown(value)]
            for key, value in audit.items()
            if not isinstance(value, list | dict | bool)
        ]
        causes = [[f"void: {cause}", f"{n:,}"] for cause, n in audit.get("void_causes", {}).items()]
        card.table = [["Fact", "Value"], *facts, *causes]
    return card


def _node_table(run: Run) -> Card:
    if not run.summary:
        return Card("Nodes", LATER, columns=8)
    formats = {"node": "d", "cost": ".4f", "income": ".4f", "net_gain": "+.4f"}
    formats |= dict.fromkeys(("own_hit_rate", "shared_rate", "miss_rate", "late_rate"), ".1%")
    nodes = run.summary["nodes"]
    keys = [key for key in formats if all(key in each for each in nodes)]
    headings = [_words(key.removesuffix("_rate")).capitalize() for key in keys]
    rows = [
        [*(format(each[key], formats[key]) for key in keys), f"{len(each['cached_tasks']):,}"]
        for each in nodes
    ]
    note = "In the evaluation. Cost and income are per slot."
    return Card("Nodes", note, table=[[*headings, "Cached"], *rows], columns=8)


def _words(key: str) -> str:
    return key.replace("_", " ")


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,}" if type(value) is int else json.dumps(value)
