"""The example's function: /ZOOM/X/Y gives a tile of the Mandelbrot set."""

import struct
import zlib

import numpy as np

from edgefed_protocol.live.calls import Call

SIDE_PX = 96
MAX_STEPS = 255


def render(call: Call) -> tuple[bytes, dict[str, str]]:
    zoom, column, row = map(int, call.path.strip("/").split("/"))
    if not 0 <= zoom <= 40:
        raise ValueError("The zoom runs from 0 to 40.")
    across = (np.arange(SIDE_PX) + 0.5) / SIDE_PX
    width = 3 / 2**zoom
    points = (-2.25 + width * (column + across)) + 1j * (-1.5 + width * (row + across))[:, None]
    return _png(_steps_to_escape(points.ravel())), {"Content-Type": "image/png"}


def _steps_to_escape(points: np.ndarray) -> np.ndarray:
    """Tiles inside the set take far longer than those far outside it."""
    steps = np.zeros(len(points), np.uint8)
    pixels, z = np.arange(len(points)), np.zeros_like(points)
    for step in range(1, MAX_STEPS + 1):
        z = z * z + points
        inside = z.real**2 + z.imag**2 <= 4
        steps[pixels[~inside]] = step
        pixels, points, z = pixels[inside], points[inside], z[inside]
        if not len(pixels):
            break
    return steps


def _png(greys: np.ndarray) -> bytes:
    def chunk(data: bytes) -> bytes:
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    rows = np.pad(greys.reshape(SIDE_PX, SIDE_PX), ((0, 0), (1, 0)))  # each starts with "no filter"
    header = b"IHDR" + struct.pack(">IIBBBBB", SIDE_PX, SIDE_PX, 8, 0, 0, 0, 0)
    chunks = header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))
