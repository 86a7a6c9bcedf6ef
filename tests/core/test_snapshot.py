from collections import deque

import numpy as np
import pytest

from edgefed.base import storage
from edgefed.base.errors import InputError
from edgefed.base.snapshot import load_snapshot, save_snapshot


def test_a_tree_comes_back_with_its_types(tmp_path):
    plain = {"a": [1, 2.5, None, "array"], (1, 2): {3}, 7: deque([1], 4), "inf": float("inf")}
    save_snapshot(tmp_path / "state", {"plain": plain, "scalar": np.float32(0.1)})
    loaded = load_snapshot(tmp_path / "state")
    assert loaded["plain"] == plain
    assert loaded["plain"][7].maxlen == 4
    assert repr(loaded["scalar"]) == repr(np.float32(0.1))


def test_a_mostly_empty_array_is_small_and_exact(tmp_path):
    array = np.zeros((500_000, 2), np.float32)
    array[[5, 70_000], [0, 1]] = -0.0, 3.5
    save_snapshot(tmp_path / "state", {"array": array})
    assert load_snapshot(tmp_path / "state")["array"].tobytes() == array.tobytes()
    assert (tmp_path / "state").stat().st_size < 1000


def test_what_cannot_be_stored_is_named(tmp_path):
    with pytest.raises(InputError, match=r"state\['policy'\]\['rule'\], a function"):
        save_snapshot(tmp_path / "state", {"policy": {"rule": lambda: 0}})


def test_a_later_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(storage, "FORMAT_VERSION", 2)
        save_snapshot(tmp_path / "state", {})
    with pytest.raises(InputError, match="Upgrade edgefed"):
        load_snapshot(tmp_path / "state")
