"""`edgefed chaos` on live nodes: faults under a steady load, and what the clients saw of them."""

import math
import socket
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from edgefed.base.errors import InputError, RunError
from edgefed.runs.folder import RunFolder
from edgefed.scenario import Scenario
from edgefed.workloads.traces.log import read_log
from edgefed_protocol.identity.keys import CLOUD, LEDGER, node_name
from edgefed_protocol.live.secrets import TOKEN_FILE
from edgefed_testbed.deploy.chaos import save_report, set_up_project
from edgefed_testbed.deploy.live_compose import LIVE_FILE, await_nodes, is_example
from edgefed_testbed.deploy.packing import deployed_world
from edgefed_testbed.deploy.plan import LiveFault, LivePlan
from edgefed_testbed.deploy.project import Project
from edgefed_testbed.launch.provision import member_names
from edgefed_testbed.launch.request import Request
from edgefed_testbed.live.addresses import read_addresses
from edgefed_testbed.live.example.visitors import schedule_visits
from edgefed_testbed.live.load import Sent, send_all, summarise
from edgefed_testbed.live.replay import schedule_log

Schedule = list[tuple[float, str]]


class Asked(NamedTuple):
    node: int
    due_s: float
    outcome: Sent

    @property
    def ended_s(self) -> float:
        return self.due_s + self.outcome.latency_s


def run_live_chaos(
    plan: LivePlan, log: Path | None, request: Request, compose_file: Path
) -> dict[str, Any]:
    """Leave the network's folder in `request.out`, with the report that is returned."""
    world, out = deployed_world(request), request.out.resolve()
    prefix = free_port_prefix(world.nodes)
    urls = [f"http://127.0.0.1:{prefix}{node}" for node in range(world.nodes)]
    schedule = _schedule(plan, log, world.scenario, urls)
    files = [compose_file, compose_file.with_name(LIVE_FILE)]
    with set_up_project(world, out, files, PORT_PREFIX=str(prefix)) as (project, run):
        project.compose("up", "--detach", "--no-deps", *member_names(world), "results", quiet=True)
        addresses, wait_s = read_addresses(run.path), world.scenario.runtime.wait_s
        await_nodes(addresses, run.path, wait_s)
        load: Future[list[Sent]] = Future()
        headers = addresses.client_headers(run.path)
        # A daemon, so that Ctrl-C need not wait for the load to end.
        threading.Thread(target=_send, args=(schedule, headers, load), daemon=True).start()
        _inflict(plan, project)
        outcomes = load.result()
        await_nodes(addresses, run.path, wait_s)
        for members in (map(node_name, range(world.nodes)), [CLOUD], [LEDGER], ["results"]):
            project.compose("stop", *members, quiet=True)
        results = project.container("results")
        if results.attrs["State"]["ExitCode"]:
            raise RunError(results.logs(tail=5).decode().strip().removeprefix("edgefed: "))
    (out / TOKEN_FILE).unlink()
    audit = RunFolder(out).read_summary()["audit"]
    report = summarise(outcomes) | {"trades": audit["trades"], "disputes": len(audit["disputes"])}
    nodes = {urlsplit(url).port: node for node, url in enumerate(urls)}
    requests = [
        Asked(nodes[urlsplit(url).port], due_s, outcome)
        for (due_s, url), outcome in zip(schedule, outcomes, strict=True)
    ]
    return save_report(out, report | {"faults": damage(plan.faults, requests)})


def _schedule(plan: LivePlan, log: Path | None, scenario: Scenario, urls: list[str]) -> Schedule:
    if log is None:
        if not is_example(scenario):
            raise InputError('The plan has no requests to send. Name a file of them: log = "...".')
        return list(schedule_visits(urls, plan.seconds))
    scenario = scenario.resolved({"trace.path": log.resolve()})
    requests = schedule_log(read_log(scenario.trace), scenario, urls, plan.rate_per_s)
    schedule = list(takewhile(lambda request: request[0] < plan.seconds, requests))
    if len(schedule) < int(plan.seconds * plan.rate_per_s):
        raise InputError(f"{log} has only {len(schedule):,} requests. Lower seconds or rate_per_s.")
    return schedule


def _send(schedule: Schedule, headers: dict[str, str], load: Future[list[Sent]]) -> None:
    try:
        load.set_result(send_all(schedule, headers))
    except Exception as error:
        load.set_exception(error)


def _inflict(plan: LivePlan, project: Project) -> None:
    started_s = time.monotonic()
    steps = [(fault.at_s, str(fault.action), project.inflict, fault) for fault in plan.faults]
    steps += [(fault.end_s, "restore", project.restore, fault) for fault in plan.faults]
    for due_s, verb, step, fault in sorted(steps, key=lambda each: each[0]):
        time.sleep(max(started_s + due_s - time.monotonic(), 0))
        print(f"{due_s:g} s: {verb} {fault.member}", file=sys.stderr)
        step(fault.action, fault.member)


def damage(faults: list[LiveFault], requests: list[Asked]) -> list[dict[str, Any]]:
    """What clients saw while each member was down, leaving out what other faults did to them."""
    back_s = [_answering_again_s(fault, requests) for fault in faults]
    rows = []
    for fault, own_back_s in zip(faults, back_s, strict=True):
        # A node that was started again is down for its clients until it answers them.
        up_s = fault.end_s if fault.node is None else own_back_s
        during = [each for each in requests if fault.at_s <= each.due_s < up_s]
        own = [each.outcome for each in during if each.node == fault.node]
        others = [
            each.outcome
            for each in during
            if not any(
                each.node == other.node and each.ended_s >= other.at_s and each.due_s < until_s
                for other, until_s in zip(faults, back_s, strict=True)
            )
        ]
        clients = {"own_clients": summarise(own), "other_clients": summarise(others)}
        recovery_s = round(own_back_s - fault.end_s, 2) if own_back_s < math.inf else None
        rows.append(fault.model_dump() | clients | {"recovery_s": recovery_s})
    return rows


def _answering_again_s(fault: LiveFault, requests: list[Asked]) -> float:
    later = (each for each in requests if each.node == fault.node and each.due_s >= fault.end_s)
    return min((each.ended_s for each in later if each.outcome.status == "200"), default=math.inf)


def free_port_prefix(nodes: int) -> int:
    """Below the ports that the kernel gives to outgoing connections, so that they stay free."""
    for prefix in range(2000, 3000):
        with suppress(OSError), ExitStack() as listeners:
            for node in range(nodes):
                listeners.enter_context(socket.create_server(("127.0.0.1", 10 * prefix + node)))
            return prefix
    raise RunError(f"No {nodes} ports in a row are free from 20000 to 30000.")
