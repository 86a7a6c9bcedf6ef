"""One inline run of the edge network, as a job."""

import os
import pkgutil
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from edgefed.base.settings import validate
from edgefed.contracts import load_contract
from edgefed.federation.aggregation import load_aggregation
from edgefed.policies import load_policy
from edgefed.runs.inline import simulate
from edgefed.scenario import Scenario
from edgefed_testbed.experiments.intervals import Row
from edgefed_testbed.experiments.jobs import Job
from edgefed_testbed.headline import LOSSES
from edgefed_testbed.user_code import run_guarded

CURVES = ("cost", "reward", "loss")


def simulation_job(scenario: Scenario, absent: Sequence[int] = ()) -> Job:
    """Check the scenario's plug-ins and options now, not in a worker an hour from now."""
    policy, market = load_policy(scenario.policy), scenario.market
    options = validate(policy.Options, scenario.agent, f"[agent] of {scenario.policy}")
    load_contract(market.contract, market.share_credits_per_bit, market.compute_credits_per_cycle)
    load_aggregation(scenario.training, scenario.aggregation)
    plugins = [pkgutil.resolve_name(name) for _, name in scenario.own_classes]
    # With every option spelt out, a run that names a default is the same job as one that does not.
    document = scenario.model_dump(mode="json") | {"agent": options.model_dump(mode="json")}
    files = {*_named_files(document), *(file for each in plugins for file in _source_files(each))}
    arguments = {"scenario": document, "absent": [n for n in absent if n < scenario.network.nodes]}
    return Job(run_simulation, arguments, tuple(sorted(files)), runs_own_code=bool(plugins))


def run_simulation(scenario: dict[str, Any], absent: list[int]) -> dict[str, Any]:
    """The evaluation's measures, each node's cost and mean weight, and the training curve."""
    started_s = time.thread_time()
    checked = Scenario.model_validate(scenario)
    outcome = run_guarded(checked, partial(simulate, checked, absent=absent))
    summary = outcome.summary
    measures = {key: value for key, value in summary.items() if isinstance(value, float)}
    return {
        "measures": measures | {"cpu_s": time.thread_time() - started_s},
        "absent_nodes": summary["absent_nodes"],
        "losses": {key: summary[key] for key in LOSSES},
        "model_sha256": summary["model_sha256"],
        "nodes": [
            {key: node[key] for key in ("cost", "profit", "weight")} for node in summary["nodes"]
        ],
        "curve": _curve(outcome.metrics),
    }


def _curve(metrics: list[Row]) -> list[Row]:
    """The mean over the nodes present in each training round."""
    rounds = defaultdict(list)
    for row in metrics:
        if row["phase"] == "train":
            rounds[row["round"]].append(row)
    return [
        {"round": number, "nodes": len(rows)}
        | {key: fmean(values) for key in CURVES if (values := [r[key] for r in rows if key in r])}
        for number, rows in rounds.items()
    ]


def _named_files(document: Any) -> Iterator[str]:
    """Traces, sites and whatever else a setting points to."""
    if isinstance(document, dict | list):
        for value in document.values() if isinstance(document, dict) else document:
            yield from _named_files(value)
    # Path.is_file raises on text that is too long to be a name.
    elif isinstance(document, str) and os.path.isfile(document):  # noqa: PTH113
        yield document


def _source_files(plugin: type) -> Iterator[str]:
    """A user's module, and those imported from the same folder or below it."""
    file = getattr(sys.modules[plugin.__module__], "__file__", None)
    if not (file and Path(file).is_file()):  # defined in a notebook
        return
    folder = Path(file).parent
    yield file
    for name, module in list(sys.modules.items()):
        path = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        ours = name.startswith("edgefed") or "site-packages" in path.parts
        if not ours and path.is_relative_to(folder) and path.is_file():
            yield str(path)
