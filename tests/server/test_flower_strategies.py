"""Flower's strategies as aggregation rules, against the same classes called directly."""

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp.mod import adaptiveclipping_mod, fixedclipping_mod
from flwr.serverapp import strategy as flower

import edgefed
from edgefed.base.snapshot import load_snapshot, save_snapshot
from edgefed.federation.aggregator import Aggregator
from edgefed_protocol.flower.messages import stand_alone
from running import SMALL

NODES = 7
PRIVACY = {"noise_multiplier": 0.0, "num_sampled_clients": NODES}
FIXED, ADAPTIVE = PRIVACY | {"clipping_norm": 0.5}, PRIVACY | {"clipped_count_stddev": 0.0}
STRATEGIES = {
    "FedAvg": {},
    "FedAvgM": {"server_momentum": 0.7},
    "FedAdam": {"eta": 0.05},
    "FedAdagrad": {},
    "FedYogi": {},
    "FedProx": {"proximal_mu": 0.1},
    "QFedAvg": {"client_learning_rate": 0.1, "q": 2.0},
    "FedMedian": {},
    "FedTrimmedAvg": {"beta": 0.3},
    "Krum": {"num_malicious_nodes": 1},
    "MultiKrum": {"num_malicious_nodes": 1, "num_nodes_to_select": 3},
    "Bulyan": {"num_malicious_nodes": 1},
    "DifferentialPrivacyServerSideFixedClipping": FIXED,
    "DifferentialPrivacyClientSideFixedClipping": FIXED,
    "DifferentialPrivacyServerSideAdaptiveClipping": ADAPTIVE,
    "DifferentialPrivacyClientSideAdaptiveClipping": ADAPTIVE,
}
MODS = {
    "DifferentialPrivacyClientSideFixedClipping": fixedclipping_mod,
    "DifferentialPrivacyClientSideAdaptiveClipping": adaptiveclipping_mod,
}
FIRST = {"a": np.ones((2, 3), np.float32), "b": np.zeros(4, np.float32)}


def scenario(name, options, base=None):
    changes = {"training.aggregation": f"flwr.serverapp.strategy:{name}", "aggregation": options}
    return edgefed.load_scenario().changed((base or {}) | changes)


def trained(weights, number, node):
    rng = np.random.default_rng([number, node])
    return {k: (x + rng.normal(size=x.shape)).astype(np.float32) for k, x in weights.items()}


class Grid:
    """Seven Flower clients."""

    def __init__(self, mod):
        self.mod = mod or (lambda message, context, train: train(message, context))

    def get_node_ids(self):
        return list(range(NODES))

    def train(self, message, _):
        node, number = message.metadata.dst_node_id, message.content["config"]["server-round"]
        sent = {name: x.numpy() for name, x in message.content["arrays"].items()}
        arrays = ArrayRecord({name: Array(x) for name, x in trained(sent, number, node).items()})
        metrics = MetricRecord({"num-examples": node + 1, "train_loss": 0.1 * (node + 1)})
        return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)

    def send_and_receive(self, messages, timeout):
        asked = [each for each in messages if each.metadata.message_type == "train"]
        asked.sort(key=lambda message: message.metadata.dst_node_id)
        return [self.mod(each, Context(0, 0, {}, RecordDict(), {}), self.train) for each in asked]


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_strategy_aggregates_as_in_flower_even_if_restarted_in_each_round(name, tmp_path):
    stand_alone()
    options = STRATEGIES[name]
    inner = [flower.FedAvg()] if name.startswith("Differential") else []
    direct = getattr(flower, name)(*inner, **options)
    first = ArrayRecord({key: Array(x) for key, x in FIRST.items()})
    expected = direct.start(Grid(MODS.get(name)), first, 3, train_config=ConfigRecord()).arrays

    aggregator = Aggregator(scenario(name, options), FIRST)
    for number in (1, 2, 3):
        updates = [
            edgefed.Update(
                n, trained(sent.weights, number, n), 0, n + 1, extras={"loss": (n + 1) / 10}
            )
            for n, sent in aggregator.assign(number, range(NODES)).items()
        ]
        assert not aggregator.take(number, updates).events
        save_snapshot(tmp_path / "state", aggregator.state())
        aggregator = Aggregator(scenario(name, options), FIRST)
        aggregator.load_state(load_snapshot(tmp_path / "state"))
    for key, array in aggregator.models.shared.items():
        assert array.dtype == np.float32
        assert array == pytest.approx(expected[key].numpy(), abs=1e-5)
        assert array != pytest.approx(FIRST[key])


STEPPING = SMALL | {"policy": "toy_policies:Stepping"}


def test_what_a_strategy_sends_reaches_the_policy():
    outcome = edgefed.simulate(scenario("FedProx", {"proximal_mu": 0.25}, STEPPING))
    assert outcome.model["body"] == pytest.approx(6 * 0.25)


def test_a_strategy_samples_its_own_nodes_from_the_seed():
    sampling = scenario("FedAvg", {"fraction_train": 0.4}, STEPPING)
    first, second = (edgefed.simulate(sampling).metrics for _ in range(2))
    chosen = [row["node"] for row in first if row["weight"]]
    assert (len(chosen), len(set(chosen)) > 1, first) == (6, True, second)


def test_a_wrapper_passes_other_options_on_and_draws_its_noise_from_the_seed():
    options = FIXED | {
        "noise_multiplier": 1.0,
        "strategy": "flwr.serverapp.strategy:FedAdam",
        "eta": 0.2,
    }
    wrapped = scenario("DifferentialPrivacyServerSideFixedClipping", options, STEPPING)
    changes = [{}, {}, {"aggregation.eta": 0.1}, {"aggregation.noise_multiplier": 2.0}]
    hashes = [edgefed.simulate(wrapped.changed(x)).summary["model_sha256"] for x in changes]
    assert hashes[0] == hashes[1]
    assert len(set(hashes)) == 3


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("FedAdam", {"etaa": 1}, "no option 'etaa'. Did you mean 'eta'"),
        ("FedAdam", {"eta": "fast"}, "should be a number"),
        ("QFedAvg", {}, "needs a value for 'client_learning_rate'"),
        ("QFedAvg", {"client_learning_rate": 0.1}, "training loss"),
        ("Bulyan", {"num_malicious_nodes": 1}, "No update was usable.*Bulyan made no model of 3"),
        ("FedAvg", {"min_available_nodes": 9}, "No update was usable"),
    ],
)
def test_a_strategy_that_cannot_work_says_why(name, options, message):
    with pytest.raises((edgefed.InputError, edgefed.RunError), match=message):
        edgefed.simulate(scenario(name, options, STEPPING))
