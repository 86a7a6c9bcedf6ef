"""Charts of a run round by round. They grow while it is watched."""

import numpy as np

from edgefed_testbed.report import marks
from edgefed_testbed.report.marks import chart, layer, quantity, round_axis, tooltip
from edgefed_testbed.report.page import Spec
from edgefed_testbed.report.records import Run, mean, spans
from edgefed_testbed.theme import BLUE, GREY, PALETTE


def served_by_round(run: Run) -> Spec:
    rates = {name: run.training(name) for name in run.metrics if name.endswith("_rate")}
    rows = []
    for span in spans(len(run.training("cost"))):
        means = {name: mean(values[span]) for name, values in rates.items()}
        rows += marks.served_rows(means, round=span.stop)
    return chart(
        rows, marks.served_stack("area", round_axis(1, max(run.scenario.training.rounds, 2)))
    )


def weights_by_round(run: Run) -> Spec:
    weights, equal = run.training("weight"), 1 / run.nodes
    grid = [
        {"node": node, "round": span.stop, "left": span.start + 0.5, "right": span.stop + 0.5}
        | {"weight": weight, "absent": float(np.isnan(weights[span, node]).mean())}
        for span in spans(len(weights), run.nodes)
        for node, weight in enumerate(mean(weights[span], axis=0).tolist())
    ]
    rows = [row for row in grid if row["absent"] < 1]
    reach = max([0.05 * equal, *(abs(row["weight"] - equal) for row in rows)])
    domain = [max(equal - reach, 0), equal, equal + reach]
    place = {
        "x": round_axis(0.5, run.scenario.training.rounds + 0.5) | {"field": "left"},
        "x2": {"field": "right"},
        "y": marks.node_axis(run.nodes),
    }
    cells = layer(
        "rect",
        **place,
        color=quantity(
            "weight",
            "Weight",
            scale={"domain": domain, "range": marks.DIVERGING, "interpolate": "lab"},
            legend={"format": ".1%", "gradientLength": 130},
        ),
        tooltip=tooltip(node="d", round="d", weight=".2%"),
    )
    layers = [cells]
    if absences := [row for row in grid if row["absent"]]:
        # A cell that spans several rounds is the darker the more of them the node missed.
        shade = quantity("absent", scale={"domain": [0, 1], "range": [0.3, 1]}, legend=None)
        tips = tooltip(node="d", round="d", absent=".0%")
        dark = layer("rect", {"color": "#1b2430"}, **place, opacity=shade, tooltip=tips)
        layers.append(dark | {"data": {"values": absences}})
    return chart(rows, *layers, height=min(max(26 * run.nodes, 150), 350))


def balances_by_round(run: Run) -> Spec:
    net = run.training("earned") - run.training("spent")
    balances = np.nancumsum(net, axis=0)
    rows = [{"node": node, "round": 0, "credits": 0.0} for node in range(run.nodes)]
    rows += [
        {"node": node, "round": span.stop, "credits": credits}
        for span in spans(len(balances), run.nodes)
        for node, credits in enumerate(balances[span.stop - 1].tolist())
    ]
    few = run.nodes <= len(PALETTE)
    lines = layer(
        "line",
        {"strokeWidth": 1.8} if few else {"strokeWidth": 1.2, "color": BLUE, "opacity": 0.45},
        x=round_axis(0, run.scenario.training.rounds),
        y=quantity("credits", "Credits earned less spent"),
        tooltip=tooltip(node="d", round="d", credits=",.2f"),
        **{"color" if few else "detail": {"field": "node", "type": "nominal", "title": "Node"}},
    )
    zero: Spec = layer("rule", {"color": GREY}, y={"datum": 0}) | {"data": {"values": [{}]}}
    return chart(rows, zero, lines)
