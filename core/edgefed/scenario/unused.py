"""Settings that others leave without effect, so that none is accepted and then ignored."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from edgefed.scenario import Scenario

_DRIFT = "tasks.drift_every_slots", "tasks.drift_share"
_ZIPF = "tasks.zipf_plateau", "tasks.zipf_skew", *_DRIFT
_STALENESS = "training.staleness_exponent", "training.max_staleness"
_FEDERATION = (
    *(
        f"training.{key}"
        for key in ("participants", "selection", "weight_cap_shares", "personal", "buffer")
    ),
    *_STALENESS,
)


class Unused(NamedTuple):
    key: str
    reason: str  # completes "KEY has no effect, because"
    # Whether a stored scenario may hold a value all the same. Other keys go back to their default.
    recorded: bool = False

    @property
    def message(self) -> str:
        return f"{self.key} has no effect, because {self.reason}."


def unused_settings(scenario: "Scenario") -> dict[str, Unused]:
    """Every key that the rest of the scenario leaves without effect, whatever its value."""
    found: dict[str, Unused] = {}
    for check in (_network, _workload, _drift, _training, _market):
        for unused in check(scenario):
            found.setdefault(unused.key, unused)
    return found


def _each(keys: tuple[str, ...], reason: str, **more: Any) -> Iterator[Unused]:
    return (Unused(key, reason, **more) for key in keys)


def _network(scenario: "Scenario") -> Iterator[Unused]:
    if scenario.network.cache_share is not None:
        yield Unused("network.cache_bits", "network.cache_share also sizes the caches. Keep one")
    if scenario.network.sites:
        yield Unused("network.side_m", "network.sites places the nodes. Keep one")


def _workload(scenario: "Scenario") -> Iterator[Unused]:
    name, is_log = scenario.tasks.workload, bool(scenario.trace.path)
    source = "the log" if is_log else f"the workload '{name}'"
    reason = f"{source} decides the requests. Leave it out"
    if is_log:
        yield from _each(("tasks.workload", "workload", "daily", "flash", "mobility"), reason)
        yield from _each(
            ("evaluation.slots", "evaluation.measured_share"),
            "the whole log is replayed. To measure another part of it, set trace.training_share",
            recorded=True,
        )
    if is_log or name != "zipf":
        yield from _each(_ZIPF, reason)
    if is_log or name == "iot":  # a user's own workload may read these two
        yield Unused("tasks.kinds", reason, recorded=True)
        if scenario.access is None:  # otherwise it is the number of devices
            yield Unused("network.users", reason)
    is_stream = is_log or name != "zipf" or scenario.changes_over_time
    if is_stream and scenario.evaluation.replicas != 1:
        reason = "these requests are one stream, which is evaluated once. Leave it out"
        yield Unused("evaluation.replicas", reason, recorded=True)
    if scenario.network.nodes == 1:
        yield Unused("mobility", "there is no other node to visit. Raise network.nodes")


def _drift(scenario: "Scenario") -> Iterator[Unused]:
    tasks, training = scenario.tasks, scenario.training
    if tasks.drift_every_slots is None:
        yield Unused("tasks.drift_share", "nothing drifts. Set tasks.drift_every_slots too")
    elif tasks.drift_share and round(tasks.kinds * tasks.drift_share) < 2:
        reason = (
            f"{tasks.drift_share:g} of {tasks.kinds:,} kinds is fewer than the two that a swap "
            "needs. Raise tasks.drift_share or tasks.kinds"
        )
        yield from _each(_DRIFT, reason, recorded=True)
    elif tasks.drift_every_slots >= max(
        training.rounds * training.slots_per_round, scenario.evaluation.slots
    ):
        reason = "training and evaluation end before the first swap. Lower tasks.drift_every_slots"
        yield from _each(_DRIFT, reason, recorded=True)


def _training(scenario: "Scenario") -> Iterator[Unused]:
    training = scenario.training
    of_nodes = (
        f"nodes.{node}.{key}" for node in scenario.nodes for key in ("personal", "slowness")
    )
    federation = (*_FEDERATION, *of_nodes)
    if training.aggregation == "none":
        yield from _each(federation, "training.aggregation is none. Leave it out")
    elif scenario.policy == "central-a2c":
        reason = "central-a2c trains one model on every node's data. Leave it out"
        yield from _each(federation, reason)
        if training.aggregation in ("contribution", "fedavg", "verified"):  # all only average
            yield Unused("training.aggregation", reason, recorded=True)
    if training.participants is None:
        yield Unused("training.selection", "every node takes part. Set training.participants too")
    if all(node.slowness == 1 for node in scenario.nodes.values()):
        yield from _each(_STALENESS, "no update comes late. Give a node a slowness above 1")
    if training.aggregation.startswith("flwr."):
        yield Unused("training.weight_cap_shares", "Flower's strategies have no cap. Leave it out")


def _market(scenario: "Scenario") -> Iterator[Unused]:
    if not isinstance(scenario.market.allowance_slots, int):
        yield Unused("market.first_ban_slots", "market.allowance_slots is unlimited. Leave it out")
