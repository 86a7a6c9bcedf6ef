import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgefed.base.errors import InputError
from edgefed.contracts import FlatContract, PaperContract
from edgefed.market.explain import explain
from edgefed.market.slotfile import SlotFile, SlotParams, read_slot
from plain_rules import play_slot, price

FOLDER = Path(__file__).with_name("slots")
CASES = sorted(path.name.split(".")[0] for path in FOLDER.glob("*.expected.json"))


def assert_same(rows, expected):
    assert len(rows) == len(expected)
    for row, right in zip(rows, expected, strict=True):
        close = {
            key: pytest.approx(right[key], rel=1e-9) for key in ("delay_s", "energy_j", "cost")
        }
        assert row == right | close


def expected_rows(case):
    return json.loads((FOLDER / f"{case}.expected.json").read_text())["tasks"]


@pytest.mark.parametrize("case", CASES)
def test_worked_case(case):
    path = FOLDER / f"{case}.json"
    assert_same(explain(read_slot(path)), expected_rows(case))
    assert_same(play_slot(json.loads(path.read_text())), expected_rows(case))


@st.composite
def slots(draw):
    nodes, kinds = draw(st.integers(1, 8)), draw(st.integers(1, 10))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    cached_share, offload_share = draw(st.sampled_from([0, 0.1, 0.5])), draw(st.floats(0, 1))

    def some(count, share):
        return np.flatnonzero(rng.random(count) < share).tolist()

    def weights(key):
        return {key: rng.integers(1, 9, kinds).tolist()} if rng.random() < 0.3 else {}

    slot = {
        "slot": draw(st.integers(0, 50)),
        "params": SlotParams(deadline_s=draw(st.sampled_from([0.25, 0.5, 2]))).model_dump(),
        # Few distinct sizes and distances, so that ties are common.
        "tasks": [
            {
                "input_bits": int(rng.integers(3, 6)) * 10**7,
                "cycles": int(rng.integers(1, 5)) * 125_000_000,
                "result_bits": int(rng.integers(300_000, 500_000)),
            }
            for _ in range(kinds)
        ],
        "nodes": [
            {
                "cpu_hz": int(rng.choice([1e9, 2.5e9])),
                "requests": rng.integers(0, 3, kinds).tolist(),
                "cached": some(kinds, cached_share),
                "offload": some(kinds, offload_share),
            }
            | weights("cpu_weights")
            | weights("link_weights")
            for _ in range(nodes)
        ],
        "distance_m": rng.choice([50, 400], (nodes, nodes)).tolist(),
    }
    if draw(st.booleans()):
        for m, node in enumerate(slot["nodes"]):
            node["neighbours"] = [n for n in some(nodes, 0.6) if n != m]
    return slot


@settings(max_examples=400)
@given(slots())
def test_compiled_rules_match_the_plain_ones(slot):
    assert_same(explain(SlotFile(**slot)), play_slot(slot))


def test_the_last_of_the_most_neighbours_allowed_can_sell():
    task = {"input_bits": 4 * 10**7, "cycles": 4 * 10**8, "result_bits": 400_000}
    nodes = [
        {"cpu_hz": 10**9 * (1 + (n == 64)), "requests": [1, 1], "cached": [], "offload": [1]}
        for n in range(65)
    ]
    nodes[64] |= {"cached": [0], "offload": []}
    slot = {"slot": 0, "params": SlotParams().model_dump(), "tasks": [task, task], "nodes": nodes}
    slot["distance_m"] = np.full((65, 65), 100).tolist()
    rows = explain(SlotFile(**slot))
    assert_same(rows, play_slot(slot))
    assert [(row["outcome"], row["seller"]) for row in rows[:2]] == [("shared", 64), ("joined", 64)]


@given(
    st.sampled_from([1e-7, 5e-10, 2.5e-7, 1.2345e-9, 0.0]),
    st.integers(1, 10**10),
    st.integers(0, 1000),
)
def test_prices_match_decimal_arithmetic(weight, size, q):
    quoted = PaperContract(weight, weight).share_price(np.array([size]), np.array([q]))
    assert quoted == price(weight, size, {"requests": [q, 1000 - q]}, 0)


def test_a_half_rounds_up_and_the_flat_price_ignores_interest():
    prices = FlatContract(1e-7, 0).share_price(np.array([24, 25, 25]), np.array([0, 0, 900]))
    assert prices.tolist() == [2, 3, 3]


@pytest.mark.parametrize("q", [-1, 1001])
def test_an_interest_out_of_range_is_refused(q):
    with pytest.raises(InputError, match="q must be from 0 to 1,000"):
        PaperContract(1e-7, 0).share_price(np.array([25, 25]), np.array([0, q]))


def test_sizes_in_32_bits_do_not_wrap():
    cycles = np.array([2_000_000_000], np.int32)
    assert FlatContract(0, 1e-6).compute_price(cycles, np.array([0])).tolist() == [2_000_000_000]


def test_a_price_beyond_64_bits_is_refused():
    with pytest.raises(InputError, match="64-bit"):
        PaperContract(1.0, 1.0).compute_price(np.array([10**9]), np.array([0]))


def test_explain_prints_json_or_a_table(edgefed):
    path = FOLDER / "two_nodes.json"
    printed = json.loads(edgefed("explain", path, "--json").stdout)
    assert_same(printed["tasks"], expected_rows("two_nodes"))
    assert "0.142187" in edgefed("explain", path).stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda slot: slot["nodes"][1]["cached"].append(9), "node 1 may name only tasks 0 to 3"),
        (lambda slot: slot["nodes"][0]["requests"].pop(), "node 0 needs 4 requests"),
        (lambda slot: slot["tasks"][2].update(cycles=-1), r"tasks.cycles \(entry 3\) is -1"),
        (lambda slot: slot.pop("distance_m"), "'distance_m' is missing"),
        (lambda slot: slot["nodes"][1].update(neighbours=[1]), "must be other nodes"),
    ],
)
def test_a_wrong_slot_file_names_the_cause(tmp_path, change, message):
    slot = json.loads((FOLDER / "two_nodes.json").read_text())
    change(slot)
    (tmp_path / "slot.json").write_text(json.dumps(slot))
    with pytest.raises(InputError, match=message):
        read_slot(tmp_path / "slot.json")
