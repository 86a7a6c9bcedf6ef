"""Each plug-in of slips.py reaches its right outcome: local, inline and in `compare`."""

import json
import re
from functools import partial
from pathlib import Path

import pytest

import edgefed as library
import slips
from running import ENVIRONMENT, read_metrics

TINY = ["network.nodes=2", "training.rounds=2", "training.slots_per_round=6", "evaluation.slots=8"]
WAYS = ["local", "inline", "compare"]


def line_of(text):
    lines = Path(slips.__file__).read_text().splitlines()
    return rf"slips\.py.{{1,8}}{1 + [line.strip() for line in lines].index(text)}\b"


@pytest.fixture
def attempt(edgefed, tmp_path):
    def attempt(way, policy, *settings, expect=0):
        command = ["run", "--policy", policy, "--runtime", way]
        if way == "compare":
            command = ["compare", "--policies", policy, "--seeds=1"]
        options = [f"--set={each}" for each in (*TINY, *settings)]
        out = tmp_path / way
        return edgefed(
            *command,
            *options,
            "--json",
            "--out",
            out,
            env=ENVIRONMENT,
            cwd=tmp_path,
            expect=expect,
            timeout=300,
        )

    return attempt


# Slips that must do no harm, in one class so that one run tries them together.
BUSY = """
import slips

class Busy(slips.Torch):
    counts = slips.Counters.counts

    def __init__(self, site):
        super().__init__(site)
        print("built")

    def act(self, view):
        import torch

        if view.slot == 0:
            print("debug")
        torch.set_num_threads(2)  # which would hang a child of any process that had done the same
        return super().act(view)

    def weights(self):
        return super().weights() | slips.Counters.weights(self)

    load_weights = slips.Counters.load_weights
"""


def test_torch_integers_and_prints_give_one_model_everywhere(attempt, tmp_path):
    (tmp_path / "busy.py").write_text(BUSY)
    local, inline = (json.loads(attempt(way, "busy:Busy").stdout) for way in ("local", "inline"))
    done = attempt("compare", "busy:Busy,slips:Torch,slips:Prints,slips:Large")
    assert "debug" in done.stderr
    assert json.loads(done.stdout)["policies"]["busy:Busy"]["cost"] == local["cost"]
    assert local["model_sha256"] == inline["model_sha256"]
    assert local["model_sha256"] in (tmp_path / "compare/runs.csv").read_text()
    assert library.load_model(tmp_path / "local/model.safetensors")[0]["counts"].tolist() == [
        *range(1, 9)
    ]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("policy", "setting", "cause"),
    [
        ("WritesView", "", line_of("keep |= view.requests > 0")),
        ("WritesCatalogue", "", line_of("cycles //= 2")),
        ("Exits", "", line_of("sys.exit()")),
        (
            "Hangs",
            "runtime.wait_s=3 network.nodes=3 runtime.slot_deadline_s=1",
            line_of("time.sleep(1e6)"),
        ),
        ("Diverges", "", "(?i)no update"),
        ("Counters", "training.aggregation=slips:RawCounts", "RawCounts"),
        (
            "Plain",
            "market.contract=slips:Negative",
            "The contract Negative gave a share_price of -",
        ),
    ],
    ids=lambda value: value if value.isalpha() else "",
)
def test_a_slip_fails_and_names_its_cause(attempt, tmp_path, way, policy, setting, cause):
    refused = "Negative" in setting  # before anything starts
    if way == "local":
        done = attempt(way, f"slips:{policy}", *setting.split(), expect=2 if refused else 1)
        assert re.search(cause, done.stderr) and done.stdout == "", done.stderr
        assert bool(list(tmp_path.rglob("*.key"))) == ("keeps the private keys" in done.stderr)
    else:  # from this process, which saves starting another
        options = {"settings": dict(each.split("=") for each in [*TINY, *setting.split()])}
        call = partial(library.compare, seeds=1) if way == "compare" else library.run
        with pytest.raises(library.InputError if refused else library.RunError, match=cause):
            call("paper", getattr(slips, policy), out=tmp_path / way, **options)
    assert not [*tmp_path.glob("*/summary.json"), *tmp_path.glob("*/comparison.json")]


def test_a_model_over_the_limit_is_refused_before_any_process_starts(attempt, tmp_path):
    assert "limit between processes is 63 MiB" in attempt("local", "slips:Large", expect=2).stderr
    assert not (tmp_path / "local").exists()


def test_a_module_that_exits_as_it_is_imported_is_named(attempt, tmp_path):
    (tmp_path / "script.py").write_text("import sys\nsys.exit()")
    assert "script.py, line 2" in attempt("local", "script:Mine", expect=2).stderr


def test_a_straggler_alone_is_left_out_and_the_headline_says_so(attempt, tmp_path):
    settings = "network.nodes=3", "training.rounds=3", "runtime.slot_deadline_s=2"
    done = attempt("local", "slips:Straggles", *settings)
    summary = json.loads(done.stdout)
    rounds = {(row["round"], row["node"]) for row in read_metrics(tmp_path / "local")}
    assert ("2", "0") not in rounds and len(rounds) == 12 - summary["missed_rounds"]
    assert rounds >= {(str(number), node) for number in range(1, 5) for node in "12"}
    assert summary["absent_nodes"] == []
    assert re.search(r"This run had \d rounds? missed by nodes", done.stderr)
