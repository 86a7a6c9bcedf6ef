"""The hosts file: which members run where."""

import re
from collections import Counter
from itertools import count, islice
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from edgefed.base.settings import Settings
from edgefed.scenario.limits import MAX_NODES
from edgefed_testbed.deploy.addresses import (
    CLOUD_PORT,
    FLEET_PORT,
    LEDGER_PORT,
    PEERS_PORT,
    checked_host,
    is_ip,
)
from edgefed_testbed.deploy.experiment import Experiment, FoldCase, Port

RUN_FOLDER = "run"  # beside the hosts' folders

Address = Annotated[str, AfterValidator(checked_host)]


def _folder_name(name: str) -> str:
    if name == RUN_FOLDER or not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,62}", name):
        raise ValueError(
            f"{name!r:.80} cannot name a host's folder. Use letters, digits, dots and dashes, "
            f"and not '{RUN_FOLDER}'."
        )
    return name


class Host(Settings):
    name: Annotated[str, FoldCase, AfterValidator(_folder_name)]
    address: Address | None = None  # as other hosts reach it
    listen: Address | None = None
    runs: list[Annotated[Literal["cloud", "ledger"], FoldCase]] = Field(default_factory=list)
    nodes: int = Field(0, ge=0, le=MAX_NODES)

    @property
    def interface(self) -> str:
        """Where its services listen. A name may stand for any of the host's interfaces."""
        if self.listen or not self.address:
            return self.listen or "127.0.0.1"
        return self.address if is_ip(self.address) else "0.0.0.0"

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if not (self.runs or self.nodes):
            raise ValueError(f"{self.name} runs nothing. Give it nodes or runs, or remove it.")
        if self.listen and not is_ip(self.listen):
            raise ValueError(f"listen must be an IP address of {self.name}, not a name.")
        return self


class Ports(Settings):
    cloud: Port = CLOUD_PORT
    fleet: Port = FLEET_PORT
    ledger: Port = LEDGER_PORT
    peers: Port = PEERS_PORT  # live node 0's, and the rest count up


class Hosts(Experiment):
    hosts: list[Host] = Field(min_length=1, max_length=MAX_NODES + 2)
    ports: Ports = Ports()

    @property
    def nodes(self) -> int:
        return sum(host.nodes for host in self.hosts)

    def host_of(self, service: str) -> Host:
        return next(host for host in self.hosts if service in host.runs)

    def node_numbers(self) -> dict[str, list[int]]:
        """Each host's nodes, counted through the file from the top."""
        numbers = count()
        return {host.name: list(islice(numbers, host.nodes)) for host in self.hosts}

    def is_called_from_afar(self, service: str) -> bool:
        if service == "ledger":
            return self.host_of("ledger") is not self.host_of("cloud")
        return len(self.hosts) > 1

    @model_validator(mode="after")
    def _makes_a_run(self) -> Self:
        for name, times in Counter(host.name for host in self.hosts).items():
            if times > 1:
                raise ValueError(f"{times} hosts are named {name}. Rename all but one.")
        for service in ("cloud", "ledger"):
            if (times := sum(host.runs.count(service) for host in self.hosts)) != 1:
                raise ValueError(
                    f'{times} hosts run the {service}. Put "{service}" in the runs of exactly one.'
                )
        for service in ("cloud", "ledger"):
            if self.is_called_from_afar(service) and not (host := self.host_of(service)).address:
                raise ValueError(
                    f"other hosts must reach the {service} on {host.name}. Give it an address."
                )
        if not self.nodes:
            raise ValueError("no host runs a node. Add, say, nodes = 3 to one.")
        if len(set(dict(self.ports).values())) < len(dict(self.ports)):
            raise ValueError("two of the ports are the same. Give each service its own.")
        return self
