"""Trying a scenario's policies and functions before any node starts, to show mistakes early."""

import asyncio
import math

import numpy as np

from edgefed.base.errors import InputError
from edgefed.base.guard import is_built_in
from edgefed.base.model import load_model, weights_for
from edgefed.base.storage import Arrays
from edgefed.federation import models
from edgefed.federation.aggregator import Aggregator
from edgefed.market.messages import COMPUTED
from edgefed.node.observation import observe
from edgefed.policies import load_policy
from edgefed.policies.interface import Nearby
from edgefed.scenario.live import Function
from edgefed.scenario.per_node import policy_of
from edgefed.world import World
from edgefed.world.catalogue import Catalogue
from edgefed_node.live.answers import HEADER_ROOM_BYTES
from edgefed_node.live.judge import Judge, Slot
from edgefed_node.live.quotes import MOST_CALLS_PAID
from edgefed_node.live.table import Miss
from edgefed_node.live.workers import check_loads
from edgefed_protocol.live.messages import RoundEnds

_WARM_UP_SLOTS = 6  # enough for the built-in learners to take a gradient step


def try_out(world: World) -> None:
    scenario = world.scenario
    a_node_with = {policy_of(scenario, node): node for node in range(world.nodes)}
    for name in a_node_with:
        if load_policy(name).centralised:
            raise InputError(
                f"The policy '{name}' needs all nodes in one process, so it cannot serve. "
                "Choose another, such as formula."
            )
    for function in scenario.functions.values():
        _check_prices(world, function)
        if function.python:
            asyncio.run(check_loads(function, scenario.runtime.wait_s))
    for name, node in a_node_with.items():
        # Built-in ones are tried in the launcher, which must not take a gradient step: on a
        # machine with a GPU, torch would then refuse to take any in the nodes forked from it.
        warm_up(world, node, may_train=not is_built_in(load_policy(name)))
    Aggregator(scenario, first_model(world))


def _check_prices(world: World, function: Function) -> None:
    """The contract refuses a price that is too large, and must not do so in the middle of a run."""
    bits = 8 * (function.max_result_bytes + HEADER_ROOM_BYTES)
    cycles = MOST_CALLS_PAID * math.ceil(max(function.timeout_s, 1) * world.cpu_hz.max())
    world.contract.share_price(np.array([bits]), np.array([0]))
    world.contract.compute_price(np.array([cycles]), np.array([0]))


def warm_up(world: World, node: int, *, may_train: bool = True) -> None:
    """Play a round with a throwaway policy, so that all its code is loaded before any request.

    Loading holds up the event loop. A call that is timed meanwhile would look costly for as long
    as its result is kept.
    """
    judge = Judge(world, node, may_train=may_train)
    tasks, none = np.arange(2), np.zeros(0, np.int64)
    unseen, kept = np.zeros(world.scenario.live.places, np.int64), none
    misses = dict.fromkeys(tasks.tolist(), Miss(COMPUTED, 0.1, 0, ""))
    sizes, nearby = Catalogue(*[tasks + 1000] * 3), Nearby(*[none] * 5)
    for number in range(_WARM_UP_SLOTS):
        if judge.trains and number == _WARM_UP_SLOTS - 1:
            judge.hear(RoundEnds(1))
        view = observe(number, np.array([0, len(tasks)]), tasks, kept, unseen, unseen)
        kept = tasks[judge.decide(Slot(view, sizes, misses, nearby, none, 0.0)).keep]


def first_model(world: World) -> Arrays:
    """The weights that a new network starts from: those in `live.model`, or untrained ones."""
    scenario = world.scenario
    hosts = {
        node: Judge(world, node, may_train=False).host
        for node in range(world.nodes)
        if load_policy(policy_of(scenario, node)).learns
    }
    if scenario.live.model:
        trained, policy = load_model(scenario.live.model)
        if policy != scenario.policy or not hosts:
            raise InputError(
                f"live.model was trained for the policy '{policy}', but the scenario's is "
                f"'{scenario.policy}'. They must be the same policy, and one that learns."
            )
        for node, host in hosts.items():
            # A simulation numbers its families differently, so what it learned of each is dropped.
            blank = {name: x for name, x in host.weights().items() if name.startswith("families.")}
            host.load_weights(weights_for(node, trained) | blank)
    return models.first_model(scenario, {node: host.weights() for node, host in hosts.items()})
