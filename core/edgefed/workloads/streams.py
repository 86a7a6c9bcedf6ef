"""From a workload's list of requests to a world that replays them."""

import numpy as np

from edgefed.base.errors import InputError
from edgefed.base.seeds import generator
from edgefed.base.storage import Arrays
from edgefed.scenario import Scenario
from edgefed.scenario.limits import MAX_FAMILIES, MAX_SLOTS
from edgefed.scenario.schedule import schedule_round
from edgefed.scenario.unused import unused_settings
from edgefed.workloads.changes import Stream, awake, crowd_requests, visited_nodes
from edgefed.workloads.checks import calling_workload, checked_requests, whole_numbers
from edgefed.workloads.interface import Requests, Workload
from edgefed.world import DemandTraits, World
from edgefed.world.catalogue import Catalogue, draw_catalogue


def stream_world(workload: Workload, scenario: Scenario, positions_m: np.ndarray) -> World:
    window = _training_window(scenario)
    requests = _all_requests(workload, scenario, window.start)

    # The evaluation's tasks are numbered first, then a crowd's, then those that only training
    # sees. So nothing that is measured depends on how long training is.
    evaluated = np.unique(requests.task[requests.slot >= 0])
    crowd = range(len(evaluated), len(evaluated) + (scenario.flash.tasks if scenario.flash else 0))
    names, name_of_request = np.unique(requests.task, return_inverse=True)
    is_evaluated = np.isin(names, evaluated)
    numbers = (
        np.where(is_evaluated, is_evaluated.cumsum(), crowd.stop + (~is_evaluated).cumsum()) - 1
    )
    task, kinds = numbers[name_of_request], len(names) + len(crowd)

    catalogue = _catalogue(requests, task, kinds, scenario)
    families, family_count = _families(workload, requests, task, kinds)
    families[crowd] = generator(scenario.seed, "crowd families").choice(
        families[: crowd.start], len(crowd)
    )
    first_cache = whole_numbers(workload.first_cache, "first_cache").ravel().tolist()
    number_of = (
        dict(zip(evaluated.tolist(), range(crowd.start), strict=True)) if first_cache else {}
    )
    first_cache = [number_of[name] for name in dict.fromkeys(first_cache) if name in number_of]

    stream = Stream(requests.slot, requests.node, task)
    return World(
        _resolved(scenario, kinds, int(catalogue.result_bits[: crowd.start].sum())),
        catalogue,
        positions_m,
        np.array(first_cache, np.int64),
        split_by_node(
            _changed(stream, requests.user, scenario, positions_m, crowd), len(positions_m)
        ),
        families,
        family_count,
        DemandTraits(drifts=scenario.tasks.drift_every_slots is not None),
        window,
    )


def split_by_node(stream: Stream, nodes: int) -> dict[int, Arrays]:
    """Each node's part of a stream, in the stream's order."""
    ends = np.cumsum(np.bincount(stream.node, minlength=nodes))
    parts = np.split(np.argsort(stream.node.astype(np.int16), kind="stable"), ends[:-1])
    return {
        node: {"slots": stream.slot[part], "tasks": stream.task[part]}
        for node, part in enumerate(parts)
    }


def _training_window(scenario: Scenario) -> range:
    """Training ends where the measured slots begin, and no replica sees a slot twice."""
    training = scenario.training
    needed = max(training.rounds * training.slots_per_round * training.replicas, 1)
    if needed > MAX_SLOTS:
        raise InputError(
            f"Training would need {needed:,} slots of requests, and the limit is {MAX_SLOTS:,}. "
            "Lower training.rounds or training.replicas."
        )
    measured_from = schedule_round(scenario, training.rounds + 1).first_measured_slot
    return range(min(measured_from - needed, 0), measured_from)


