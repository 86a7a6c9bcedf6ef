"""`edgefed replay`: turning a log into requests to a live network's nodes."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from edgefed.base.errors import InputError
from edgefed.base.settings import parse_assignment
from edgefed.runs.files import RunFiles
from edgefed.scenario import Scenario, load_scenario
from edgefed.scenario.live import function_name
from edgefed.workloads.traces.log import Log, read_log
from edgefed.workloads.traces.workload import assign_nodes
from edgefed_testbed.live.addresses import read_addresses
from edgefed_testbed.live.load import send_all, summarise

_LEFT_AS_WRITTEN = "/?&=%:@!$'()*+,;"


def replay(
    path: Path, folder: Path, rate_per_s: float, function: str | None, assignments: list[str]
) -> dict[str, Any]:
    addresses = read_addresses(folder)
    scenario = load_scenario(RunFiles(folder).scenario).resolved({"trace.path": path.resolve()})
    scenario = _with_trace_settings(scenario, assignments)
    if function is not None and function_name(function) not in scenario.functions:
        raise InputError(
            f"The network has no function '{function}'. It has {', '.join(scenario.functions)}."
        )
    urls = [address.url for address in addresses.nodes]
    schedule = schedule_log(read_log(scenario.trace), scenario, urls, rate_per_s, function)
    outcomes = send_all(schedule, addresses.client_headers(folder))
    return {"rate_per_s": rate_per_s} | summarise(outcomes)


def schedule_log(
    log: Log,
    scenario: Scenario,
    node_urls: Sequence[str],
    rate_per_s: float,
    function: str | None = None,
) -> Iterator[tuple[float, str]]:
    """Each request's time and URL. It goes to the node that a simulation would give it to."""
    targets = [_target(name, list(scenario.functions), function) for name in log.objects.names]
    requests = zip(assign_nodes(log, scenario), log.objects.codes, strict=True)
    for index, (node, code) in enumerate(requests):
        yield index / rate_per_s, node_urls[node] + targets[code]


def _target(name: str, functions: Sequence[str], chosen: str | None) -> str:
    """An object's name is a path. Unless it begins with a function's name, one is put before it."""
    if name.startswith(("http://", "https://")):
        name = urlsplit(name)._replace(scheme="", netloc="", fragment="").geturl()
    path = quote(name.removeprefix("/"), safe=_LEFT_AS_WRITTEN)
    first_segment = path.partition("?")[0].partition("/")[0]
    if chosen is None and name.startswith("/") and function_name(first_segment) in functions:
        return f"/{path}"
    return f"/{chosen or functions[0]}/{path}"


def _with_trace_settings(scenario: Scenario, assignments: list[str]) -> Scenario:
    changes = dict(map(parse_assignment, assignments))
    if others := [key for key in changes if not key.startswith("trace.")]:
        raise InputError(f"A replay cannot change {others[0]}. It takes only trace.* settings.")
    return scenario.resolved(changes)
