"""The page of a live network: the report once it has stopped, and `edgefed watch` until then."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from edgefed.runs.folder import RunFolder
from edgefed.scenario import load_scenario
from edgefed_protocol.live.totals import Totals
from edgefed_protocol.live.traffic import Traffic, read_traffic
from edgefed_testbed.headline import counted
from edgefed_testbed.report import marks
from edgefed_testbed.report.marks import chart, layer, quantity, tooltip
from edgefed_testbed.report.page import Card, Page, Section, Tile
from edgefed_testbed.theme import BLUE, GREEN

_MAX_EVENTS = 50
_MINUTES = quantity("minute", "Minutes since the first start", axis={"tickCount": 8})


def live_page(folder: Path) -> Page:
    run, traffic = RunFolder(folder), read_traffic(folder)
    scenario, whole = load_scenario(run.scenario), traffic.totals.measures()
    summary = run.read_summary() if run.summary.exists() else None
    nodes = [{"node": n, **own.totals.measures()} for n, own in sorted(traffic.nodes.items())]
    cards = [Card("Nodes", table=node_rows(nodes), columns=12)]
    if events := run.read_events()[-_MAX_EVENTS:]:
        rows = [[each["event"], str(each.get("cause", ""))] for each in reversed(events)]
        cards.append(Card("Latest events", table=[["Event", "Cause"], *rows], columns=12))
    parts = counted(scenario.network.nodes, "live node"), scenario.policy, *scenario.functions
    return Page(
        folder.resolve().name,
        " · ".join(parts),
        "stopped" if summary else "serving",
        _tiles(whole, summary and summary["audit"]),
        [Section("Traffic", _charts(traffic)), Section("Nodes", cards)],
        losses(summary or {"absent_nodes": [], "events": count_events(run)}),
    )


def count_events(run: RunFolder) -> dict[str, int]:
    return dict(Counter(event["event"] for event in run.read_events()))


def losses(summary: Mapping[str, Any]) -> list[str]:
    """Sentences on what went wrong, to be shown wherever the figures are."""
    absent = ", ".join(map(str, summary["absent_nodes"]))
    events = ", ".join(f"{name} ({count:,})" for name, count in summary["events"].items())
    sentences = [f"No figures came from nodes {absent}."] if absent else []
    return sentences + ([f"Listed in events.jsonl: {events}."] if events else [])


def node_rows(nodes: Iterable[Mapping[str, Any]]) -> list[list[str]]:
    """A table of measures, headings first."""
    headings = ["Node", "Requests", "Errors", "Hits", "Shared", "Misses", "Mean", "99%", "Computed"]
    return [headings] + [
        [
            str(node["node"]),
            f"{node['requests']:,}",
            f"{node['refused'] + node['failed']:,}",
            *(f"{node[key]:.1%}" for key in ("own_hit_rate", "shared_rate", "miss_rate")),
            *(_milliseconds(node[key]) for key in ("mean_latency_s", "p99_latency_s")),
            f"{node['computed_s']:,.1f} s",
        ]
        for node in nodes
    ]


def saving_sentence(measures: Mapping[str, Any]) -> str:
    asked_s, computed_s = measures["asked_s"], measures["computed_s"]
    return (
        f"The answers were worth {asked_s:,.1f} s of computing. The nodes did {computed_s:,.1f} s, "
        f"with {counted(measures['checks'], 'spot check')}, and saved "
        f"{measures['saved_s'] / (asked_s or 1):.0%}."
    )


def _milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.{1 if seconds < 0.1 else 0}f} ms"


def _tiles(whole: Mapping[str, float], audit: Mapping[str, Any] | None) -> list[Tile]:
    errors = f"{whole['refused']:,} refused, {whole['failed']:,} failed"
    slowest = f"99% within {_milliseconds(whole['p99_latency_s'])}"
    tiles = [
        Tile("Requests", f"{whole['requests']:,}", errors, "bad" if whole["failed"] else "plain"),
        Tile("Mean latency", _milliseconds(whole["mean_latency_s"]), slowest),
        Tile("Own hits", f"{whole['own_hit_rate']:.1%}", f"and {whole['shared_rate']:.1%} shared"),
        Tile("Computing saved", f"{whole['saved_s']:,.1f} s", f"of {whole['asked_s']:,.1f} s"),
    ]
    if audit and audit["verified"]:
        tiles.append(Tile("Ledger", "verified", f"{audit['trades']:,} deliveries paid", "good"))
    elif audit:
        tiles.append(Tile("Ledger", "failed", audit["error"], "bad"))
    return tiles


def _charts(traffic: Traffic) -> list[Card]:
    served, rows = [], []
    for before, after in pairwise(traffic.timeline):
        # A node that was killed goes back to the counts that it last saved.
        endings = {key: max(n - before.endings[key], 0) for key, n in after.endings.items()}
        latency_s = max(after.latency_s - before.latency_s, 0)
        span = Totals(endings=endings, latency_s=latency_s).measures()
        minute = (after.time_s - traffic.timeline[0].time_s) / 60
        if span["requests"]:
            served += marks.served_rows(span, minute=minute)
            latency_ms = 1000 * span["mean_latency_s"]
            rows.append({"minute": minute, "latency": latency_ms, "saved": after.saved_s})
    share = quantity("share", "Share of requests", axis={"format": "%"}, scale={"domain": [0, 1]})
    stack = marks.stack("area", marks.SERVED_COLOURS, "served", share, _MINUTES)

    def line(title: str, field: str, unit: str, colour: str) -> Card:
        tips = tooltip(minute=".1f", **{field: ",.1f"})
        drawn = layer("line", {"color": colour}, x=_MINUTES, y=quantity(field, unit), tooltip=tips)
        return Card(title, chart=chart(rows, drawn))

    return [
        Card("How requests were served", chart=chart(served, stack), columns=12),
        line("Mean latency at the nodes", "latency", "Milliseconds", BLUE),
        line("Computing saved so far", "saved", "Seconds", GREEN),
    ]
