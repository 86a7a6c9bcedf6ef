"""What a policy sees, what it decides, and the class to derive your own from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from edgefed.base.seeds import generator
from edgefed.base.settings import Settings, validate
from edgefed.base.snapshot import Checkpointed
from edgefed.base.storage import Arrays
from edgefed.scenario import Scenario
from edgefed.world import DemandTraits, World
from edgefed.world.catalogue import Catalogue


@dataclass(frozen=True, eq=False)
class Site:
    """What a node knows before the first slot of a phase."""

    scenario: Scenario
    node: int
    training: bool
    replicas: int
    cpu_hz: float
    cache_bits: int
    neighbours: int
    catalogue: Catalogue
    share_price: np.ndarray  # micro-credits [task], from a seller with no interest in the task
    compute_price: np.ndarray  # the same, to have it computed
    families: int  # `View.family` is below this
    demand: DemandTraits

    @property
    def keys(self) -> int:
        """The length of an array that `View.key` can index."""
        return self.replicas * self.catalogue.kinds


class View(NamedTuple):
    """A node's slot. There is a row for each task that a replica caches or was asked for."""

    slot: int
    starts: np.ndarray  # [replica + 1]: where each replica's rows begin
    replica: np.ndarray
    task: np.ndarray
    key: np.ndarray  # replica × kinds + task
    requests: np.ndarray  # users that asked in this slot
    copies: np.ndarray  # neighbours that have it for sale
    last_arrival: np.ndarray  # its last request's place among this slot's, from 1; 0 if none
    previous_arrival: np.ndarray  # the same for the request before that
    cached: np.ndarray  # bool
    miss: np.ndarray  # bool: requested, and cached neither here nor next door
    family: np.ndarray  # the application that the task belongs to


class Action(NamedTuple):
    """A decision for each row of a view."""

    scores: np.ndarray  # the highest are cached for the next slot; −inf never is
    offload: np.ndarray | None = None  # bool; counts only on misses. Default: none
    cpu_weight: np.ndarray | None = None  # positive. Default: √cycles
    link_weight: np.ndarray | None = None  # positive. Default: √input bits


class Nearby(NamedTuple):
    """What a node hears of its neighbours after a slot, summed so that it names none of them.

    There is a row for each task that some neighbour holds or wanted, whether or not the node's
    own view had it.
    """

    replica: np.ndarray
    task: np.ndarray
    key: np.ndarray  # as in `View`
    copies: np.ndarray  # neighbours that will have it for sale in the next slot
    wanted: np.ndarray  # neighbours that were asked for it in this slot and did not hold it


class Result(NamedTuple):
    """What became of each row of a view."""

    outcome: np.ndarray  # an index into edgefed.OUTCOME_NAMES
    kept: np.ndarray  # bool: cached for the next slot
    delay_s: np.ndarray
    energy_j: np.ndarray
    cost: np.ndarray
    late: np.ndarray  # bool
    replica_cost: np.ndarray  # [replica]: Eq. 13
    reward: np.ndarray  # [replica]: Eq. 20
    price: np.ndarray  # micro-credits paid for the row
    transfer_s: np.ndarray  # the time on the link, if the row was offloaded
    nearby: Nearby


class Policy(Checkpointed, ABC):
    """Decides for one node. Training and evaluation each get a new instance.

    Attributes that hold numbers, arrays, plain containers, torch modules or optimisers are
    checkpointed without further code. Draw randomness from `self.rng`.
    """

    learns: ClassVar[bool] = False  # whether it has weights to train and aggregate
    centralised: ClassVar[bool] = False  # whether it needs all nodes in one process
    Options: ClassVar[type[Settings]] = Settings  # validates the scenario's [agent] section
    # What the aggregation rule sent for this round, such as FedProx's "proximal-mu".
    round_config: Mapping[str, Any] = MappingProxyType({})
    _not_checkpointed = ("site", "options", "rng", "round_config")

    def __init__(self, site: Site) -> None:
        self.site = site
        self.options: Any = validate(self.Options, site.scenario.agent, "[agent]")
        self.rng = generator(site.scenario.seed, "policy", site.node)

    @classmethod
    def team(cls, sites: Sequence[Site], world: World) -> list[Self]:
        """One policy for each site. Only a centralised policy may look into the world."""
        return [cls(site) for site in sites]

    @abstractmethod
    def act(self, view: View) -> Action: ...

    def observe(self, view: View, action: Action, result: Result) -> None:
        """Called after every slot. Learn here only if `self.site.training`."""

    def begin_round(self, number: int) -> None:
        """Called before each training round, counted from 1, once the weights are loaded."""

    def end_round(self) -> float | None:
        """Called after each training round. May return its mean loss, for the metrics."""
        return None

    def weights(self) -> Arrays:
        """A copy of the model that the cloud aggregates."""
        return {}

    def load_weights(self, weights: Arrays) -> None:
        pass

    def forget(self, keys: np.ndarray) -> None:
        """Drop all memory of these keys: a live node is about to use them for other tasks.

        A policy that does not override this is replaced by a new instance with the same weights.
        """
