"""What a round costs when nodes do nothing: resident, stock Flower, and Flower's deprecated gRPC.

Each way runs Flower's own FedAvg over TLS, with 7 nodes that read the model and send it back.
Stock and resident rounds are played in one Flower run, on the same SuperLink and SuperNodes.
Flower imports this module for every stock message, so its imports are kept small, which favours
stock rounds: a learning node would load torch each time.
"""

import json
import statistics
import time
from itertools import pairwise

import numpy as np

import edgefed_protocol  # noqa: F401  (turns Flower's telemetry off, so it must come first)

# isort: split
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

NODES, FLOATS = 7, 100_000
STOCK_ROUNDS, QUICK_ROUNDS = 4, 300

client_app, server_app = ClientApp(), ServerApp()


def first_model() -> list[np.ndarray]:
    return [np.random.default_rng(0).standard_normal(FLOATS, np.float32)]


def median_round_s(round_ends_s: list[float]) -> float:
    """Leaves out the first round, which includes waiting for the nodes."""
    return statistics.median(end - start for start, end in pairwise(round_ends_s[1:]))


@client_app.train()
def echo(message: Message, context: Context) -> Message:
    arrays = ArrayRecord(message.content.array_records["arrays"].to_numpy_ndarrays())
    metrics = MetricRecord({"num-examples": 1})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)


@client_app.query()
def stay(message: Message, context: Context) -> Message:
    from edgefed_node.resident import attend
    from edgefed_protocol.identity.member import Member
    from edgefed_protocol.identity.tls import open_channel

    member = Member.from_environment()
    channel = open_channel(member.cloud_address, member.keys, "cloud")
    attend(channel, lambda message: client_app(message, context), 60)
    return Message(RecordDict(), reply_to=message)


def time_fedavg(grid: "Grid | CourierGrid", rounds: int) -> float:
    from flwr.serverapp.strategy import FedAvg

    strategy = FedAvg(fraction_evaluate=0, min_train_nodes=NODES, min_available_nodes=NODES)
    ends_s: list[float] = []
    result = strategy.start(
        grid,
        ArrayRecord(first_model()),
        rounds,
        evaluate_fn=lambda *_: ends_s.append(time.perf_counter()),
    )
    assert len(result.train_metrics_clientapp) == rounds
    assert np.allclose(result.arrays.to_numpy_ndarrays(), first_model(), atol=1e-3)
    return median_round_s(ends_s)


class CourierGrid:
    """As much of Flower's Grid as FedAvg uses, over the streams of resident rounds."""

    def __init__(self, loop, courier) -> None:
        self._loop, self._courier = loop, courier

    def get_node_ids(self) -> range:
        return range(NODES)

    def send_and_receive(self, messages, timeout=None) -> list[Message]:
        asks = [self._loop.create_task(self._courier.ask(message)) for message in messages]
        return [self._loop.run_until_complete(ask) for ask in asks]


@server_app.main()
def stock_then_resident(superlink: Grid, context: Context) -> None:
    import uvloop

    from edgefed_protocol.flower.app_status import reporting
    from edgefed_protocol.identity.member import Member
    from edgefed_server.couriers import ResidentCourier
    from edgefed_server.service import CloudService
    from edgefed_server.superlink import summon_nodes

    with reporting():
        member = Member.from_environment()
        times_s = {"stock": time_fedavg(superlink, STOCK_ROUNDS)}

        loop, service = uvloop.new_event_loop(), CloudService(NODES)
        loop.run_until_complete(service.start(member.cloud_address, member.keys))
        summoner = loop.create_task(summon_nodes(superlink, service.attending, NODES))
        courier = ResidentCourier(service.attending)
        loop.run_until_complete(courier.wait_for_nodes(set(range(NODES)), NODES, 120))
        times_s["resident"] = time_fedavg(CourierGrid(loop, courier), QUICK_ROUNDS)
        summoner.cancel()
        loop.run_until_complete(service.stop(None))
        (member.out / "times.json").write_text(json.dumps(times_s))


