"""Node positions from a table of latitudes and longitudes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgefed.base.errors import InputError
from edgefed.tables.columns import Column
from edgefed.tables.reader import open_table

EARTH_RADIUS_M = 6_371_008.8

COLUMNS = (
    Column("latitude", "number", ("lat", "latitude_deg", "lat_deg"), required=True),
    Column(
        "longitude", "number", ("lon", "lng", "long", "longitude_deg", "lon_deg"), required=True
    ),
    Column("site_id", "text", ("site", "node", "node_id")),
)


class Sites(NamedTuple):
    positions_m: np.ndarray  # [node, 2]: east and north
    names: list[str]  # of every row, if the table has such a column


def read_sites(path: Path, nodes: int) -> Sites:
    """Node n stands at the table's row n."""
    with open_table(path, COLUMNS) as table:
        table.require("latitude", "abs(latitude) <= 90", "in degrees, from -90 to 90")
        table.require("longitude", "abs(longitude) <= 360", "in degrees, from -360 to 360")
        columns = table.arrays()
    if table.rows < nodes:
        raise InputError(
            f"{path} lists {table.rows} sites for {nodes} nodes. Add sites or lower network.nodes."
        )
    positions_m = project(columns["latitude"][:nodes], columns["longitude"][:nodes])
    return Sites(positions_m, list(columns.get("site_id", ())))


def project(latitude_deg: np.ndarray, longitude_deg: np.ndarray) -> np.ndarray:
    """The azimuthal equidistant map around the first point, moved to start at zero.

    Within 500 km of that point, distances are right to about 0.1%.
    """
    latitude, longitude = np.radians(latitude_deg), np.radians(longitude_deg - longitude_deg[0])
    sin, cos = np.sin(latitude), np.cos(latitude)
    east = cos * np.sin(longitude)
    north = cos[0] * sin - sin[0] * cos * np.cos(longitude)
    up = sin[0] * sin + cos[0] * cos * np.cos(longitude)
    distance_m = EARTH_RADIUS_M * np.arctan2(np.hypot(east, north), up)
    bearing = np.arctan2(east, north)
    positions_m = distance_m[:, None] * np.stack([np.sin(bearing), np.cos(bearing)], axis=1)
    # To the millimetre, so that machines whose sines differ in the last bit still agree.
    return (positions_m - positions_m.min(axis=0)).round(3)
