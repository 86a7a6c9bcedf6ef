"""A live node's policy: shown measured sizes and costs in the simulator's own form."""

from collections import deque
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from edgefed.contracts import MICRO
from edgefed.market.messages import COMPUTED, HIT, IDLE, OFFLOADED
from edgefed.node.cache import choose_cache
from edgefed.node.hosting import PolicyHost, open_alone
from edgefed.node.subarea import LATE_REWARD
from edgefed.policies import load_policy
from edgefed.policies.interface import Nearby, Result, Site, View
from edgefed.scenario.per_node import scenario_of
from edgefed.world import DemandTraits, World
from edgefed.world.catalogue import Catalogue
from edgefed.world.topology import NOBODY
from edgefed_node.live.table import FAMILIES, Miss
from edgefed_protocol.live.messages import Model, RoundEnds, Trained


class Slot(NamedTuple):
    """A copy of all that the policy is to be shown, so that requests can go on meanwhile."""

    view: View
    sizes: Catalogue  # for the view's rows
    misses: dict[int, Miss]  # by place
    nearby: Nearby
    freed: np.ndarray  # places whose tasks are to be forgotten first
    round_trip_s: float


class Verdict(NamedTuple):
    keep: np.ndarray  # bool, for each of the view's rows
    trained: Trained | None  # this node's update, if the cloud has ended a round


class Judge:
    """`hear` is called on the event loop, and `decide` on a thread, one slot at a time."""

    def __init__(self, world: World, node: int, *, may_train: bool = True) -> None:
        scenario = scenario_of(world.scenario, node)
        kind, places = load_policy(scenario.policy), scenario.live.places
        self._contract, self._costs = world.contract, scenario.costs
        self._room_bits = int(world.cache_bits[node] * (1 - scenario.live.waiting_share))
        self._most_kept = places // 2  # the other places are for the history of what is not held
        self._last_round = scenario.training.rounds
        self.trains = may_train and kind.learns and scenario.training.rounds > 0
        # The catalogue's three columns and the two prices. The policy gets a view of them.
        self._measured = np.ones((5, places), np.int64)
        shown = self._measured.view()
        shown.flags.writeable = False
        site = Site(
            scenario.model_copy(deep=True),
            node,
            self.trains,
            1,
            float(world.cpu_hz[node]),
            self._room_bits,
            int((world.topology.neighbours[node] != NOBODY).sum()),
            Catalogue(*shown[:3]),
            shown[3],
            shown[4],
            FAMILIES,
            DemandTraits(drifts=True),
        )
        self.host = PolicyHost(open_alone(kind, site), site)
        self.host.begin(1, 0, {})
        self._inbox: deque[Model | RoundEnds] = deque(maxlen=2)
        self._reward, self._samples = 0.0, 0  # in this round

    def hear(self, message: Model | RoundEnds) -> None:
        self._inbox.append(message)

    def decide(self, slot: Slot) -> Verdict:
        view, trained = slot.view, self._read_inbox(slot.view.slot)
        if len(slot.freed):
            self._measured[:, slot.freed] = 1
            self.host.forget(slot.freed)
        self._measure(slot)
        scores = self.host.act(view).scores
        keep = choose_cache(view.starts, scores, slot.sizes.result_bits, self._room_bits)
        if np.count_nonzero(keep) > self._most_kept:
            # Among equal scores, what was just asked for stays.
            rows = np.flatnonzero(keep)
            keep[rows[np.lexsort((view.requests[rows], scores[rows]))[: -self._most_kept]]] = False
        result = self._result(slot, keep.copy())
        self._reward += float(result.reward[0])
        self._samples += int(np.count_nonzero(view.requests))
        self.host.observe(result)
        return Verdict(keep, trained)

    def _read_inbox(self, slot_number: int) -> Trained | None:
        trained = None
        while self._inbox:
            message = self._inbox.popleft()
            if isinstance(message, RoundEnds):
                self.host.end_round()
                weights = safetensors.numpy.save(self.host.weights())
                contribution = self._reward / max(self._samples, 1)  # Eqs. 28 and 29
                # The cloud passes over an update with no samples, such as a stand-in's.
                samples = self._samples if self.trains else 0
                trained = Trained(message.number, weights, contribution, samples)
            else:
                # Live rounds never end, so a learner's schedule stays at its last step.
                number = min(message.number, self._last_round)
                model = safetensors.numpy.load(message.weights)
                self.host.begin(number, slot_number, model, message.config)
                self._reward, self._samples = 0.0, 0
        return trained

    def _measure(self, slot: Slot) -> None:
        sizes, no_interest = slot.sizes, np.zeros_like(slot.view.task)
        # As with `costs.round_trip_s` in a simulation, but measured.
        round_trip_micro = round(MICRO * self._costs.time_weight * slot.round_trip_s)
        self._measured[:, slot.view.task] = (
            *sizes,
            self._contract.share_price(sizes.result_bits, no_interest) + round_trip_micro,
            self._contract.compute_price(sizes.cycles, no_interest),
        )

    def _result(self, slot: Slot, keep: np.ndarray) -> Result:
        """The costs of Eqs. 3 to 10, from measured delays in place of modelled ones."""
        view, costs = slot.view, self._costs
        outcome = np.where(view.requests, HIT, IDLE).astype(np.uint8)
        delay_s, price = np.zeros(len(keep)), np.zeros(len(keep), np.int64)
        if slot.misses:
            rows = view.task.searchsorted(list(slot.misses))
            outcome[rows], delay_s[rows], price[rows], _ = zip(*slot.misses.values(), strict=True)
        energy_j = delay_s * costs.compute_power_w * (outcome == COMPUTED)
        cost = price / MICRO + costs.time_weight * delay_s + costs.energy_weight * energy_j
        late, total = costs.is_late(delay_s, energy_j), cost.sum(keepdims=True)
        reward = np.where(late.any(), LATE_REWARD, np.exp(-total))
        transfer_s = slot.round_trip_s * (outcome == OFFLOADED)
        return Result(
            outcome,
            keep,
            delay_s,
            energy_j,
            cost,
            late,
            total,
            reward,
            price,
            transfer_s,
            slot.nearby,
        )
