import itertools
from math import asin, cos, dist, radians, sin, sqrt

import pytest

from edgefed.base.errors import InputError
from edgefed.scenario import Scenario
from edgefed.workloads.building import build_world
from edgefed.world.locations import read_sites


def haversine_m(first, second):
    a, b, c, d = map(radians, (*first, *second))
    return (
        2
        * 6_371_008.8
        * asin(sqrt(sin((c - a) / 2) ** 2 + cos(a) * cos(c) * sin((d - b) / 2) ** 2))
    )


@pytest.mark.parametrize(
    "points",
    [
        [(-37.815, 144.974), (-37.812, 144.952), (-37.82, 144.96)],
        [(-17, 179.9), (-17.2, -179.8), (-16.5, 180)],  # across the date line
        [(60, 10), (63, 14), (59, 3)],
    ],
)
def test_distances_are_those_on_the_globe(tmp_path, points):
    (tmp_path / "s").write_text("Lon,Lat\n" + "".join(f"{lon},{lat}\n" for lat, lon in points))
    positions_m = read_sites(tmp_path / "s", 3).positions_m
    for i, j in itertools.combinations(range(3), 2):
        expected_m = haversine_m(points[i], points[j])
        assert dist(positions_m[i], positions_m[j]) == pytest.approx(expected_m, rel=1e-3)
    assert positions_m[:, 1].argmax() == points.index(max(points))  # north is up


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lat,lon\n1,2\n", "lists 1 sites for 2 nodes"),
        ("lat,lon\n1,2\n144.9,-37.8\n", "line 3: 'lat' is 144.9"),
        ("lat,x\n1,2\n", "no longitude column"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "s").write_text(text)
    with pytest.raises(InputError, match=message):
        read_sites(tmp_path / "s", 2)


def test_a_log_may_name_its_nodes_by_site(tmp_path):
    (tmp_path / "sites").write_text("site,lat,lon\nwest,0,0\neast,0,0.01\n")
    (tmp_path / "log").write_text("object,site\na,east\nb,west\nc,east\n")
    changes = {"network.nodes": 2, "network.sites": str(tmp_path / "sites")}
    changes |= {"trace.path": str(tmp_path / "log"), "trace.slot_requests": 1}
    world = build_world(Scenario().changed(changes))
    eastern = world.positions_m[:, 0].argmax()
    assert [world.object_names[task] for task in world.demands[eastern]["tasks"]] == ["a", "c"]


def test_the_public_site_list_spans_central_melbourne(shared):
    extent_m = read_sites(shared / "traces" / "eua_sites_melbcbd.csv", 125).positions_m.max(axis=0)
    assert 1000 < extent_m.min() < extent_m.max() < 2500
