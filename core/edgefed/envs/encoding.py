"""Between a node's rows, which come and go, and the fixed vectors that RL libraries expect."""

from collections.abc import Sequence

import numpy as np
from gymnasium.spaces import Box

from edgefed.base.errors import InputError
from edgefed.policies.averages import Averages
from edgefed.policies.interface import Action, Site, View
from edgefed.policies.split import estimated_split

FEATURES = (
    "requested",
    "cached",
    "copies",  # the share of the neighbours that sell it
    "miss",
    "request_rate",  # the share of recent slots in which it was requested
    "input_bits",  # the three sizes, each over the catalogue's largest
    "cycles",
    "result_bits",
)
CONTROLS = ("cache", "offload", "cpu", "link")
DEFAULT_CONTROLS = ("cache", "offload")
RATE_STEP = 0.02
WEIGHT_RANGE = 2.0  # an action of ±1 scales a default weight by exp(±this)


def spaces(kinds: int, controls: Sequence[str]) -> tuple[Box, Box]:
    """One node's observation and action spaces."""
    if "cache" not in controls or sorted(controls) != sorted(set(controls) & set(CONTROLS)):
        raise InputError(
            f"controls is {controls!r}, but it should list 'cache' and any of "
            "'offload', 'cpu' and 'link', each once."
        )
    return Box(0.0, 1.0, (kinds * len(FEATURES),)), Box(-1.0, 1.0, (len(controls) * kinds,))


class Encoder:
    """One node's translator, for all replicas. Call `observe` once in each slot."""

    def __init__(self, site: Site, controls: Sequence[str]) -> None:
        self._site, self._controls = site, controls
        self._request_rate = Averages(site.keys, [RATE_STEP])
        sizes = np.stack(site.catalogue, axis=1)
        self._sizes = (sizes / sizes.max(axis=0)).astype(np.float32)

    def observe(self, view: View, out: np.ndarray) -> None:
        """Write into zeros of shape [replica, kinds, feature]."""
        requested = view.requests > 0
        # Rounding can lift a mean of ones above one.
        rate = self._request_rate.add(view.key, requested).clip(max=1)
        copies = view.copies / max(self._site.neighbours, 1)
        columns = requested, view.cached, copies, view.miss, rate, self._sizes[view.task]
        out[view.replica, view.task] = np.column_stack(columns)

    def action(self, view: View, blocks: np.ndarray) -> Action:
        """The Action that `blocks` [replica, control, kinds] stand for."""
        given = dict(zip(self._controls, blocks[view.replica, :, view.task].T, strict=True))
        catalogue = self._site.catalogue

        def weights(control: str, sizes: np.ndarray) -> np.ndarray | None:
            if control not in given:
                return None
            return np.sqrt(sizes[view.task]) * np.exp(WEIGHT_RANGE * given[control].clip(-1, 1))

        return Action(
            given["cache"],
            given["offload"] > 0 if "offload" in given else estimated_split(self._site, view),
            weights("cpu", catalogue.cycles),
            weights("link", catalogue.input_bits),
        )
