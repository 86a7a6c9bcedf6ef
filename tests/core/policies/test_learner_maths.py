"""The learners' formulas, against autograd, torch's own classes and the market itself."""

import copy

import numpy as np
import pytest
import torch

from edgefed.learners.bicc.agent import Bicc
from edgefed.learners.bicc_paper import BiccPaper
from edgefed.learners.dqn import Replay, double_q_targets
from edgefed.learners.features import Memory
from edgefed.learners.networks import Adam, Perceptron
from edgefed.learners.rewards import Rewards
from edgefed.market.clearing import open_market
from edgefed.market.fills import FillWriter
from edgefed.market.messages import COMPUTED, HIT
from edgefed.node.node import open_nodes
from edgefed.node.subarea import Subarea
from edgefed.policies.interface import Action
from edgefed.scenario import load_scenario
from edgefed.scenario.schedule import schedule_round
from edgefed.workloads.building import build_world


def test_adam_steps_as_torchs_does():
    ours, theirs = (Perceptron([3, 5, 2], np.random.default_rng(0)) for _ in range(2))
    optimiser, reference = Adam(ours), torch.optim.Adam(theirs.parameters(), lr=0.02)
    x = torch.linspace(-1, 1, 12).view(4, 3)
    for _ in range(10):
        reference.zero_grad()
        for network in (ours, theirs):
            (network(x) - 1).square().sum().backward()
        optimiser.step(0.02)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_double_q_values_the_online_choice_with_the_older_network():
    online, target = np.array([[1, 2], [0, -np.inf]]), np.array([[9.0, 4.0], [6.0, 8.0]])
    assert double_q_targets(np.array([1, -1]), online, target, 0.5).tolist() == [3, 2]


def test_replay_forgets_the_oldest():
    replay = Replay(4)
    for start in (0, 3):
        replay.add(np.arange(start, start + 3))
    assert set(replay.sample(200, np.random.default_rng(0))[:, 0]) == {2, 3, 4, 5}


class Network:
    """Subareas that compute every miss at home, stepped by hand so that a slot can be forked."""

    def __init__(self, world):
        self.world = world
        self.subareas = [Subarea(world, node, "train", 1) for node in range(world.nodes)]

    def step(self, slot, scores):
        views = [subarea.look(slot) for subarea in self.subareas]
        actions = [Action(scores(node, view)) for node, view in enumerate(views)]
        orders = [s.order(v, a) for s, v, a in zip(self.subareas, views, actions, strict=True)]
        clearing = open_market(self.world, 1).clear(slot, orders)
        fills = FillWriter(self.world.catalogue.kinds).fills(clearing)
        steps = zip(self.subareas, views, actions, fills, strict=True)
        return views, [subarea.settle(*rest) for subarea, *rest in steps]


def random_scores(slot):
    return lambda node, view: np.random.default_rng([slot, node]).random(20)[view.task]


@pytest.fixture(scope="module")
def world():
    settings = ["network.nodes=3", "tasks.kinds=20", "network.users=12", "network.cache_bits=2e6"]
    return build_world(load_scenario("paper", [*settings, "market.contract=flat"]))


def test_the_cost_of_going_without_is_what_the_market_charges(world):
    network, shared, missed = Network(world), 0, 0
    rewards = Rewards(network.subareas[0].site)
    for slot in range(0, 30, 2):
        before = copy.deepcopy(network)
        network.step(slot, random_scores(slot))
        (view, *_), (result, *_) = network.step(slot + 1, random_scores(slot + 1))
        for row in np.flatnonzero(view.cached):

            def without_it(node, own, row=row, view=view, slot=slot):
                drop = (node == 0) & (own.task == view.task[row])
                keep = np.isin(own.task, view.task[view.cached]) if node == 0 else True
                return np.where(keep & ~drop, random_scores(slot)(node, own), -np.inf)

            fork = copy.deepcopy(before)
            fork.step(slot, without_it)
            _, (other, *_) = fork.step(slot + 1, random_scores(slot + 1))
            now = rewards.follow(view.key[[row]], view, result)
            price = now.share_cost if view.copies[row] else now.miss_cost.at_home
            (saved,) = price * (now.requests > 0)
            assert saved == pytest.approx(other.replica_cost[0] - result.replica_cost[0])
            shared += result.outcome[row] == HIT and view.copies[row] > 0
            missed += result.outcome[row] == HIT and view.copies[row] == 0
    assert shared and missed


def test_memory_knows_the_neighbours_caches_and_wants(world):
    network = Network(world)
    memory, uncovered = Memory(network.subareas[0].site), 0.0
    for slot in range(20):
        (view, *others), (result, *results) = network.step(slot, random_scores(slot))
        memory.see(view)
        memory.hear(view, result.nearby)
        kept = np.concatenate([v.task[r.kept] for v, r in zip(others, results, strict=True)])
        lacked = np.concatenate([v.task[~v.cached] for v in others])
        misses = sum((r.outcome == COMPUTED).sum() for r in results)
        uncovered += 0.05 * (misses / len(lacked) - uncovered)
        assert memory.copies.tolist() == np.bincount(kept, minlength=20).tolist()
        assert memory.wanted.tolist() == np.bincount(lacked, minlength=20).tolist()
        assert memory.uncovered_share == pytest.approx(uncovered)


def test_all_nodes_start_from_the_seeds_weights(world):
    def first_weights(seed, node):
        other = build_world(world.scenario.changed({"seed": seed}))
        return Bicc(Subarea(other, node, "train", 1).site).weights()["trunk.weight1"]

    assert (first_weights(1, 0) == first_weights(1, 2)).all()
    assert (first_weights(1, 0) != first_weights(2, 0)).all()


def test_the_central_learner_steps_along_the_sum_of_all_nodes_gradients(world):
    def gradients_at_first_step(policy):
        changed = build_world(world.scenario.changed({"policy": policy}))
        round_ = schedule_round(changed.scenario, 1)
        nodes, found = open_nodes(changed, round_, range(3)), []
        market, writer = open_market(changed, round_.replicas), FillWriter(20)
        for node in nodes:
            node.begin(round_, {})
            direct = node.policy.networks.critic.weight1
            for optimiser in node.policy.optimisers.values():
                optimiser.step = lambda *_, x=direct: found.append(x.grad)
        for slot in range(4):
            fills = writer.fills(market.clear(slot, [node.order(slot) for node in nodes]))
            for node, fill in zip(nodes, fills, strict=True):
                node.settle(fill)
        return [gradient for gradient in found if gradient is not None]

    (central,), separate = gradients_at_first_step("central-a2c"), gradients_at_first_step("bicc")
    assert len(separate) == 3
    torch.testing.assert_close(central, sum(separate))


def test_the_papers_critic_converges_to_the_discounted_sum(world):
    settings = {"agent.discount": 0.5, "agent.critic_learning_rate": 0.005}
    policy = BiccPaper(Subarea(build_world(world.scenario.changed(settings)), 0, "train", 1).site)
    state, nothing = np.ones((1, 42), np.float32), np.zeros((1, 4, 20), np.float32)
    policy.rollout = [(state, nothing, nothing, np.array([0.3]))] * 2
    for _ in range(300):
        policy._learn()
    value = policy.networks.critic.predict(np.maximum(policy.networks.trunk.predict(state), 0))
    assert value.item() == pytest.approx(sum(0.3 * 0.5**k for k in range(60)), abs=0.01)
