"""The example's load: each visitor zooms in on a sight, and some sights are far more popular."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from edgefed_testbed.live.addresses import read_addresses
from edgefed_testbed.live.load import send_all

RATE_PER_S = 40
_SIGHTS = 60
_DEEPEST_ZOOM = 10


def visit(folder: Path, seconds: float) -> None:
    addresses = read_addresses(folder)
    schedule = schedule_visits([node.url for node in addresses.nodes], seconds)
    send_all(schedule, addresses.client_headers(folder))


def schedule_visits(node_urls: list[str], seconds: float) -> Iterator[tuple[float, str]]:
    urls = islice(_tile_urls(node_urls), round(seconds * RATE_PER_S))
    return ((index / RATE_PER_S, url) for index, url in enumerate(urls))


def _tile_urls(node_urls: list[str]) -> Iterator[str]:
    rng = np.random.default_rng(0)
    turn = np.exp(2j * np.pi * rng.random(_SIGHTS))
    sights = turn / 2 - turn**2 / 4  # on the edge of the set's main body, where the detail is
    popularity = 1 / np.arange(1, _SIGHTS + 1)
    while True:
        sight, node_url = rng.choice(sights, p=popularity / popularity.sum()), rng.choice(node_urls)
        for zoom in range(2, rng.integers(4, _DEEPEST_ZOOM) + 2):
            column, row = (int(x / 3 * 2**zoom) for x in (sight.real + 2.25, sight.imag + 1.5))
            yield f"{node_url}/tile/{zoom}/{column}/{row}"
