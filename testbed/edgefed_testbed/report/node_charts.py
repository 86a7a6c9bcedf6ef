"""Charts of a run node by node."""

from collections import Counter

import numpy as np

from edgefed_testbed.report import marks
from edgefed_testbed.report.marks import chart, layer, node_axis, quantity, tooltip
from edgefed_testbed.report.page import Spec
from edgefed_testbed.report.records import MOST_CELLS, Run
from edgefed_testbed.theme import AMBER, BLUE, GREEN, GREY, ORANGE, SKY

MAP_HEIGHT = 560
MOST_OBJECTS = 50
MOST_FLOWS = 400
TIMES = {"computing": "compute_s", "communicating": "comm_s", "waiting": "wait_s"}


def net_credits(run: Run) -> np.ndarray:
    # A node cannot report the rounds that it dropped out of, but the ledger has them.
    if audited := run.audit.get("nodes"):
        return np.array([each["balance"] for each in audited])
    return np.nansum(run.metrics["earned"] - run.metrics["spent"], axis=0)


def served_by_node(run: Run) -> Spec:
    rows = [
        row for each in run.summary["nodes"] for row in marks.served_rows(each, node=each["node"])
    ]
    return chart(rows, marks.served_stack("bar", node_axis(run.nodes)))


def balances_by_node(run: Run) -> Spec:
    rows = [{"node": node, "credits": net} for node, net in enumerate(net_credits(run).tolist())]
    bars = layer(
        "bar",
        x=node_axis(run.nodes),
        y=quantity("credits", "Credits earned less spent"),
        color={"condition": {"test": "datum.credits < 0", "value": ORANGE}, "value": BLUE},
        tooltip=tooltip(node="d", credits=",.2f"),
    )
    return chart(rows, bars)


def time_by_node(run: Run) -> Spec:
    rows = [
        {"node": node, "activity": activity, "seconds": seconds}
        for activity, column in TIMES.items()
        for node, seconds in enumerate(np.nansum(run.metrics[column], axis=0).tolist())
    ]
    colours = dict(zip(TIMES, (BLUE, AMBER, "#c9cfd6"), strict=True))
    seconds = quantity("seconds", "Seconds")
    return chart(rows, marks.stack("bar", colours, "activity", seconds, node_axis(run.nodes)))


def traffic_by_node(run: Run) -> Spec:
    sent_mb = np.nansum(run.metrics["bytes_sent"], axis=0) / 1e6
    rows = [{"node": node, "megabytes": mb} for node, mb in enumerate(sent_mb.tolist())]
    bars = layer(
        "bar",
        {"color": BLUE},
        x=node_axis(run.nodes),
        y=quantity("megabytes", "Megabytes sent"),
        tooltip=tooltip(node="d", megabytes=",.2f"),
    )
    return chart(rows, bars, height=marks.HEIGHT + 22)  # level with a chart that has a legend


def copies_by_task(run: Run) -> Counter[int]:
    return Counter(task for each in run.summary["nodes"] for task in each["cached_tasks"])


