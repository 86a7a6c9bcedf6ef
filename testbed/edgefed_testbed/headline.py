"""What must be said wherever a run's figures appear, in the terminal or on a page."""

from collections.abc import Mapping
from typing import Any

from edgefed.scenario import Scenario

# The baselines that are not rules which a node could follow.
UNTRAINED, UNFEDERATED, CLAIRVOYANT = "untrained", "unfederated", "clairvoyant"

# A summary's counts of what went wrong, each with its noun and what became of it.
LOSSES = {
    "missed_rounds": ("round", "missed by nodes"),
    "dropped_updates": ("update", "dropped"),
    "void_trades": ("trade", "void"),
}
MOST_NAMED_NODES = 8
EQUAL_WITHIN = 0.0005  # less would print as 0.0%
OVERLOADED_LATE_RATE, OVERLOADED_SHARE_OF_MISSES = 0.1, 0.5


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def losses(summary: Mapping[str, Any]) -> list[str]:
    """A phrase for each kind of loss that the run had."""
    # A summary from 0.2.0 counts void trades only in its audit.
    counts = {"void_trades": (summary.get("audit") or {}).get("void_trades"), **summary}
    phrases = [
        f"{counted(counts[key], noun)} {fate}"
        for key, (noun, fate) in LOSSES.items()
        if counts.get(key)
    ]
    if absent := summary.get("absent_nodes"):
        names = f"node{'s' * (len(absent) > 1)} {', '.join(map(str, absent))}"
        who = names if len(absent) <= MOST_NAMED_NODES else counted(len(absent), "node")
        phrases.insert(0, f"{who} absent from the evaluation")
    return phrases


def warnings(summary: Mapping[str, Any], scenario: Scenario) -> list[str]:
    """Sentences that change how the figures should be read."""
    sentences = []
    if lost := losses(summary):
        sentences.append(f"This run had {'; '.join(lost)}.")
    if summary.get("absent_nodes"):
        sentences.append("Every figure is for the remaining nodes only.")
    if unlike := sum(own.policy not in (None, scenario.policy) for own in scenario.nodes.values()):
        sentences.append(f"The figures include {counted(unlike, 'node')} with another policy.")
    if summary.get("model_retired"):
        sentences.append(
            "Release 0.2.0 began this model's training, which cannot be continued, so bicc acts "
            "as formula does. Start a new run to train it."
        )
    if sentence := overload(summary, scenario):
        sentences.append(sentence)
    return sentences


def overload(measures: Mapping[str, Any], scenario: Scenario) -> str | None:
    late = measures["late_rate"]
    if late <= max(OVERLOADED_LATE_RATE, OVERLOADED_SHARE_OF_MISSES * measures["miss_rate"]):
        return None
    fix = "Raise network.cpu_hz or the caches, or lower the demand."
    if scenario.trace.path:
        fix = "Lower trace.slot_requests or trace.slot_s, or raise network.cpu_hz or network.nodes."
    return (
        f"{late:.0%} of the tasks were late: the nodes are overloaded, so the cost mostly "
        f"measures waiting. {fix}"
    )


def comparable(summary: Mapping[str, Any], baselines: Mapping[str, Any]) -> dict[str, Any]:
    """The baselines that were measured over the summary's own nodes, the dearest first."""
    absent = summary.get("absent_nodes", [])
    same = [name for name, each in baselines.items() if each.get("absent_nodes", []) == absent]
    return {name: baselines[name] for name in sorted(same, key=lambda n: -baselines[n]["cost"])}


def standings(cost: float, baselines: Mapping[str, Any]) -> list[tuple[str, str, float]]:
    """The comparisons that matter most: with whom, how the cost stands, and the other's cost."""
    rivals = {}
    if rules := [name for name in baselines if name not in (UNTRAINED, UNFEDERATED, CLAIRVOYANT)]:
        best = min(rules, key=lambda name: baselines[name]["cost"])
        rivals[f"the best rule, {best}"] = baselines[best]["cost"]
    for name, rival in {UNTRAINED: "its untrained self", UNFEDERATED: "no federation"}.items():
        if name in baselines:
            rivals[rival] = baselines[name]["cost"]
    return [(rival, standing(cost, other), other) for rival, other in rivals.items()]


def standing(cost: float, other: float) -> str:
    """How a cost compares with another, such as "12.0% better". Lower is better."""
    if abs(cost - other) <= EQUAL_WITHIN * other:
        return "no different"
    word = "better" if cost < other else "worse"
    return f"{abs(cost / other - 1):.1%} {word}" if other else word
