"""Drawing Figures 4 to 11, and the comparison of aggregation rules that the paper lacks."""

import math
from collections.abc import Mapping, Sequence

import altair as alt

from edgefed_testbed.experiments.bicc.plan import (
    ACTOR_RATES,
    AGENTS,
    BAD_NODE,
    CACHE_RULES,
    CRITIC_RATES,
    PAPERS,
    PARTICIPANTS,
    RIVALS,
    RULES,
    STARTING_RULE,
    Results,
    Setting,
)
from edgefed_testbed.experiments.charts import Axis, line_chart, point_chart
from edgefed_testbed.experiments.intervals import Row, summarise
from edgefed_testbed.experiments.study import Study

Figure = tuple[alt.TopLevelMixin, list[Row]]

ROUND = Axis("round", "Training round")
REWARD = Axis("reward", "Reward per slot (Eq. 20)")
LOSS = Axis("loss", "Critic's loss", log=True)
COST = Axis("cost", "Cost per node and slot", log=True)
HIT_RATE = Axis("hit_rate", "Hit rate, own and shared (Eq. 30)")
UTILITY = Axis("utility", "Utility (Eq. 32)")
CACHE = Axis("cache_mbit", "Cache per node (Mbit)")
KINDS = Axis("kinds", "Task kinds")
NODES = Axis("nodes", "Edge nodes")

# A policy has the same colour in every figure.
POLICY_ORDER = (*AGENTS, "lfu", "lru2", "lru", "central-a2c", STARTING_RULE, "fade", "efmfdqn")


def draw_figures(study: Study, results: Results) -> None:
    plan = results.plan
    caching, learning = (*AGENTS, *CACHE_RULES, STARTING_RULE), (*AGENTS, *RIVALS, STARTING_RULE)
    actor_rates = {f"η = {rate:.0e}": Setting(PAPERS, actor_rate=rate) for rate in ACTOR_RATES}
    critic_rates = {f"μ = {rate:g}": Setting(PAPERS, critic_rate=rate) for rate in CRITIC_RATES}
    rules = [{rule: Setting(agent, rule=rule) for rule in RULES} for agent in AGENTS]
    participants = [
        {f"{count} nodes": Setting(agent, participants=count) for count in PARTICIPANTS}
        for agent in AGENTS
    ]
    figures = {
        "fig04": ("Reward by the actor's learning rate", _curves(results, [actor_rates], REWARD)),
        "fig05": ("Loss by the critic's learning rate", _curves(results, [critic_rates], LOSS)),
        "fig06": ("Loss by aggregation rule", _curves(results, rules, LOSS)),
        "fig07": ("Reward by nodes aggregated", _curves(results, participants, REWARD)),
        "fig08": (
            "Hit rate by cache size",
            _sweep(results, caching, CACHE, plan.cache_mbit, HIT_RATE),
        ),
        "fig09": ("Cost by cache size", _sweep(results, caching, CACHE, plan.cache_mbit, COST)),
        "fig10": ("Cost by task kinds", _sweep(results, learning, KINDS, plan.kinds, COST)),
        "fig11": ("Utility by network size", _sweep(results, learning, NODES, plan.nodes, UTILITY)),
        "aggregation": ("Cost by aggregation rule", _aggregation(results)),
    }
    for name, (title, (chart, rows)) in figures.items():
        shown = "Means of {} seeds, with 95% intervals" if "low" in rows[0] else "Each of {} seeds"
        subtitle = shown.format(plan.seeds) + " (--quick)" * study.quick
        study.figure(name, chart.properties(title=alt.Title(title, subtitle=subtitle)), rows)


def _curves(results: Results, panels: Sequence[Mapping[str, Setting]], y: Axis) -> Figure:
    """A panel for each agent, and in it a training curve for each named setting."""
    charts, all_rows = [], []
    for panel in panels:
        points = [
            {"policy": setting.policy, "series": name, "round": number, y.field: value}
            for name, setting in panel.items()
            for curve in results.curve(setting, y.field)
            for number, value in enumerate(curve, 1)
            if math.isfinite(value)
        ]
        rows = summarise(points, ["policy", "series", "round"], y.field)
        charts.append(_panel(line_chart(rows, ROUND, y, "series"), rows[0]["policy"]))
        all_rows += rows
    return alt.hconcat(*charts), all_rows


def _sweep(
    results: Results, policies: Sequence[str], x: Axis, values: Sequence[int], y: Axis
) -> Figure:
    points = [
        {"policy": policy, x.field: value, y.field: measured}
        for policy in policies
        for value in values
        for measured in results.measure(Setting(policy, **{x.field: value}), y.field)  # type: ignore[arg-type]
    ]
    rows = summarise(points, ["policy", x.field], y.field)
    return line_chart(rows, x, y, "policy", POLICY_ORDER), rows


def _aggregation(results: Results) -> Figure:
    cases = {"all nodes sound": None, "one node learning badly": BAD_NODE}
    charts, all_rows = [], []
    for agent in AGENTS:
        rows = [
            {"policy": agent, "case": case, "rule": rule, "seed": seed, "cost": cost}
            for case, bad_node in cases.items()
            for rule in RULES
            for seed, cost in zip(
                results.seeds,
                results.measure(Setting(agent, rule=rule, bad_node=bad_node), "cost").tolist(),
                strict=True,
            )
        ]
        charts.append(_panel(point_chart(rows, COST, "case", "rule"), agent))
        all_rows += rows
    return alt.vconcat(*charts), all_rows


def _panel(chart: alt.LayerChart, title: str) -> alt.LayerChart:
    return chart.properties(title=alt.Title(title, anchor="middle", fontSize=12))
