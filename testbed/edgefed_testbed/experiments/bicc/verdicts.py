"""The claims of the paper's Section 6, each as a paired comparison of two samples."""

from collections.abc import Iterable, Iterator

import numpy as np

from edgefed_testbed.experiments.bicc.plan import (
    ACTOR_RATES,
    AGENTS,
    BAD_NODE,
    CACHE_RULES,
    CRITIC_RATES,
    OURS,
    PAPERS,
    PARTICIPANTS,
    RULES,
    STARTING_RULE,
    Results,
    Setting,
)
from edgefed_testbed.experiments.claims import Claim, close, higher, lower, lower_by_ratio

CLOSE_SHARE, ALMOST_EQUAL_SHARE = 0.05, 0.01  # the paper puts no number on these words
OWN_CLAIM = "Added"  # the source of a claim that the paper implies but does not test


def judge_claims(results: Results) -> list[Claim]:
    parts = _learning_rates, _aggregation, _participants, _caching, _task_kinds, _network_size
    return [claim for part in (*parts, _federation) for claim in part(results)]


def _learning_rates(results: Results) -> Iterator[Claim]:
    slow, chosen, fast = (
        results.curve(Setting(PAPERS, actor_rate=rate), "reward") for rate in ACTOR_RATES
    )
    for statement, quicker, slower in [
        ("η = 1e-4 learns faster than 1e-5", chosen, slow),
        ("η = 1e-3 learns faster than 1e-4", fast, chosen),
    ]:
        means = quicker.mean(axis=1), slower.mean(axis=1)
        yield higher("Fig. 4", f"{PAPERS}: {statement}", "reward, all rounds", *means)
    statement = f"{PAPERS}: η = 1e-4 ends close to 1e-3"
    yield close("Fig. 4", statement, "final reward", _final(chosen), _final(fast), CLOSE_SHARE)

    slowest, *faster = (
        _final(results.curve(Setting(PAPERS, critic_rate=rate), "loss")) for rate in CRITIC_RATES
    )
    for rate, loss in zip(CRITIC_RATES[1:], faster, strict=True):
        statement = f"{PAPERS}: μ = {rate} ends lower than {CRITIC_RATES[0]}"
        yield lower_by_ratio("Fig. 5", statement, "final loss", loss, slowest)


def _aggregation(results: Results) -> Iterator[Claim]:
    for agent in AGENTS:
        losses = (_final(results.curve(Setting(agent, rule=rule), "loss")) for rule in RULES[:2])
        yield lower_by_ratio(
            "Fig. 6", f"{agent}: contribution weights beat FedAvg", "final loss", *losses
        )


def _participants(results: Results) -> Iterator[Claim]:
    for agent in AGENTS:
        few, _, every = (
            results.curve(Setting(agent, participants=count), "reward") for count in PARTICIPANTS
        )
        statement = f"{agent}: aggregating 7 nodes beats 3"
        yield higher("Fig. 7", statement, "final reward", _final(every), _final(few))
        statement = f"{agent}: 7 nodes train more steadily than 3"
        yield lower("Fig. 7", statement, "reward's swing", _swing(every), _swing(few))


def _caching(results: Results) -> Iterator[Claim]:
    sizes = results.plan.cache_mbit

    def over_sizes(policy: str, measure: str) -> np.ndarray:
        return _mean(results, (Setting(policy, cache_mbit=size) for size in sizes), measure)

    hits = {policy: over_sizes(policy, "hit_rate") for policy in (*AGENTS, *CACHE_RULES)}
    best = max(CACHE_RULES, key=lambda rule: hits[rule].mean())
    for agent in AGENTS:
        statement = f"{agent} hits more than the best cache rule ({best})"
        yield higher("Fig. 8", statement, "hit rate, all sizes", hits[agent], hits[best])
    for one, other in [("lru2", "lfu"), ("lfu", "lru")]:
        statement = f"{one} hits more than {other}"
        yield higher("Fig. 8", statement, "hit rate, all sizes", hits[one], hits[other])

    costs = {policy: over_sizes(policy, "cost") for policy in (*AGENTS, *CACHE_RULES)}
    best = min(CACHE_RULES, key=lambda rule: costs[rule].mean())
    for agent in AGENTS:
        statement = f"{agent} costs less than the best cache rule ({best})"
        yield lower_by_ratio("Fig. 9", statement, "cost, all sizes", costs[agent], costs[best])
        ends = (results.measure(Setting(agent, cache_mbit=sizes[i]), "cost") for i in (-1, 0))
        yield lower_by_ratio(
            "Fig. 9", f"{agent}: {sizes[-1]} Mbit costs less than {sizes[0]}", "cost", *ends
        )
    statement, untrained = (
        f"{OURS} costs less than {STARTING_RULE}",
        over_sizes(STARTING_RULE, "cost"),
    )
    yield lower_by_ratio(OWN_CLAIM, statement, "cost, all sizes", costs[OURS], untrained)


