"""What importing edgefed does to a user's process."""

import os
import subprocess
import sys

PROGRAM = """
import os
import flwr.supercore.telemetry as telemetry
assert telemetry.FLWR_TELEMETRY_ENABLED == "1"
import edgefed_testbed.launch.flower
print(telemetry.FLWR_TELEMETRY_ENABLED, os.environ["no_proxy"])
"""


def test_telemetry_is_off_even_if_flower_came_first_and_proxies_are_left_alone():
    plain = {name: value for name, value in os.environ.items() if not name.startswith("FLWR_")}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        env=plain | {"no_proxy": "mine"},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "0 mine\n", done.stderr
