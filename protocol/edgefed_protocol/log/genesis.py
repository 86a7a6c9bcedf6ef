"""Genesis: the terms that every member holds before any trade. Its hash is the ledger's id."""

import contextlib
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from edgefed.base.errors import InputError
from edgefed.contracts import BUILT_IN, FULL_Q, Contract, load_contract
from edgefed.runs.files import RunFiles
from edgefed.scenario.limits import MAX_NEIGHBOURS, MAX_NODES, MAX_REPLICAS
from edgefed.scenario.schedule import Phase, schedule_round
from edgefed.world import World
from edgefed.world.topology import NOBODY
from edgefed_protocol.identity.keys import LEDGER, Keys, node_index, node_name

_Hex32 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
_Whole = Annotated[int, Field(ge=0, lt=2**62)]
_Weight = Annotated[float, Field(ge=0, le=1e18)]
_Replicas = Annotated[int, Field(ge=1, le=MAX_REPLICAS)]

# A live network has no catalogue to take the contract's sample sizes from.
_LIVE_SAMPLE_BITS, _LIVE_SAMPLE_CYCLES = 10**6, 10**9


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class ContractTerms(_Strict):
    """A contract's name, and its prices for one size at every q, which show if its code changed."""

    name: str
    version: int
    share_credits_per_bit: _Weight
    compute_credits_per_cycle: _Weight
    sample_bits: _Whole
    sample_cycles: _Whole
    share_prices: list[int]
    compute_prices: list[int]


class LogTerms(_Strict):
    """What every ledger pins, whichever kind of book it holds."""

    version: int
    ledger_key: _Hex32
    node_keys: list[_Hex32] = Field(min_length=1, max_length=MAX_NODES)
    contract: ContractTerms


class LiveTerms(LogTerms):
    version: Literal[2]
    book: Literal["live"]


class Terms(LogTerms):
    version: Literal[1]
    neighbours: list[Annotated[list[int], Field(max_length=MAX_NEIGHBOURS)]]
    catalogue_sha256: _Hex32
    credit_limit_micro: _Whole | None
    training_slots: _Whole
    slots_per_round: int = Field(ge=1)
    training_replicas: _Replicas
    evaluation_replicas: _Replicas

    @model_validator(mode="after")
    def _neighbours_are_other_nodes(self) -> Self:
        nodes = len(self.node_keys)
        if len(self.neighbours) != nodes or not all(
            len(set(own)) == len(own) and all(0 <= each < nodes and each != node for each in own)
            for node, own in enumerate(self.neighbours)
        ):
            raise ValueError("each node needs one list of distinct other nodes as neighbours")
        return self


class LogGenesis:
    """Keeps the file's own bytes, since the ledger's id is their hash and JSON is not canonical."""

    def __init__(self, data: bytes, source: object, kind: type[LogTerms]) -> None:
        try:
            self.terms = terms = kind.model_validate_json(data)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "text"
            raise InputError(
                f"{source} is not an edgefed genesis of the kind and version needed "
                f"({where!r}: {first['msg']})."
            ) from error
        self.data, self.id = data, hashlib.sha256(data).digest()
        self.origin = f"edgefed/{self.id.hex()}"
        self.ledger_key = bytes.fromhex(terms.ledger_key)
        self.node_keys = [bytes.fromhex(key) for key in terms.node_keys]
        self.nodes = len(self.node_keys)

    def node_of(self, keys: Keys) -> int:
        node = node_index(keys.name)
        if node is None or self.node_keys[node : node + 1] != [keys.public_key]:
            raise InputError(f"The keys of {keys.name} belong to no node of this run's genesis.")
        return node

    def load_contract(self, name: str | None = None) -> Contract:
        """The pinned contract. Unless it is built in, the user must name its class."""
        pinned = self.terms.contract
        if name is None and pinned.name not in BUILT_IN:
            raise InputError(
                f"This ledger's contract, {pinned.name!r}, is not built in, and stored data never "
                "chooses what code is loaded. Name its class with --contract module:Class."
            )
        weights = pinned.share_credits_per_bit, pinned.compute_credits_per_cycle
        contract = load_contract(name or pinned.name, *weights)
        self.check_contract(contract)
        return contract

    def check_contract(self, contract: Contract) -> None:
        pinned = self.terms.contract
        if _contract_terms(contract, pinned.sample_bits, pinned.sample_cycles) != pinned:
            raise InputError(
                f"The genesis pins the contract {pinned.name!r}, version {pinned.version}, but "
                f"{type(contract).__name__} ({contract.name!r}, version {contract.version}) has "
                "another name, version or prices. Use the contract that the run began with."
            )


class LiveGenesis(LogGenesis):
    """A live network's genesis. Any two of its nodes may trade."""

    def __init__(self, data: bytes, source: object = "The genesis") -> None:
        super().__init__(data, source, LiveTerms)


