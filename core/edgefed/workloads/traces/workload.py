"""From a log to a run's workload: its slots, its catalogue and each node's part."""

import re
from collections.abc import Sequence

import numpy as np

from edgefed.base.errors import InputError
from edgefed.base.seeds import generator
from edgefed.scenario import Scenario
from edgefed.scenario.limits import MAX_SLOTS
from edgefed.scenario.tasks import Tasks
from edgefed.scenario.trace import Trace
from edgefed.workloads.changes import Stream
from edgefed.workloads.streams import split_by_node
from edgefed.workloads.traces.log import Log, read_log
from edgefed.workloads.traces.numbering import UNKNOWN
from edgefed.world import DemandTraits, World
from edgefed.world.catalogue import Catalogue, draw_catalogue
from edgefed.world.demand import to_uniform

_DRAWN_FROM = {"size": "result_bits", "input_size": "input_bits", "cycles": "cycles_per_bit"}


def log_world(scenario: Scenario, positions_m: np.ndarray, site_names: Sequence[str]) -> World:
    trace = scenario.trace
    log = read_log(trace)
    slot_of_request = cut_slots(log, trace)
    slots = int(slot_of_request[-1]) + 1
    if slots < 2:
        raise InputError(
            f"The {log.requests:,} requests of {log.path} fill one slot, but training and "
            f"evaluation each need one. Lower trace.slot_{'s' if trace.slot_s else 'requests'}."
        )
    _refuse_ignored_ranges(log, scenario)
    window = range(trace.training_slots(slots))
    resolved = scenario.resolved(
        {
            "tasks.kinds": len(log.objects.names),
            "evaluation.replicas": 1,
            "evaluation.slots": slots,
            "evaluation.measured_share": 1 - len(window) / slots,
        }
    )
    node_of_request = assign_nodes(log, scenario, site_names)
    return World(
        resolved,
        size_objects(log, scenario),
        positions_m,
        np.empty(0, np.int64),
        split_by_node(
            Stream(slot_of_request, node_of_request, log.objects.codes), scenario.network.nodes
        ),
        log.families,
        int(log.families.max()) + 1,
        DemandTraits(repeats_every_slots=len(window)),
        window,
        log.objects.names.tolist(),
    )


def cut_slots(log: Log, trace: Trace) -> np.ndarray:  # int32 [request], never falling
    if trace.slot_s is None:
        key, slots = "slot_requests", np.arange(log.requests, dtype=np.int32) // trace.slot_requests
    elif log.time_s is None:
        raise InputError(
            f"trace.slot_s cuts slots by time, but {log.path} has no time column. "
            "Name one in trace.columns.time, or remove trace.slot_s."
        )
    else:
        # Doubles near 1.7e9 s are exact to 2e-7 s, which must not move a request across a border.
        key, slots = "slot_s", (log.time_s + min(5e-7, trace.slot_s / 1000)) / trace.slot_s
    if slots[-1] >= MAX_SLOTS:
        raise InputError(
            f"{log.path} would fill {slots[-1] + 1:,.0f} slots, and the limit is {MAX_SLOTS:,}. "
            f"Raise trace.{key}, or look for a stray time."
        )
    return slots.astype(np.int32, copy=False)


def assign_nodes(log: Log, scenario: Scenario, site_names: Sequence[str] = ()) -> np.ndarray:
    """Each request goes to its node, or else to its client's, or else to one drawn at random."""
    nodes = scenario.network.nodes
    chosen = generator(scenario.seed, "clientless").integers(
        nodes, size=log.requests, dtype=np.int16
    )
    for labels in filter(None, [log.clients, log.nodes]):
        if labels is log.nodes:
            node_of_label = _named_nodes(log, labels.names.tolist(), nodes, site_names)
        else:
            node_of_label = labels.hashes % np.uint64(nodes)
        lookup = np.append(node_of_label.astype(np.int16), np.int16(0))  # the last for UNKNOWN
        np.copyto(chosen, lookup[labels.codes], where=labels.codes != UNKNOWN)
    return chosen


def size_objects(log: Log, scenario: Scenario) -> Catalogue:
    """Sizes from the log. Those that it lacks depend only on the seed and the object's name."""
    odd = generator(scenario.seed, "sizes").integers(2**64, size=(3, 1), dtype=np.uint64) | 1
    drawn = draw_catalogue(scenario.tasks, to_uniform(log.objects.hashes * odd))

    def logged_or(name: str, fallback: np.ndarray) -> np.ndarray:
        logged = log.sizes.get(name, np.nan)
        sizes = np.where(np.isnan(logged), fallback, logged)
        return np.maximum(sizes.round(), 1).astype(np.int64)

    input_bits = logged_or("input_size", drawn.input_bits)
    cycles = logged_or("cycles", input_bits * (drawn.cycles / drawn.input_bits))
    return Catalogue(input_bits, cycles, logged_or("size", drawn.result_bits))


def _refuse_ignored_ranges(log: Log, scenario: Scenario) -> None:
    for column, key in _DRAWN_FROM.items():
        is_logged = np.isfinite(log.sizes.get(column, np.nan)).all()
        if is_logged and getattr(scenario.tasks, key) != Tasks.model_fields[key].default:
            raise InputError(
                f"tasks.{key} has no effect, because {log.path} gives every object's {column}. "
                f'Leave it out, or set trace.columns.{column} = "" to draw them.'
            )


def _named_nodes(log: Log, names: list[str], nodes: int, site_names: Sequence[str]) -> np.ndarray:
    """A name means the site so called, or else the node so numbered, or else its sorted place."""
    for known in (site_names, [str(node) for node in range(nodes)], sorted(names, key=_natural)):
        place = {name: index for index, name in enumerate(known)}
        if all(name in place for name in names):
            break
    indices = np.array([place[name] for name in names], np.int64)
    if (needed := indices.max(initial=0) + 1) > nodes:
        raise InputError(
            f"The node column of {log.path} needs {needed:,} nodes, but network.nodes is {nodes}. "
            'Raise it, or set trace.columns.node = "" to place requests by client.'
        )
    return indices


def _natural(name: str) -> tuple[str, str]:
    """A sort key that puts edge-2 before edge-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name
