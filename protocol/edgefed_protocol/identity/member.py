"""What one process of a run is given: its own folder, a place to write, and two addresses."""

import os
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Self

from edgefed.base.errors import InputError
from edgefed.runs.folder import RunFolder
from edgefed.scenario import load_scenario
from edgefed.world import World, load_world
from edgefed_protocol.identity.keys import Keys, load_keys
from edgefed_protocol.log.genesis import Genesis, load_genesis

VERSION = version("edgefed")

# Flower starts the apps itself, and the environment is what reaches them.
_VARIABLES = {
    "folder": "EDGEFED_MEMBER",
    "out": "EDGEFED_OUT",
    "cloud_address": "EDGEFED_CLOUD",
    "ledger_address": "EDGEFED_LEDGER",
}


@dataclass(frozen=True)
class Member:
    folder: Path  # read only: keys, genesis, scenario, world and, for the cloud, the first model
    out: Path  # laid out as a run's folder
    cloud_address: str = "127.0.0.1:7451"  # the cloud listens here; nodes connect here
    ledger_address: str = "127.0.0.1:7452"  # the ledger listens here; the cloud connects here

    @classmethod
    def from_environment(cls) -> Self:
        given = {key: os.environ[name] for key, name in _VARIABLES.items() if name in os.environ}
        if not {"folder", "out"} <= given.keys():
            raise InputError(
                "Set EDGEFED_MEMBER to this member's folder, and EDGEFED_OUT to where it may write."
            )
        return cls(Path(given.pop("folder")), Path(given.pop("out")), **given)

    def environment(self) -> dict[str, str]:
        return {name: str(getattr(self, key)) for key, name in _VARIABLES.items()}

    @property
    def given(self) -> RunFolder:
        return RunFolder(self.folder)

    @property
    def run(self) -> RunFolder:
        return RunFolder(self.out)

    @cached_property
    def keys(self) -> Keys:
        return load_keys(self.folder)

    @cached_property
    def genesis(self) -> Genesis:
        return load_genesis(self.given.genesis)

    @cached_property
    def world(self) -> World:
        return load_world(load_scenario(self.given.scenario), self.given.world)
