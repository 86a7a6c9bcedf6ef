"""The cards of a run's page that hold tables."""

import json
from datetime import UTC, datetime
from typing import Any

from edgefed_testbed.report.page import LATER, Card
from edgefed_testbed.report.records import Run

MOST_EVENTS = 500
_BY_REQUEST = {
    "Cost": ("cost", ".4f"),
    "Hits by request": ("request_hit_rate", ".1%"),
    "Hits by byte": ("byte_hit_rate", ".1%"),
    "Shared by request": ("request_shared_rate", ".1%"),
    "Shared by byte": ("byte_shared_rate", ".1%"),
    **{f"Delay p{rank}, s": (f"delay_p{rank}_s", ".4f") for rank in (50, 95, 99)},
    "Energy, J": ("energy_j", ".3f"),
}


def failures(run: Run) -> Card:
    rows = [_event_row(event) for event in run.events[-MOST_EVENTS:]]
    notes = []
    if missed := run.missed_rounds:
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


def audit(run: Run) -> Card:
    card, found = Card("Audit", columns=4 if run.events else 8), run.audit
    if not run.summary:
        card.note = "The ledger is audited when the run ends."
    elif not found:
        card.note = "None is on record. The inline runtime keeps no ledger."
    elif not found.get("verified"):
        card.note = f"Failed: {found['error']}"
    else:
        card.note = "Passed when the run ended. To check again: edgefed ledger verify DIR"
        # Lists by node are in the charts of balances.
        facts = [
            [_words(key), _shown(value)]
            for key, value in found.items()
            if not isinstance(value, list | dict | bool)
        ]
        causes = [[f"void: {cause}", f"{n:,}"] for cause, n in found.get("void_causes", {}).items()]
        card.table = [["Fact", "Value"], *facts, *causes]
    return card


def nodes(run: Run) -> Card:
    if not run.summary:
        return Card("Nodes", LATER, columns=8)
    formats = {"node": "d", "cost": ".4f", "income": ".4f"}
    formats |= dict.fromkeys(("profit", "net_gain", "deviation_gain"), "+.4f")
    formats |= dict.fromkeys(("own_hit_rate", "shared_rate", "miss_rate", "late_rate"), ".1%")
    by_node = run.summary["nodes"]
    keys = [key for key in formats if all(key in each for each in by_node)]
    headings = [_words(key.removesuffix("_rate")).capitalize() for key in keys]
    rows = [
        [*(format(each[key], formats[key]) for key in keys), f"{len(each['cached_tasks']):,}"]
        for each in by_node
    ]
    note = "In the evaluation, per slot. Net gain is over standing alone."
    if "deviation_gain" in keys:
        note += " Deviation gain is over the same run with every node honest."
    return Card("Nodes", note, table=[[*headings, "Cached"], *rows], columns=8)


def policies(run: Run) -> Card:
    """The measures by request, which a run from 0.2.0 lacks."""
    everyone = [(run.scenario.policy, run.summary), *reversed(run.baselines.items())]
    rows = [
        [name, *(format(measures[key], form) for key, form in _BY_REQUEST.values())]
        for name, measures in everyone
        if "energy_j" in measures
    ]
    note = "In the evaluation. Hits are in the node's own cache. Energy is per node and slot."
    table = [["Policy", *_BY_REQUEST], *rows] if rows else []
    return Card("Hits, delay and energy", note if rows else LATER, table=table, columns=12)


def _words(key: str) -> str:
    return key.replace("_", " ")


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,}" if type(value) is int else json.dumps(value)
