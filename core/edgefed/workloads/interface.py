"""The class to derive your own workload from, and what it returns."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from edgefed.base.settings import Settings, validate
from edgefed.scenario import Scenario


class Requests(NamedTuple):
    """Columns of whole numbers, with a row for each request. A single number stands for all rows.

    Within a slot, requests arrive in the order of their rows.
    """

    slot: Any
    node: Any
    task: Any  # any whole number, as a name
    user: Any = None  # which of the node's users asks. Only [mobility] needs it
    # The rest describe the task, so they must be the same in all its rows.
    family: Any = None  # from 0. Default: 0
    result_bits: Any = None  # Default: drawn from the scenario's [tasks], like the next two
    input_bits: Any = None
    cycles: Any = None


class Workload(ABC):
    """Lists who asks for what, and when. It runs once, before the first slot of a run."""

    Options: ClassVar[type[Settings]] = Settings  # validates the scenario's [workload] section
    family_count: int | None = None  # Default: one more than the highest family requested
    first_cache: Any = ()  # tasks that caches start with, as far as they fit

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.options: Any = validate(self.Options, scenario.workload, "[workload]")

    @abstractmethod
    def requests(self, slots: range, rng: np.random.Generator) -> Requests:
        """Every request in these slots. Draw all randomness from `rng` or the scenario's seed.

        The first call is for the evaluation's slots, from 0. If training needs more than the
        unmeasured ones among them, a second call is for the slots before 0. So the length of
        training cannot change what is measured.
        """
