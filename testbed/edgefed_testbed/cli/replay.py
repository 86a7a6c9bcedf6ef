from pathlib import Path
from typing import Annotated, Any

import typer

from edgefed.base.errors import InputError, RunError
from edgefed_testbed.cli.options import AsJson, Assignments
from edgefed_testbed.cli.terminal import print_json, print_warnings, printable

_NOTICEABLY_LATE_S = 0.005


def replay(
    log: Annotated[Path, typer.Argument(help="A request log, as `edgefed trace` reads it.")],
    to: Annotated[Path, typer.Option(metavar="DIR", help="The folder of a running live network.")],
    rate: Annotated[
        float, typer.Option(metavar="PER_S", help="Requests a second, to all nodes together.")
    ] = 200,
    function: Annotated[
        str | None, typer.Option(help="The function to call.", show_default="the first")
    ] = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Send a log's requests to live nodes at a set rate, and report the latency."""
    if not 0 < rate <= 1e6:
        raise InputError(f"--rate is {rate:g}, but it should be above 0 and at most 1,000,000.")

    from edgefed_testbed.live import replay as replaying

    outcome = replaying.replay(log, to, rate, function, assignments or [])
    if as_json:
        print_json(outcome)
    else:
        _print_outcome(outcome)
    if (late_s := outcome["mean_late_s"]) > _NOTICEABLY_LATE_S:
        late = f"Requests left {1000 * late_s:,.0f} ms late on average, which the latency includes."
        print_warnings([f"{late} This machine cannot send so fast, so lower --rate."])
    if "no answer" in outcome["statuses"] and not outcome["latency_s"]:
        raise RunError(f"No node answered. Is `edgefed live` still running in {to}?")


def _print_outcome(outcome: dict[str, Any]) -> None:
    requests = outcome["requests"]
    lines = {
        "Statuses": [f"{name}: {count:,}" for name, count in outcome["statuses"].items()],
        "Served": [f"{name} {count / requests:.1%}" for name, count in outcome["served"].items()],
        "Latency": [f"{name} {1000 * s:,.1f} ms" for name, s in outcome["latency_s"].items()],
    }
    print(f"{requests:,} requests at {outcome['rate_per_s']:g} a second.")
    for title, parts in lines.items():
        print(printable(f"{title:<9} {', '.join(parts) or 'none'}"))