class Genesis(LogGenesis):
    """A simulated run's genesis, which also pins its topology, catalogue and schedule."""

    terms: Terms

    def __init__(self, data: bytes, source: object = "The genesis") -> None:
        super().__init__(data, source, Terms)
        terms = self.terms
        self.neighbours = np.full((self.nodes, max(map(len, terms.neighbours))), NOBODY, np.int64)
        for node, own in enumerate(terms.neighbours):
            self.neighbours[node, : len(own)] = own

    def phase_of(self, slot: int) -> Phase:
        return "train" if slot < self.terms.training_slots else "evaluate"

    def round_start(self, slot: int) -> int:
        """The first slot of the round that `slot` is in. The evaluation is one round."""
        return min(slot - slot % self.terms.slots_per_round, self.terms.training_slots)

    def by_phase(self, accounts: np.ndarray) -> dict[Phase, np.ndarray]:
        """Views of int64 [training replicas + evaluation replicas, node]."""
        split = self.terms.training_replicas
        return {"train": accounts[:split], "evaluate": accounts[split:]}

    def check_world(self, world: World) -> None:
        """Refuse to trade under terms other than those of this member's own scenario."""
        self.check_contract(world.contract)
        own = _terms(world, self.ledger_key, self.node_keys)
        if differing := [name for name, value in own if value != getattr(self.terms, name)]:
            raise InputError(
                f"The genesis and the scenario disagree on {', '.join(differing)}. "
                "Use the files that were made together for this run."
            )


def make_genesis(world: World, public_keys: Mapping[str, bytes]) -> Genesis:
    node_keys = [public_keys[node_name(node)] for node in range(world.nodes)]
    return Genesis(_terms(world, public_keys[LEDGER], node_keys).model_dump_json().encode())


def make_live_genesis(contract: Contract, public_keys: Mapping[str, bytes]) -> LiveGenesis:
    nodes = sum(node_index(name) is not None for name in public_keys)
    terms = LiveTerms(
        version=2,
        book="live",
        ledger_key=public_keys[LEDGER].hex(),
        node_keys=[public_keys[node_name(node)].hex() for node in range(nodes)],
        contract=_contract_terms(contract, _LIVE_SAMPLE_BITS, _LIVE_SAMPLE_CYCLES),
    )
    return LiveGenesis(terms.model_dump_json().encode())


def parse_genesis(data: bytes, source: object) -> Genesis | LiveGenesis:
    with contextlib.suppress(InputError):
        return LiveGenesis(data, source)
    return Genesis(data, source)


def load_genesis(source: Path) -> Genesis:
    """From its file, or from the folder of a run or a member."""
    return Genesis(*_read(source))


def load_live_genesis(source: Path) -> LiveGenesis:
    return LiveGenesis(*_read(source))


def load_any_genesis(source: Path) -> Genesis | LiveGenesis:
    return parse_genesis(*_read(source))


def _read(source: Path) -> tuple[bytes, Path]:
    path = RunFiles(source).genesis if source.is_dir() else source
    try:
        return path.read_bytes(), path
    except OSError as error:
        raise InputError(f"Cannot read the genesis {path}: {error.strerror}.") from error


def _terms(world: World, ledger_key: bytes, node_keys: list[bytes]) -> Terms:
    scenario, catalogue = world.scenario, world.catalogue
    if len(node_keys) != world.nodes:
        raise InputError(f"The genesis has {len(node_keys)} nodes and the scenario {world.nodes}.")
    evaluation = schedule_round(scenario, scenario.training.rounds + 1)
    return Terms(
        version=1,
        ledger_key=ledger_key.hex(),
        node_keys=[key.hex() for key in node_keys],
        neighbours=[own[own != NOBODY].tolist() for own in world.topology.neighbours],
        catalogue_sha256=catalogue.sha256().hex(),
        credit_limit_micro=scenario.market.credit_limit_micro,
        training_slots=evaluation.slots_before_phase,
        slots_per_round=scenario.training.slots_per_round,
        training_replicas=schedule_round(scenario, 1).replicas,
        evaluation_replicas=evaluation.replicas,
        contract=_contract_terms(
            world.contract, int(catalogue.result_bits.max()), int(catalogue.cycles.max())
        ),
    )


def _contract_terms(contract: Contract, bits: int, cycles: int) -> ContractTerms:
    kind = type(contract).__name__
    if not (isinstance(getattr(contract, "name", None), str) and type(contract.version) is int):
        raise InputError(f"Give the contract {kind} a `name` in text and a whole `version`.")
    q = np.arange(FULL_Q + 1)
    share = np.asarray(contract.share_price(np.full_like(q, bits), q))
    compute = np.asarray(contract.compute_price(np.full_like(q, cycles), q))
    if any(p.dtype != np.int64 or p.shape != q.shape or p.min() < 0 for p in (share, compute)):
        raise InputError(f"The contract {kind} must give one int64 price a trade, none negative.")
    return ContractTerms(
        name=contract.name,
        version=contract.version,
        share_credits_per_bit=contract.share_credits_per_bit,
        compute_credits_per_cycle=contract.compute_credits_per_cycle,
        sample_bits=bits,
        sample_cycles=cycles,
        share_prices=share.tolist(),
        compute_prices=compute.tolist(),
    )
