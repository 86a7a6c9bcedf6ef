"""What hosts files and chaos plans share: the run that they are about."""

from contextlib import chdir
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from edgefed.base.settings import Settings
from edgefed.scenario import Scenario, load_scenario
from edgefed.scenario.fields import fold_case
from edgefed_testbed.live.example import EXAMPLE_SCENARIO
from edgefed_testbed.live.request import for_live
from edgefed_testbed.user_code import import_from

LIVE_EXAMPLE = "live-example"

FoldCase = BeforeValidator(fold_case)
Port = Annotated[int, Field(ge=1024, le=65535)]


def load_deployed(source: str, assignments: list[str]) -> Scenario:
    """A scenario to simulate, or one to serve if it has [functions]."""
    scenario = load_scenario(EXAMPLE_SCENARIO if source == LIVE_EXAMPLE else source, assignments)
    if not scenario.functions:
        return scenario
    if source != LIVE_EXAMPLE:
        import_from(Path(source).parent)  # for the modules of its functions
    return for_live(scenario)


class Experiment(Settings):
    version: Literal[1] = 1
    scenario: str = "paper"
    set: list[str] = Field(default_factory=list)  # KEY=VALUE, as after --set

    def load_scenario(self, file: Path, *more: str) -> Scenario:
        """Paths are taken from the folder of `file`, in which this was written."""
        with chdir(file.parent):
            return load_deployed(self.scenario, [*self.set, *more])