def _task_kinds(results: Results) -> Iterator[Claim]:
    kinds, measure = results.plan.kinds, "cost, all kinds"

    def cost(policy: str, *counts: int) -> np.ndarray:
        return _mean(results, (Setting(policy, kinds=n) for n in counts or kinds), "cost")

    for agent in AGENTS:
        for rival in ("fade", "efmfdqn"):
            statement = f"{agent} costs less than {rival}"
            yield lower_by_ratio("Fig. 10", statement, measure, cost(agent), cost(rival))
        statement = f"{agent} is close to central-a2c"
        yield close("Fig. 10", statement, measure, cost(agent), cost("central-a2c"), CLOSE_SHARE)
    statement = f"central-a2c costs less than {OURS}"
    yield lower_by_ratio("Fig. 10", statement, measure, cost("central-a2c"), cost(OURS))
    for count, one, other in [(kinds[0], "fade", "efmfdqn"), (kinds[-1], "efmfdqn", "fade")]:
        statement = f"with {count} kinds, {one} costs less than {other}"
        yield lower_by_ratio("Fig. 10", statement, "cost", cost(one, count), cost(other, count))


def _network_size(results: Results) -> Iterator[Claim]:
    fewest, *_, most = results.plan.nodes

    def utility(policy: str, nodes: int = most) -> np.ndarray:
        return results.measure(Setting(policy, nodes=nodes), "utility")

    best = max(("fade", "efmfdqn"), key=lambda rival: utility(rival).mean())
    for agent in AGENTS:
        statement = f"{agent}: {most} nodes do better than {fewest}"
        yield higher("Fig. 11", statement, "utility", utility(agent), utility(agent, fewest))
        statement = f"{agent} beats the better DQN ({best}) at {most} nodes"
        yield higher("Fig. 11", statement, "utility", utility(agent), utility(best))
        statement = f"{agent} almost equals central-a2c at {most} nodes"
        central = utility("central-a2c")
        yield close("Fig. 11", statement, "utility", utility(agent), central, ALMOST_EQUAL_SHARE)


def _federation(results: Results) -> Iterator[Claim]:
    for agent in AGENTS:
        for case, bad_node in [(agent, None), (f"{agent}, one bad node", BAD_NODE)]:
            weighted, fedavg, alone = (
                results.measure(Setting(agent, rule=rule, bad_node=bad_node), "cost")
                for rule in RULES
            )
            for rival, costs in [("FedAvg", fedavg), ("no federation", alone)]:
                statement = f"{case}: contribution weights beat {rival}"
                yield lower_by_ratio(OWN_CLAIM, statement, "cost", weighted, costs)
        weights = (
            results.weight(Setting(agent, rule=RULES[0], bad_node=bad_node), BAD_NODE)
            for bad_node in (BAD_NODE, None)
        )
        yield lower(OWN_CLAIM, f"{agent}: a node that turns bad loses weight", "weight", *weights)


def _mean(results: Results, settings: Iterable[Setting], measure: str) -> np.ndarray:
    return np.mean([results.measure(setting, measure) for setting in settings], axis=0)


def _final(curves: np.ndarray) -> np.ndarray:
    """The mean over the last fifth of the rounds."""
    return curves[:, -max(1, curves.shape[1] // 5) :].mean(axis=1)


def _swing(curves: np.ndarray) -> np.ndarray:
    """The mean change from one round to the next, in the second half of training."""
    return np.abs(np.diff(curves[:, curves.shape[1] // 2 - 1 :])).mean(axis=1)
