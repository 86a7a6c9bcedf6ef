"""The class that every source of requests derives from."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from edgefed.base.seeds import generator
from edgefed.base.settings import Settings, validate
from edgefed.scenario import Scenario
from edgefed.world import World


class Workload(ABC):
    """Builds a scenario's catalogue and each node's demand."""

    Options: ClassVar[type[Settings]] = Settings  # validates the scenario's [workload] section

    def __init__(self, scenario: Scenario) -> None:
        self.scenario, network = scenario, scenario.network
        self.options: Any = validate(self.Options, scenario.workload, "[workload]")
        placing = generator(scenario.seed, "positions")
        self.positions_m = placing.uniform(0, network.side_m, (network.nodes, 2))
        self.site_names: list[str] = []
        if network.sites:
            # Imported here, so that only runs with a table load DuckDB.
            from edgefed.world.locations import read_sites

            self.positions_m, self.site_names = read_sites(Path(network.sites), network.nodes)

    @abstractmethod
    def build(self) -> World: ...
