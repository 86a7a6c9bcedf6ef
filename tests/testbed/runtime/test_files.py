"""A run's files, after a full disk or from another program."""

import json
import os

import pytest

from edgefed.base.errors import InputError
from edgefed.base.storage import load_arrays
from edgefed.runs.folder import RunFolder


@pytest.mark.parametrize("kept_bytes", [3, 30])
def test_an_event_that_was_cut_short_hides_no_later_one(tmp_path, kept_bytes):
    run = RunFolder(tmp_path)
    run.add_event("run failed", cause="the disk is full")
    os.truncate(run.events, kept_bytes)
    assert run.read_events() == []
    cause = 'a text that holds {"time_s": 1}'
    run.add_event("resumed", cause=cause)
    assert [(event["event"], event["cause"]) for event in run.read_events()] == [("resumed", cause)]


def test_another_programs_model_is_refused_by_name(tmp_path):
    header = json.dumps({"w": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}).encode()
    path = tmp_path / "model.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes(4))
    with pytest.raises(InputError, match=r"^\S+ is not an edgefed model"):
        load_arrays(path, "model")
