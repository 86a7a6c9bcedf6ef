"""One written-out slot, put through the same rules that every runtime uses."""

from typing import Any

import numpy as np

from edgefed.contracts import PaperContract
from edgefed.market.clearing import Market
from edgefed.market.costs import task_costs
from edgefed.market.messages import ORDER, OUTCOME_NAMES
from edgefed.market.slotfile import SlotFile, SlotNode
from edgefed.scenario.trading import Trading
from edgefed.world.catalogue import Catalogue
from edgefed.world.topology import ring_topology


def explain(slot: SlotFile) -> list[dict[str, Any]]:
    """What becomes of each requested task, in order of node and task."""
    params = slot.params
    catalogue = Catalogue(
        *(np.array([getattr(task, size) for task in slot.tasks]) for size in Catalogue._fields)
    )
    market = Market(
        catalogue,
        ring_topology(slot.sellers, np.array(slot.distance_m)),
        np.array([node.cpu_hz for node in slot.nodes]),
        params,
        Trading(),
        PaperContract(params.share_credits_per_bit, params.compute_credits_per_cycle),
        replicas=1,
    )
    clearing = market.clear(slot.slot, [_order(node, catalogue) for node in slot.nodes])
    sellers = {(trade["buyer"], trade["task"]): int(trade["seller"]) for trade in clearing.trades}

    explained = []
    for index, (node, (begin, end)) in enumerate(zip(slot.nodes, clearing.starts, strict=True)):
        rows, outcomes = clearing.rows[begin:end], clearing.outcomes[begin:end]
        cpu_weight = np.array(node.cpu_weights or np.sqrt(catalogue.cycles))[rows["task"]]
        cycles = catalogue.cycles[rows["task"]]
        starts = np.array([0, len(rows)])
        costs = task_costs(outcomes, starts, cycles, cpu_weight, node.cpu_hz, params)
        for i in np.flatnonzero(rows["requests"]):
            task = int(rows["task"][i])
            explained.append(
                {
                    "node": index,
                    "task": task,
                    "outcome": OUTCOME_NAMES[outcomes["outcome"][i]],
                    "seller": sellers.get((index, task)),
                    "price": int(outcomes["price"][i]),
                    **{name: column[i].item() for name, column in costs._asdict().items()},
                }
            )
    return explained


def _order(node: SlotNode, catalogue: Catalogue) -> np.ndarray:
    rows = np.zeros(catalogue.kinds, ORDER)
    rows["task"], rows["requests"] = np.arange(catalogue.kinds), node.requests
    rows["cached"][node.cached] = rows["offload"][node.offload] = True
    rows["link_weight"] = node.link_weights or np.sqrt(catalogue.input_bits)
    return rows[rows["cached"] | (rows["requests"] > 0)]
