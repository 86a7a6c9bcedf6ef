"""What the study tests. A claim whose interval spans its bound is a tie."""

from collections.abc import Iterator

import numpy as np

from edgefed_testbed.experiments.claims import Claim, higher, lower
from edgefed_testbed.experiments.federation import plan
from edgefed_testbed.experiments.federation.plan import Results, Setting


def judge_claims(results: Results) -> list[Claim]:
    return [*_honest(results), *_attacked(results), *_unlike(results), *_cheating(results)]


def _within(
    results: Results, source: str, what: str, ours: Setting, other: Setting, most: float = 1
) -> Claim:
    """The claim that `ours` costs less than `most` times what `other` does."""
    ratio = results.cost(ours) / results.cost(other)
    return lower(source, what, f"cost ratio, against {most:g}", ratio, most)


def _honest(results: Results) -> Iterator[Claim]:
    worlds = {f"iot, α = {alpha:g}": Setting(alpha=alpha) for alpha in plan.ALPHAS}
    for name, world in (worlds | {"unequal": Setting("unequal")}).items():
        what = f"{name}: verified is within 1% of FedAvg"
        yield _within(results, "non-iid", what, world, world._replace(rule="FedAvg"), 1.01)
        dropped = results.dropped_updates(world)
        yield lower("non-iid", f"{name}: verified drops no honest update", "updates", dropped, 0.5)
    for name, world in worlds.items():
        for rule in [rule for rule in plan.RULES if rule not in ("verified", "FedAvg")]:
            what = f"{name}: verified beats {rule}"
            yield _within(results, "non-iid", what, world, world._replace(rule=rule))
    alone = Setting(rule="alone")
    for count in plan.PARTICIPANTS[:-1]:
        what = f"{count} nodes a round beat learning alone"
        yield _within(results, "participation", what, Setting(participants=count), alone)
    for noise in plan.NOISE_MULTIPLIERS:
        what = f"a noise multiplier of {noise:g} beats learning alone"
        yield _within(results, "privacy", what, Setting(noise_multiplier=noise), alone)


def _attacked(results: Results) -> Iterator[Claim]:
    for preset, attacks in [("iot", list(plan.ATTACKS)), ("crowded", plan.PLAIN_ATTACKS)]:
        for attack in attacks:
            what = f"{preset}, {attack} updates: verified is within 5% of leaving them out"
            left_out = Setting(preset, attack=plan.LEFT_OUT)
            yield _within(
                results, "attackers", what, Setting(preset, attack=attack), left_out, 1.05
            )
    worst = {
        rule: np.max(
            [results.cost(Setting(rule=rule, attack=a)) for a in (None, *plan.ATTACKS)], axis=0
        )
        for rule in plan.DEFENCES
    }
    for rule in plan.DEFENCES[1:]:
        what = f"verified's worst case beats {rule}'s"
        yield lower("attackers", what, "cost ratio, against 1", worst["verified"] / worst[rule], 1)


def _unlike(results: Results) -> Iterator[Claim]:
    slow, mixed = Setting(slowness=plan.SLOWNESS[-1]), Setting(mixed_widths=True)
    yield _within(
        results, "staleness", "a node ten times slower costs under 3%", slow, Setting(), 1.03
    )
    what = "weighting its updates beats dropping them"
    yield _within(results, "staleness", what, slow, slow._replace(drops_late=True))
    what = "a mix of widths beats the same nodes alone"
    yield _within(results, "widths", what, mixed, mixed._replace(rule="alone"))
    costs = (
        results.of_odd_node(Setting(late_joiner=x), "cost") for x in ("global model", "own model")
    )
    yield lower("late-joiner", "the global model helps a late node", "its cost", *costs)


def _cheating(results: Results) -> Iterator[Claim]:
    for contract in plan.CONTRACTS:
        honest = Setting("paper", cheat="honest", contract=contract)
        for cheat in plan.CHEATS:
            profits = (
                results.of_odd_node(each, "profit")
                for each in (honest, honest._replace(cheat=cheat))
            )
            what = f"{contract} contract: honesty beats a node that {cheat}"
            yield higher("cheating", what, "income less cost", *profits)
