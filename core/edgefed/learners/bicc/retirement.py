"""What becomes of a `bicc` model whose training release 0.2.0 began and did not finish."""

import numpy as np

from edgefed.base.storage import Arrays


def is_version_1(weights: Arrays) -> bool:
    return "actor.direct" in weights


def retired(weights: Arrays) -> Arrays:
    """The model with which such a run goes on.

    Its network can no longer be trained, and half-trained it may cost twice what it would in the
    end. `formula` costs about what the finished one did, so it acts instead. The cloud accepts only
    arrays of the old shapes, and a critic of zeros is how they say so.
    """
    return {name: array * name.startswith("actor") for name, array in weights.items()}


def is_retired(weights: Arrays) -> bool:
    return is_version_1(weights) and not np.any(weights.get("critic.weight1", 1))
