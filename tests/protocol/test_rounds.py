import numpy as np
import pytest

from edgefed.node.measures import DELAYS, SUMS, Tally
from edgefed.node.update import Update
from edgefed_protocol.flower.rounds import pack_update, unpack_update


def through_the_wire(*delay):
    tally = Tally(np.zeros(1, SUMS), np.array([delay], DELAYS))
    return unpack_update(pack_update(Update(0, {}, 1.0, 1, tally=tally), "ticket"), 0, spans=1)


@pytest.mark.parametrize("delay", [(1, 0, 1), (0, 2**31 - 1, 1), (0, -(2**31), 1), (0, 0, -1)])
def test_delays_out_of_range_are_refused(delay):
    assert through_the_wire(0, -300, 2).tally.delays.tolist() == [(0, -300, 2)]
    with pytest.raises(ValueError, match="cannot be read"):
        through_the_wire(*delay)
