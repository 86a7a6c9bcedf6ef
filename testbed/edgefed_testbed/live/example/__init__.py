"""`edgefed live --example`: map tiles of the Mandelbrot set, and visitors who zoom into them."""

from pathlib import Path

EXAMPLE_SCENARIO = Path(__file__).with_name("tiles.toml")