def cache_grid(run: Run) -> Spec:
    """The most requested of the objects that are held. The favourites of all may be long gone."""
    ranking, copies = run.setting.ranking, copies_by_task(run)
    most = min(max(5, MOST_CELLS // run.nodes), MOST_OBJECTS)
    popular = ranking[np.isin(ranking, list(copies))][:most].tolist()
    rows = []
    for each in run.summary["nodes"]:
        held = set(each["cached_tasks"])
        rows += [
            {"node": each["node"], "rank": rank, "copies": copies[task]}
            | {"kind": "the only copy" if copies[task] == 1 else "one of several"}
            for rank, task in enumerate(popular)
            if task in held
        ]
    # Rows go by rank, so that a name is only ever a label and never a key.
    axis = {"labelExpr": "names[datum.value]", "labelLimit": 190, "labelFontSize": 10}
    axis |= {"ticks": False, "domain": False, "labelPadding": 6, "grid": True, "zindex": 0}
    colours = {"domain": ["the only copy", "one of several"], "range": [GREEN, SKY]}
    x = node_axis(run.nodes)
    x["scale"]["paddingInner"] = 0.12
    cells = layer(
        "rect",
        {"cornerRadius": 2},
        x=x,
        y={"field": "rank", "type": "ordinal", "title": None, "axis": axis}
        | {"scale": {"domain": list(range(len(popular))), "paddingInner": 0.15}},
        color={"field": "kind", "scale": colours, "legend": marks.TOP_LEGEND},
        tooltip=tooltip(object="", node="d", copies="d"),
    )
    return chart(
        rows,
        cells,
        height=min(MAP_HEIGHT, 30 * len(popular)),
        params=[{"name": "names", "value": [run.setting.name_of(task)[:200] for task in popular]}],
        transform=[{"calculate": "names[datum.rank]", "as": "object"}],
    )


def trade_flows(run: Run) -> list[tuple[int, int, int]]:
    """Trades, seller and buyer for each pair that traded in the evaluation, busiest first."""
    flows = [
        (trades, int(seller), each["node"])
        for each in run.summary.get("nodes", [])
        for seller, trades in each["bought_from"].items()
    ]
    return sorted(flows, reverse=True)


def trade_map(run: Run) -> Spec:
    positions_m, credits = run.setting.positions_m, net_credits(run)
    dots = [
        {"node": node, "x": x, "y": y, "credits": float(credits[node])}
        for node, (x, y) in enumerate(positions_m.tolist())
    ]
    low, high = positions_m.min(axis=0), positions_m.max(axis=0)
    (x, y), (east_m, north_m) = ((low + high) / 2).tolist(), np.maximum(high - low, 50).tolist()
    # Both axes at one scale, whatever the card's width.
    metres_per_pixel = f"max({east_m} / max(width - 70, 50), {north_m} / (height - 70))"
    place = {
        name: quantity(
            name,
            title,
            axis={"tickCount": 6, "gridColor": "#f3f4f6"},
            scale={
                "domain": {"expr": f"[{middle} - {side} / 2 * zoom, {middle} + {side} / 2 * zoom]"},
                "nice": False,
                "zero": False,
            },
        )
        for name, title, middle, side in [
            ("x", "Metres east", x, "width"),
            ("y", "Metres north", y, "height"),
        ]
    }
    radius = min(max(45 / run.nodes**0.4, 3), 15)
    unpointed = "!length(pointed.node || [])"
    its_own = "indexof([datum.seller, datum.buyer], pointed.node[0]) >= 0"
    flows = layer(
        "trail",
        {"color": "#44505e"},
        **place,
        detail={"field": "flow"},
        order={"field": "step"},
        size=quantity("width", scale={"domain": [0, 1], "range": [0.4, radius * 0.9]}, legend=None),
        opacity={"condition": {"test": f"{unpointed} || {its_own}", "value": 0.42}, "value": 0.04},
        tooltip=tooltip(seller="d", buyer="d", trades=",d"),
    )
    reach = float(np.abs(credits).max()) or 1.0
    circles = layer(
        "circle",
        {"size": 4 * radius**2, "opacity": 1, "stroke": GREY, "strokeWidth": 1},
        **place,
        color=quantity(
            "credits",
            "Credits earned less spent",
            scale={"domain": [-reach, 0, reach], "range": ["#F0914D", "#f7f7f5", "#5AAEE0"]}
            | {"interpolate": "lab"},
            legend={"orient": "top", "gradientThickness": 9, "titleOrient": "left", "offset": 6},
        ),
        tooltip=tooltip(node="d", credits=",.2f"),
    )
    pointing = {"type": "point", "fields": ["node"], "on": "pointerover", "clear": "pointerout"}
    layers = [
        flows | {"data": {"values": _flow_points(run)}},
        circles | {"params": [{"name": "pointed", "select": pointing}]},
    ]
    if radius >= 7:
        style = {"fontSize": 5 + radius / 2, "color": "#1b2430"}
        number = layer("text", style, **place, text={"field": "node"})
        number["encoding"]["tooltip"] = circles["encoding"]["tooltip"]
        layers.append(number)
    return chart(
        dots, *layers, height=MAP_HEIGHT, params=[{"name": "zoom", "expr": metres_per_pixel}]
    )


def _flow_points(run: Run) -> list[dict[str, float]]:
    """Each flow narrows towards its buyer, and bends to keep clear of the flow back."""
    flows, points = trade_flows(run)[:MOST_FLOWS], []
    for flow, (trades, seller, buyer) in enumerate(flows):
        start, end = run.setting.positions_m[[seller, buyer]]
        aside = (end - start)[::-1] * (1, -1)
        for step, along in enumerate(np.linspace(0, 1, 9 if len(flows) > 100 else 17).tolist()):
            x, y = (start + along * (end - start) + 0.25 * along * (1 - along) * aside).tolist()
            point = {"flow": flow, "step": step, "x": x, "y": y}
            point["width"] = trades / flows[0][0] * (1 - along)
            points.append(point | {"seller": seller, "buyer": buyer, "trades": trades})
    return points
