"""The study's figures. Each is saved with the rows behind it."""

from collections.abc import Mapping

import altair as alt
import numpy as np

from edgefed_testbed.experiments.charts import Axis, bar_chart, line_chart, point_chart
from edgefed_testbed.experiments.federation import plan
from edgefed_testbed.experiments.federation.plan import Results, Setting
from edgefed_testbed.experiments.intervals import Row, mean_interval, paired_ratio
from edgefed_testbed.experiments.study import Study

# Worlds differ from seed to seed by more than most settings do, so costs are paired by seed.
RELATIVE_COST = "cost over that of the default run"


def draw_figures(study: Study, results: Results) -> None:
    def relative(setting: Setting) -> Row:
        ratio = paired_ratio(results.cost(setting), results.cost(Setting(alpha=setting.alpha)))
        assert ratio is not None
        return {"ratio": ratio.mean, "low": ratio.low, "high": ratio.high}

    def lines(name: str, x: Axis, settings: list[tuple[str, Setting]], log: bool = False) -> None:
        rows = [
            {"series": series, x.field: getattr(setting, x.field)} | relative(setting)
            for series, setting in settings
        ]
        study.figure(name, line_chart(rows, x, Axis("ratio", RELATIVE_COST, log), "series"), rows)

    def bars(name: str, settings: Mapping[str, Setting]) -> None:
        rows = [{"case": case} | relative(setting) for case, setting in settings.items()]
        study.figure(name, bar_chart(rows, Axis("ratio", RELATIVE_COST), "case"), rows)

    lines(
        "non-iid",
        Axis("alpha", "α: lower makes the nodes less alike", log=True),
        [(rule, Setting(rule=rule, alpha=alpha)) for rule in plan.RULES for alpha in plan.ALPHAS],
    )
    lines(
        "participation",
        Axis("participants", "nodes chosen in each round"),
        [("verified", Setting(participants=count)) for count in plan.PARTICIPANTS],
    )
    lines(
        "staleness",
        Axis("slowness", "rounds that one node's update takes"),
        [("weighted by staleness", Setting(slowness=each)) for each in plan.SLOWNESS]
        + [("late updates dropped", Setting(slowness=plan.SLOWNESS[-1], drops_late=True))],
    )
    lines(
        "privacy",
        Axis("noise_multiplier", "noise multiplier"),
        [("FedAvg, clipped", Setting(noise_multiplier=each)) for each in plan.NOISE_MULTIPLIERS],
    )
    attacked = [
        {"attack": attack or "none", "rule": rule, "seed": seed, "ratio": ratio}
        for attack in (None, *plan.ATTACKS)
        for rule in plan.DEFENCES
        for seed, ratio in zip(
            results.seeds,
            (results.cost(Setting(rule=rule, attack=attack)) / results.cost(Setting())).tolist(),
            strict=True,
        )
    ]
    chart = point_chart(attacked, Axis("ratio", RELATIVE_COST, log=True), "attack", "rule")
    title = alt.Title("Attacks by two of seven nodes", subtitle="A point for each seed")
    study.figure("attackers", chart.properties(title=title), attacked)
    bars("widths", {rule: Setting(rule=rule, mixed_widths=True) for rule in ("verified", "alone")})

    joiner = {start: Setting(late_joiner=start) for start in ("global model", "own model")}
    costs = {start: results.of_odd_node(each, "cost") for start, each in joiner.items()}
    _plain_bars(study, "late-joiner", "the late node's cost per slot", costs)
    gains = {
        f"{cheat}, {contract}": deviation_gain(results, cheat, contract)
        for cheat in plan.CHEATS
        for contract in plan.CONTRACTS
    }
    _plain_bars(study, "cheating", "gain from deviating, in credits per slot", gains)


def deviation_gain(results: Results, cheat: str, contract: str) -> np.ndarray:
    cheating, honest = (
        Setting("paper", cheat=each, contract=contract) for each in (cheat, "honest")
    )
    return results.of_odd_node(cheating, "profit") - results.of_odd_node(honest, "profit")


def _plain_bars(study: Study, name: str, title: str, samples: Mapping[str, np.ndarray]) -> None:
    rows = [{"case": case, **mean_interval(sample)._asdict()} for case, sample in samples.items()]
    study.figure(name, bar_chart(rows, Axis("mean", title), "case"), rows)