def deprecated_server(member) -> None:
    from flwr.common import ndarrays_to_parameters
    from flwr.server import ServerConfig, start_server
    from flwr.server.strategy import FedAvg

    ends_s: list[float] = []
    strategy = FedAvg(
        fraction_evaluate=0,
        min_fit_clients=NODES,
        min_available_clients=NODES,
        initial_parameters=ndarrays_to_parameters(first_model()),
        evaluate_fn=lambda *_: ends_s.append(time.perf_counter()),
    )
    files = [(member.folder / name).read_bytes() for name in ("ca.pem", "tls.pem", "tls.key")]
    start_server(
        server_address=member.cloud_address,
        config=ServerConfig(QUICK_ROUNDS),
        strategy=strategy,
        certificates=tuple(files),
    )
    (member.out / "times.json").write_text(json.dumps({"deprecated": median_round_s(ends_s)}))


def deprecated_client(member) -> None:
    import grpc
    from flwr.client import NumPyClient, start_client

    from edgefed_protocol.identity.tls import open_channel

    class Echo(NumPyClient):
        def fit(self, parameters, config):
            return parameters, 1, {}

    with open_channel(member.cloud_address, member.keys, "cloud") as channel:
        grpc.channel_ready_future(channel).result(60)
    start_client(
        server_address=member.cloud_address,
        client=Echo().to_client(),
        root_certificates=(member.folder / "ca.pem").read_bytes(),
    )


def measure(deprecated: bool) -> dict[str, float]:
    from functools import partial
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from edgefed.runs.folder import RunFolder
    from edgefed.scenario import load_scenario
    from edgefed.workloads.building import build_world
    from edgefed_testbed.launch.flower.admission import issue_supernode_keys
    from edgefed_testbed.launch.flower.cloud import start_cloud
    from edgefed_testbed.launch.flower.node import serve_node
    from edgefed_testbed.launch.local import loopback_members
    from edgefed_testbed.launch.provision import provision
    from edgefed_testbed.launch.supervisor import Supervisor

    settings = [f"network.nodes={NODES}", "policy=lru", "runtime.wait_s=900"]
    settings.append("runtime.rounds=stock")  # so that Flower starts every ClientApp itself
    world = build_world(load_scenario("paper", settings))
    with TemporaryDirectory() as scratch, Supervisor(run := RunFolder(Path(scratch))) as supervisor:
        provision(world, run)
        _, cloud, *nodes = loopback_members(world, run).values()
        if deprecated:
            supervisor.start("cloud", partial(deprecated_server, cloud))
            job = deprecated_client
        else:
            issue_supernode_keys(run, NODES)
            apps = {"serverapp": "rounds:server_app", "clientapp": "rounds:client_app"}
            job = partial(serve_node, fleet_address=start_cloud(cloud, supervisor, apps))
        for node in nodes:
            supervisor.start(node.keys.name, partial(job, node))
        while supervisor.is_running("cloud"):
            supervisor.watch(1)
        return json.loads((run.path / "times.json").read_text())


def main() -> None:
    from harness import report

    times_s = measure(deprecated=False) | measure(deprecated=True)
    payload = f"{NODES} idle nodes, {FLOATS:,} floats each way"
    for way, name in [
        ("stock", "Stock Flower"),
        ("deprecated", "Flower's deprecated gRPC mode"),
        ("resident", "Resident"),
    ]:
        report(f"{name}: {payload}", times_s[way] * 1e3, "ms/round")
    resident_s = times_s["resident"]
    report("Resident round over stock", resident_s / times_s["stock"], at_most=0.01)
    report("Resident round over deprecated gRPC", resident_s / times_s["deprecated"], at_most=1)
    report("The same, against the aim", resident_s / times_s["deprecated"], at_most=0.5)


if __name__ == "__main__":
    main()