def _all_requests(workload: Workload, scenario: Scenario, first_slot: int) -> Requests:
    """The requests from `first_slot` to the end of the evaluation, in order of slot."""
    spans = {"evaluate": range(scenario.evaluation.slots), "train": range(first_slot, 0)}
    parts = []
    for phase, slots in spans.items():
        if slots:
            with calling_workload(type(workload), scenario.seed, phase):
                given = workload.requests(slots, generator(scenario.seed, "workload", phase))
            parts.append(checked_requests(given, slots, scenario.network.nodes))
    if not len(parts[0].slot):
        raise InputError("The workload returned no requests for the evaluation's slots.")
    order = np.argsort(np.concatenate([part.slot for part in parts]), kind="stable")
    columns = {}
    for name, pieces in zip(Requests._fields, zip(*parts, strict=True), strict=True):
        if all(piece is not None for piece in pieces):
            columns[name] = np.concatenate(pieces)[order]
        elif any(piece is not None for piece in pieces):
            raise InputError(f"The workload gave {name} in one call only. Give it in both or none.")
    return Requests(**columns)


def _catalogue(requests: Requests, task: np.ndarray, kinds: int, scenario: Scenario) -> Catalogue:
    drawn = draw_catalogue(scenario.tasks, generator(scenario.seed, "sizes").random((kinds, 3)).T)
    input_bits = _by_task(requests, "input_bits", task, drawn.input_bits)
    cycles = np.maximum((input_bits * (drawn.cycles / drawn.input_bits)).round(), 1)
    return Catalogue(
        input_bits,
        _by_task(requests, "cycles", task, cycles),
        _by_task(requests, "result_bits", task, drawn.result_bits),
    )


def _families(
    workload: Workload, requests: Requests, task: np.ndarray, kinds: int
) -> tuple[np.ndarray, int]:
    families = _by_task(requests, "family", task, np.zeros(kinds))
    needed = int(families.max()) + 1
    if workload.family_count is None:
        return families, needed
    count = whole_numbers(workload.family_count, "family_count", range(needed, MAX_FAMILIES + 1))
    return families, int(count.max())


def _by_task(requests: Requests, name: str, task: np.ndarray, default: np.ndarray) -> np.ndarray:
    values, column = default.astype(np.int64), getattr(requests, name)
    if column is not None:
        values[task] = column
        for row in np.flatnonzero(values[task] != column)[:1]:
            raise InputError(
                f"The workload gives task {requests.task[row]} a {name} of both {column[row]:,} "
                f"and {values[task[row]]:,}. Give each task one."
            )
    return values


def _changed(
    stream: Stream,
    user: np.ndarray | None,
    scenario: Scenario,
    positions_m: np.ndarray,
    crowd: range,
) -> Stream:
    if scenario.mobility:
        node = visited_nodes(stream, user, scenario.mobility, scenario.seed, positions_m)
        stream = stream._replace(node=node)
    if scenario.daily:
        kept = awake(stream, scenario.daily, scenario)
        stream = Stream(*(column[kept] for column in stream))
    if scenario.flash:
        extra = crowd_requests(scenario.flash, scenario, crowd.start)
        # The crowd's requests fall at random places among those of their slot.
        begins, ends = (stream.slot.searchsorted(extra.slot, side) for side in ("left", "right"))
        places = generator(scenario.seed, "crowd places").random(len(begins)) * (ends - begins + 1)
        rows = begins + places.astype(np.int64)
        stream = Stream(
            *(np.insert(old, rows, new) for old, new in zip(stream, extra, strict=True))
        )
    return stream


def _resolved(scenario: Scenario, kinds: int, evaluated_bits: int) -> Scenario:
    """The scenario with what the requests have decided, checked against the limits."""
    decided: dict[str, object] = {"evaluation.replicas": 1}
    if scenario.network.cache_share is not None:
        # A share of the whole catalogue would grow with the length of training.
        cache_bits = scenario.network.cache_bits_for(evaluated_bits)
        decided |= {"network.cache_share": None, "network.cache_bits": cache_bits}
    counted = scenario.resolved(decided | {"tasks.kinds": kinds})
    # A workload that reads tasks.kinds must find it unchanged in a stored scenario.
    return counted if "tasks.kinds" in unused_settings(scenario) else scenario.resolved(decided)
