"""The edge network as PettingZoo and Gymnasium environments. They need ``edgefed[rl]``.

A step is one slot, and an agent is one node.

**Observation**: float32 in [0, 1], of length kinds × 8. Reshaped to [kinds, 8], its columns are
`FEATURES`. Only tasks that are requested or cached can be acted on; other rows are zero.

**Action**: float32 in [−1, 1], of length controls × kinds, one block for each of `controls`:

- ``cache``: a score. The highest are kept for the next slot, as far as they fit.
- ``offload``: above zero, a miss goes to the market. If left out, the estimated split decides.
- ``cpu`` and ``link``: a task's weight is its default times exp(2 × action).

**Reward**: minus the node's cost in the slot (Eq. 13), or with ``reward="paper"`` Eq. 20.

**Episodes** start from the first cache, never terminate, and are truncated after `slots` steps.
The scenario's seed fixes the world; the seed of `reset` chooses the requests, which are never
those of the evaluation.
"""

try:
    import gymnasium
    import pettingzoo  # noqa: F401
except ImportError as error:
    raise ImportError("The environments need an extra: pip install 'edgefed[rl]'.") from error

from edgefed.envs.encoding import CONTROLS, FEATURES
from edgefed.envs.episode import evaluate_agent
from edgefed.envs.gym import EdgeEnv, EdgeVectorEnv
from edgefed.envs.parallel import EdgeParallelEnv

__all__ = ["CONTROLS", "FEATURES", "EdgeEnv", "EdgeParallelEnv", "EdgeVectorEnv", "evaluate_agent"]

gymnasium.register(
    "edgefed/Edge-v0", "edgefed.envs:EdgeEnv", vector_entry_point="edgefed.envs:EdgeVectorEnv"
)
