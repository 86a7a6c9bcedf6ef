"""What is in a log, and what a scenario makes of it."""

from typing import Any

import numpy as np

from edgefed.scenario import Scenario
from edgefed.workloads.traces.log import Log
from edgefed.workloads.traces.workload import assign_nodes, cut_slots, size_objects

MOST_REQUESTED = 5


def summarise(log: Log, scenario: Scenario) -> dict[str, Any]:
    codes, names = log.objects.codes, log.objects.names
    requests_of = np.bincount(codes)
    by_popularity = np.argsort(-requests_of, kind="stable")
    slot_of_request = cut_slots(log, scenario.trace)
    slots = int(slot_of_request[-1]) + 1
    training_slots = scenario.trace.training_slots(slots)
    earlier, later = np.split(codes, [np.count_nonzero(slot_of_request < training_slots)])
    result_bits = size_objects(log, scenario).result_bits
    cache_bits = scenario.network.cache_bits_for(int(result_bits.sum()))
    if log.nodes:  # their number may not fit the scenario yet, which is no fault of the file
        by_node = None
    else:
        by_node = np.bincount(
            assign_nodes(log, scenario), minlength=scenario.network.nodes
        ).tolist()
    return {
        "layout": log.layout,
        "columns": log.columns,
        "unused_columns": log.unused_headings,
        "dropped_rows": log.dropped_rows,
        "requests": log.requests,
        "objects": len(names),
        "families": int(log.families.max()) + 1,
        "clients": len(log.clients.names) if log.clients else None,
        "nodes": len(log.nodes.names) if log.nodes else None,
        "duration_s": None if log.time_s is None else round(float(log.time_s[-1]), 6),
        "unsorted_rows": log.unsorted_rows,
        "resized_objects": log.resized_objects,
        "objects_without_size": len(names) - int(np.isfinite(log.sizes.get("size", np.nan)).sum()),
        "objects_requested_once": int((requests_of == 1).sum()),
        "top_percent_share": float(
            requests_of[by_popularity[: -(-len(names) // 100)]].sum() / log.requests
        ),
        "most_requested": [
            {"object": names[code], "requests": int(requests_of[code])}
            for code in by_popularity[:MOST_REQUESTED]
        ],
        "catalogue_bits": int(result_bits.sum()),
        "cache_bits": int(np.max(cache_bits)),
        "objects_over_cache": int((result_bits > np.max(cache_bits)).sum()),
        "slots": slots,
        "training_slots": training_slots,
        # Objects are numbered by first request.
        "unseen_share": float((later > earlier.max(initial=-1)).mean()),
        "requests_by_node": by_node,
    }
