"""`edgefed chaos` on live nodes: faults under a steady load, and what the clients saw of them."""

import socket
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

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
    faults = [_damage(fault, urls, schedule, outcomes) for fault in plan.faults]
    return save_report(out, report | {"faults": faults})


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


def _damage(
    fault: LiveFault, urls: list[str], schedule: Schedule, outcomes: list[Sent]
) -> dict[str, Any]:
    """What clients saw while the member was down, and when its own were answered again."""
    own: list[Sent] = []
    others: list[Sent] = []
    answered_s = []
    for (due_s, url), outcome in zip(schedule, outcomes, strict=True):
        is_own = fault.node is not None and url.startswith(f"{urls[fault.node]}/")
        if fault.at_s <= due_s < fault.end_s:
            (own if is_own else others).append(outcome)
        elif is_own and due_s >= fault.end_s and outcome.status == "200":
            answered_s.append(due_s + outcome.latency_s - fault.end_s)
    return fault.model_dump() | {
        "own_clients": summarise(own),
        "other_clients": summarise(others),
        "recovery_s": round(min(answered_s), 2) if answered_s else None,
    }


def free_port_prefix(nodes: int) -> int:
    """Below the ports that the kernel gives to outgoing connections, so that they stay free."""
    for prefix in range(2000, 3000):
        with suppress(OSError), ExitStack() as listeners:
            for node in range(nodes):
                listeners.enter_context(socket.create_server(("127.0.0.1", 10 * prefix + node)))
            return prefix
    raise RunError(f"No {nodes} ports in a row are free from 20000 to 30000.")
