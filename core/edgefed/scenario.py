"""Scenarios: every setting of a run. The defaults are the `paper` preset."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from edgefed.access.settings import Access
from edgefed.errors import InputError
from edgefed.settings import (
    Settings,
    assign,
    canonical_keys,
    parse_assignment,
    read_toml,
    suggest,
    validate,
)
from edgefed.traces.settings import Trace

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.toml"))}

FORMAT_VERSION = 1

MAX_NODES = 2_000
MAX_NEIGHBOURS = 64  # a trade names its candidates in one 64-bit word
MAX_KINDS = 5_000_000
MAX_REPLICAS = 1_024
MAX_NODE_KINDS = 50_000_000  # nodes × kinds: the broker's lookup table
MAX_ROWS = 20_000_000  # requests, and likewise cached results, of all nodes and replicas
MAX_STATE_CELLS = 500_000_000  # nodes × replicas × kinds: what policies may remember

# Keys that hold a path, which a scenario file gives relative to itself.
_PATH_KEYS = [("trace", "path"), ("network", "sites")]


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError(f"{list(bounds)} runs backwards. Write [lowest, highest].")
    return bounds


def _known_version(version: int) -> int:
    if version != FORMAT_VERSION:
        raise ValueError(f"this edgefed reads version {FORMAT_VERSION} only. Upgrade edgefed.")
    return version


def _fold_case(name: Any) -> Any:
    return name.strip().lower() if isinstance(name, str) and ":" not in name else name


def _unset_by(word: str) -> BeforeValidator:
    """TOML has no null, so a word takes a key that a preset or a sweep set back to no value."""
    return BeforeValidator(
        lambda value: None if isinstance(value, str) and _fold_case(value) == word else value
    )


Positive = Annotated[float, Field(gt=0, le=1e18)]
NonNegative = Annotated[float, Field(ge=0, le=1e18)]
Count = Annotated[int, Field(ge=1, le=10**7)]
Users = Annotated[int, Field(ge=0, le=100_000)]
Replicas = Annotated[int, Field(ge=1, le=MAX_REPLICAS)]
Size = Annotated[float, Field(ge=1, le=1e11)]
SizeRange = Annotated[tuple[Size, Size], AfterValidator(_ordered)]
Ratio = Annotated[float, Field(gt=0, le=1e6)]
Name = Annotated[str, BeforeValidator(_fold_case)]


class Network(Settings):
    nodes: int = Field(7, ge=1, le=MAX_NODES)
    users: Users | list[Users] = 25
    cpu_hz: Positive | list[Positive] = 2.5e9
    cache_bits: NonNegative | list[NonNegative] = 6e6
    cache_share: Annotated[float | None, _unset_by("none")] = Field(None, ge=0, le=1)
    neighbours: Annotated[int | None, _unset_by("all")] = Field(None, ge=0, le=MAX_NEIGHBOURS)
    side_m: Positive = 1000.0
    min_distance_m: Positive = 50.0
    sites: str | None = None

    def cache_bits_for(self, catalogue_bits: int) -> float | list[float]:
        return self.cache_bits if self.cache_share is None else self.cache_share * catalogue_bits

    @model_validator(mode="after")
    def _fits_the_nodes(self) -> Self:
        for key in ("users", "cpu_hz", "cache_bits"):
            values = getattr(self, key)
            if isinstance(values, list) and len(values) != self.nodes:
                raise ValueError(
                    f"{key} lists {len(values)} values for {self.nodes} nodes. "
                    "Give one for each node, or a single number for all."
                )
        if self.neighbours is None and self.nodes > MAX_NEIGHBOURS + 1:
            raise ValueError(
                f"a node can have at most {MAX_NEIGHBOURS} neighbours, so {self.nodes} nodes "
                "cannot all trade with each other. Set network.neighbours, say to 6."
            )
        return self


class Tasks(Settings):
    kinds: int = Field(50, ge=1, le=MAX_KINDS)
    input_bits: SizeRange = (30e6, 50e6)
    result_bits: SizeRange = (300e3, 500e3)
    cycles_per_bit: Annotated[tuple[Ratio, Ratio], AfterValidator(_ordered)] = (5.0, 15.0)
    zipf_plateau: float = Field(-0.95, gt=-1, le=1e9)
    zipf_skew: float = Field(0.5, ge=0, le=10)
    drift_every_slots: Annotated[Count | None, _unset_by("never")] = None
    drift_share: float = Field(0.2, ge=0, le=1)


class Costs(Settings):
    time_weight: NonNegative = 0.5
    energy_weight: NonNegative = 0.1
    compute_power_w: NonNegative = 5.0
    transmit_power_w: Positive = 1.0
    bandwidth_hz: Positive = 1e8
    channel_gain_squared: Positive = 1e-6
    noise_w_per_hz: Positive = 1e-18
    deadline_s: Positive = 2.0
    energy_limit_j: Positive = 10.0

    @property
    def per_computing_s(self) -> float:
        return self.time_weight + self.energy_weight * self.compute_power_w

    @property
    def per_transfer_s(self) -> float:
        return self.time_weight + self.energy_weight * self.transmit_power_w


class Trading(Settings):
    contract: Name = "paper"
    share_credits_per_bit: NonNegative = 1e-7
    compute_credits_per_cycle: NonNegative = 5e-10
    credit_limit: Annotated[float | None, _unset_by("none")] = Field(None, ge=0, le=1e12)
    refusing: list[Annotated[int, Field(ge=0)]] = Field(default_factory=list)

    @property
    def credit_limit_micro(self) -> int | None:
        return None if self.credit_limit is None else round(self.credit_limit * 1e6)


class Training(Settings):
    rounds: int = Field(30, ge=0, le=10**6)
    slots_per_round: Count = 20
    replicas: Replicas = 8
    aggregation: Name = "contribution"
    participants: Annotated[Count | None, _unset_by("all")] = None
    weight_cap_shares: float = Field(3.0, ge=1)


class Evaluation(Settings):
    replicas: Replicas = 4
    slots: Count = 400
    measured_share: float = Field(0.5, gt=0, le=1)


class Runtime(Settings):
    """How the processes behave. Nothing here changes the result of a run without failures."""

    rounds: Annotated[Literal["resident", "stock"], BeforeValidator(_fold_case)] = "resident"
    slot_deadline_s: float = Field(20.0, gt=0, le=3600)
    wait_s: float = Field(180.0, gt=0, le=86_400)
    quorum: Count | None = None
    pace_s: float = Field(0.0, ge=0, le=3600)

    @property
    def message_deadline_s(self) -> float:
        """For a node to act on a Flower message. In stock rounds it must first start a process."""
        return self.wait_s if self.rounds == "stock" else self.slot_deadline_s


class Scenario(Settings):
    version: Annotated[int, AfterValidator(_known_version)] = FORMAT_VERSION
    seed: int = Field(0, ge=0, lt=2**63)
    policy: Name = "bicc"
    network: Network = Network()
    tasks: Tasks = Tasks()
    trace: Trace = Trace()
    costs: Costs = Costs()
    market: Trading = Trading()
    training: Training = Training()
    evaluation: Evaluation = Evaluation()
    runtime: Runtime = Runtime()
    access: Access | None = None  # without it, every request goes straight to its node
    agent: dict[str, Any] = Field(default_factory=dict)  # checked by the chosen policy

    @property
    def quorum(self) -> int:
        return self.runtime.quorum or self.network.nodes // 2 + 1

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        nodes, kinds = self.network.nodes, self.tasks.kinds
        for key, count in [
            ("training.participants", self.training.participants),
            ("runtime.quorum", self.runtime.quorum),
        ]:
            if count and count > nodes:
                raise ValueError(f"{key} is {count}, but there are only {nodes} nodes. Lower it.")
        if any(node >= nodes for node in self.market.refusing):
            raise ValueError(f"market.refusing may name only nodes 0 to {nodes - 1}.")
        replicas = max(self.training.replicas, self.evaluation.replicas)
        users = self.network.users
        if replicas * (sum(users) if isinstance(users, list) else nodes * users) > MAX_ROWS:
            raise ValueError(
                f"all nodes and replicas together may have {MAX_ROWS:,} users at most. "
                "Lower network.users or the replicas."
            )
        if nodes * kinds > MAX_NODE_KINDS or nodes * replicas * kinds > MAX_STATE_CELLS:
            raise ValueError(
                f"{nodes:,} nodes, {replicas} replicas and {kinds:,} task kinds are too many "
                f"together. Keep nodes × kinds within {MAX_NODE_KINDS:,}, and "
                f"nodes × replicas × kinds within {MAX_STATE_CELLS:,}."
            )
        return self

    def changed(self, changes: dict[str, Any]) -> "Scenario":
        """A copy with some dotted keys set, as in ``{"network.nodes": 3}``."""
        document = self.model_dump()
        for key, value in changes.items():
            assign(document, key, str(value) if isinstance(value, Path) else value)
        return validate(Scenario, document, "scenario")

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(mode="json", exclude_none=True))


def load_scenario(source: str | Path = "paper", assignments: Iterable[str] = ()) -> Scenario:
    """Read a preset or a TOML file, then apply ``KEY=VALUE`` assignments."""
    path = PRESETS.get(str(source).lower(), Path(source))
    if not path.exists():
        raise InputError(
            f"'{source}' is neither a file nor a preset.{suggest(str(source), PRESETS)} "
            f"The presets are {', '.join(PRESETS)}."
        )
    if path.is_dir():
        raise InputError(f"{source} is a folder. Name a file, such as {path / 'scenario.toml'}.")
    document = canonical_keys(read_toml(path), str(source))
    if not document:
        raise InputError(f"{source} holds no settings. For the defaults, use the preset 'paper'.")
    _anchor_paths(document, path.parent)
    for assignment in [assignments] if isinstance(assignments, str) else assignments:
        assign(document, *parse_assignment(assignment))
    _anchor_paths(document, Path.cwd())
    return validate(Scenario, document, f"scenario {source}")


def _anchor_paths(document: dict[str, Any], folder: Path) -> None:
    for section, key in _PATH_KEYS:
        values = document.get(section)
        if isinstance(values, dict) and isinstance(values.get(key), str):
            # Path.expanduser raises on a name that merely starts with ~.
            values[key] = str((folder / os.path.expanduser(values[key])).resolve())  # noqa: PTH111
